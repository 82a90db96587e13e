import { asTool, ConfigError, createAgent, hasToolCall, readThread, resultsOf, run, RunnerError, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { call, codes, never, rejection, say, scripted, spyTool, tick } from './support.ts'

describe('users of one agent stay apart', () => {
  test.each([false, true])('when a runner throws one error object (frozen: %s) for both', async (frozen) => {
    const shared = new RunnerError('circuit open', { kind: 'server' })
    const agent = createAgent({ runner: () => Promise.reject(frozen ? Object.freeze(shared) : shared) })
    const errors = await Promise.all(['a', 'b'].map((turnId) => rejection(run(agent, 'go', { turnId }), RunnerError)))
    expect(errors.map(({ result, kind, message }) => [result.turnId, kind, message])).toEqual(
      ['a', 'b'].map((turnId) => [turnId, 'server', 'circuit open']),
    )
  })

  test('when a tool changes a nested default in place', async () => {
    const add = spyTool('add', {}, (_, { state, turnId }) => (state.cart.items.push(turnId), state.cart.items))
    const initialState = { cart: { items: [] } }
    initialState.cart.self = initialState.cart
    const agent = createAgent({ runner: scripted(call('add')), tools: [add], initialState })
    await run(agent, 'go', { turnId: 'a' })
    expect((await run(agent, 'go', { turnId: 'b' })).toolResults[0].output).toEqual(['b'])
  })
})

describe('nothing is ignored', () => {
  test('a class instance, whose approval method a copy would lose, is not a tool', () => {
    class Pay {
      name = 'pay'
      execute = () => 'paid'
      approval() {
        return true
      }
    }
    expect(() => tool(new Pay())).toThrow(/plain object/)
    expect(() => createAgent({ runner: scripted(), tools: [new Pay()] })).toThrow(/plain object/)
    expect(() => createAgent({ runner: scripted(), tools: [createAgent({ runner: scripted() })] })).toThrow(/asTool/)
    expect(() => hasToolCall(spyTool('a'))).toThrow(ConfigError)
  })

  test("a copy's new name and execute count", async () => {
    const copy = { ...spyTool('a'), name: 'b', execute: () => 'new' }
    expect(await copy.run({})).toBe('new')
    expect(resultsOf(await run(createAgent({ runner: scripted(call('b')), tools: [copy] }), 'go'), copy)).toMatchObject(
      [{ output: 'new' }],
    )
  })

  test('an unknown event from a runner, or a function given to setState, is an error', async () => {
    await rejection(
      run(createAgent({ runner: ({ emit }) => (emit({ type: 'text', text: 'a' }), never()) }), 'go'),
      RunnerError,
    )
    const tools = [spyTool('a', {}, (_, ctx) => ctx.setState(() => ({})))]
    expect(codes(await run(createAgent({ runner: scripted(call('a')), tools }), 'go'))).toEqual(['failed'])
  })
})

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
