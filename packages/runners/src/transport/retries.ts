import { RunnerError } from 'pawl'
import type { Attempts } from '../wire/attempts.ts'

/** Further attempts after a failure that may pass, unless the `retries` option says otherwise. */
export const defaultRetries = 2

const longestBackoffMs = 8000
const longestWaitMs = 60_000

/** How long to wait before retry number `count`, counted from 1. It is `undefined` if the call must not be repeated. */
export function retryDelayMs(error: unknown, count: number, attempts: Attempts): number | undefined {
  if (!(error instanceof RunnerError && error.retryable) || attempts.hasHostedCall()) return undefined
  const backoffMs = Math.min(250 * 2 ** count, longestBackoffMs) * (1 - Math.random() / 4)
  return Math.min(error.retryAfterMs ?? backoffMs, longestWaitMs)
}
