import {
  answer,
  approve,
  asTool,
  callModel,
  ConfigError,
  createAgent,
  deny,
  hasToolCall,
  resultsOf,
  run,
  RunnerError,
  tool,
  toTool,
} from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, never, rejection, scripted, spyTool } from '../support.ts'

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

  test.each([{ timeoutMs: 5 }, { retries: 1 }, { cache: true }])('%j needs an execute to act on', (options) => {
    expect(() => tool({ name: 'ask', ...options })).toThrow(/no execute/)
  })

  test("a copy of a sub-agent's tool cannot add retries", () => {
    const tools = [{ ...asTool(createAgent({ runner: scripted() }), { name: 'child' }), retries: 1 }]
    expect(() => createAgent({ runner: scripted(), tools })).toThrow(/repeat its effects/)
  })

  test.each(['boss', { user: 'boss' }])('who decides is { by }, not %j', (options) => {
    expect(() => approve('id', options)).toThrow(/The options of approve/)
    expect(() => deny('id', 'No.', options)).toThrow(/The options of deny/)
    expect(() => answer('id', 1, options)).toThrow(/The options of answer/)
  })

  test.each([undefined, { runner: scripted() }])('callModel says what it lacks (%#)', async (options) => {
    expect((await rejection(callModel(options), ConfigError)).message).toMatch(/^callModel.* is missing/)
  })

  test('a thenable from onEvent, such as a lazy query, is run and waited for', async () => {
    const saved = []
    // oxlint-disable-next-line unicorn/no-thenable
    const onEvent = ({ type }) => ({ then: (done) => setTimeout(() => done(saved.push(type))) })
    await run(createAgent({ runner: scripted() }), 'go', { onEvent })
    expect(saved).toContain('turn.end')
  })

  test('a generator, which a call would never start, is not an execute', () => {
    expect(() => tool({ name: 'a', async *execute() {} })).toThrow(/generator/)
    expect(() => tool({ name: 'a', *execute() {} })).toThrow(/generator/)
  })

  test("a copy's jsonSchema is shown, and its own schema still checks", async () => {
    const jsonSchema = { type: 'object', description: 'New.' }
    const copy = toTool({ ...spyTool('a', { parameters: v.object({ n: v.number() }) }), jsonSchema })
    expect(copy.function.parameters).toEqual(jsonSchema)
    await expect(copy.run({})).rejects.toThrow(/invalid/)
  })

  test('what an approval function sets outlasts the pause', async () => {
    const approval = (_, ctx) => (ctx.setState({ risk: 9 }), true)
    const agent = createAgent({
      runner: scripted(call('a')),
      tools: [spyTool('a', { approval }, (_, ctx) => ctx.state)],
    })
    const { pending, thread } = await run(agent, 'go')
    expect((await run(agent, approve(pending[0].id), { thread })).toolResults[0].output).toEqual({ risk: 9 })
  })

  test('a change to the state in place is not seen, as it would not be after a resume', async () => {
    const tools = [
      spyTool('set', {}, (_, ctx) => ctx.setState({ list: [] })),
      spyTool('push', {}, (_, ctx) => (ctx.state.list.push(1), ctx.state.list)),
    ]
    const { toolResults } = await run(createAgent({ runner: scripted(call('set'), call('push')), tools }), 'go')
    expect(toolResults[1].output).toEqual([])
  })

  test("a copy's new name and execute count", async () => {
    const copy = { ...spyTool('a'), name: 'b', execute: () => 'new' }
    expect(await copy.run({})).toBe('new')
    expect(resultsOf(await run(createAgent({ runner: scripted(call('b')), tools: [copy] }), 'go'), copy)).toMatchObject(
      [{ output: 'new' }],
    )
  })

  test('an unknown event from a runner, or a list given to setState, is an error', async () => {
    await rejection(
      run(createAgent({ runner: ({ emit }) => (emit({ type: 'text', text: 'a' }), never()) }), 'go'),
      RunnerError,
    )
    const tools = [spyTool('a', {}, (_, ctx) => ctx.setState([1]))]
    expect(codes(await run(createAgent({ runner: scripted(call('a')), tools }), 'go'))).toEqual(['failed'])
  })
})

describe('an option with several forms is told which part is wrong', () => {
  test.each([
    [{ cache: { ttl: 5 } }, '"cache.ttlMs" is missing'],
    [{ cache: { ttlMs: -1 } }, '"cache.ttlMs" must be a finite number'],
    [{ approval: 'always' }, '"approval" must be a boolean or a function'],
    [{ jsonSchema: [] }, '"jsonSchema" must be an object'],
  ])('a tool with %j', (options, message) => {
    expect(() => spyTool('a', options)).toThrow(message)
  })

  test('a list is not a state', () => {
    expect(() => createAgent({ runner: scripted(), initialState: [] })).toThrow('"initialState" must be an object')
  })

  test.each([
    [{ role: 'user', content: 5 }, '"content" must be a string or a list of parts'],
    [{ role: 'user', content: [{ type: 'image' }] }, '"content.0.url" is missing'],
    [{ role: 'user', content: [{ type: 'constructor' }] }, '"content.0.type" must be ("text" | "image" | "file")'],
    [{ type: 'tool_result', toolCallId: 'a', toolName: 'a', ok: 1 }, '"ok" must be true or false'],
  ])('the input %j', async (input, message) => {
    await expect(run(createAgent({ runner: scripted() }), input)).rejects.toThrow(message)
  })
})

describe("another library's word", () => {
  const runner = scripted()
  const schema = v.object({})

  test.each([
    ['input on a tool', () => tool({ name: 'pay', input: schema }), /parameters/],
    ['inputSchema on a tool', () => tool({ name: 'pay', inputSchema: schema }), /parameters/],
    [
      'input_schema on a plain tool',
      () => createAgent({ runner, tools: [{ name: 'pay', input_schema: {} }] }),
      /parameters/,
    ],
    ['outputSchema on a tool', () => tool({ name: 'pay', outputSchema: schema }), /\boutput\b/],
    ['needsApproval on a tool', () => tool({ name: 'pay', needsApproval: true }), /\bapproval\b/],
    ['provider on an agent', () => createAgent({ provider: runner }), /provider.*runner|runner.*provider/s],
    ['system on an agent', () => createAgent({ runner, system: 'Be brief.' }), /instructions/],
    ['maxSteps on an agent', () => createAgent({ runner, maxSteps: 3 }), /maxToolIterations/],
    ['abortSignal on a run', () => run(createAgent({ runner }), 'go', { abortSignal: {} }), /\bsignal\b/],
    ['{ message } as input', () => run(createAgent({ runner }), { message: 'go' }), /user\(/],
  ])("%s gets an error that names Pawl's", async (_word, misuse, expected) => {
    expect((await rejection(Promise.resolve().then(misuse), ConfigError)).message).toMatch(expected)
  })

  test('a tool has a name', () => {
    expect(spyTool('pay').name).toBe('pay')
    expect(asTool(createAgent({ runner }), { name: 'billing' }).name).toBe('billing')
  })

  test('a copy of a tool can be renamed by either of its names', () => {
    const pay = spyTool('pay')
    const tools = [
      { ...pay, name: 'one' },
      { ...pay, function: { ...pay.function, name: 'two' } },
    ]
    expect(createAgent({ runner, tools }).tools.map((each) => each.function.name)).toEqual(['one', 'two'])
  })
})
