import { asTool, createAgent, readThread, run } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { call, codes, never, rejection, say, scripted, spyTool, tick } from '../support.ts'

describe('every turn ends, and its thread opens', () => {
  test('a budget counts model calls that fail', async () => {
    const failing = vi.fn(() => Promise.reject(new Error('down')))
    const runner = scripted(Array.from({ length: 10 }, () => call('child', { input: 'x' })))
    const tools = [asTool(createAgent({ runner: failing }), { name: 'child', sequential: true })]
    expect((await run(createAgent({ runner, tools, budget: { modelCalls: 3 } }), 'go')).reason).toBe('budget')
    expect(failing).toHaveBeenCalledTimes(2)
  })

  test('an agent that calls itself is stopped at a depth of 32', async () => {
    const plugins = [{ name: 'self', extendTools: () => [asTool(agent, { name: 'self' })] }]
    const agent = createAgent({ runner: scripted(call('self', { input: 'x' })), plugins })
    const { subAgents } = (await readThread((await run(agent, 'go')).thread)).turns[0]
    expect(subAgents).toHaveLength(32)
    expect(subAgents.at(-1).items[1].error).toContain('32 deep')
  })

  test('timeoutMs covers an output schema that hangs', async () => {
    const tools = [spyTool('a', { timeoutMs: 5, output: v.customAsync(never) })]
    expect(codes(await run(createAgent({ runner: scripted(call('a')), tools }), 'go'))).toEqual(['timeout'])
  })

  test.each([{ maxToolIterations: 1 }, { output: v.number() }])(
    "whilePaused: 'refuse' lets a message past a turn that cannot be resumed (%#)",
    async (options) => {
      const agent = createAgent({ runner: scripted(call('a'), say('no')), ...options })
      const first = await rejection(run(agent, 'go'))
      const second = await rejection(run(agent, 'again', { thread: first.result.thread, whilePaused: 'refuse' }))
      expect(second.code).toBe(first.code)
    },
  )

  test('values that JSON would drop do not damage the log', async () => {
    const runner = scripted({ ...call('a'), provider: { source: 's', data: undefined } })
    const tools = [spyTool('a', {}, () => Promise.reject({ toJSON() {} }))]
    expect((await readThread((await run(createAgent({ runner, tools }), 'go')).thread)).status).toBe('done')
  })

  test('a next() that wrapRunner does not wait for may fail unseen', async () => {
    const wrapRunner = async (_, next) => (void next(), await tick(), { items: [say('own')] })
    const runner = () => Promise.reject(new Error('down'))
    expect((await run(createAgent({ runner, plugins: [{ name: 'p', wrapRunner }] }), 'go')).text).toBe('own')
  })
})
