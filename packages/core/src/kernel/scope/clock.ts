import { PawlError, TurnAbortedError } from '../../define/contracts/errors.ts'
import { stop, throwIfStopped, type Stopper } from '../../define/contracts/stopper.ts'

/** How much time a run has. */
export interface Clock {
  /** When work stops: a margin before the deadline. */
  readonly stopAt: number
  /** The stopper of the whole run. */
  readonly runStopper: Stopper
  /** Set once a call has been postponed because its `timeoutMs` does not fit. No later call may overtake it. */
  isOutOfTime: boolean
  /** Whether the store has too few queries left for new work, which is like having no time. */
  readonly isRunningOut?: (() => boolean) | undefined
}

/** What tools and hooks see when their turn pauses. It never reaches the caller of `run`. */
export class PauseError extends PawlError {
  override name = 'Pause'
  override readonly code = 'paused'
}

/** For a `catch` that takes a pause in its stride, and throws anything else on. */
export function ignorePause(error: unknown): undefined {
  if (!(error instanceof PauseError)) throw error
}

/** Whether `ms` more of work would end before the run must stop. */
export function hasTime({ stopAt, isRunningOut }: Clock, ms: number = 0): boolean {
  return Date.now() + ms <= stopAt && !isRunningOut?.()
}

/** Stops the whole run because its deadline is near. */
export function stopForDeadline({ runStopper }: Clock): void {
  stop(runStopper, new PauseError('The turn is pausing because its deadline is near.'))
}

/** Throws unless work may go on. It reads the time, since work that never yields keeps timers from firing. */
export function throwUnlessRunning({ clock, stopper }: { clock: Clock; stopper: Stopper }): void {
  if (Date.now() >= clock.stopAt) stopForDeadline(clock)
  throwIfStopped(stopper)
}

/** The time `ms` from now, but no later than a `Date` can hold. */
export function timeAfter(ms: number): number {
  return Math.min(Date.now() + ms, 8.64e15)
}

const cancelGraceMs = 2000

/** What tools and hooks see when their turn is cancelled. */
export class CancelError extends TurnAbortedError {
  /** Until when an effect that has started may still give its result. */
  readonly graceEndsAt: number

  constructor({ stopAt }: Clock) {
    super('The turn was cancelled.')
    this.graceEndsAt = Math.min(Date.now() + cancelGraceMs, stopAt)
  }
}
