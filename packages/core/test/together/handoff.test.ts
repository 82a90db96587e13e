import {
  approve,
  asTool,
  ConfigError,
  durableTool,
  handoff,
  MaxToolIterationsError,
  memoryThread,
  readThread,
  regenerate,
  resume,
  rewind,
  run,
  send,
  stream,
  tool,
  user,
  withPlugins,
} from 'pawl'
import { guard } from 'pawl/plugins'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, collect, deferred, rejection, reopen, say, spyTool, tick } from '../support.ts'
import { gist, inOrder, lastSeen, named, parentOf, rateLimit, triageFor } from './support.ts'

const gated = (output) => spyTool('refund', { approval: true }, () => output)
const speaker = (name, options) => named(name, inOrder(...Array(9).fill(say(`${name} here.`))), options)

test('the other agent answers in the same turn with no made-up message, and in later turns', async () => {
  const billing = speaker('billing', { instructions: 'Bill.', model: 'big', tools: [spyTool('refund')] })
  const triage = triageFor(billing, { instructions: 'Route.', model: 'small' })
  const first = await run(triage, 'Hello')
  expect(first).toMatchObject({ status: 'done', text: 'billing here.', agent: 'billing', iterations: 2 })
  expect(billing.requests[0]).toMatchObject({
    instructions: 'Bill.',
    params: { model: 'big' },
    tools: [{ function: { name: 'refund' } }],
  })
  expect(billing.requests[0].items.filter(({ role }) => role === 'user')).toEqual([user('Hello')])

  const { thread, agent } = await run(triage, 'More', { thread: await reopen(first.thread) })
  expect([agent, (await readThread(thread)).agent, triage.requests.length]).toEqual(['billing', 'billing', 1])
})

test('a function hands back', async () => {
  const billing = named('billing', inOrder(say('Paid.'), call('back')), {
    tools: [handoff(() => triage, { name: 'back' })],
  })
  const triage = named('triage', inOrder(call('billing'), say('What else?')), { tools: [handoff(billing)] })
  const { thread } = await run(triage, 'Hello')
  expect(await run(triage, 'More', { thread })).toMatchObject({ agent: 'triage', text: 'What else?' })
})

test("it waits for the step's other calls, and an approval runs the tool of the agent that asked", async () => {
  const billing = speaker('billing', { tools: [gated('by billing')] })
  const triage = named('triage', [[call('billing'), call('refund')]], { tools: [handoff(billing), gated('by triage')] })
  const { thread, pending, agent } = await run(triage, 'Hello')
  expect([agent, pending[0].agent]).toEqual(['triage', 'triage'])
  const result = await run(triage, approve(pending[0].id), { thread })
  expect([result.agent, result.toolResults[1].output]).toEqual(['billing', 'by triage'])
})

test("an approval that the new agent asked for runs its tool, not the first agent's", async () => {
  const billing = named('billing', inOrder(call('refund'), say('Paid.')), { tools: [gated('by billing')] })
  const triage = named('triage', [call('billing')], { tools: [handoff(billing), gated('by triage')] })
  const { thread, pending } = await run(triage, 'Hello')
  expect((await run(triage, approve(pending[0].id), { thread })).toolResults[1].output).toBe('by billing')
})

test('a handoff may need approval, and a denied or failed one changes nothing', async () => {
  const billing = speaker('billing')
  const asking = triageFor(billing, { plugins: [{ name: 'ask', approval: () => true }] })
  const { thread, pending } = await run(asking, 'Hello')
  expect((await run(asking, approve(pending[0].id), { thread })).agent).toBe('billing')
  const wrapTool = async (_, next) => (await next(), { ok: false, error: 'No.' })
  expect((await run(triageFor(billing, { plugins: [{ name: 'veto', wrapTool }] }), 'Hello')).agent).toBe('triage')
})

