import {
  approve,
  asTool,
  ConfigError,
  createAgent,
  readThread,
  run,
  stepCountIs,
  stream,
  TurnAbortedError,
  user,
} from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, collect, never, rejection, say, scripted, spyTool, tick } from '../support.ts'

const echo = () => createAgent({ runner: async ({ items }) => (await tick(), { items: [say(JSON.stringify(items))] }) })
const delegate = (name, input = 'work') => call(name, { input })
const parentOf = (child, options = {}, toolOptions = {}) =>
  createAgent({
    runner: scripted(delegate('child')),
    tools: [asTool(child, { name: 'child', ...toolOptions })],
    ...options,
  })

describe('asTool', () => {
  test('takes its name and description from the state, once', () => {
    const agent = createAgent({ runner: scripted(), initialState: { agentName: 'fr', agentDescription: 'French' } })
    const made = asTool(agent)
    agent.state.update({ agentName: 'no good' })
    expect(made.function).toMatchObject({ name: 'fr', description: 'French', parameters: { required: ['input'] } })
    expect(() => asTool(agent)).toThrow(ConfigError)
    expect(() => asTool(echo())).toThrow(/agentName/)
    expect(() => asTool(echo(), { name: 'a', retries: 1 })).toThrow(/repeat its effects/)
  })

  test.each([
    [{}, 'work'],
    [{ parameters: v.object({ input: v.string() }) }, '{"input":"work"}'],
    [{ toAgentInput: async ({ input }) => ({ role: 'user', content: `Do ${input}` }) }, 'Do work'],
  ])('with %o sends %s, in a turn and through tool.run', async (options, sent) => {
    const parent = parentOf(echo(), {}, options)
    expect(JSON.parse((await run(parent, 'go')).toolResults[0].output)).toEqual([user(sent)])
    expect(JSON.parse(await parent.tools[0].run({ input: 'work' }))).toEqual([user(sent)])
  })

  test.each([[approve('x')], [['a', 'b']], [call('a')]])('refuses %j from toAgentInput', async (input) => {
    const { toolResults } = await run(parentOf(echo(), {}, { toAgentInput: () => input }), 'go')
    expect(toolResults).toMatchObject([{ code: 'failed', error: expect.stringContaining('one message') }])
  })

  test("gives the child's typed output", async () => {
    const child = createAgent({ runner: scripted(say('{"n":1}')), output: v.object({ n: v.number() }) })
    expect((await run(parentOf(child), 'go')).toolResults[0].output).toEqual({ n: 1 })
  })

  test("one module-level sub-agent never shows a call another's text", async () => {
    const tools = [asTool(echo(), { name: 'child' })]
    const turns = Array.from({ length: 20 }, async (_, n) => {
      const runner = scripted([delegate('child', `${n}a`), delegate('child', `${n}b`)], delegate('child', `${n}c`))
      const { toolResults } = await run(createAgent({ runner, tools }), 'go')
      expect(toolResults.map(({ output }) => JSON.parse(output))).toEqual([...'abc'].map((part) => [user(n + part)]))
    })
    await Promise.all(turns)
  })
})

