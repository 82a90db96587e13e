import { topCallOf } from './tree.ts'
import type { Call, Setbacks, ThreadState, Turn } from './types.ts'
import { waitReason } from './waits.ts'

/** Work ends after this many deadline pauses that got it no further. */
export const maxStalls = 3
/** Likewise, after this many runs died and were taken over. */
export const maxTakeovers = 5
/** A background call or a message also ends after this many errors. A turn then lets later messages pass. */
export const maxFailures = 5

/** Why a background call or a message is not to be tried again, if it has reached one of the limits. */
export function limitReached({ stalls, takeovers, failures }: Setbacks): string | undefined {
  if (stalls >= maxStalls) return `it did not fit before a deadline, ${stalls} times`
  if (failures >= maxFailures) return `it met an error in the app, ${failures} times`
  return takeovers >= maxTakeovers ? `its process died, ${takeovers} times` : undefined
}

/** How many runs in a row an error has interrupted the work that a call is part of. */
export function failuresOf(state: ThreadState, call: Call): number {
  return (topCallOf(state, call).background ?? state.lastTurn)?.failures ?? 0
}

/** Where a turn stands. */
export interface TurnStatus {
  /** `interrupted`: an abort, an error or a crash left it unfinished, and `resume()` carries it on. */
  status: 'running' | 'paused' | 'interrupted' | 'done' | 'stopped'
  /** As on a `TurnResult`. */
  reason?: string
}

/** A turn's status at the time `now`. */
export function statusOf({ lease }: ThreadState, { end, leftBy, root }: Turn, now: number): TurnStatus {
  if (end) return end.stopped === undefined ? { status: 'done' } : { status: 'stopped', reason: end.stopped }
  if (lease) return { status: lease.until > now ? 'running' : 'interrupted' }
  if (leftBy?.deadline) return { status: 'paused', reason: 'deadline' }
  const reason = waitReason(root)
  return reason ? { status: 'paused', reason } : { status: 'interrupted' }
}

/** Whether resuming an unfinished turn that nobody is running would only fail again. */
export function hasFailedForGood({ lease }: ThreadState, { leftBy, stalls, takeovers }: Turn): boolean {
  // A lease that is still there has lapsed, so the next run would be one more takeover.
  if (lease) return takeovers + 1 >= maxTakeovers
  const error = leftBy?.error
  return stalls >= maxStalls || (!!error && !error.retryable && error.code !== 'aborted')
}

/** Whether an unfinished turn was aborted or has failed for good. Nothing but an explicit call carries such a turn on. */
export function isHalted(state: ThreadState, turn: Turn): boolean {
  if (hasFailedForGood(state, turn)) return true
  if (state.lease || turn.leftBy?.deadline) return false
  // The first release did not store why a run had stopped, so its interrupted turns may have been aborted.
  return turn.leftBy?.error ? !turn.leftBy.error.retryable : !waitReason(turn.root)
}

/** Whether an unfinished turn has done all that it can, and waits for a person or for a time. */
export function isPaused(state: ThreadState, turn: Turn): boolean {
  return !state.lease && !turn.leftBy?.deadline && !turn.leftBy?.error && !isHalted(state, turn)
}

/** Why the last run left a turn unfinished, unless it paused and may go on. Ask only while no run holds the turn. */
export function interruptionOf(
  state: ThreadState,
  turn: Turn,
): { code: string; message: string; retryable: boolean } | undefined {
  if (state.lease && hasFailedForGood(state, turn)) {
    return { code: 'no_progress', message: 'The turn was taken over too often without progress.', retryable: false }
  }
  if (state.lease)
    return { code: 'crashed', message: 'The run that held the turn stopped renewing its lease.', retryable: true }
  if (turn.leftBy?.deadline && hasFailedForGood(state, turn)) {
    return { code: 'no_progress', message: 'The turn met its deadline too often without progress.', retryable: false }
  }
  const error = turn.leftBy?.error
  return error && { code: error.code, message: error.message, retryable: error.retryable }
}
