import { RunnerError } from 'pawl'

/** One attempt's link to a model. Its promises reject on an abort or on silence, even if the other side ignores `signal`. */
export interface Connection<Chunk> {
  /** Aborts when the connection fails. */
  signal: AbortSignal
  /** Waits for the start of a response. `streamOf` picks out the stream that `read` will read. */
  open<Start>(
    starting: () => PromiseLike<Start>,
    streamOf: (start: Start) => ReadableStream<Chunk> | null,
  ): Promise<Start>
  /** Gives `take` each chunk, and `undefined` at the end, until it returns a result. */
  read<Result>(take: (chunk: Chunk | undefined) => Result | undefined): Promise<Result>
}

const defaultIdleTimeoutMs = 300_000

/** One timer that looks at the clock costs less than resetting a timer for each chunk. */
const checkEveryMs = 1000

/** How long a complete response may take to close, so that its socket can serve the next request. */
const lingerMs = 1000

/** Starts watching one attempt for an abort by `caller` and for silence. `onCut` is called at once if it fails. */
export function connect<Chunk>(
  caller: AbortSignal,
  onCut: () => void,
  idleTimeoutMs: number = defaultIdleTimeoutMs,
): Connection<Chunk> {
  caller.throwIfAborted()
  const controller = new AbortController()
  let chunks: ReadableStreamDefaultReader<Chunk> | undefined
  let failure: { reason: unknown } | undefined
  let interrupt: ((reason: unknown) => void) | undefined
  let silentAt = Date.now() + idleTimeoutMs
  let timer = setTimeout(checkSilence, Math.min(idleTimeoutMs, checkEveryMs))
  const onAbort = (): void => fail(caller.reason)
  caller.addEventListener('abort', onAbort)

  function checkSilence(): void {
    const leftMs = silentAt - Date.now()
    if (leftMs > 0) timer = setTimeout(checkSilence, Math.min(leftMs, checkEveryMs))
    else fail(silenceError(idleTimeoutMs))
  }

  function fail(reason?: unknown): void {
    // After an abort the core waits for nothing, so this cannot be left to whoever catches the error.
    if (interrupt && !failure) onCut()
    failure ??= { reason }
    clearTimeout(timer)
    caller.removeEventListener('abort', onAbort)
    interrupt?.(failure.reason)
    controller.abort()
    // A `fetch` that wraps another can lose an abort to garbage collection. Cancelling always closes the socket.
    chunks?.cancel().catch(() => {})
  }

  function guard<Value>(work: () => Promise<Value>): Promise<Value> {
    return new Promise((resolve, reject) => {
      interrupt = reject
      work().then(resolve, fail)
    })
  }

  function throwIfFailed(): void {
    if (failure) throw failure.reason
  }

  /** Lets a complete response end by itself. At most a `[DONE]` should follow its last event. */
  async function drain(): Promise<void> {
    caller.removeEventListener('abort', onAbort)
    silentAt = Date.now() + lingerMs
    const hasEnded = !chunks || (await chunks.read()).done || (await chunks.read()).done
    if (hasEnded) clearTimeout(timer)
    else fail()
  }

  return {
    signal: controller.signal,
    open: (starting, streamOf) =>
      guard(async () => {
        const start = await starting()
        chunks = streamOf(start)?.getReader()
        throwIfFailed()
        return start
      }),
    read: (take) =>
      guard(async () => {
        for (;;) {
          silentAt = Date.now() + idleTimeoutMs
          const chunk = await chunks?.read()
          throwIfFailed()
          const result = take(chunk?.value)
          if (result === undefined) continue
          interrupt = undefined
          drain().catch(fail)
          return result
        }
      }),
  }
}

function silenceError(idleTimeoutMs: number): RunnerError {
  return new RunnerError(`Nothing came for ${idleTimeoutMs} ms (idleTimeoutMs).`, { kind: 'timeout', retryable: true })
}
