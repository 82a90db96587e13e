import ky, { type BeforeRequestHook } from 'ky'
import { ConfigError, type RunnerContext, type RunnerError } from 'pawl'
import type { Classify } from '../wire/provider-error.ts'
import { watchAttempts, type CallContext } from '../wire/attempts.ts'
import { connect, type Connection } from './connection.ts'
import { bodySink, refusalSink, type Framer, type ResponseReader } from './read-body.ts'
import { countRetries, type NextDelay } from './retries.ts'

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

/** A request whose options have been checked. Without a `framer`, its answer is Server-Sent Events. */
export type CheckedRequest = Omit<StreamRequest, 'framing'> & { framer?: Framer | undefined }

/** Posts a request, and reads its stream. */
export async function sendRequest<Result>(
  request: CheckedRequest,
  { signal, emit }: CallContext,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  const attempts = watchAttempts(emit)
  const nextDelay = countRetries(attempts, request.retries)
  let reader: ResponseReader<Result>
  let connection: Connection<Uint8Array>
  let sentHeaders: Record<string, string> = {}
  let response: Response | undefined

  async function post(): Promise<Response> {
    const { fetch: send = fetch, url, headers, body } = request
    sentHeaders = typeof headers === 'function' ? await headers() : { ...headers }
    connection.signal.throwIfAborted()
    // Following a redirect would hand a key in a custom header to another host.
    return send(url, { method: 'POST', redirect: 'manual', headers: sentHeaders, body, signal: connection.signal })
  }

  async function open(): Promise<void> {
    attempts.restart()
    reader = createReader(attempts.emit)
    connection = connect(signal, () => attempts.spend(reader.spent?.()), request.idleTimeoutMs)
    response = undefined
    try {
      response = await connection.open(post, (started) => started.body)
      if (!response.ok) await connection.read(refusalSink(response.status))
    } catch (thrown) {
      throw await explain(thrown)
    }
  }

  async function explain(thrown: unknown): Promise<RunnerError> {
    signal.throwIfAborted()
    if (thrown instanceof ConfigError) throw thrown
    // Most calls never fail, so the code that explains a failure is loaded by the first that does.
    const { reportFailure, secretsIn } = await import('./report.ts')
    const target = new URL(request.url)
    return reportFailure(thrown, target, secretsIn(sentHeaders, target), response, request.classify)
  }

  // The stream is read outside ky, whose request would otherwise stay in memory for as long as the model writes.
  let broken: RunnerError | undefined
  for (;;) {
    await openWithRetries(request.url, signal, open, nextDelay, broken)
    try {
      return await connection!.read(bodySink(reader!, request.framer))
    } catch (thrown) {
      broken = await explain(thrown)
    }
  }
}

/**
 * Has ky call `open` until the server accepts the request. After a stream has `broken`, that stands for ky's first
 * attempt, so that every failure is retried by the same rules.
 */
async function openWithRetries(
  url: string,
  signal: AbortSignal,
  open: (() => Promise<void>) | undefined,
  nextDelay: NextDelay,
  broken: RunnerError | undefined,
): Promise<void> {
  let delayMs: number | undefined
  // Fetching from this hook spares ky's copies of the headers and the body, and lets the connection give the signal:
  // ky's own is lost to garbage collection in mid-stream.
  const attempt: BeforeRequestHook = async (_request, _options, { retryCount }) => {
    if (broken && retryCount === 0) throw broken
    await open!()
    return new Response()
  }
  try {
    await ky.post(url, {
      signal,
      timeout: false,
      hooks: { beforeRequest: [attempt] },
      retry: {
        limit: Infinity,
        methods: ['post'],
        shouldRetry: ({ error }) => (delayMs = nextDelay(error)) !== undefined,
        delay: () => delayMs!,
      },
    })
  } finally {
    // On V8, ky's options last until a full collection. Through `open` they would keep each step's body too.
    open = undefined
  }
}
