import { proxyActivities } from '@temporalio/workflow'
import type { PendingOutcome, ScopedThreadId, TurnActivities } from '../protocol.ts'
import { failureOf } from './attempt.ts'

/** The workflow that reads a thread's requests through a scope. Only an activity can check one, and a query has none. */
export async function pawlPending(thread: ScopedThreadId): Promise<PendingOutcome> {
  const { readPawlPending } = proxyActivities<TurnActivities>({ scheduleToCloseTimeout: '30 seconds' })
  try {
    return { pending: await readPawlPending(thread) }
  } catch (error) {
    return { error: failureOf(error).error }
  }
}
