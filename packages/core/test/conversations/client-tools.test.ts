import { answer, asTool, ConfigError, createAgent, readThread, record, run, send, tool } from 'pawl'
import { expect, test } from 'vitest'
import { call, say, spyTool } from '../support.ts'

const locate = tool({ name: 'locate', client: true })
const refund = spyTool('refund', { approval: true })

/** An agent whose model makes these calls when it is told "Go". */
function agentWith(tools) {
  const calls = tools.map(({ name }) => call(name, { input: 'Go' }))
  const runner = async ({ items }) => ({ items: items.at(-1).content === 'Go' ? calls : [say('Fine.')] })
  return createAgent({ runner, tools })
}

const outcomes = async (thread) =>
  (await readThread(thread)).items.flatMap((item) => (item.type === 'tool_result' ? (item.code ?? item.output) : []))

test("a client tool asks for an answer that is marked as the page's", async () => {
  const agent = agentWith([locate, tool({ name: 'ask_manager' })])
  const { thread, pending } = await run(agent, 'Go')
  expect(pending.map(({ kind, client }) => [kind, client])).toEqual([
    ['answer', true],
    ['answer', undefined],
  ])
  await run(
    agent,
    pending.map(({ id }) => answer(id, 'Oran')),
    { thread },
  )
  expect(await outcomes(thread)).toEqual(['Oran', 'Oran'])
})

test.each([
  ['of its own', locate],
  ['of a sub-agent', asTool(agentWith([locate]), { name: 'helper' })],
])('a new message cancels a client call %s, and keeps an approval beside it', async (_whose, first) => {
  const agent = agentWith([first, refund])
  const { thread } = await run(agent, 'Go')
  expect((await run(agent, 'Hello?', { thread })).pending).toMatchObject([{ toolName: 'refund' }])
  expect(await outcomes(thread)).toEqual(['cancelled', 'pending'])
})

test('an answer that was sent before the message is used', async () => {
  const agent = agentWith([locate])
  const { thread, pending } = await run(agent, 'Go')
  await send(thread, answer(pending[0].id, 'Oran'))
  await run(agent, 'Hello?', { thread })
  expect(await outcomes(thread)).toContain('Oran')
})

test("a record or another caller's message leaves it open, until its own caller writes", async () => {
  const agent = agentWith([locate])
  const { thread } = await run(agent, 'Go', { caller: 'a' })
  expect((await run(agent, record(say('A note.')), { thread, caller: 'a' })).pending).toHaveLength(1)
  expect((await run(agent, 'Hello?', { thread, caller: 'b' })).pending).toHaveLength(1)
  expect((await run(agent, 'Hello?', { thread, caller: 'a' })).pending).toEqual([])
})

test.each([{ execute() {} }, { background: true }])('a client tool cannot have %o', (options) => {
  expect(() => tool({ name: 'locate', client: true, ...options })).toThrow(ConfigError)
})
