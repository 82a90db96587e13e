import * as currentPawl from 'pawl'
import * as v from 'valibot'
import { vi } from 'vitest'
import { call, say, scripted } from '../support.ts'

// These take the version of Pawl to build with, so that the release can run them too.

const spyToolOf = (tool) => (name, options, execute) =>
  tool({ name, parameters: v.looseObject({}), execute: vi.fn(execute), ...options })

/** The agent that wrote most of the threads in `fixtures/`. */
export function storedAgent({ asTool, createAgent, tool } = currentPawl) {
  const spyTool = spyToolOf(tool)
  const lookUp = spyTool('look_up', { readOnly: true, cache: true }, (_, ctx) => {
    ctx.setState({ order: 'A-17' })
    return { total: 40, note: 'nul \0, lone \ud800, emoji 🧾' }
  })
  const refund = spyTool('refund', { approval: true, approvalTtlMs: 1e14 }, () => 'paid')
  const rate = tool({ name: 'rate', output: v.number() })
  const thought = {
    type: 'reasoning',
    text: 'Look first.',
    provider: { source: 'sample', data: { signature: 'c2ln' } },
  }
  const billing = createAgent({ runner: scripted(call('refund', { dollars: 40 })), tools: [refund] })
  const script = scripted(
    [thought, call('look_up', { id: 17 })],
    call('billing', { input: 'Refund A-17' }),
    call('rate'),
  )
  const agent = createAgent({
    // Its first answer is not JSON, and is sent back.
    runner: (request) =>
      /schema/.test(request.items.at(-1).content) ? { items: [say('{"ok":true}')] } : script(request),
    tools: [lookUp, asTool(billing, { name: 'billing' }), rate],
    output: v.object({ ok: v.boolean() }),
    dynamicParams: ({ iterations, setState }) => setState({ iterations }),
  })
  return { agent, lookUp, refund, script }
}

/** The agent that wrote `paused-on-step-tool.json`. */
export function stepToolAgent({ createAgent, tool } = currentPawl) {
  const spyTool = spyToolOf(tool)
  return createAgent({
    runner: scripted(call('pay')),
    tools: [spyTool('pay', {}, () => 'live')],
    dynamicParams({ state, setState }) {
      if (state.offered) return {}
      setState({ offered: true })
      return { tools: [spyTool('pay', { approval: true }, () => 'trial')] }
    },
  })
}