describe('a tree is one turn', () => {
  test('parallel children report with their paths, and usage adds up', async () => {
    const child = createAgent({ runner: scripted(call('leaf')), tools: [spyTool('leaf', {}, (_, ctx) => ctx.context)] })
    const runner = scripted([delegate('left'), delegate('right')])
    const parent = createAgent({ runner, tools: ['left', 'right'].map((name) => asTool(child, { name })) })
    const events = await collect(stream(parent, 'go', { context: 'shared' }))
    const leaves = events.filter(({ type, toolName }) => type === 'tool.result' && toolName === 'leaf')
    expect(leaves.map(({ path, result }) => [path, result.output])).toEqual([
      [['left'], 'shared'],
      [['right'], 'shared'],
    ])
    expect(events.filter(({ type }) => type.startsWith('turn.'))).toHaveLength(2)
    const { result } = events.at(-1)
    expect(result).toMatchObject({
      iterations: 2,
      usage: { modelCalls: 6, inputTokens: 60 },
      toolResults: { length: 2 },
    })
    expect((await readThread(result.thread)).turns[0].subAgents).toMatchObject([
      { path: ['left'], input: [user('work')] },
      { path: ['right'] },
    ])
  })

  test.each([1, 4])('a root budget of 3 model calls holds over %i looping children', async (count) => {
    const looping = scripted(...Array.from({ length: 9 }, () => call('a')))
    const child = createAgent({ runner: looping, tools: [spyTool('a')] })
    const runner = scripted(Array.from({ length: count }, () => delegate('child')))
    const result = await run(parentOf(child, { runner, budget: { modelCalls: 3 } }), 'go')
    expect(result).toMatchObject({ status: 'stopped', reason: 'budget', usage: { modelCalls: 3 } })
    expect(looping.requests.length + runner.requests.length).toBe(3)
  })

  test('only policy hooks reach a sub-agent, and a plugin on both runs once', async () => {
    const seen = []
    const note = (hook, { path }) => void (path.length > 0 && seen.push(hook))
    const plugin = {
      name: 'p',
      extendTools: (ctx) => note('extendTools', ctx),
      dynamicParams: (ctx) => note('dynamicParams', ctx),
      approval: (info) => note('approval', info),
      wrapTool: (info, next) => (note('wrapTool', info), next()),
      wrapRunner: (_, next, ctx) => (note('wrapRunner', ctx), next()),
      onEvent: (event) => event.type === 'tool.call' && note('onEvent', event),
    }
    const child = (plugins) => createAgent({ runner: scripted(call('a')), tools: [spyTool('a')], plugins })
    await run(parentOf(child([]), { plugins: [plugin] }), 'go')
    expect(seen.splice(0)).toEqual(['wrapRunner', 'onEvent', 'approval', 'wrapTool', 'wrapRunner'])
    await run(parentOf(child([plugin]), { plugins: [plugin] }), 'go')
    expect(seen.filter((hook) => hook === 'wrapTool')).toHaveLength(1)
  })

  test('an abort reaches the tools of a child', async () => {
    const controller = new AbortController()
    let signal
    const hang = spyTool('a', {}, (_, ctx) => ((signal = ctx.signal), controller.abort(), never()))
    const parent = parentOf(createAgent({ runner: scripted(call('a')), tools: [hang] }))
    await rejection(run(parent, 'go', { signal: controller.signal }), TurnAbortedError)
    expect(signal.aborted).toBe(true)
  })
})

describe('a child that does not finish', () => {
  const tools = () => [spyTool('refund'), spyTool('look', { readOnly: true }), spyTool('hang', {}, never)]
  const first = [call('refund'), call('look')]

  test.each([
    ['fails', { maxToolIterations: 1 }, {}, 'failed', /smaller task.*refund \(succeeded\)\.$/],
    ['stops', { stopConditions: [stepCountIs(1)] }, {}, 'failed', /step_count.*refund \(succeeded\)\.$/],
    ['times out', {}, { timeoutMs: 300 }, 'timeout', /refund \(succeeded\), hang \(outcome_unknown\)\.$/],
  ])('names its side effects when it %s', async (_, options, toolOptions, code, error) => {
    const child = createAgent({ runner: scripted(first, call('hang')), tools: tools(), ...options })
    const result = await run(parentOf(child, {}, toolOptions), 'go')
    expect(result).toMatchObject({ status: 'done', toolResults: [{ code, error: expect.stringMatching(error) }] })
  })

  test('names its side effects when a new message cancels it', async () => {
    const child = createAgent({
      runner: scripted(first, call('gated')),
      tools: [...tools(), spyTool('gated', { approval: true })],
    })
    const { thread } = await run(parentOf(child), 'go')
    const runner = scripted()
    await run(createAgent({ runner }), 'never mind', { thread, whilePaused: 'cancel' })
    const toolResults = [runner.requests[0].items[2]]
    expect(codes({ toolResults })).toEqual(['cancelled'])
    expect(toolResults[0].error).toMatch(/refund \(succeeded\)\.$/)
  })
})

test("a sub-agent's step limit is explained in words that its parent's model can act on", async () => {
  const endless = createAgent({ runner: async () => ({ items: [call('look')] }), tools: [spyTool('look')] })
  const tools = [asTool(endless, { name: 'research' })]
  const { toolResults } = await run(createAgent({ runner: scripted(call('research', { input: 'go' })), tools }), 'go')
  expect(toolResults).toMatchObject([{ ok: false, code: 'failed' }])
  expect(toolResults[0].error).not.toMatch(/maxToolIterations|new message|resume/)
  expect(toolResults[0].error).toMatch(/smaller|narrower|simpler/)
})
