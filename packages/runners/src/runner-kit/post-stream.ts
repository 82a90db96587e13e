import { checkOptions, type RunnerContext } from 'pawl'
import * as v from 'valibot'
import { httpUrl, optional, sharedOptions } from '../transport/options.ts'
import { sendRequest, type ReaderFactory, type SseRequest, type StreamRequest } from '../transport/send.ts'
import { isPayload } from '../wire/json.ts'
import { guardedClassify, guardedReader } from '../transport/guards.ts'

/** The platform's own error for a header that it cannot send would quote the value. */
function areHeaders(headers: unknown): boolean {
  if (!isPayload(headers)) return typeof headers === 'function'
  try {
    return Object.values(headers).every((value) => typeof value === 'string') && Boolean(new Headers(headers))
  } catch {
    return false
  }
}

function checkRequest(owner: string, request: StreamRequest): void {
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
  checkRequest('postStream()', request)
  return sendRequest({ ...request, classify: guardedClassify(request.classify) }, context, guardedReader(createReader))
}

/** `postStream` for Server-Sent Events. */
export async function postSse<Result>(
  request: SseRequest,
  context: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: ReaderFactory<Result>,
): Promise<Result> {
  checkRequest('postSse()', request)
  return sendRequest(request, context, guardedReader(createReader))
}
