import { approve, asTool, ConfigError, createAgent, durableTool, handoff, memoryThread, readThread } from 'pawl'
import { regenerate, resume, run, RunnerError, stream, tool } from 'pawl'
import { guard } from 'pawl/plugins'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, collect, rejection, reopen, say, spyTool } from '../support.ts'
import { ask, inOrder, lastSeen, named, parentOf, rateLimit, triageFor } from './support.ts'

const sources = [{ url: 'https://cats.example', title: 'Cats' }]

describe('a sub-agent', () => {
  test('whose result comes from the cache still has its sources', async () => {
    const child = named('child', [{ ...say('Cats purr.'), sources }])
    const parent = parentOf(child, { cache: true })
    const { thread } = await run(parent, 'One')
    const { toolResults } = await run(parent, 'Two', { thread: await reopen(thread) })
    expect([child.requests.length, toolResults[0].sources]).toEqual([1, sources])
  })

  test('that a durable tool calls gives that tool its sources, each once and across a pause', async () => {
    const sub = asTool(named('child', [{ ...say('Cats purr.'), sources }]))
    const flow = durableTool({
      name: 'flow',
      async execute(_, ctx) {
        const answers = await Promise.all(['one', 'two'].map((input) => ctx.call(input, sub, { input })))
        await ctx.call('publish', spyTool('publish', { approval: true }))
        return answers[0]
      },
    })
    const parent = named('parent', [call('flow')], { tools: [flow] })
    const { thread, pending } = await run(parent, 'Go')
    const { toolResults } = await run(parent, approve(pending[0].id), { thread: await reopen(thread) })
    expect(toolResults[0]).toMatchObject({ output: 'Cats purr.', sources })
    expect(lastSeen(parent).at(-1)).toContain('https://cats.example')
  })

  test('keeps its sources through a wrapTool hook that passes the result on', async () => {
    const plugins = [{ name: 'p', wrapTool: (_call, next) => next() }]
    const parent = parentOf(named('child', [{ ...say('Cats purr.'), sources }]), {}, { plugins })
    expect((await run(parent, 'Go')).toolResults[0].sources).toEqual(sources)
  })

  test('whose hook throws names no host to the parent', async () => {
    const dynamicParams = () => Promise.reject(new Error('db.internal.example refused'))
    const { toolResults } = await run(parentOf(named('child', [], { dynamicParams }), { onError: 'interrupt' }), 'Go')
    expect(toolResults[0].error).not.toContain('db.internal')
    expect(toolResults[0].cause.message).toContain('db.internal')
  })

  test('that a durable tool calls is interrupted, and resumes where it was', async () => {
    const pay = spyTool('pay')
    const child = named('child', inOrder(call('pay'), rateLimit(), say('Paid.')), { tools: [pay] })
    const sub = asTool(child, { onError: 'interrupt' })
    const flow = durableTool({ name: 'flow', execute: (_, ctx) => ctx.call('sub', sub, { input: 'Pay' }) })
    const [parent, thread] = [named('parent', [call('flow')], { tools: [flow] }), memoryThread()]
    await rejection(run(parent, 'Go', { thread }), RunnerError)
    const { toolResults } = await run(parent, resume(), { thread: await reopen(thread) })
    expect([toolResults[0].output, pay.execute.mock.calls.length]).toEqual(['Paid.', 1])
  })

  test('of the agent that was handed to is interrupted, and resumes under it', async () => {
    const child = named('child', inOrder(rateLimit(), say('Found.')))
    const [triage, thread] = [triageFor(specialistWith(asTool(child, { onError: 'interrupt' }))), memoryThread()]
    await rejection(run(triage, 'Go', { thread }), RunnerError)
    const { agent, toolResults } = await run(triage, resume(), { thread: await reopen(thread) })
    expect([agent, toolResults.at(-1).output]).toEqual(['billing', 'Found.'])
  })

  test('that keeps its history remembers a call that failed, and works afterwards', async () => {
    const runner = inOrder(call('pay'), rateLimit(), say('Already paid.'))
    const parent = parentOf(named('child', runner, { tools: [spyTool('pay')] }), { history: 'keep', onError: 'report' })
    const { thread } = await run(parent, 'One')
    expect(codes(await run(parent, 'Two', { thread }))).toEqual(['ok'])
    expect(lastSeen(runner)).toEqual(['Go', 'pay()', 'pay ran', 'Go'])
  })

  test("that keeps its history is not made to forget by regenerating the parent's answer", async () => {
    const child = named('child')
    const parent = parentOf(child, { history: 'keep' })
    const { thread } = await run(parent, 'One')
    await run(parent, regenerate(), { thread })
    await run(parent, 'Two', { thread })
    expect(lastSeen(child)).toEqual(['Go', 'done', 'Go'])
  })

  test('that keeps its history and calls itself does not wait for itself', async () => {
    const extendTools = ({ path }) => (path.length < 2 ? [sub] : [])
    const child = named('child', [ask('child')], { plugins: [{ name: 'self', extendTools }] })
    const sub = asTool(child, { history: 'keep' })
    expect((await run(named('parent', [ask('child')], { tools: [sub] }), 'Go')).status).toBe('done')
  })

  test('that reaches its step limit is described in words that a model can act on', async () => {
    const child = named('child', [call('look')], { tools: [spyTool('look')], maxToolIterations: 1 })
    const { toolResults } = await run(parentOf(child, { onError: 'interrupt', toOutput: () => 'unused' }), 'Go')
    expect(toolResults[0].error).toMatch(/smaller task/)
    expect(toolResults[0].error).not.toContain('maxToolIterations')
  })

  test('that gives an empty answer gives an empty output', async () => {
    expect((await run(parentOf(named('child', [say('')])), 'Go')).toolResults[0].output).toBe('')
  })

  test('whose answer a guard blocks gives its parent a failure without the text', async () => {
    const plugins = [guard({ output: (text) => (text.includes('4242') ? { blocked: 'Withheld.' } : text) })]
    const result = await run(parentOf(named('child', [say('4242')]), {}, { plugins }), 'Go')
    expect([result.status, result.toolResults[0].error]).toEqual(['done', expect.stringContaining('Withheld.')])
  })
})

