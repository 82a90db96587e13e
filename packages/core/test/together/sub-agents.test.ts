import {
  approve,
  asTool,
  cancel,
  ConfigError,
  content,
  createAgent,
  durableTool,
  hasToolCall,
  memoryThread,
  readThread,
  regenerate,
  resume,
  run,
  RunnerError,
} from 'pawl'
import { guard } from 'pawl/plugins'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, deferred, rejection, reopen, say, scripted, spyTool, tick } from '../support.ts'
import { ask, gist, inOrder, lastSeen, named, parentOf, rateLimit, triageFor } from './support.ts'

const gated = () => spyTool('refund', { approval: true })

describe('names', () => {
  test("a name is on steps, requests, results and the thread, and is asTool's default", async () => {
    const events = []
    const parent = parentOf(named('billing', [call('refund')], { tools: [gated()] }))
    const result = await run(parent, 'Go')
    const stored = (await result.thread.read()).filter(({ type }) => type === 'step')

    expect(stored.map(({ agent }) => agent)).toEqual(['parent', 'billing'])
    for (const view of [result, await readThread(result.thread)]) {
      expect(view).toMatchObject({ agent: 'parent', pending: [{ agent: 'billing' }] })
    }
    await run(parent, approve(result.pending[0].id), { thread: result.thread, onEvent: (event) => events.push(event) })
    const ended = events.filter(({ type }) => type === 'step.end')
    expect(ended.map(({ agent }) => agent)).toEqual(['billing', 'billing', 'parent', 'parent'])
  })

  test.each(['other', undefined])(
    'the agent %s cannot carry on the turn of another, and writes nothing',
    async (name) => {
      const { thread, pending, turnId } = await run(named('billing', [call('refund')], { tools: [gated()] }), 'Go')
      const before = await thread.read()
      const refund = gated()
      const other = named(name, [], { tools: [refund] })
      await rejection(run(other, approve(pending[0].id), { thread }), ConfigError)
      await rejection(run(other, resume(), { thread }), ConfigError)
      await rejection(run(other, 'Go', { thread, turnId }), ConfigError)
      expect([await thread.read(), refund.execute.mock.calls]).toEqual([before, []])
    },
  )

  test('a turn that was stored with no name can be carried on once its agent has one', async () => {
    const { thread, pending } = await run(named(undefined, [call('refund')], { tools: [gated()] }), 'Go')
    expect(codes(await run(named('billing', [], { tools: [gated()] }), approve(pending[0].id), { thread }))).toEqual([
      'ok',
    ])
  })

  test("a background call is never run with another agent's tool of the same name", async () => {
    const [own, foreign] = [gated(), gated()]
    const billing = named('billing', [call('refund')], { tools: [own] })
    const other = named('other', [], { tools: [foreign] })
    const { thread, pending } = await run(billing, 'Go')
    await run(other, 'Hello', { thread, whilePaused: 'keep' })
    expect(codes(await run(other, approve(pending[0].id), { thread }))).toEqual(['unknown_tool'])
    expect([own.execute.mock.calls.length, foreign.execute.mock.calls.length]).toEqual([0, 0])
  })

  test('a cached result belongs to the agent that made it', async () => {
    const [a, b] = ['a', 'b'].map((name) =>
      named(name, [call('lookup')], { tools: [spyTool('lookup', { cache: true }, () => name)] }),
    )
    const thread = memoryThread()
    const outputs = []
    for (const agent of [a, b, a]) outputs.push((await run(agent, 'Go', { thread })).toolResults[0].output)
    expect(outputs).toEqual(['a', 'b', 'a'])
    expect(a.tools[0].execute).toHaveBeenCalledOnce()
  })
})

