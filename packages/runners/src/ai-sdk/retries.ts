import type { RunnerContext } from 'pawl'
import { waitToRetry } from '../runner-kit/backoff.ts'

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
      if (emitted || retry > retries || !(await waitToRetry(error, retry, signal))) throw error
    }
  }
}
