import { RunnerError, type RunnerResult } from 'pawl'
import { cutShort, providerError, reportFailure } from '../runner-kit/failures.ts'
import { watchSilence } from '../runner-kit/silence.ts'
import { parseJson, type Payload } from '../wire/json.ts'
import type { AiSdkModel, StreamResult } from './model.ts'

/** The model keeps its key to itself, so only what looks like one can be hidden. */
const keyLike = /\b(?:(?:sk|gsk|xai)[-_]|AIza)[\w-]{6,}/g

function toRunnerError(
  thrown: Payload | undefined,
  { provider }: AiSdkModel,
  streamHeaders?: Record<string, string>,
): RunnerError {
  const { statusCode: status, responseBody, responseHeaders, isRetryable } = thrown ?? {}
  const reported = responseBody ? (parseJson(responseBody) ?? responseBody) : thrown
  const isNetwork = thrown instanceof Error && !(status >= 300) && (isRetryable || thrown.name === 'TypeError')
  const { message, kind, retryable } = thrown instanceof RunnerError ? thrown : providerError(reported, status)
  const error = isNetwork ? thrown : new RunnerError(message, { kind, retryable, cause: thrown })
  return reportFailure(error, provider, [keyLike], { status, headers: new Headers(responseHeaders ?? streamHeaders) })
}

/** Calls a model once and reads its stream. It settles on abort or silence even if the model ignores its signal. */
export function attempt(
  model: AiSdkModel,
  call: Payload,
  { signal, idleTimeoutMs }: { signal: AbortSignal; idleTimeoutMs: number | undefined },
  take: (part: Payload) => RunnerResult | undefined,
): Promise<RunnerResult> {
  const connection = new AbortController()
  let started: StreamResult | undefined
  let parts: ReadableStreamDefaultReader<Payload> | undefined
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const silence = watchSilence(fail, idleTimeoutMs)

    function release(): void {
      silence.stop()
      signal.removeEventListener('abort', fail)
      parts?.cancel().catch(reject)
    }

    function fail(thrown: unknown): void {
      release()
      connection.abort()
      reject(signal.aborted ? signal.reason : toRunnerError(thrown as Payload, model, started?.response?.headers))
    }

    async function read(): Promise<void> {
      started = (await model.doStream({ ...call, abortSignal: connection.signal } as never)) as StreamResult
      parts = started.stream.getReader()
      let result: RunnerResult | undefined
      while (!result) {
        connection.signal.throwIfAborted()
        silence.heard()
        const { done, value } = await parts.read()
        if (done) throw cutShort()
        if (!connection.signal.aborted) result = take(value)
      }
      resolve(result)
      release()
    }

    signal.addEventListener('abort', fail)
    read().catch(fail).catch(reject)
  })
}
