import { asTool, createAgent, durableTool, run } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { call, say, scripted, spyTool } from '../support.ts'

describe.each([
  ['a sub-agent', (work) => asTool(createAgent({ runner: async () => ({ items: [say(work())] }) }), { name: 'pay' })],
  ['a durable tool', (work) => durableTool({ name: 'pay', execute: (_, ctx) => ctx.step('pay', work) })],
])('%s', (_kind, make) => {
  const input = { input: 'Go' }
  const resultOf = async (tool) =>
    (await run(createAgent({ runner: scripted(call('pay', input)), tools: [tool] }), 'Go')).toolResults[0]

  test.each([
    ['execute', (inner) => ({ ...inner, execute: (given, ctx) => inner.execute(given, ctx) })],
    ['execute, with a copy of ctx', (inner) => spyTool('pay', {}, (given, ctx) => inner.execute(given, { ...ctx }))],
    ['run', (inner) => spyTool('pay', {}, (given, ctx) => inner.run(given, ctx))],
  ])('that another tool calls through %s is refused before any effect, and names the right way', async (_how, wrap) => {
    const work = vi.fn(() => 'paid')
    expect(await resultOf(wrap(make(work)))).toMatchObject({ ok: false, error: expect.stringContaining('ctx.call()') })
    expect(work).not.toHaveBeenCalled()
  })

  test("runs by itself in tool.run, also within a tool that does not pass the turn's ctx on", async () => {
    const inner = make(() => 'paid')
    expect(await inner.run(input)).toBe('paid')
    expect(await resultOf(spyTool('pay', {}, (given, { signal }) => inner.run(given, { signal })))).toMatchObject({
      output: 'paid',
    })
  })
})

test("in tool.run, a durable tool's steps get keys that follow from the given one", async () => {
  const flow = durableTool({ name: 'flow', execute: (_, ctx) => ctx.step('a', ({ idempotencyKey }) => idempotencyKey) })
  const keys = await Promise.all(['k1', 'k1', 'k2'].map((idempotencyKey) => flow.run({}, { idempotencyKey })))
  expect(new Set(keys).size).toBe(2)
})

test('in tool.run, a durable tool that has to wait says which effects stand', async () => {
  const flow = durableTool({ name: 'flow', execute: (_, ctx) => ctx.step('pay', () => 1).then(() => ctx.ask('a', {})) })
  await expect(flow.run({})).rejects.toThrow(/has to wait.*flow\.pay \(succeeded\)/)
})
