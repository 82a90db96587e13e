import { checkOptions, type RunnerContext } from 'pawl'
import * as v from 'valibot'
import { httpUrl, optional, sharedOptions } from '../transport/options.ts'
import { sendRequest, type ReaderFactory, type SseRequest, type StreamRequest } from '../transport/send.ts'
import type { CallContext } from '../wire/attempts.ts'
import { isPayload } from '../wire/json.ts'
import { framerFor } from './framing.ts'
import { guardedClassify, guardedHeaders, guardedReader } from './guards.ts'

/** The platform's own error for a header that it cannot send would quote the value. */
function areHeaders(headers: unknown): boolean {
  if (!isPayload(headers)) return typeof headers === 'function'
  try {
    return Object.values(headers).every((value) => typeof value === 'string') && Boolean(new Headers(headers))
  } catch {
    return false
  }
}

async function checkAndSend<Result>(
  owner: string,
  request: StreamRequest,
  context: CallContext,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  const schema = v.strictObject({
    url: httpUrl(),
    headers: v.custom(areHeaders, 'must be an object of strings that a header can hold, or a function that gives one'),
    body: v.string(),
    framing: optional((framing) => framing === 'sse' || framing === 'ndjson', '"sse" or "ndjson"'),
    classify: v.optional(v.function()),
    fetch: v.optional(v.function()),
    ...sharedOptions(),
  })
  checkOptions(owner, schema, request)
  const { headers: given, framing, classify } = request
  const headers = async () => guardedHeaders(owner, typeof given === 'function' ? await given() : given)
  const checked = { ...request, headers, framer: framerFor(framing), classify: guardedClassify(classify) }
  return sendRequest(checked, context, guardedReader(createReader))
}

/**
 * Posts a request and reads its stream of JSON objects with a reader, made anew for each attempt. Rejects with a
 * `RunnerError`, with the signal's reason, or with a `ConfigError` if `request` is wrong.
 */
export async function postStream<Result>(
  request: StreamRequest,
  context: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  return checkAndSend('postStream()', request, context, createReader)
}

/** `postStream` for Server-Sent Events. */
export async function postSse<Result>(
  request: SseRequest,
  context: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  return checkAndSend('postSse()', request, context, createReader)
}
