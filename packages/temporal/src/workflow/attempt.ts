import { ActivityFailure, ApplicationFailure, isCancellation, proxyActivities, sleep } from '@temporalio/workflow'
import type {
  Delivery,
  Failure,
  FailureDetails,
  Outcome,
  Standing,
  TurnActivities,
  WorkflowInput,
} from '../protocol.ts'

/** What came of one activity. */
export interface Attempted {
  /** How the delivery ended. A wake that found nothing due has no outcome. */
  outcome?: Outcome
  /** The delivery that carries this one on, if it has not ended. */
  next?: Delivery
  /** As much as is known of what the thread now waits for. */
  standing?: Partial<Standing>
}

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
    if ('idle' in result) return { standing: result.idle }
    const { report, ...standing } = result
    if (report.status !== 'paused' || report.reason !== 'deadline') return { outcome: { report }, standing }
    return { next: { id: delivery.id, input: { type: 'resume' }, turnId: report.turnId }, standing }
  } catch (thrown) {
    const { error, standing } = failureOf(thrown)
    return { outcome: { error }, standing }
  }
}

/** What an activity's last failure says. Anything else is thrown again. */
export function failureOf(thrown: unknown): { error: Failure; standing: Partial<Standing> } {
  if (!(thrown instanceof ActivityFailure) || isCancellation(thrown)) throw thrown
  const { cause } = thrown
  const { code = 'internal', ...standing }: Partial<FailureDetails> = Object(
    cause instanceof ApplicationFailure && cause.details?.[0],
  )
  return { error: { code, message: (cause ?? thrown).message }, standing }
}
