import { RunnerError } from 'pawl'

/** Further attempts that a runner makes unless told otherwise. */
export const defaultRetries = 2

/**
 * If `error` may pass, waits before retry number `retry`, counted from 1, and gives true. The wait is what the provider
 * asked for, up to a minute, or else a backoff. An abort cuts it short.
 */
export function waitToRetry(error: unknown, retry: number, signal: AbortSignal): Promise<boolean> | false {
  if (signal.aborted || !(error instanceof RunnerError && error.retryable)) return false
  const ms = error.retryAfterMs ?? Math.min(250 * 2 ** retry, 8000) * (1 - Math.random() / 4)
  return new Promise((resolve) => {
    const timer = setTimeout(end, Math.min(ms, 60_000))
    signal.addEventListener('abort', end)
    function end(): void {
      clearTimeout(timer)
      signal.removeEventListener('abort', end)
      resolve(true)
    }
  })
}
