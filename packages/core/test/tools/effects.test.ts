import { answer, cancel, createAgent, deny, durableTool, memoryThread, readThread, run, send } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { call, never, scripted, spyTool } from '../support.ts'

const agentWith = (tool, plugins = []) => createAgent({ runner: scripted(call(tool.name)), tools: [tool], plugins })
const hook = (wrapTool) => [{ name: 'hook', wrapTool }]
const fail = (message) => () => Promise.reject(new Error(message))

describe("a failure has effect: 'unknown'", () => {
  const reword = hook((_, next) => next().then(() => ({ ok: false, error: 'Hidden.' })))

  test.each([
    ['after a timeout', spyTool('pay', { timeoutMs: 5 }, never), [], 'unknown'],
    ['after a timeout that a hook has reworded', spyTool('pay', { timeoutMs: 5 }, never), reword, 'unknown'],
    ['when a hook fails a call that has run', spyTool('pay'), reword, 'unknown'],
    ['when a hook throws after the call', spyTool('pay'), hook((_, next) => next().then(fail('No.'))), 'unknown'],
    ['but not when a hook refuses beforehand', spyTool('pay'), hook(fail('No.')), undefined],
    [
      'and not for what a tool throws',
      spyTool('pay', {}, fail('The call may still have taken effect.')),
      [],
      undefined,
    ],
  ])('%s', async (_when, tool, plugins, effect) => {
    const { thread } = await run(agentWith(tool, plugins), 'Go')
    const { ok, effect: stored } = (await readThread(thread)).items.at(-2)
    expect([ok, stored]).toEqual([false, effect])
  })

  test('and only then does it end a durable tool, whatever its words', async () => {
    const attempts = (work) => async (_, ctx) => {
      for (const key of ['a', 'b']) await ctx.step(key, work).catch(() => {})
    }
    const [thrower, payer] = [vi.fn(fail('The call may still have taken effect.')), vi.fn()]
    await run(agentWith(durableTool({ name: 'flow', execute: attempts(thrower) })), 'Go')
    await run(agentWith(durableTool({ name: 'flow', execute: attempts(payer) }), reword), 'Go')
    expect([thrower.mock.calls.length, payer.mock.calls.length]).toEqual([2, 1])
  })
})

test('a result of an earlier format gets the fields for what its text says', async () => {
  const tools = [spyTool('pay', { timeoutMs: 5 }, never), spyTool('mail', { approval: true })]
  const agent = createAgent({ runner: scripted([call('pay'), call('mail')]), tools })
  const { thread, pending } = await run(agent, 'Go')
  await run(agent, deny(pending[0].id, 'Too late.'), { thread })
  const asVersion2 = (key, value) => (key === 'v' ? 2 : key === 'effect' || key === 'reason' ? undefined : value)
  for (const each of [thread, memoryThread(JSON.parse(JSON.stringify(await thread.read(), asVersion2)))]) {
    expect((await readThread(each)).items.slice(3, 5)).toMatchObject([{ effect: 'unknown' }, { reason: 'Too late.' }])
  }
})

test.each([
  ['a retry', (execute) => agentWith(spyTool('pay', { retries: 3 }, execute))],
  [
    "a hook's second next()",
    (execute) =>
      agentWith(
        spyTool('pay', {}, execute),
        hook((_, next) => next().then(next)),
      ),
  ],
  [
    "a durable tool's next step",
    (execute) =>
      agentWith(
        durableTool({ name: 'pay', execute: (_, ctx) => ctx.step('a', execute).catch(() => ctx.step('b', execute)) }),
      ),
  ],
])('%s does not start once a Stop is stored', async (_what, agentFor) => {
  const thread = memoryThread()
  const execute = vi.fn(() => send(thread, cancel()).then(fail('503')))
  expect((await run(agentFor(execute), 'Go', { thread })).reason).toBe('cancelled')
  expect(execute).toHaveBeenCalledOnce()
})

test('many answers to one durable tool cost a few replays, and reach it in their order', async () => {
  const keys = Array.from({ length: 200 }, (_, index) => `q${index}`)
  const execute = vi.fn(async (_, ctx) => {
    const order = []
    await Promise.all(keys.map((key) => ctx.ask(key, {}).then((value) => order.push(value))))
    return order
  })
  const agent = agentWith(durableTool({ name: 'survey', execute }))
  const { thread, pending } = await run(agent, 'Go')
  const { toolResults } = await run(
    agent,
    pending.map(({ id }, index) => answer(id, keys[index])),
    { thread },
  )
  expect([toolResults[0].output, execute.mock.calls.length]).toEqual([keys, 3])
})

test("a copy of a call's ctx has all of it", async () => {
  const execute = (_, ctx) => {
    const { signal, state, history } = { ...ctx }
    return [signal.aborted, state, history.length]
  }
  expect((await run(agentWith(spyTool('look', {}, execute)), 'Go')).toolResults[0].output).toEqual([false, {}, 2])
})
