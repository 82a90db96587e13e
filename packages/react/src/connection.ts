import { APICallError } from 'ai'
import { createParser } from 'eventsource-parser'
import type { Settings } from './types.ts'

// The handler sends a heartbeat every 15 seconds. A connection that a sleeping laptop has lost only goes quiet.
const longestSilenceMs = 40_000
const firstRetryMs = 500
const longestRetryMs = 8000

/** One request to the handler. It is a POST if it has a body. */
export interface Call {
  query?: Record<string, string>
  body?: object
  headers?: HeadersInit | undefined
  signal?: AbortSignal
}

/** The value of an option that may be a function. */
export async function resolve<Value>(option: Value | (() => Value | PromiseLike<Value>)): Promise<Value> {
  return typeof option === 'function' ? (option as () => Value)() : option
}

/** Makes a request. Any answer but a success is thrown as an `APICallError`, as `useChat` does. */
export async function request(settings: Settings, { query, body, headers: own, signal }: Call): Promise<Response> {
  const { api, credentials, fetch = globalThis.fetch } = settings
  const headers = new Headers(await resolve(settings.headers))
  for (const [name, value] of new Headers(own)) headers.set(name, value)
  if (body) headers.set('content-type', 'application/json')
  const url = query ? `${api}${api.includes('?') ? '&' : '?'}${new URLSearchParams(query)}` : api
  const method = body ? 'POST' : 'GET'
  const response = await fetch(url, { method, headers, credentials, signal, body: body && JSON.stringify(body) })
  if (response.ok) return response

  const { status: statusCode } = response
  const responseBody = await response.text()
  const data = refusalIn(responseBody)
  const message = data?.message ?? (responseBody || `The server answered with the status ${statusCode}.`)
  throw new APICallError({ message, url, requestBodyValues: undefined, statusCode, responseBody, data })
}

/** The `error` in the body of one of the handler's own refusals. An app's or a proxy's may be any text. */
function refusalIn(text: string): { code: string; message: string } | undefined {
  try {
    const { error } = JSON.parse(text)
    return typeof error.message === 'string' ? error : undefined
  } catch {
    return undefined
  }
}

/** Whether the same request is worth making again unasked: it was lost, the thread was busy or the store was away. */
export function mayPass(error: unknown): boolean {
  if (!APICallError.isInstance(error)) return true
  return [408, 502, 503, 504].includes(error.statusCode ?? 0) || isPassing(Object(error.data))
}

/** Whether one of the handler's own refusals is only for now. */
export function isPassing({ code, retryable }: { code?: string; retryable?: boolean }): boolean {
  return code === 'thread_busy' || retryable === true
}

/** Gives each event of a response's stream to `take`, until the stream ends or has been silent for too long. */
export async function readEvents(response: Response, signal: AbortSignal, take: (event: any) => void): Promise<void> {
  if (!response.body || !response.headers.get('content-type')?.startsWith('text/event-stream')) {
    const message = 'The server did not answer with a stream. Check that "api" is the address of a uiMessageHandler.'
    throw new APICallError({ message, url: response.url, requestBodyValues: undefined, statusCode: response.status })
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  const parser = createParser({ onEvent: ({ data }) => data === '[DONE]' || take(JSON.parse(data)) })
  // Cancelling a stream that has failed rejects with the error that its read has thrown already.
  const hangUp = (): void => void reader.cancel().catch(() => {})
  signal.addEventListener('abort', hangUp)
  try {
    while (!signal.aborted) {
      const silence = setTimeout(hangUp, longestSilenceMs)
      const { done, value } = await reader.read().finally(() => clearTimeout(silence))
      if (done) return
      parser.feed(value)
    }
  } finally {
    signal.removeEventListener('abort', hangUp)
    hangUp()
  }
}

/** The pauses between tries, which all end early at `hurry()` and when the browser comes back online. */
export interface Backoff {
  wait(failures: number): Promise<void>
  hurry(): void
}

/** Makes the backoff for one thread's requests. */
export function createBackoff(): Backoff {
  const sleepers = new Set<() => void>()
  return {
    wait: (failures) =>
      new Promise((done) => {
        // At random within a range, so that the pages of a server that has restarted do not all come back at once.
        const timer = setTimeout(
          end,
          Math.min(firstRetryMs * 2 ** failures, longestRetryMs) * (0.5 + Math.random() / 2),
        )
        function end(): void {
          clearTimeout(timer)
          sleepers.delete(end)
          globalThis.removeEventListener?.('online', end)
          done()
        }
        sleepers.add(end)
        globalThis.addEventListener?.('online', end)
      }),
    hurry: () => sleepers.forEach((end) => end()),
  }
}
