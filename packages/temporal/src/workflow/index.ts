// Temporal bundles this into its sandbox, so it takes only types from Pawl. Every export is a workflow.
import {
  allHandlersFinished,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  defineUpdate,
  setHandler,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow'
import type { PendingRequest } from 'pawl'
import { names, type Delivery, type Outcome, type WorkflowInput } from '../protocol.ts'
import { attempt } from './attempt.ts'

const idleMs = 60_000
const minExpiryWaitMs = 1000
// Temporal refuses a payload over 2 MB, and a character takes up to three bytes.
const maxCarriedLength = 500_000

/**
 * The workflow of one thread. It runs the inputs that it is sent in order, stays open while a request is pending, and
 * ends a minute after there is nothing left to do.
 */
export async function pawlThread({ queue = [], pending = [], ...settings }: WorkflowInput): Promise<void> {
  const outcomes = new Map<string, Outcome>()
  const isQueued = (id: string): boolean => queue.some((delivery) => delivery.id === id)
  let isContinuing = false
  let wakeId = ''

  setHandler(defineSignal<[Partial<Delivery>?]>(names.send), (sent) => {
    // Anything thrown here would block the workflow, so `run` is left to refuse a bad input.
    const id = sent?.id ?? uuid4()
    if (!isQueued(id) && !outcomes.has(id)) queue.push({ id, input: sent?.input ?? [], turnId: sent?.turnId })
  })
  setHandler(defineUpdate<Outcome | undefined, [string]>(names.wait), async (id) => {
    await condition(() => isContinuing || !isQueued(id))
    return outcomes.get(id)
  })
  setHandler(defineQuery<PendingRequest[]>(names.pending), () => pending)

  async function work(delivery: Delivery): Promise<void> {
    const attempted = await attempt(settings, delivery)
    pending = attempted.pending ?? pending
    if ('next' in attempted) return void (queue[0] = attempted.next)
    outcomes.set(delivery.id, attempted.outcome)
    queue.shift()
  }

  /** Waits for an input, or for an approval to expire. Gives `false` when neither is expected. */
  async function waitForWork(): Promise<boolean> {
    const hasInput = (): boolean => queue.length > 0
    if (pending.length === 0) return (await condition(hasInput, idleMs)) || hasInput()
    const expiry = Math.min(...pending.map(({ expiresAt = Infinity }) => expiresAt))
    // A wake that has failed would fail every second from now on.
    if (expiry === Infinity || 'error' in (outcomes.get(wakeId) ?? {})) await condition(hasInput)
    else await condition(hasInput, Math.max(minExpiryWaitMs, expiry - Date.now()))
    wakeId = uuid4()
    if (!hasInput()) queue.push({ id: wakeId, input: { type: 'resume' } })
    return true
  }

  while (queue.length > 0 || (await waitForWork())) {
    await work(queue[0] as Delivery)
    if (workflowInfo().continueAsNewSuggested && JSON.stringify([queue, pending]).length < maxCarriedLength) {
      isContinuing = true
      await condition(allHandlersFinished)
      await continueAsNew<typeof pawlThread>({ ...settings, queue, pending })
    }
  }
}