describe('where it is refused', () => {
  test.each([
    ['extendTools', (tools) => ({ plugins: [{ name: 'adds', extendTools: () => tools }] })],
    ['dynamicParams', (tools) => ({ dynamicParams: () => ({ tools }) })],
  ])('from %s, as a later run could not find its agent', async (_, adding) => {
    const triage = named('triage', [call('billing')], adding([handoff(speaker('billing'))]))
    expect((await rejection(run(triage, 'Hello'))).message).toMatch(/handoff.*own/)
  })

  test('between agents that lack a name or share one, before anything is stored', async () => {
    const thread = memoryThread()
    expect(() => handoff(named(undefined))).toThrow(ConfigError)
    for (const name of [undefined, 'billing']) {
      await rejection(run(named(name, [], { tools: [handoff(speaker('billing'))] }), 'Hello', { thread }), ConfigError)
    }
    expect(await thread.read()).toEqual([])
  })

  test('as the second of a step', async () => {
    const tools = [handoff(speaker('billing')), handoff(speaker('sales'))]
    const result = await run(named('triage', [[call('sales'), call('billing')]], { tools }), 'Hello')
    expect([result.agent, codes(result)]).toEqual(['sales', ['ok', 'failed']])
  })

  test('in a sub-agent', async () => {
    const { thread, agent } = await run(parentOf(triageFor(speaker('billing'))), 'Hello')
    expect([agent, gist((await readThread(thread)).turns[0].subAgents[0].items)]).toEqual([
      'parent',
      ['billing()', 'failed', 'done'],
    ])
  })

  test('in an inner call', async () => {
    const toBilling = handoff(speaker('billing'))
    const flow = durableTool({ name: 'flow', execute: (_, ctx) => ctx.call('hand', toBilling, {}) })
    const result = await run(named('triage', [call('flow')], { tools: [flow, toBilling] }), 'Hello')
    expect([result.agent, codes(result)]).toEqual(['triage', ['failed']])
  })
})

describe('what stays binding', () => {
  const busy = (options) =>
    named('billing', inOrder(...Array(9).fill(call('look'))), { tools: [spyTool('look')], ...options })

  test("the first agent's budget, in later turns too", async () => {
    const triage = triageFor(busy(), { budget: { modelCalls: 2 } })
    const { thread, reason } = await run(triage, 'Hello')
    expect([reason, await run(triage, 'More', { thread })]).toMatchObject([
      'budget',
      { reason: 'budget', iterations: 2 },
    ])
  })

  test('its output', async () => {
    const billing = named('billing', inOrder(say('{"n":1}')), { output: v.object({ other: v.string() }) })
    expect((await run(triageFor(billing, { output: v.object({ n: v.number() }) }), 'Hello')).output).toEqual({ n: 1 })
    expect(billing.requests[0].params.outputSchema.required).toEqual(['n'])
  })

  test('its maxToolIterations, so that two agents cannot hand back and forth for ever', async () => {
    const billing = named('billing', inOrder(...Array(9).fill(call('back'))), {
      tools: [handoff(() => triage, { name: 'back' })],
      maxToolIterations: 50,
    })
    const triage = named('triage', inOrder(...Array(9).fill(call('billing'))), {
      tools: [handoff(billing)],
      maxToolIterations: 3,
    })
    await rejection(run(triage, 'Hello'), MaxToolIterationsError)
    expect(triage.requests.length + billing.requests.length).toBe(3)
  })

  test('its hooks that reach sub-agents, beside those of the agent in charge', async () => {
    const seen = []
    const plugin = (name) => ({
      name,
      extendInstructions: () => name,
      wrapRunner: (_, next, ctx) => (seen.push(`${name} around ${ctx.agent}`), next()),
      onEvent: (event) => event.type === 'tool.call' && seen.push(`${name} saw ${event.toolName}`),
      approval: (info) => name === 'first' && info.name === 'look',
    })
    const billing = busy({ plugins: [plugin('own')] })
    const result = await run(triageFor(billing, { plugins: [plugin('first')] }), 'Hello')
    expect([result.status, billing.requests[0].instructions]).toEqual(['paused', 'own'])
    expect(seen).toEqual([
      'first around triage',
      'first saw billing',
      'first around billing',
      'own around billing',
      'first saw look',
      'own saw look',
    ])
  })
})

describe('after a deploy that removes the agent in charge', () => {
  const sales = speaker('sales')

  test.each([[[]], [[handoff(sales)]]])('a new turn goes to the first', async (tools) => {
    const { thread } = await run(triageFor(speaker('billing')), 'Hello')
    expect(await run(named('triage', [], { tools }), 'More', { thread })).toMatchObject({
      status: 'done',
      agent: 'triage',
    })
  })

  test("its approval runs nobody else's tool, and a new message still works", async () => {
    const billing = named('billing', inOrder(call('refund')), { tools: [gated()] })
    const { thread, pending } = await run(triageFor(billing), 'Hello')
    const alone = named('triage', [], { tools: [gated()] })
    await rejection(run(alone, approve(pending[0].id), { thread }), ConfigError)
    expect((await run(alone, 'More', { thread, whilePaused: 'keep' })).status).toBe('done')
    await run(alone, approve(pending[0].id), { thread }).catch(() => {})
    expect(alone.tools[0].execute).not.toHaveBeenCalled()
  })
})

