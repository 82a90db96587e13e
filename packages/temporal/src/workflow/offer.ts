import { ActivityFailure, condition, isCancellation, proxyActivities } from '@temporalio/workflow'
import { newTurnIdOf } from '../inputs.ts'
import type { Delivery, Offer, OfferResult, TurnActivities, WorkflowInput } from '../protocol.ts'
import { cancels, finish, type Queue } from './queue.ts'

const firstRetryMs = 100

/**
 * While the queue's first delivery runs, offers each of the others to a worker, which passes on those that the running
 * turn should meet. It returns only when no offer is under way, so that a late cancel cannot end the next turn.
 */
export async function offerWhile(isRunning: () => boolean, settings: WorkflowInput, queue: Queue): Promise<void> {
  const current = queue.deliveries[0] as Delivery
  const nextToOffer = (): Delivery | undefined => queue.deliveries.find((each) => each !== current && each.needsOffer)
  // A cancel that was offered before its message began had nothing to end then.
  for (const delivery of queue.deliveries) {
    if (delivery.needsOffer === false && cancels(delivery, current)) delivery.needsOffer = true
  }

  let retryMs = firstRetryMs
  while (true) {
    await condition(() => !isRunning() || !!nextToOffer())
    const delivery = nextToOffer()
    if (!isRunning() || !delivery) return
    const result = await offer(settings, {
      ...delivery,
      threadId: settings.threadId,
      currentTurnId: newTurnIdOf(current),
    })
    if (result.type === 'refuse') await finish(queue, delivery, { error: result.error })
    else if (result.type === 'queue')
      Object.assign(delivery, { needsOffer: false, turnId: result.turnId ?? delivery.turnId })
    else await condition(() => !isRunning() || nextToOffer() !== delivery, retryMs)
    // Each try adds to the workflow's history, so the waits grow.
    retryMs = nextToOffer() === delivery ? retryMs * 2 : firstRetryMs
  }
}

async function offer({ heartbeatTimeoutMs }: WorkflowInput, input: Offer): Promise<OfferResult> {
  const { offerPawlInput } = proxyActivities<TurnActivities>({
    startToCloseTimeout: heartbeatTimeoutMs,
    // Temporal's own retries would hold up the queue after the turn had ended.
    retry: { maximumAttempts: 1 },
  })
  try {
    return await offerPawlInput(input)
  } catch (error) {
    if (!(error instanceof ActivityFailure) || isCancellation(error)) throw error
    return { type: 'ask_again' }
  }
}