const specialistWith = (sub) => named('billing', [[], ask(sub.name)], { tools: [sub] })

describe('a handoff', () => {
  test.each([handoff, asTool])('to an agent whose name cannot be a tool name needs one of its own', (make) => {
    const agent = named('Billing team')
    expect(() => make(agent)).toThrow('"Billing team": "name" must be 1 to 64 letters')
    expect(make(agent, { name: 'billing' }).name).toBe('billing')
  })

  test('whose function gives no agent is a ConfigError that stores nothing', async () => {
    const thread = memoryThread()
    const triage = named('triage', [], { tools: [handoff(() => undefined, { name: 'later' })] })
    await rejection(run(triage, 'Go', { thread }), ConfigError)
    expect(await thread.read()).toEqual([])
  })

  test("gives the new agent its own settings and plugin tools, and none of the first's", async () => {
    const billing = named('billing', [], {
      instructions: 'Bill.',
      model: 'large',
      initialState: { desk: 'billing' },
      plugins: [{ name: 'b', extendTools: () => [spyTool('pay')], extendInstructions: ({ state }) => state.desk }],
    })
    const plugins = [{ name: 't', extendTools: () => [spyTool('route')], extendInstructions: () => 'Route.' }]
    await run(triageFor(billing, { temperature: 0, plugins }), 'Go')
    const [{ instructions, params, tools }] = billing.requests
    expect([instructions, params, tools.map((each) => each.function.name)]).toEqual([
      'Bill.\n\nbilling',
      { model: 'large' },
      ['pay'],
    ])
  })

  test("keeps the first agent's initial state beneath the new one's, so that their tools can share it", async () => {
    const count = tool({ name: 'count', execute: (_, ctx) => ctx.setState(({ calls }) => ({ calls: calls + 1 })) })
    const seen = []
    const billing = named('billing', inOrder(call('count'), say('Counted.')), {
      tools: [count],
      initialState: { desk: 'billing' },
      dynamicParams: ({ state }) => void seen.push(state),
    })
    const triage = named('triage', inOrder(call('billing')), {
      tools: [handoff(billing)],
      initialState: { desk: 'triage', calls: 0 },
    })
    await run(triage, 'Go')
    expect([seen[0], seen.at(-1)]).toEqual([
      { desk: 'billing', calls: 0 },
      { desk: 'billing', calls: 1 },
    ])
    expect(billing.state.get()).toEqual({ desk: 'billing' })
  })

  test('can be held back by filtering the tools of a step', async () => {
    const dynamicParams = ({ tools }) => ({ tools: tools.filter(({ name }) => name !== 'billing') })
    const result = await run(triageFor(named('billing'), { dynamicParams }), 'Go')
    expect([result.agent, codes(result)]).toEqual(['triage', ['unknown_tool']])
  })

  test('works after a step that was planned with the same tools in a new list', async () => {
    const dynamicParams = ({ tools }) => ({ tools: tools.map((each) => ({ ...each, approval: true })) })
    const triage = triageFor(named('billing'), { dynamicParams })
    const { thread, pending } = await run(triage, 'Go')
    expect((await run(triage, approve(pending[0].id), { thread })).agent).toBe('billing')
  })

  test('whose result a wrapTool hook replaces still hands over, and one that it refuses does not', async () => {
    const withHook = (wrapTool) => run(triageFor(named('billing'), { plugins: [{ name: 'p', wrapTool }] }), 'Go')
    expect((await withHook((_, next) => next().then(() => ({ ok: true, output: 'Over.' })))).agent).toBe('billing')
    expect((await withHook((_, next) => next().then(() => ({ ok: false, error: 'No.' })))).agent).toBe('triage')
  })

  test('that is cached hands over again', async () => {
    const back = handoff(() => triage, { name: 'triage' })
    const billing = named('billing', inOrder(call('triage'), say('Hello.')), { tools: [back] })
    const runner = inOrder(call('billing'), call('billing'))
    const triage = named('triage', runner, { tools: [{ ...handoff(billing), cache: true }] })
    expect(await run(triage, 'Go')).toMatchObject({ agent: 'billing', text: 'Hello.' })
  })

  test("leaves the first agent's guard over the new one, and streams who speaks", async () => {
    const triage = triageFor(named('billing', [[], say('card 4242')]), {
      plugins: [guard({ output: (text) => text.replace('4242', '[card]') })],
    })
    const events = await collect(stream(triage, 'Go'))
    expect(events.flatMap((event) => event.delta ?? (event.type === 'step.start' ? event.agent : []))).toEqual([
      'triage',
      'billing',
      'card [card]',
    ])
  })

  test('that takes the last step allowed leaves the next message to the new agent', async () => {
    const [triage, thread] = [triageFor(named('billing'), { maxToolIterations: 1 }), memoryThread()]
    await rejection(run(triage, 'Go', { thread }))
    expect(await run(triage, 'Hello?', { thread })).toMatchObject({ agent: 'billing', status: 'done' })
  })

  test('repairs a typed answer with the new agent, against the schema of the first', async () => {
    const billing = named('billing', inOrder(say('yes'), say('true')), { output: v.string() })
    expect((await run(triageFor(billing, { output: v.boolean() }), 'Go')).output).toBe(true)
  })
})

