import ky from 'ky'
import { ConfigError, type RunnerContext } from 'pawl'
import type { Classify } from '../wire/provider-error.ts'
import { watchAttempts, type CallContext } from '../wire/attempts.ts'
import { connect } from './connection.ts'
import { bodySink, refusalSink, type ResponseReader } from './read-body.ts'
import { defaultRetries, retryDelayMs } from './retries.ts'

/** A POST whose answer is a stream of Server-Sent Events. */
export interface SseRequest {
  url: string
  /** The values of those that hold credentials are kept out of errors. */
  headers: Record<string, string>
  body: string
  /** Called with the URL and an init object. Defaults to the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined
  /** Further attempts after a failure that may pass. Defaults to 2. */
  retries?: number | undefined
  /** How long the server may send nothing, before or during its response. Defaults to five minutes. */
  idleTimeoutMs?: number | undefined
}

/** A POST whose answer is a stream of JSON objects. */
export interface StreamRequest extends Omit<SseRequest, 'headers'> {
  /** A function is asked before each attempt. The values of those that hold credentials are kept out of errors. */
  headers: Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>)
  /** `sse` (the default) for Server-Sent Events, or `ndjson` for one JSON object a line. */
  framing?: 'sse' | 'ndjson' | undefined
  /** Corrects how an error's body is read. */
  classify?: Classify | undefined
}

/** Makes the reader of one attempt. It must use the `emit` that it is given, which tells what a retry has to void. */
export type ReaderFactory<Result> = (emit: RunnerContext['emit']) => ResponseReader<Result>

/** Posts a request whose options have been checked, and reads its stream. */
export async function sendRequest<Result>(
  request: StreamRequest,
  { signal, emit }: CallContext,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  const { url, headers, retries = defaultRetries } = request
  const attempts = watchAttempts(emit)
  let result: Result | undefined
  let delayMs: number | undefined

  // A whole attempt is made in ky's hook, so that its one loop also retries a stream that breaks. That skips its copy
  // of the request too. The signal is the connection's, as ky's own is lost to garbage collection in mid-stream.
  async function attempt({ method, redirect, headers: prepared }: Request): Promise<Response> {
    const { fetch: send = fetch, body, framing, classify, idleTimeoutMs } = request
    attempts.restart()
    const reader = createReader(attempts.emit)
    const connection = connect<Uint8Array>(signal, () => attempts.spend(reader.spent?.()), idleTimeoutMs)
    let sentHeaders: Record<string, string> = {}
    let response: Response | undefined

    async function start(): Promise<Response> {
      sentHeaders = Object.fromEntries(typeof headers === 'function' ? new Headers(await headers()) : prepared)
      connection.signal.throwIfAborted()
      return send(url, { method, redirect, headers: sentHeaders, body, signal: connection.signal })
    }

    try {
      response = await connection.open(start, (started) => started.body)
      result = await connection.read(response.ok ? bodySink(reader, framing) : refusalSink(response.status))
      return new Response()
    } catch (thrown) {
      signal.throwIfAborted()
      if (thrown instanceof ConfigError) throw thrown
      // Most calls never fail, so the code that explains a failure is loaded by the first that does.
      const { reportFailure, secretsIn } = await import('./report.ts')
      const target = new URL(url)
      throw reportFailure(thrown, target, secretsIn(sentHeaders, target), response, classify)
    }
  }

  try {
    await ky.post(url, {
      headers: typeof headers === 'function' ? {} : headers,
      // Following a redirect would hand a key in a custom header to another host.
      redirect: 'manual',
      signal,
      timeout: false,
      hooks: { beforeRequest: [attempt] },
      retry: {
        limit: retries,
        methods: ['post'],
        shouldRetry: ({ error, retryCount }) => (delayMs = retryDelayMs(error, retryCount, attempts)) !== undefined,
        delay: () => delayMs!,
      },
    })
    return result as Result
  } finally {
    // On V8, ky's options last until a full collection. Through `attempt` they would keep each step's body too.
    request = { url, headers, body: '' }
    result = undefined
  }
}
