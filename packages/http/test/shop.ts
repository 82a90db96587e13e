import { asTool, createAgent, memoryThread, tool, type Runner, type Thread, type ToolLike } from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'

/** An agent with every kind of tool, its two scripted models, and a store. */
export function shop(extraTools: ToolLike[] = [], agentOptions = {}) {
  const paid: number[] = []
  const model = mockRunner()
  const billingModel = mockRunner()
  const refund = tool({
    name: 'refund',
    description: 'Refund an order.',
    parameters: v.object({ dollars: v.number(), currency: v.optional(v.string(), 'USD') }),
    approval: true,
    execute: ({ dollars }) => (paid.push(dollars), { paid: dollars }),
  })
  const lookUp = tool({
    name: 'look_up',
    description: 'Find an order.',
    parameters: v.object({}),
    execute: (_input, ctx) => (ctx.progress({ rows: 1n }), 'shipped'),
  })
  const broken = tool({
    name: 'broken',
    description: 'Fails.',
    parameters: v.object({}),
    execute: () => Promise.reject(new Error('SECRET connection string')),
  })
  const locate = tool({
    name: 'locate',
    description: 'Ask the browser where it is.',
    parameters: v.object({}),
    output: v.object({ city: v.string() }),
  })
  const billing = asTool(createAgent({ runner: billingModel, tools: [refund, lookUp] }), {
    name: 'billing',
    description: 'Ask billing.',
  })
  const tools = [refund, lookUp, broken, locate, billing, ...extraTools]
  const agent = createAgent({ runner: model, tools, ...agentOptions })

  const threads = new Map<string, Thread>()
  function thread(_request: unknown, id: string) {
    if (!threads.has(id)) threads.set(id, memoryThread())
    return threads.get(id)!
  }
  return { agent, model, billingModel, paid, thread, stored: () => thread(undefined, 't') }
}

/** A plugin whose chosen model call writes half a sentence and half a call, and then hangs until it is stopped. */
export function hangOnCall(number: number) {
  let calls = 0
  return {
    name: 'hang',
    wrapRunner(context: any, next: any) {
      if (++calls !== number) return next(context)
      context.emit({ type: 'text.delta', delta: 'HALF A SENT' })
      context.emit({ type: 'tool.delta', toolCallId: 'dropped', toolName: 'look_up', delta: '{' })
      return new Promise<never>(() => {})
    },
  }
}

/** A shop whose turn has two steps of its own, then a sub-agent that needs an approval, then the answer. */
export function longTurn() {
  const app = shop()
  app.model.enqueueToolCalls([{ name: 'look_up' }, { name: 'broken' }]).enqueueToolCall('billing', { input: 'Go' })
  app.model.enqueueResponse({ content: 'It is all paid.' })
  app.billingModel.enqueueToolCalls([{ id: 'r', name: 'refund', args: { dollars: 40 } }])
  app.billingModel.enqueueResponse({ content: 'Paid now.' })
  return app
}

/** A tool named `slow` that runs until it is released. `started` settles once it has been called. */
export function slowTool() {
  let release!: () => void
  let start!: () => void
  const released = new Promise<void>((resolve) => (release = resolve))
  const started = new Promise<void>((resolve) => (start = resolve))
  const execute = () => (start(), released.then(() => 'at last'))
  return { slow: { name: 'slow', description: 'Slow.', execute }, started, release }
}

/** A plugin that streams a false start for each model call, and then has the model called again. */
export const falseStart = {
  name: 'false-start',
  async wrapRunner(context: any, next: any) {
    await Promise.allSettled([next({ ...context, instructions: 'false start' })])
    return next(context)
  },
}

/** A runner for `falseStart`: the first try breaks off in mid-answer, and the second is left to `model`. */
export function breakingOff(model: Runner): Runner {
  return async (context) => {
    if (context.instructions !== 'false start') return model(context)
    context.emit({ type: 'reasoning.delta', delta: 'VOID thought' })
    context.emit({ type: 'text.delta', delta: 'VOID: your refund is den' })
    context.emit({ type: 'tool.delta', toolCallId: 'VOID', toolName: 'refund', delta: '{' })
    throw new Error('The connection was lost.')
  }
}

/** The handlers' options that show a page what sub-agents and durable tools do. */
export const showAll = { expose: () => true }
