import { setTimeout } from 'node:timers/promises'
import { approve, run, type AgentInput, type TurnResult } from 'pawl'
import type { Store } from 'pawl/storage'
import { support } from './shop.ts'

/** Has a few customers talk to the shop. Every thread is made by real runs, so this takes some seconds. */
export async function addSamples(store: Store): Promise<void> {
  async function correctedRefund(): Promise<void> {
    const say = customer(store, 'acme', 'user-1', 'ticket-101')
    await say('Where is order B-2?')
    const { pending, thread } = await say('Then please refund order B-2.')
    await setTimeout(2100)
    const corrected = { by: 'manager-7', input: { order: 'B-2', dollars: 35 } }
    await run(
      support,
      pending.map(({ id }) => approve(id, corrected)),
      { thread },
    )
  }

  await Promise.all([
    correctedRefund(),
    customer(store, 'acme', 'user-2', 'ticket-102')('Refund order A-17, it came broken.'),
    customer(store, 'globex', 'user-3', 'ticket-103')('I want to return order C-9.'),
    customer(store, 'globex', 'user-4', 'ticket-104')('Where is order D-4?'),
  ])
}

/** Gives a function with which one customer writes in one of their threads. */
export function customer(
  store: Store,
  tenant: string,
  user: string,
  id: string,
): (input: AgentInput) => Promise<TurnResult> {
  return (input) => run(support, input, { thread: store.scope({ tenant, user }).thread(id), caller: user })
}
