import { RunnerError, StoreUnavailableError, type PawlError } from '../../define/contracts/errors.ts'
import type { Fact } from './entries.ts'

const maxMessageLength = 500

/** What a `release` keeps of the error that ended a run. Whether the thread becomes due again depends on it. */
export function storedError(error: PawlError): NonNullable<Fact<'release'>['error']> {
  const message = error.message.slice(0, maxMessageLength).toWellFormed()
  if (!(error instanceof RunnerError)) {
    return { code: error.code, message, retryable: error instanceof StoreUnavailableError }
  }
  const { code, retryable, retryAfterMs } = error
  return { code, message, retryable: !!retryable, ...(Number.isFinite(retryAfterMs) && { retryAfterMs }) }
}
