import { RunnerError } from 'pawl'
import type { Attempts } from '../wire/attempts.ts'

const longestBackoffMs = 8000
const longestWaitMs = 60_000

/** Takes each failure of one call, and says how long to wait before trying again, or `undefined` to give up. */
export type NextDelay = (error: unknown) => number | undefined

/** Allows a call `retries` further attempts after failures that may pass. */
export function countRetries(attempts: Attempts, retries: number = 2): NextDelay {
  let count = 0
  return (error) => {
    const mayPass = error instanceof RunnerError && error.retryable
    if (!mayPass || ++count > retries || attempts.hasHostedCall()) return undefined
    const backoffMs = Math.min(250 * 2 ** count, longestBackoffMs) * (1 - Math.random() / 4)
    return Math.min(error.retryAfterMs ?? backoffMs, longestWaitMs)
  }
}
