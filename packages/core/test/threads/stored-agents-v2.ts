import { asTool, createAgent, durableTool, handoff } from 'pawl'
import * as v from 'valibot'
import { vi } from 'vitest'
import { desk } from '../conversations/desk.ts'
import { call, say, scripted, spyTool } from '../support.ts'

// With `conversations/desk.ts`, these wrote the threads in `fixtures/v2`.

/** Hands the conversation to a billing agent, whose refund needs approval. */
export function teamAgent() {
  const refund = spyTool('refund', { approval: true }, () => 'paid')
  const runner = ({ items }) => ({ items: [items.at(-1).toolName === 'refund' ? say('Paid.') : call('refund')] })
  const billing = createAgent({ name: 'billing', runner, tools: [refund] })
  return {
    agent: createAgent({ name: 'triage', runner: scripted(call('billing')), tools: [handoff(billing)] }),
    refund,
  }
}

/** Passes each message to a sub-agent, which answers with all the messages that it can see. */
export function notesAgent(history) {
  const recite = ({ items }) => ({
    items: [say(items.flatMap(({ role, content }) => (role === 'user' ? content : [])).join())],
  })
  const notes = asTool(createAgent({ name: 'notes', runner: recite }), { history })
  function runner({ items }) {
    const { content, output } = items.at(-1)
    return { items: [output ? say(output) : call('notes', { input: `note ${content}` })] }
  }
  return { agent: createAgent({ runner, tools: [notes] }) }
}

/** Has a durable tool that buys a label, waits for a parcel, sleeps for a day and refunds. */
export function returnsAgent() {
  const buyLabel = vi.fn(() => 'L-1')
  const refund = spyTool('refund', {}, () => 'paid')
  const returnItem = durableTool({
    name: 'return_item',
    async execute(_input, ctx) {
      const label = await ctx.step('label', buyLabel)
      const { intact } = await ctx.ask('arrived', { label }, v.object({ intact: v.boolean() }))
      await ctx.sleep('cool-off', 24 * 3_600_000)
      return { label, intact, refund: await ctx.call('pay', refund, {}) }
    },
  })
  return { agent: createAgent({ runner: scripted(call('return_item')), tools: [returnItem] }), buyLabel, refund }
}

/** A desk that, on the message "summarise", unloads all that came before it. */
export function unloadingDesk() {
  function wrapRunner(request, next, ctx) {
    const last = request.items.at(-1)
    if (last.content === 'summarise') ctx.unload(last, 'A refund was asked for.')
    return next(request)
  }
  return desk({ depth: 1, plugins: [{ name: 'unload', wrapRunner }] })
}
