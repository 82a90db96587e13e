import ky from 'ky'
import type { RunnerContext } from 'pawl'
import { attempt, type SseRequest } from './attempt.ts'
import { defaultRetries, waitToRetry } from './backoff.ts'
import type { ResponseReader } from './read-body.ts'

/** `postSse` for a request whose options have been checked. */
export async function sendWithRetries<Result>(
  request: SseRequest,
  { signal, emit }: Pick<RunnerContext, 'signal' | 'emit'>,
  createReader: (emit: RunnerContext['emit']) => ResponseReader<Result>,
): Promise<Result> {
  let result!: Promise<Result>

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

  await post(request, signal, untilOutput)
  return result
}

async function post(
  { url, retries = defaultRetries }: SseRequest,
  signal: AbortSignal,
  send: (() => Promise<Response>) | undefined,
): Promise<void> {
  // The signal goes past ky too. Its `AbortSignal.any` on each request leaves megabytes of weak references on Node.
  await ky.post(url, {
    timeout: false,
    fetch: () => send!(),
    retry: {
      limit: retries,
      methods: ['post'],
      shouldRetry: ({ error, retryCount }) => waitToRetry(error, retryCount, signal),
      delay: () => 0,
    },
  })
  // On V8, ky's options last until a full collection. Through `send` they would keep each step's whole body too.
  send = undefined
}
