import { ConfigError, RunnerError, type RunnerResult } from 'pawl'
import { connect } from '../transport/connection.ts'
import type { StreamRequest } from '../transport/send.ts'
import { reportFailure } from '../transport/report.ts'
import { countRetries } from '../transport/retries.ts'
import { watchAttempts, type CallContext, type Spent } from '../wire/attempts.ts'
import { cutShort } from '../wire/failures.ts'
import { parseJson, type Payload } from '../wire/json.ts'
import { providerError } from '../wire/provider-error.ts'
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
  const { message, ...details } = thrown instanceof RunnerError ? thrown : providerError(reported, status)
  const error = isNetwork ? thrown : new RunnerError(message, { ...details, cause: thrown })
  return reportFailure(error, provider, [keyLike], { status, headers: new Headers(responseHeaders ?? streamHeaders) })
}

/** Takes the parts of one stream, and gives the result with the part that finishes it. */
export interface PartReader {
  take(part: Payload): RunnerResult | undefined
  spent(): Spent
}

/** Calls a model, which does not retry by itself. It settles on abort or silence even if the model ignores its signal. */
export async function callWithRetries(
  model: AiSdkModel,
  call: Payload,
  { signal, emit }: CallContext,
  { retries, idleTimeoutMs }: Pick<StreamRequest, 'retries' | 'idleTimeoutMs'>,
  createReader: (emit: CallContext['emit']) => PartReader,
): Promise<RunnerResult> {
  const attempts = watchAttempts(emit)
  const nextDelay = countRetries(attempts, retries)
  for (;;) {
    attempts.restart()
    const reader = createReader(attempts.emit)
    const connection = connect<Payload>(signal, () => attempts.spend(reader.spent()), idleTimeoutMs)
    let started: StreamResult | undefined
    try {
      const start = () => model.doStream({ ...call, abortSignal: connection.signal } as never) as Promise<StreamResult>
      started = await connection.open(start, ({ stream }) => stream)
      return await connection.read((part) => {
        if (!part) throw cutShort()
        return reader.take(part)
      })
    } catch (thrown) {
      signal.throwIfAborted()
      if (thrown instanceof ConfigError) throw thrown
      const error = toRunnerError(thrown as Payload, model, started?.response?.headers)
      const delayMs = nextDelay(error)
      if (delayMs === undefined) throw error
      await sleep(delayMs, signal)
    }
  }
}

/** An abort cuts it short. */
function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms)
    signal.addEventListener('abort', wake)
    function wake(): void {
      clearTimeout(timer)
      signal.removeEventListener('abort', wake)
      resolve()
    }
  })
}