describe('onError', () => {
  test("with 'report' a failure is a result that names no host or account, and the operator gets the error", async () => {
    const events = []
    const parent = parentOf(named('child', inOrder(rateLimit())), { onError: 'report' })
    const result = await run(parent, 'Go', { onEvent: (event) => events.push(event) })
    expect([result.status, codes(result)]).toEqual(['done', ['failed']])
    expect(JSON.stringify([parent.requests, await result.thread.read()])).not.toMatch(/vendor|org-1234/)
    expect(events.find(({ type }) => type === 'tool.result').error.message).toContain('org-1234')
  })

  test('by default a 429 keeps the finished work, so an ungated refund runs once', async () => {
    const refund = spyTool('refund')
    const parent = parentOf(named('child', inOrder(call('refund'), rateLimit(), say('Paid.')), { tools: [refund] }))
    const thread = memoryThread()
    expect(await rejection(run(parent, 'Go', { thread }), RunnerError)).toMatchObject({ retryable: true })
    expect(await readThread(thread)).toMatchObject({
      status: 'interrupted',
      error: { retryable: true },
      dueAt: expect.any(Number),
    })
    expect((await run(parent, resume(), { thread: await reopen(thread) })).toolResults).toMatchObject([
      { output: 'Paid.' },
    ])
    expect(refund.execute).toHaveBeenCalledOnce()
  })

  test.each([false, true])(
    'the fifth failure in a row is reported, and the turn goes on (background: %s)',
    async (background) => {
      const runner = inOrder(...Array.from({ length: 5 }, rateLimit))
      const [parent, thread] = [parentOf(named('child', runner), { background }), memoryThread()]
      for (let runs = 0; runner.requests.length < 5 && runs < 9; runs++) {
        expect(gist((await readThread(thread)).items)).not.toContain('failed')
        await run(parent, runs ? resume() : 'Go', { thread }).catch((error) =>
          expect(error).toBeInstanceOf(RunnerError),
        )
      }
      const { status, dueAt, items } = await readThread(thread)
      expect([status, dueAt, runner.requests.length]).toEqual(['done', undefined, 5])
      expect(items.at(-2).error).toMatch(/model call did \(rate_limit\)/)
    },
  )

  test('the turn is interrupted only once sibling calls have finished', async () => {
    const gate = deferred()
    const child = asTool(named('child', inOrder(rateLimit(), say('Fine.'))), { onError: 'interrupt' })
    const parent = named('parent', [[ask('child'), call('slow')]], {
      tools: [child, spyTool('slow', {}, () => gate.promise)],
    })
    const thread = memoryThread()
    const failing = rejection(run(parent, 'Go', { thread }), RunnerError)
    await tick()
    gate.resolve('late')
    await failing
    expect(gist((await run(parent, resume(), { thread })).toolResults)).toEqual(['Fine.', 'late'])
  })

  test('an error that would come again is still reported', async () => {
    const child = named('child', inOrder(new RunnerError('Bad key', { kind: 'auth' })))
    expect(codes(await run(parentOf(child, { onError: 'interrupt' }), 'Go'))).toEqual(['failed'])
  })

  test('an interruption passes through a sub-agent that only reports its own errors', async () => {
    const middle = named('middle', [ask('leaf')], {
      tools: [asTool(named('leaf', inOrder(rateLimit(), say('Fine.'))), { onError: 'interrupt' })],
    })
    const [parent, thread] = [parentOf(middle, { onError: 'report' }), memoryThread()]
    await rejection(run(parent, 'Go', { thread }), RunnerError)
    expect(codes(await run(parent, resume(), { thread }))).toEqual(['ok'])
  })

  test('a request made beside a failure stays open, and deciding it carries both on', async () => {
    const child = asTool(named('child', inOrder(rateLimit(), say('Fine.'))), { onError: 'interrupt' })
    const parent = named('parent', [[ask('child'), call('refund')]], { tools: [child, gated()] })
    const thread = memoryThread()
    await rejection(run(parent, 'Go', { thread }), RunnerError)
    const { pending } = await readThread(thread)
    expect(codes(await run(parent, approve(pending[0].id), { thread }))).toEqual(['ok', 'ok'])
  })

  test('cancelling the interrupted turn tells the model which effects stand', async () => {
    const child = named('child', inOrder(call('refund'), rateLimit()), { tools: [spyTool('refund')] })
    const [parent, thread] = [parentOf(child, { onError: 'interrupt' }), memoryThread()]
    await rejection(run(parent, 'Go', { thread }))
    expect((await run(parent, cancel(), { thread })).toolResults[0].error).toContain('refund')
  })

  test('ten parallel sub-agents finish in a storm of 429s, and no finished model call or tool is repeated', async () => {
    const topics = Array.from({ length: 10 }, (_, n) => `topic ${n}`)
    const [answered, attempts] = [[], new Map()]
    async function stormy({ items }) {
      const key = `${items[0].content}/${items.length}`
      attempts.set(key, (attempts.get(key) ?? 0) + 1)
      // Each request is refused up to three times, so that the ten fall out of step.
      if (attempts.get(key) <= (Number(key[6]) + items.length) % 4) throw rateLimit()
      answered.push(key)
      return { items: [items.length < 5 ? call('fetch', { key }) : say(`On ${items[0].content}`)] }
    }
    const fetch = spyTool('fetch')
    const researcher = asTool(named('researcher', stormy, { tools: [fetch] }), { onError: 'interrupt' })
    const lead = named('lead', [topics.map((topic) => ask('researcher', topic, topic))], { tools: [researcher] })

    let [thread, result, runs] = [memoryThread(), undefined, 0]
    while (!result && runs < 20) {
      thread = await reopen(thread)
      result = await run(lead, runs++ === 0 ? 'Go' : resume(), { thread }).catch(
        (error) => void expect(error.kind).toBe('rate_limit'),
      )
    }

    expect(gist(result.toolResults)).toEqual(topics.map((topic) => `On ${topic}`))
    expect([runs, answered.length, new Set(answered).size]).toEqual([8, 30, 30])
    expect([fetch.execute.mock.calls.length, lead.requests.length, result.usage.modelCalls]).toEqual([20, 2, 32])
  })
})

