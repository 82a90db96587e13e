import { reportFailure, secretsIn } from './failures.ts'
import { bodySink, type ResponseReader } from './read-body.ts'
import { watchSilence } from './silence.ts'

/** A POST whose answer is a stream of Server-Sent Events. */
export interface SseRequest {
  url: string
  /** Sent as they are. The values of those that hold credentials are kept out of errors. */
  headers: Record<string, string>
  body: string
  /** Called with the URL and an init object. Defaults to the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined
  /** Further attempts after a failure that may pass. Defaults to 2. */
  retries?: number | undefined
  /** How long the server may send nothing, before or during its response. Defaults to five minutes. */
  idleTimeoutMs?: number | undefined
}

/** How long a complete response may take to close, so that its connection can serve the next request. */
const lingerMs = 1000

/** Sends a request once and reads its response. It settles on abort or silence even if `fetch` ignores its signal. */
export function attempt<Result>(
  request: SseRequest,
  signal: AbortSignal,
  reader: ResponseReader<Result>,
): Promise<Result> {
  const { url, headers, fetch: send = fetch } = request
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const connection = new AbortController()
    let response: Response | undefined
    let chunks: ReadableStreamDefaultReader<Uint8Array> | undefined
    let hasFailed = false
    const silence = watchSilence(fail, request.idleTimeoutMs)

    function fail(thrown?: unknown): void {
      hasFailed = true
      silence.stop()
      signal.removeEventListener('abort', fail)
      const target = new URL(url)
      reject(signal.aborted ? signal.reason : reportFailure(thrown, target.host, secretsIn(headers, target), response))
      connection.abort()
      // A `fetch` that wraps another can lose an abort to garbage collection. Cancelling always closes the socket.
      chunks?.cancel().catch(reject)
    }

    async function exchange(): Promise<void> {
      // Following a redirect would hand a key in a custom header to another host.
      response = await send(url, {
        method: 'POST',
        headers,
        body: request.body,
        signal: connection.signal,
        redirect: 'manual',
      })
      chunks = response.body?.getReader()
      const take = bodySink(response, reader)
      let result: Result | undefined
      while (result === undefined) {
        if (hasFailed) return fail()
        silence.heard()
        const chunk = await chunks?.read()
        if (!hasFailed) result = take(chunk?.value)
      }
      signal.removeEventListener('abort', fail)
      silence.allow(lingerMs)
      resolve(result)
      // At most a `[DONE]` should follow.
      if (!(await chunks?.read())?.done && !(await chunks?.read())?.done) fail()
      silence.stop()
    }

    signal.addEventListener('abort', fail)
    exchange().catch(fail)
  })
}
