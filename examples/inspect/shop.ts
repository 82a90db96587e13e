import { setTimeout } from 'node:timers/promises'
import { asTool, createAgent, durableTool, tool, type Agent, type Item, type Runner } from 'pawl'
import * as v from 'valibot'

/** What the scripted models would cost, for a million tokens. */
export const prices = { large: { input: 2, output: 10, cachedInput: 0.2 }, small: { input: 0.25, output: 2 } }

const order = v.object({ order: v.string() })

const findOrder = tool({
  name: 'find_order',
  parameters: order,
  readOnly: true,
  execute: ({ order }) => setTimeout(120, { order, item: 'Walnut desk lamp', dollars: 40, status: 'shipped' }),
})

const trackParcel = tool({
  name: 'track_parcel',
  parameters: order,
  async execute({ order }, ctx) {
    await setTimeout(350)
    if (order === 'B-2') throw new Error('The carrier answered 503: tracking is down for maintenance.')
    ctx.warn({ code: 'stale_tracking', message: 'The carrier last scanned this parcel three days ago.' })
    return { place: 'Oslo', arrives: 'Friday' }
  },
})

const refund = tool({
  name: 'refund',
  parameters: v.object({ order: v.string(), dollars: v.number() }),
  approval: true,
  async execute({ order, dollars }, ctx) {
    await setTimeout(280)
    ctx.setState({ refunded: { [order]: dollars } })
    return { receipt: 'R-2041' }
  },
})

const startReturn = durableTool({
  name: 'start_return',
  parameters: order,
  async execute(_input, ctx) {
    const label = await ctx.step('print_label', () => setTimeout(300, 'L-88'))
    await ctx.step('book_courier', () => setTimeout(450, { label, window: '9 to 12' }))
    await ctx.sleep('until_pickup', 24 * 3600_000)
    return 'The parcel has been picked up.'
  },
})

/** A model that makes the calls that `plan` gives for a message, one list to a step, and then sums up. */
function scripted(model: string, plan: (message: string, order: string) => [name: string, input: object][][]): Runner {
  return async ({ items, signal }) => {
    const asked = items.findLastIndex((item) => item.type === 'message' && item.role === 'user')
    const [question, ...since] = items.slice(asked)
    const message = question?.type === 'message' ? String(question.content) : ''
    const stepsTaken = since.filter((item, at) => item.type === 'tool_call' && since[at - 1]?.type !== item.type).length
    const calls = plan(message, /[A-Z]-\d+/.exec(message)?.[0] ?? '')[stepsTaken]
    const response = calls?.map(([name, input]): Item => ({
      type: 'tool_call',
      id: name,
      name,
      arguments: JSON.stringify(input),
    }))
    await setTimeout(model === 'large' ? 500 : 250, undefined, { signal })
    return {
      model,
      items: response ?? [{ type: 'message', role: 'assistant', content: sumUp(since.at(-1)) }],
      usage: { inputTokens: 900 + JSON.stringify(items).length, outputTokens: 45 },
    }
  }
}

function sumUp(last: Item | undefined): string {
  if (last?.type !== 'tool_result') return 'You are welcome. Is there anything else?'
  if (!last.ok) return 'I could not do that just now. Please ask again in an hour.'
  if (typeof last.output === 'string') return last.output
  return last.toolName === 'refund'
    ? 'The refund is paid, with receipt R-2041.'
    : 'It is in Oslo, and arrives on Friday.'
}

const shipping = createAgent({
  name: 'shipping',
  tools: [trackParcel],
  runner: scripted('small', (_message, order) => [[['track_parcel', { order }]]]),
})

const billing = createAgent({
  name: 'billing',
  tools: [refund],
  runner: scripted('small', (_message, order) => [[['refund', { order, dollars: 40 }]]]),
})

/** A shop's support agent, with something of each kind that the inspector shows. */
export const support: Agent = createAgent({
  name: 'support',
  tools: [findOrder, startReturn, asTool(shipping), asTool(billing)],
  runner: scripted('large', (input, order) => {
    if (/refund/i.test(input)) return [[['find_order', { order }]], [['billing', { input }]]]
    if (/return/i.test(input)) return [[['start_return', { order }]]]
    return order
      ? [
          [
            ['find_order', { order }],
            ['shipping', { input }],
          ],
        ]
      : []
  }),
})
