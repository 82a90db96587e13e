// Temporal bundles this into its sandbox, so it takes only types from Pawl. Every export is a workflow.
import {
  allHandlersFinished,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  defineUpdate,
  patched,
  setHandler,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow'
import type { PendingRequest } from 'pawl'
import { names, type Delivery, type Outcome, type Standing, type WorkflowInput } from '../protocol.ts'
import { createAlarm, firstExpiry } from './alarm.ts'
import { attempt } from './attempt.ts'
import { release } from './holder.ts'
import { offerWhile } from './offer.ts'
import { addBehind, finish, isQueued, type Queue } from './queue.ts'

export { pawlInput } from './holder.ts'
export { pawlPending } from './pending.ts'

const idleMs = 60_000
// Temporal refuses a payload over 2 MB, and a character takes up to three bytes.
const maxCarriedLength = 500_000
// Histories that an earlier release wrote lack these markers, and must replay with the commands that it gave.
const patches = { offers: 'pawl-offers', dueAt: 'pawl-due-at', dropsPending: 'pawl-drops-pending' }

/**
 * The workflow of one thread. It runs the inputs that it is sent in order, and wakes the thread when that is due. It
 * stays open while a request is pending, and ends a minute after there is nothing left to do.
 */
export async function pawlThread({
  queue: deliveries = [],
  pending = [],
  dueAt,
  ...settings
}: WorkflowInput): Promise<void> {
  const queue: Queue = { deliveries, outcomes: new Map() }
  const alarm = createAlarm({ pending, dueAt })
  const hasInput = (): boolean => deliveries.length > 0
  let isContinuing = false
  let wakeId = ''

  setHandler(defineSignal<[Partial<Delivery>?]>(names.send), (sent) => {
    // Anything thrown here would block the workflow, so `run` is left to refuse a bad input.
    const { turnId, whileBusy, whilePaused, heldBy, caller, scope } = sent ?? {}
    const options = { turnId, whileBusy, whilePaused, heldBy, caller, scope }
    const delivery = { id: sent?.id ?? uuid4(), input: sent?.input ?? [], ...options }
    if (isQueued(queue, delivery.id) || queue.outcomes.has(delivery.id)) return
    if (hasInput() && patched(patches.offers)) addBehind(queue, delivery)
    else deliveries.push(delivery)
  })
  setHandler(defineUpdate<Outcome | undefined, [string]>(names.wait), async (id) => {
    await condition(() => isContinuing || !isQueued(queue, id))
    return queue.outcomes.get(id)
  })
  setHandler(defineQuery<PendingRequest[]>(names.pending), () => alarm.standing.pending)

  async function work(delivery: Delivery): Promise<void> {
    let isRunning = true
    const [attempted] = await Promise.all([
      attempt(settings, delivery).finally(() => (isRunning = false)),
      offerWhile(() => isRunning, settings, queue),
    ])
    alarm.note(delivery, attempted)
    if (!attempted.next) return finish(queue, delivery, attempted.outcome)
    deliveries[0] = attempted.next
    if (attempted.next !== delivery) await release(delivery)
  }

  /** Waits for an input, or until the thread is due. Gives `false` when neither is expected. */
  async function waitForWork(): Promise<boolean> {
    const waitMs = patched(patches.dueAt) ? alarm.waitMs() : waitMsOfFirstRelease()
    if (waitMs !== undefined) await condition(hasInput, waitMs)
    else if (alarm.standing.pending.length > 0) await condition(hasInput)
    else return (await condition(hasInput, idleMs)) || hasInput()
    wakeId = uuid4()
    if (!hasInput()) deliveries.push({ id: wakeId, input: { type: 'resume' }, isWake: true })
    return true
  }

  /** The first release set a timer only for an expiry, and none after a wake had failed. */
  function waitMsOfFirstRelease(): number | undefined {
    const expiry = firstExpiry(alarm.standing)
    const hasWakeFailed = 'error' in (queue.outcomes.get(wakeId) ?? {})
    return expiry === Infinity || hasWakeFailed ? undefined : Math.max(1000, expiry - Date.now())
  }

  /** What the next execution would be told of the thread, or nothing while the queue is too long to hand over. */
  function standingToCarry(): Standing | undefined {
    const fits = (...values: unknown[]): boolean => JSON.stringify(values).length < maxCarriedLength
    if (fits(deliveries, alarm.standing.pending)) return alarm.standing
    // Requests can stay large for good. A wake at once reads them again.
    return fits(deliveries) && patched(patches.dropsPending) ? { pending: [], dueAt: 0 } : undefined
  }

  while (hasInput() || (await waitForWork())) {
    await work(deliveries[0] as Delivery)
    const standing = workflowInfo().continueAsNewSuggested && standingToCarry()
    if (standing) {
      isContinuing = true
      await condition(allHandlersFinished)
      await continueAsNew<typeof pawlThread>({ ...settings, ...standing, queue: deliveries })
    }
  }
}