describe('setState with a function', () => {
  test('refuses an async one, whose patch would be lost', async () => {
    const count = tool({ name: 'count', execute: (_, ctx) => ctx.setState(async () => ({ n: 1 })) })
    const { toolResults } = await run(named('a', [call('count')], { tools: [count] }), 'Go')
    expect(toolResults[0].error).toMatch(/synchronous/)
    const dynamicParams = ({ setState }) => setState(async () => ({ n: 1 }))
    await expect(run(named('a', [], { dynamicParams }), 'Go')).rejects.toThrow(/synchronous/)
  })

  test('that changes the state it is given does so once, and only in its own thread', async () => {
    const add = tool({
      name: 'add',
      execute(_, ctx) {
        ctx.setState((state) => (state.cart.push('egg'), { cart: state.cart }))
        return ctx.state.cart
      },
    })
    const calls = [call('add', {}, 'a'), call('add', {}, 'b')]
    const agent = named('a', [calls], { tools: [add], initialState: { cart: [] } })
    const { thread } = await run(agent, 'Go')
    expect([(await readThread(thread)).state.cart, agent.state.get().cart]).toEqual([['egg', 'egg'], []])
  })

  test('in a background call adds to what later turns have set', async () => {
    const addOne = (_, ctx) => ctx.setState(({ n = 0 }) => ({ n: n + 1 }))
    const tools = [spyTool('slow', { approval: true, background: true }, addOne), spyTool('quick', {}, addOne)]
    const runner = inOrder(call('slow'), say('Soon.'), call('quick'), say('One.'), say('Two.'))
    const agent = createAgent({ runner, tools })
    const { thread, pending } = await run(agent, 'Go')
    await run(agent, 'More', { thread })
    await run(agent, approve(pending[0].id), { thread })
    expect((await readThread(thread)).state).toEqual({ n: 2 })
  })
})
