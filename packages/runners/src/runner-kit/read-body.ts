import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { RunnerError } from 'pawl'
import { isPayload, parseJson, type Payload } from '../wire/json.ts'
import { cutShort, malformed, providerError, tooLarge } from './failures.ts'

/** Builds a result from one response. What it throws fails the attempt. */
export interface ResponseReader<Result> {
  /** Takes the JSON object of one event, and its name if it has one. Returns `true` for the event that completes the response. */
  event(payload: Payload, name?: string): boolean | void
  /** Takes the body of a server that answered with plain JSON in place of a stream. */
  json?(body: Payload): void
  /** Gives the result, or `undefined` if the response is incomplete. `sawDone`: it ended with `[DONE]`. */
  end(sawDone: boolean): Result | undefined
}

const maxEventCharacters = 2 ** 24
const maxResponseBytes = 2 ** 27
const maxErrorCharacters = 2 ** 16

/** The start of JSON, of a comment or of an event's field, or nothing at all. */
const cutBeforeAnEvent = /^\s*([{:]|$|[a-z]+(:|\s*$))/

function eventTooLarge(): never {
  throw tooLarge(`An event or JSON body has more than ${maxEventCharacters} characters`)
}

function throwIfError(payload: unknown): void {
  const first = (Array.isArray(payload) ? payload[0] : payload) as Payload | undefined
  if (first?.error || (first?.type ?? first?.object) === 'error') throw providerError(first)
}

/** Takes a body's chunks, then `undefined`. Gives the result as soon as it is complete, which may be sooner. */
export type BodySink<Result> = (chunk: Uint8Array | undefined) => Result | undefined

/** Reads a body as an event stream, or as JSON if it holds no event: content types are too often wrong to go by. */
export function bodySink<Result>({ ok, status }: Response, reader: ResponseReader<Result>): BodySink<Result> {
  const decoder = new TextDecoder()
  const parser = createParser({
    maxBufferSize: maxEventCharacters,
    onError: ({ type }) => type === 'max-buffer-size-exceeded' && eventTooLarge(),
    onEvent,
  })
  let bytes = 0
  let plain: string | undefined = ''
  let ended = false
  let complete = false
  let sawDone = false

  function onEvent({ event, data }: EventSourceMessage): void {
    plain = undefined
    if (complete || !data) return
    if (data.length > maxEventCharacters) eventTooLarge()
    if (data.startsWith('[DONE]')) {
      complete = sawDone = true
      return
    }
    const payload = parseJson(data)
    if (event === 'error') throw providerError(payload ?? data)
    throwIfError(payload)
    if (isPayload(payload)) complete = reader.event(payload, event) === true
    // Some proxies keep a connection alive with named events that hold no JSON.
    else if ((!event && data.trim()) || data[0] === '{')
      throw ended ? cutShort() : malformed('an event is not a JSON object.')
  }

  function readPlain(text: string): Result {
    const body = parseJson(text)
    throwIfError(body)
    if (body === undefined && isPayload(parseJson(text.split('\n', 1)[0]!))) {
      throw malformed('it is lines of JSON, not Server-Sent Events. Check the base URL.')
    }
    if (body === undefined && cutBeforeAnEvent.test(text)) throw cutShort()
    if (isPayload(body)) reader.json?.(body)
    const result = reader.end(false)
    if (result !== undefined) return result
    throw malformed(`it is not this API's answer. Check the base URL and any proxy. It says: ${text.trim()}`)
  }

  function take(chunk: Uint8Array | undefined): Result | undefined {
    ended = !chunk
    bytes += chunk?.length ?? 0
    if (bytes > maxResponseBytes) throw tooLarge(`The response has more than ${maxResponseBytes} bytes`)
    // The last event may lack its blank line.
    const text = chunk ? decoder.decode(chunk, { stream: true }) : '\n\n'
    if (ok) parser.feed(text)
    if (plain !== undefined) {
      plain += text
      if (!ok && (ended || plain.length > maxErrorCharacters)) {
        throw providerError(parseJson(plain) ?? plain.trim(), status)
      }
      if (plain.length > maxEventCharacters) eventTooLarge()
      if (ended) return readPlain(plain)
    }
    if (!complete && !ended) return undefined
    const result = reader.end(sawDone)
    if (result === undefined) throw cutShort()
    return result
  }

  return (chunk) => {
    try {
      return take(chunk)
    } catch (error) {
      throw error instanceof RunnerError ? error : malformed(String(error), error)
    }
  }
}
