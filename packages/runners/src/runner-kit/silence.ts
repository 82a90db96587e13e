import { RunnerError } from 'pawl'

/** Watches a source that should keep sending. */
export interface SilenceWatch {
  heard(): void
  /** Allows only `ms` more, in place of the idle timeout. */
  allow(ms: number): void
  stop(): void
}

const checkEveryMs = 1000

/** Calls `fail` once nothing has been heard for `idleTimeoutMs`. */
export function watchSilence(fail: (error: RunnerError) => void, idleTimeoutMs: number = 300_000): SilenceWatch {
  let due = Date.now() + idleTimeoutMs
  let timer = setTimeout(check, Math.min(idleTimeoutMs, checkEveryMs))

  // One timer that looks at the clock costs less than resetting a timer for each chunk.
  function check(): void {
    const left = due - Date.now()
    if (left > 0) timer = setTimeout(check, Math.min(left, checkEveryMs))
    else
      fail(
        new RunnerError(`Nothing came for ${idleTimeoutMs} ms (idleTimeoutMs).`, { kind: 'timeout', retryable: true }),
      )
  }

  const allow = (ms: number): void => void (due = Date.now() + ms)
  return { heard: () => allow(idleTimeoutMs), allow, stop: () => clearTimeout(timer) }
}
