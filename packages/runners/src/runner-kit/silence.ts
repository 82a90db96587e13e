import { RunnerError } from 'pawl'

/** Watches a source that should keep sending. */
export interface SilenceWatch {
  heard(): void
  stop(): void
}

/** Calls `fail` once nothing has been heard for `idleTimeoutMs`. */
export function watchSilence(fail: (error: RunnerError) => void, idleTimeoutMs: number = 300_000): SilenceWatch {
  let lastHeard = Date.now()
  let timer = setTimeout(check, idleTimeoutMs)

  // One timer that looks back costs less than resetting a timer for each chunk.
  function check(): void {
    const left = lastHeard + idleTimeoutMs - Date.now()
    if (left > 0) timer = setTimeout(check, left)
    else
      fail(
        new RunnerError(`Nothing came for ${idleTimeoutMs} ms (idleTimeoutMs).`, { kind: 'timeout', retryable: true }),
      )
  }

  return {
    heard() {
      lastHeard = Date.now()
    },
    stop: () => clearTimeout(timer),
  }
}
