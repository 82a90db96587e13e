import ky from 'ky'
import { RunnerError, type RunnerContext } from 'pawl'
import { attempt, type SseRequest } from './attempt.ts'
import { defaultRetries, waitMs } from './backoff.ts'
import type { ResponseReader } from './read-body.ts'

/** `postSse` for a request whose options have been checked. */
export async function sendWithRetries<Result>(
  request: SseRequest,
  { signal, emit }: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: (emit: RunnerContext['emit']) => ResponseReader<Result>,
): Promise<Result> {
  let result!: Promise<Result>
  let askedWaitMs: number | undefined

  // To ky, an attempt has succeeded once output reaches the caller, so it also retries an error early in a stream.
  // The body goes past ky, which would copy it for each attempt.
  const untilOutput = (): Promise<Response> =>
    new Promise((resolve, reject) => {
      let commit: (() => void) | undefined = () => {
        commit = undefined
        resolve({ ok: true } as Response)
      }
      const reader = createReader((event) => {
        commit?.()
        emit(event)
      })
      result = attempt(request, signal, reader)
      result.then(() => commit?.(), reject)
    })

  await ky.post(request.url, {
    signal,
    timeout: false,
    fetch: untilOutput,
    retry: {
      limit: request.retries ?? defaultRetries,
      methods: ['post'],
      shouldRetry({ error }) {
        if (!(error instanceof RunnerError)) return false
        askedWaitMs = error.retryAfterMs
        return error.retryable
      },
      delay: (retry) => waitMs(retry, askedWaitMs),
    },
  })
  return result
}
