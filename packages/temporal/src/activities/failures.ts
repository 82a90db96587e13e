import { ApplicationFailure } from '@temporalio/activity'
import { RunnerError, StorageError, type PawlError, type Thread } from 'pawl'
import { fitsPayload } from '../payload.ts'
import type { FailureDetails } from '../protocol.ts'
import { readStanding } from './standing.ts'

const maxMessageLength = 10_000

/** Whether the same input may succeed later. */
export function isPassing(error: PawlError): boolean {
  return (error instanceof RunnerError || error instanceof StorageError) && error.retryable
}

/** The failure that has Temporal try the activity again. */
export function passingFailure(error: PawlError): ApplicationFailure {
  const nextRetryDelay = (error instanceof RunnerError && Math.ceil(error.retryAfterMs ?? 0)) || undefined
  const message = error.message.slice(0, maxMessageLength)
  return ApplicationFailure.create({ message, type: error.name, nextRetryDelay })
}

/** The failure that ends a delivery. It also tells the workflow what `thread` is now waiting for. */
export async function finalFailure({ name, code, message }: PawlError, thread?: Thread): Promise<ApplicationFailure> {
  // The workflow keeps what it last knew of whatever cannot be read or sent.
  const standing = thread && (await readStanding(thread).catch(() => undefined))
  const pending = standing && fitsPayload(standing) ? standing.pending : undefined
  const details: FailureDetails = { code, pending, dueAt: standing?.dueAt }
  return ApplicationFailure.nonRetryable(message.slice(0, maxMessageLength), name, details)
}
