import { createAgent, handoff, tool, type Agent, type Runner, type ToolContext } from 'pawl'
import * as v from 'valibot'

/** What the app gives each run: the signed-in customer's account. The model never says whose account to use. */
export interface Account {
  parcels: { id: string; status: string }[]
  refund(dollars: number, idempotencyKey: string): Promise<string>
}

const trackParcels = tool({
  name: 'track_parcels',
  description: "List the customer's parcels, and where each one is.",
  readOnly: true,
  execute: (_input, ctx: ToolContext<Account>) => ctx.context.parcels,
})

const refund = tool({
  name: 'refund',
  description: 'Refund the customer. A manager must agree to more than $20.',
  parameters: v.object({ dollars: v.pipe(v.number(), v.minValue(1)) }),
  approval: ({ dollars }) => dollars > 20,
  idempotent: true,
  execute: ({ dollars }, ctx: ToolContext<Account>) => ctx.context.refund(dollars, ctx.idempotencyKey),
})

/**
 * A front desk that hands each customer to one of two specialists, who keeps the conversation until the subject changes.
 * Always give `run` the agent that this returns: the thread knows who is in charge.
 */
export function supportDesk(runner: Runner): Agent<string, Account> {
  // A function, because `triage` is defined below.
  const handBack = handoff(() => triage, { name: 'triage', description: 'For anything that is not your subject.' })

  const billing = createAgent({
    name: 'billing',
    instructions: 'Help with charges and refunds.',
    runner,
    tools: [refund, handBack],
  })

  const shipping = createAgent({
    name: 'shipping',
    instructions: 'Help with deliveries.',
    runner,
    tools: [trackParcels, handBack],
  })

  const triage = createAgent({
    name: 'triage',
    instructions: 'Find out what the customer needs, and hand over to the right specialist.',
    runner,
    tools: [
      handoff(billing, { description: 'For charges and refunds.' }),
      handoff(shipping, { description: 'For parcels and deliveries.' }),
    ],
  })
  return triage
}