describe('what reaches the parent', () => {
  const submitter = () =>
    named('child', [call('submit')], {
      tools: [spyTool('submit', {}, () => 7)],
      stopConditions: [hasToolCall('submit')],
    })

  test('toOutput makes a value of a sub-agent that stopped, which would otherwise fail', async () => {
    expect(codes(await run(parentOf(submitter()), 'Go'))).toEqual(['failed'])
    const { toolResults } = await run(parentOf(submitter(), { toOutput: async (result) => result }), 'Go')
    expect(toolResults[0].output).toMatchObject({
      status: 'stopped',
      reason: 'has_tool_call',
      text: '',
      items: [{ name: 'submit' }, { output: 7 }],
      toolResults: [{ output: 7 }],
    })
  })

  test('toOutput is given the typed answer, in a turn and in tool.run', async () => {
    const child = named('child', [say('{"n":2}')], { output: v.object({ n: v.number() }) })
    const parent = parentOf(child, { toOutput: ({ output }) => output.n * 2 })
    expect([(await run(parent, 'Go')).toolResults[0].output, await parent.tools[0].run({ input: 'Go' })]).toEqual([
      4, 4,
    ])
  })

  test('a toOutput that throws fails the call, and names the effects that stand', async () => {
    const { status, toolResults } = await run(parentOf(submitter(), { toOutput: () => JSON.parse('{') }), 'Go')
    expect([status, toolResults[0].code]).toEqual(['done', 'failed'])
    expect(toolResults[0].error).toContain('submit')
  })

  test("toOutput sets the parent's state, and parallel sub-agents lose no update", async () => {
    function toOutput({ text }, ctx) {
      ctx.setState(({ notes }) => ({ notes: [...notes, `${text} for ${ctx.context.user} of ${ctx.agent}`] }))
      return text
    }
    const parent = named('parent', [['a', 'b', 'c'].map((id) => ask('child', 'Go', id))], {
      tools: [asTool(named('child'), { toOutput })],
      initialState: { notes: [] },
    })
    const { thread } = await run(parent, 'Go', { context: { user: 'ada' } })
    expect((await readThread(await reopen(thread))).state).toEqual({ notes: Array(3).fill('done for ada of parent') })
  })

  test('toOutput is given the context in tool.run', async () => {
    const sub = asTool(named('child'), { toOutput: (_, ctx) => ctx.context })
    expect(await sub.run({ input: 'Go' }, { context: 'ada' })).toBe('ada')
  })

  test('a toOutput that throws sets no state', async () => {
    function toOutput(_, ctx) {
      ctx.setState({ isNoted: true })
      throw new Error('No use.')
    }
    const { thread, toolResults } = await run(parentOf(named('child'), { toOutput }), 'Go')
    expect([toolResults[0].error, (await readThread(thread)).state]).toEqual(['No use.', {}])
  })

  test('images do, in a turn and in tool.run', async () => {
    const parts = [
      { type: 'text', text: 'A cat.' },
      { type: 'image', url: 'data:image/png;base64,AAAA' },
    ]
    const parent = parentOf(named('child', [say(parts)]))
    await run(parent, 'Go')
    expect(parent.requests[1].items.at(-1).output).toEqual(content(parts))
    expect(await parent.tools[0].run({ input: 'Go' })).toEqual(content(parts))
  })

  test('sources do, through two levels and a restart, and the model is shown them', async () => {
    const sources = [{ url: 'https://cats.example', title: 'Cats' }]
    const parent = parentOf(
      named('middle', [ask('leaf')], { tools: [asTool(named('leaf', [{ ...say('Cats purr.'), sources }]))] }),
    )
    const { thread, toolResults } = await run(parent, 'Go')
    expect(toolResults[0]).toMatchObject({ output: 'done', sources })
    await run(parent, 'More', { thread: await reopen(thread) })
    expect(lastSeen(parent)[2]).toContain('https://cats.example')
  })

  test("readThread gives each sub-agent's usage, with that of those beneath it", async () => {
    const { thread } = await run(parentOf(named('middle', [ask('leaf')], { tools: [asTool(named('leaf'))] })), 'Go')
    expect((await readThread(thread)).turns[0]).toMatchObject({
      usage: { inputTokens: 50 },
      subAgents: [
        { agent: 'middle', usage: { inputTokens: 30 } },
        { agent: 'leaf', usage: { inputTokens: 10 } },
      ],
    })
  })
})

