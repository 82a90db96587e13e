import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { PawlError } from 'pawl'
import type { Spent } from '../wire/attempts.ts'
import { cutShort, malformed, Reported, tooLarge } from '../wire/failures.ts'
import { isPayload, parseJson, type Payload } from '../wire/json.ts'

/** Builds a result from one response. What it throws fails the attempt. */
export interface ResponseReader<Result> {
  /** Takes the JSON object of one event, and its name if it has one. Returns `true` for the event that completes the response. */
  event(payload: Payload, name?: string): boolean | void
  /** Takes the body of a server that answered with plain JSON in place of a stream. */
  json?(body: Payload): void
  /** Gives the usage that has been reported so far, which counts if the response is cut. */
  spent?(): Spent
  /** Gives the result, or `undefined` if the response is incomplete. `sawDone`: it ended with `[DONE]`. */
  end(sawDone: boolean): Result | undefined
}

const maxEventCharacters = 2 ** 24
const maxResponseBytes = 2 ** 27
const maxErrorCharacters = 2 ** 16

/** The start of JSON, of a comment or of an event's field, or nothing at all. */
const cutBeforeAnEvent = /^\s*([{:]|$|[a-z]+(:|\s*$))/

/** Throws if an event is too long to read. */
export function checkEventLength(characters: number): void {
  if (characters > maxEventCharacters)
    throw tooLarge(`An event or JSON body has more than ${maxEventCharacters} characters`)
}

/** A decoder is much faster until it is first asked to stream, which it need not while chunks end in ASCII. */
function decode(decoder: TextDecoder, chunk: Uint8Array): string {
  return chunk[chunk.length - 1]! > 0x7f ? decoder.decode(chunk, { stream: true }) : decoder.decode(chunk)
}

function throwIfError(payload: unknown): void {
  const first = (Array.isArray(payload) ? payload[0] : payload) as Payload | undefined
  if (first?.error || (first?.type ?? first?.object) === 'error') throw new Reported(first)
}

/** Takes a body's chunks, then `undefined`. Gives the result as soon as it is complete, which may be sooner. */
export type BodySink<Result> = (chunk: Uint8Array | undefined) => Result | undefined

/** Splits text into events. */
export type Framer = (onEvent: (event: EventSourceMessage) => void) => { feed(text: string): void }

const sseFramer: Framer = (onEvent) =>
  createParser({
    maxBufferSize: maxEventCharacters,
    onError: ({ type }) => type === 'max-buffer-size-exceeded' && checkEventLength(Infinity),
    onEvent,
  })

/** Reads the body of a response that failed, and throws the error that it describes. */
export function refusalSink(status: number): BodySink<never> {
  const decoder = new TextDecoder()
  let text = ''
  return (chunk) => {
    text += decoder.decode(chunk, { stream: true })
    if (chunk && text.length <= maxErrorCharacters) return undefined
    throw new Reported(parseJson(text) ?? text.trim(), status)
  }
}

/** Reads a body as a stream of events, or as JSON if it holds no event: content types are too often wrong to go by. */
export function bodySink<Result>(reader: ResponseReader<Result>, createFramer: Framer = sseFramer): BodySink<Result> {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true })
  const framer = createFramer(onEvent)
  let bytes = 0
  /** The body so far, until an event shows that it is a stream. */
  let plain: string | undefined = ''
  let ended = false
  let complete = false
  let sawDone = false

  function onEvent({ event, data }: EventSourceMessage): void {
    plain = undefined
    if (complete || !data) return
    checkEventLength(data.length)
    if (data.startsWith('[DONE]')) {
      complete = sawDone = true
      return
    }
    const payload = parseJson(data)
    if (event === 'error') throw new Reported(payload ?? data)
    throwIfError(payload)
    if (isPayload(payload)) complete = reader.event(payload, event) === true
    // Some proxies keep a connection alive with named events that hold no JSON.
    else if ((!event && data.trim()) || data[0] === '{')
      throw ended ? cutShort() : malformed('an event is not a JSON object.')
  }

  function take(chunk: Uint8Array | undefined): Result | undefined {
    ended = !chunk
    bytes += chunk?.length ?? 0
    if (bytes > maxResponseBytes) throw tooLarge(`The response has more than ${maxResponseBytes} bytes`)
    if (chunk?.length === 0) return undefined
    // The last event may lack its blank line.
    let text = chunk ? decode(decoder, chunk) : '\n\n'
    if (plain === '') text = text.replace(/^\ufeff/, '')
    framer.feed(text)
    if (plain !== undefined) {
      plain += text
      checkEventLength(plain.length)
      if (ended) return readPlain(reader, plain)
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
      // The built-in readers trust the shape of an event, and so throw a `TypeError` if it is wrong.
      throw error instanceof PawlError ? error : malformed(String(error), error)
    }
  }
}

/** Reads a whole body that held no event. */
function readPlain<Result>(reader: ResponseReader<Result>, text: string): Result {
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
