import { ActivityFailure, ApplicationFailure, isCancellation, proxyActivities, sleep } from '@temporalio/workflow'
import type { PendingRequest } from 'pawl'
import type { Delivery, FailureDetails, Outcome, TurnActivities, WorkflowInput } from '../protocol.ts'

/** A delivery's outcome, or the delivery that carries it on, and what is pending if that is known. */
export type Attempted = ({ outcome: Outcome } | { next: Delivery }) & { pending?: PendingRequest[] }

// The other writer may finish long before its lease would lapse.
const maxBusyWaitMs = 5000

/** Runs a delivery in one activity, which Temporal tries again after a lost worker or a passing failure. */
export async function attempt(
  { threadId, timeLimitMs, heartbeatTimeoutMs }: WorkflowInput,
  delivery: Delivery,
): Promise<Attempted> {
  const { runPawlTurn } = proxyActivities<TurnActivities>({
    startToCloseTimeout: timeLimitMs + heartbeatTimeoutMs,
    heartbeatTimeout: heartbeatTimeoutMs,
    // No limit on attempts here: the activity knows whether giving up would lose the input.
    retry: { maximumInterval: '1 minute' },
  })
  try {
    const result = await runPawlTurn({ ...delivery, threadId, timeLimitMs })
    if ('busyMs' in result) {
      await sleep(Math.min(Math.ceil(result.busyMs), maxBusyWaitMs))
      return { next: delivery }
    }
    const { report, pending } = result
    if (report.status !== 'paused' || report.reason !== 'deadline') return { outcome: { report }, pending }
    return { next: { id: delivery.id, input: { type: 'resume' }, turnId: report.turnId }, pending }
  } catch (error) {
    if (!(error instanceof ActivityFailure) || isCancellation(error)) throw error
    const { cause } = error
    const details: Partial<FailureDetails> = Object(cause instanceof ApplicationFailure && cause.details?.[0])
    const failure = { code: details.code ?? 'internal', message: (cause ?? error).message }
    return { outcome: { error: failure }, pending: details.pending }
  }
}