describe('setState with a function', () => {
  const counting = (execute, calls = [1, 2, 3]) =>
    createAgent({
      runner: scripted(calls.map((n) => call('add', { n }, `c${n}`))),
      initialState: { count: 0 },
      tools: [spyTool('add', {}, execute)],
    })
  const addOne = ({ count }) => ({ count: count + 1 })

  test('three parallel calls that each add 1 leave 3', async () => {
    const { thread } = await run(
      counting((_, ctx) => (ctx.setState(addOne), tick())),
      'Go',
    )
    expect((await readThread(await reopen(thread))).state).toEqual({ count: 3 })
  })

  test('functions and patches of one call apply in order', async () => {
    const { thread } = await run(
      counting((_, ctx) => [{ count: 10 }, addOne, addOne].forEach((each) => ctx.setState(each)), [1]),
      'Go',
    )
    expect((await readThread(thread)).state).toEqual({ count: 12 })
  })

  test('if it throws when the result is committed, the result stands without the patch', async () => {
    function takeLastSeat(state) {
      if (state.count > 0) throw new Error('Taken.')
      return addOne(state)
    }
    const result = await run(
      counting((_, ctx) => (ctx.setState(takeLastSeat), tick())),
      'Go',
    )
    expect([codes(result), (await readThread(result.thread)).state]).toEqual([['ok', 'ok', 'ok'], { count: 1 }])
  })
})

const sources = [{ url: 'https://cats.example', title: 'Cats' }]

const specialistWith = (sub) => named('billing', [[], ask(sub.name)], { tools: [sub] })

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
