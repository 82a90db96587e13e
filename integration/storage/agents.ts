import { createAgent, tool, watch, type Agent, type Item, type Runner, type ToolContext } from 'pawl'
import * as v from 'valibot'

/** What the tool `refund` does in a run. */
export interface RefundContext {
  pay?(ctx: ToolContext): unknown
}

/** The text of each user message among these items. */
export function userTexts(items: readonly Item[]): string[] {
  return items.flatMap((item) => (item.type === 'message' && item.role === 'user' ? [String(item.content)] : []))
}

/** A model with no memory of its own, so that any process can carry a turn on. "Refund" makes it call that tool. */
export const refundModel: Runner = async ({ items }) => {
  const last = items.at(-1)
  const reply = (item: Item) => ({ items: [item], model: 'fake', usage: { inputTokens: 10, outputTokens: 2 } })
  const say = (content: string) => reply({ type: 'message', role: 'assistant', content })
  if (last?.type === 'tool_result') return say(last.ok ? 'Refunded.' : `Not refunded: ${last.code}.`)
  const text = userTexts(items).at(-1) ?? ''
  if (!text.startsWith('Refund')) return say(`Answer to: ${text}`)
  return reply({ type: 'tool_call', id: `call-${items.length}`, name: 'refund', arguments: JSON.stringify({ text }) })
}

/** An agent on that model. `options` are those of its tool. */
export function refundAgent(options = {}, runner = refundModel): Agent<RefundContext> {
  const refund = tool({
    name: 'refund',
    parameters: v.object({ text: v.string() }),
    execute: async (_input, ctx: ToolContext<RefundContext>) => (await ctx.context?.pay?.(ctx)) ?? 'paid',
    ...options,
  })
  return createAgent({ runner, tools: [refund] })
}

/** The first `count` words that `talker` writes. */
export const counted = (count: number): string => Array.from({ length: count }, (_, n) => `w${n} `).join('')

/** An agent whose model writes a numbered word every `everyMs`, until it has `words` or is stopped. */
export function talker({ words = Infinity, everyMs = 50, onWord = (_word: number): unknown => undefined } = {}): Agent {
  const runner: Runner = async ({ emit, signal }) => {
    let word = 0
    for (; word < words && !signal.aborted; word++) {
      emit({ type: 'text.delta', delta: `w${word} ` })
      onWord(word)
      await new Promise((resolve) => setTimeout(resolve, everyMs))
    }
    return { items: [{ type: 'message', role: 'assistant', content: counted(word) }] }
  }
  return createAgent({ runner })
}

/** The text of these events' deltas. */
export const textOf = (events): string => events.map(({ type, delta }) => (type === 'text.delta' ? delta : '')).join('')

/** A thread as another process has it: news of it can come only through the database. */
export const elsewhere = (thread) => ({ ...thread, id: crypto.randomUUID() })

/** Watches in the background. `ended` gives the error, if there was one. */
export function watching(thread, options = {}) {
  const [events, controller] = [[], new AbortController()]
  const ended = (async () => {
    for await (const event of watch(thread, { ...options, signal: controller.signal })) events.push(event)
  })().catch((error) => error)
  return { events, ended, leave: () => (controller.abort(), ended) }
}
