import { asTool, createAgent, tool, type Runner, type ToolContext } from 'pawl'
import * as v from 'valibot'
import { scriptedModel } from './scripted-model.ts'

/** Money to send back for an order. */
export interface Refund {
  orderId: string
  dollars: number
}

/** What `run` must be given as its `context`. */
export interface RefundContext {
  /** Sends the money. Hand `idempotencyKey` to the payment service. */
  pay(refund: Refund, idempotencyKey: string): Promise<{ receipt: string }>
}

// Not marked `idempotent`, so it is never started twice, even for a `pay` that ignores its key.
const refund = tool({
  name: 'refund',
  description: 'Refund an order. A manager approves each refund first.',
  parameters: v.object({ orderId: v.string(), dollars: v.pipe(v.number(), v.gtValue(0)) }),
  approval: true,
  execute: (input, ctx: ToolContext<RefundContext>) => ctx.context.pay(input, ctx.idempotencyKey),
})

/** A support agent that hands refunds to a billing agent. Give it a runner to use a real model. */
export function supportAgent(runner: Runner = scriptedModel) {
  const billing = createAgent({
    name: 'billing',
    instructions: 'You work in billing. Make the refund that is asked for, once, and report how it went.',
    runner,
    tools: [refund],
  })
  return createAgent({
    name: 'support',
    instructions: 'You answer customers. Pass refunds to billing, with the order number and the amount.',
    runner,
    tools: [asTool(billing, { description: 'Ask the billing team to make a refund.' })],
  })
}
