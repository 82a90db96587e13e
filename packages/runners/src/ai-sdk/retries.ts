import { RunnerError, type RunnerContext } from 'pawl'
import { waitMs } from '../runner-kit/backoff.ts'

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, ms)
    signal.addEventListener('abort', end)
    function end(): void {
      clearTimeout(timer)
      signal.removeEventListener('abort', end)
      resolve()
    }
  })
}

/** Repeats `attempt` after a failure that may pass, unless it has emitted. An AI SDK model does not retry by itself. */
export async function withRetries<Result>(
  retries: number,
  { signal, emit }: RunnerContext,
  attempt: (emit: RunnerContext['emit']) => Promise<Result>,
): Promise<Result> {
  let emitted = false
  for (let retry = 1; ; retry++) {
    try {
      return await attempt((event) => {
        emitted = true
        emit(event)
      })
    } catch (error) {
      if (emitted || signal.aborted || retry > retries || !(error instanceof RunnerError && error.retryable))
        throw error
      await pause(waitMs(retry, error.retryAfterMs), signal)
    }
  }
}
