import { checkOptions, type RunnerContext } from 'pawl'
import * as v from 'valibot'
import { httpUrl, sharedOptions } from '../wire/options.ts'
import type { SseRequest } from './attempt.ts'
import type { ResponseReader } from './read-body.ts'
import { sendWithRetries } from './send.ts'

/**
 * Posts a request and reads its Server-Sent Events with a reader, made anew for each attempt. A failure is tried
 * again only until the reader first calls the `emit` that it was given. Rejects with a `RunnerError`, with the
 * signal's reason, or with a `ConfigError` if `request` is wrong.
 */
export async function postSse<Result>(
  request: SseRequest,
  context: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: (emit: RunnerContext['emit']) => ResponseReader<Result>,
): Promise<Result> {
  const entries = {
    url: httpUrl(),
    headers: v.record(v.string(), v.string()),
    body: v.string(),
    fetch: v.optional(v.function()),
  }
  checkOptions('postSse()', v.strictObject({ ...entries, ...sharedOptions() }), request)
  return sendWithRetries(request, context, createReader)
}
