import { callHook } from '../../define/agent/plugin.ts'
import {
  PluginError,
  StoreUnavailableError,
  TurnAbortedError,
  type StorageError,
} from '../../define/contracts/errors.ts'
import { createStopper, stop, untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import { PauseError, stopForDeadline, type Clock } from '../scope/clock.ts'
import type { RunOptions } from './options.ts'

/** What ends a run from outside: first its work, and a little later its waiting. */
export interface Interruptions {
  clock: Clock
  /** Stops the turn, and spares the background calls that are running. An abort and a cancel stop this one. */
  stopper: Stopper
  /** Stops when the run must settle, even if the store or a listener has not answered. */
  hardStop: Stopper
  /** Removes its timers and listeners. */
  dispose(): void
}

/** The most time that is set aside before a deadline, to store the pause and reply. */
const maxMarginMs = 1000
/** How long a run waits for the store and its listeners after an abort, or when its deadline had passed to begin with. */
const graceMs = 2000
/** How long a run waits for a thread that another holds, or for a background call after a Stop, if it has no deadline. */
export const maxWaitMs = 5 * 60_000
const maxTimerMs = 2 ** 31 - 1

/** Stops the run when the caller aborts or leaves its stream, or the deadline is near, and bounds the wait after each. */
export function watchInterruptions(options: RunOptions<any>, reader?: Stopper): Interruptions {
  const { signal, thread, deadline = Infinity } = options
  const remainingMs = deadline - Date.now()
  const marginMs = Math.min(maxMarginMs, Math.abs(remainingMs) / 5)
  const runStopper = createStopper()
  const isRunningOut = thread?.['~allowance']?.isRunningOut
  const clock: Clock = { stopAt: deadline - marginMs, runStopper, isOutOfTime: false, isRunningOut }
  const hardStop = createStopper()
  const stopper = createStopper()
  runStopper.listeners.add((reason) => stop(stopper, reason))
  const timers: ReturnType<typeof setTimeout>[] = []

  function after(ms: number, action: () => void): void {
    if (ms <= maxTimerMs) timers.push(setTimeout(action, Math.max(0, ms)))
  }

  function abort(reason: Error): void {
    stop(stopper, reason)
    after(graceMs, () => stop(hardStop, reason))
  }

  // A background call that hangs must not keep the thread for ever.
  const limitBackground = (reason: Error): unknown =>
    runStopper.reason ?? after(maxWaitMs, () => stop(runStopper, reason))
  stopper.listeners.add(limitBackground)
  const onSignal = (): void => signal && abort(abortError(signal))
  if (signal?.aborted) onSignal()
  signal?.addEventListener('abort', onSignal)
  reader?.listeners.add(abort)
  after(remainingMs - marginMs, () => stopForDeadline(clock))
  // The last tenth of the margin is for the caller's reply.
  after(remainingMs > 0 ? remainingMs - marginMs / 10 : graceMs, () => stop(hardStop, storeTooSlow()))

  return {
    clock,
    stopper,
    hardStop,
    dispose() {
      stopper.listeners.delete(limitBackground)
      reader?.listeners.delete(abort)
      signal?.removeEventListener('abort', onSignal)
      timers.forEach(clearTimeout)
    },
  }
}

/** The error for a caller's abort. */
export function abortError(signal: AbortSignal): TurnAbortedError {
  return new TurnAbortedError('The turn was aborted. Carry it on with resume().', { cause: signal.reason })
}

function storeTooSlow(): StorageError {
  return new StoreUnavailableError(
    'The store had not answered by the deadline. Call run again with the same turnId, or resume().',
  )
}

/** Calls a hook while there is no turn that could pause, so that meeting the deadline is the hook's failure. */
export function callBeforeTurn<T>(
  stopper: Stopper,
  plugin: string,
  hook: string,
  call: () => T | PromiseLike<T>,
): Promise<T> {
  return untilStopped(stopper, callHook(plugin, hook, call)).catch((error: unknown) => {
    throw error instanceof PauseError ? new PluginError(plugin, hook, 'It had not ended by the deadline.') : error
  })
}