describe('with the rest of a conversation', () => {
  test('a 429 after the handoff resumes with the new agent', async () => {
    const [triage, thread] = [triageFor(named('billing', inOrder(rateLimit(), say('Paid.')))), memoryThread()]
    await rejection(run(triage, 'Hello', { thread }))
    expect(await run(triage, resume(), { thread })).toMatchObject({ agent: 'billing', text: 'Paid.' })
  })

  test('a rewind gives the conversation back to whoever had it then', async () => {
    const triage = named('triage', inOrder(call('billing'), say('Hi.')), { tools: [handoff(speaker('billing'))] })
    const thread = memoryThread()
    for (const turnId of 'AB') await run(triage, turnId, { thread, turnId })
    expect((await run(triage, [rewind('B'), user('C')], { thread })).agent).toBe('billing')
    expect((await run(triage, [rewind('A'), user('D')], { thread })).agent).toBe('triage')
  })

  test('a rewind that waited does not bring back a handoff that another rewind has hidden', async () => {
    const steps = [call('billing'), say('Hi.'), say('Hi.')]
    const triage = named('triage', inOrder(...steps), { tools: [handoff(speaker('billing'))] })
    const thread = memoryThread()
    for (const turnId of 'AB') await run(triage, turnId, { thread, turnId })
    await send(thread, [rewind('B'), user('D')])
    await run(triage, [rewind('A'), user('C')], { thread })
    expect((await run(triage, resume(), { thread })).agent).toBe('triage')
  })

  test('the agent in charge regenerates', async () => {
    const triage = triageFor(speaker('billing'))
    const { thread } = await run(triage, 'Hello')
    expect(await run(triage, regenerate(), { thread })).toMatchObject({ agent: 'billing', text: 'billing here.' })
  })

  test('a background call runs under the agent that made it, and its result reaches the one in charge', async () => {
    const billing = speaker('billing', { tools: [gated('by billing')] })
    const tools = [handoff(billing), { ...gated('by triage'), background: true }]
    const triage = named('triage', [[call('refund'), call('billing')]], { tools })
    const { thread, pending, agent } = await run(triage, 'Hello')
    await run(triage, approve(pending[0].id), { thread: await reopen(thread) })
    expect([agent, lastSeen(billing).at(-1)]).toEqual(['billing', 'by triage'])
  })

  test('a handoff whose step is superseded takes effect, as the model was told', async () => {
    const triage = named('triage', [[call('billing'), call('refund')]], {
      tools: [handoff(speaker('billing')), gated()],
    })
    const { thread } = await run(triage, 'Hello')
    expect((await run(triage, 'More', { thread, whilePaused: 'keep' })).agent).toBe('billing')
  })

  test('a message that steers the turn reaches the new agent', async () => {
    const [gate, thread, billing] = [deferred(), memoryThread(), speaker('billing')]
    const triage = named('triage', [[call('billing'), call('slow')]], {
      tools: [handoff(billing), spyTool('slow', {}, () => gate.promise)],
    })
    const first = run(triage, 'Hello', { thread })
    await tick()
    const second = run(triage, 'Also this', { thread, whileBusy: 'steer' })
    await tick()
    gate.resolve('ok')
    expect((await Promise.all([first, second])).map(({ agent }) => agent)).toEqual(['billing', 'billing'])
    expect(lastSeen(billing).at(-1)).toBe('Also this')
  })

  test('two agents do not share the cache, or the kept history of different sub-agents with one tool name', async () => {
    const [one, two] = [named('one'), named('two')]
    const toolsOf = (child) => [
      spyTool('lookup', { cache: true }, () => child.name),
      asTool(child, { name: 'expert', history: 'keep' }),
    ]
    const step = [call('lookup'), call('expert', { input: 'Go' })]
    const billing = named('billing', inOrder(step, say('Done.')), { tools: toolsOf(two) })
    const result = await run(
      named('triage', [step, call('billing')], { tools: [...toolsOf(one), handoff(billing)] }),
      'Hello',
    )
    expect([result.toolResults[3].output, lastSeen(two)]).toEqual(['two', ['Go']])
  })
})

test('withPlugins adds a plugin to a copy of an agent, and to those that it hands over to and back from', async () => {
  const billing = named('billing', inOrder(call('triage')), { tools: [handoff(() => triage, { name: 'triage' })] })
  const triage = named('triage', inOrder(call('billing'), say('Back.'), say('Plain.')), { tools: [handoff(billing)] })
  await run(withPlugins(triage, [{ name: 'page', extendTools: () => [spyTool('scroll')] }]), 'Go')
  await run(triage, 'Go')
  const lastTools = ({ requests }) => requests.map(({ tools }) => tools.at(-1).function.name)
  expect([lastTools(triage), lastTools(billing)]).toEqual([['scroll', 'scroll', 'billing'], ['scroll']])
})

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
