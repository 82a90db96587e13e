import { StoreUnavailableError, TurnAbortedError, type StorageError } from '../../define/contracts/errors.ts'
import { createStopper, stop, type Stopper } from '../../define/contracts/stopper.ts'
import { stopForDeadline, type Clock } from '../scope/clock.ts'
import type { RunOptions } from './options.ts'

/** What ends a run from outside: first its work, and a little later its waiting. */
export interface Interruptions {
  clock: Clock
  /** Stops when the run must settle, even if the store or a listener has not answered. */
  patience: Stopper
  /** Removes its timers and listeners. */
  dispose(): void
}

/** The most time that is set aside before a deadline, to store the pause and reply. */
const maxMarginMs = 1000
/** How long a run waits for the store and its listeners after an abort, or when its deadline had passed to begin with. */
const graceMs = 2000
const maxTimerMs = 2 ** 31 - 1

/** Stops the run when the caller aborts or leaves its stream, or the deadline is near, and bounds the wait after each. */
export function watchInterruptions({ signal, deadline = Infinity }: RunOptions<any>, reader?: Stopper): Interruptions {
  const remainingMs = deadline - Date.now()
  const marginMs = Math.min(maxMarginMs, Math.abs(remainingMs) / 5)
  const runStopper = createStopper()
  const clock: Clock = { stopAt: deadline - marginMs, runStopper, isOutOfTime: false }
  const patience = createStopper()
  const timers: ReturnType<typeof setTimeout>[] = []

  function after(ms: number, action: () => void): void {
    if (ms <= maxTimerMs) timers.push(setTimeout(action, Math.max(0, ms)))
  }

  function abort(reason: Error): void {
    stop(runStopper, reason)
    after(graceMs, () => stop(patience, reason))
  }

  const onSignal = (): void => signal && abort(abortError(signal))
  if (signal?.aborted) onSignal()
  signal?.addEventListener('abort', onSignal)
  reader?.listeners.add(abort)
  after(remainingMs - marginMs, () => stopForDeadline(clock))
  // The last tenth of the margin is for the caller's reply.
  after(remainingMs > 0 ? remainingMs - marginMs / 10 : graceMs, () => stop(patience, storeTooSlow()))

  return {
    clock,
    patience,
    dispose() {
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
