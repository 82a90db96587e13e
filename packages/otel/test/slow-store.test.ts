import { createAgent, handoff, memoryThread, run } from 'pawl'
import { otel } from 'pawl/otel'
import { expect, test } from 'vitest'
import { calls, callsThenSays, lookUp, team, tracing } from './set-up.ts'

function slowThread(delayMs) {
  const stored = memoryThread()
  const append = (...args) => new Promise((wake) => setTimeout(wake, delayMs)).then(() => stored.append(...args))
  return delayMs ? { ...stored, append } : stored
}

function desk(plugin) {
  const billing = createAgent({ name: 'billing', runner: callsThenSays('look_up'), tools: [lookUp()] })
  const transfer = handoff(billing)
  // A call that never runs is traced from its event, which waits for the store.
  const runner = async () => ({
    items: [...calls('missing').items, ...calls(transfer.name).items, ...calls('other').items],
  })
  return createAgent({ name: 'desk', runner, tools: [transfer], plugins: [plugin] })
}

test.each([
  ['a sub-agent', (plugin) => team(plugin, lookUp({ readOnly: true }))],
  ['a handoff', desk],
])('%s has the same spans on a store that the model calls go ahead of', async (_name, agentWith) => {
  async function traced(delayMs) {
    const { tracer, tree, spans } = tracing()
    await run(agentWith(otel({ tracer })), 'Go', { thread: slowThread(delayMs) })
    return [tree().sort(), spans().flatMap(({ attributes }) => attributes['pawl.handoff.from'] ?? [])]
  }
  expect(await traced(60)).toEqual(await traced(0))
})
