import {
  answer,
  approve,
  asTool,
  cancel,
  ConfigError,
  content,
  createAgent,
  DecisionError,
  deny,
  durableTool,
  hasToolCall,
  isContent,
  readThread,
  resume,
  rewind,
  run,
  send,
  user,
} from 'pawl'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { flowAgent, macrotasks, outcomeOf, startFlow, timesRun } from './support.ts'
import { call, rejection, reopen, say, scripted, spyTool } from '../support.ts'

const hour = 3_600_000
const start = 1e12
const setClock = (now) => vi.useFakeTimers({ toFake: ['Date'], now })

afterEach(() => vi.useRealTimers())

describe('ctx', () => {
  test("has nothing that could differ on replay, while a step's function has the whole ToolContext", async () => {
    const flow = async (_, ctx) => {
      const names = []
      for (const name in ctx) names.push(name)
      return [names.sort(), await ctx.step('a', ({ context, state, history }) => [context, state, history.length])]
    }
    const { toolResults } = await startFlow(flow, { initialState: { n: 1 } }, { context: 'mine' })
    expect(toolResults[0].output).toEqual([
      ['ask', 'call', 'idempotencyKey', 'now', 'progress', 'signal', 'sleep', 'step', 'write'],
      ['mine', { n: 1 }, 2],
    ])
  })

  test("gives as now() the call's start, and then the time of the last result, on every replay", async () => {
    setClock(start)
    let times
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      times = [ctx.now()]
      await ctx.step('slow', () => void vi.setSystemTime(start + 5))
      times.push(ctx.now())
      await ctx.ask('ready', {}, v.boolean())
      times.push(ctx.now())
    })
    expect(times).toEqual([start, start + 5])
    vi.setSystemTime(start + hour)
    await carryOn(answer(pending[0].id, true))
    expect(times).toEqual([start, start + 5, start + hour])
  })

  test('has a signal that aborts on a pause and on a return, and an idempotency key that stays', async () => {
    const seen = []
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      seen.push({ ctx, wasAborted: ctx.signal.aborted })
      await ctx.ask('ready', {}, v.boolean())
    })
    expect(seen[0].ctx.signal.aborted).toBe(true)
    await carryOn(answer(pending[0].id, true))
    expect(seen.map(({ ctx, wasAborted }) => [wasAborted, ctx.signal.aborted, ctx.idempotencyKey])).toEqual(
      seen.map(() => [false, true, seen[0].ctx.idempotencyKey]),
    )
  })
})

describe('a step', () => {
  test.each(['approval', 'cache', 'sequential', 'background'])('refuses the option %s', async (option) => {
    const work = vi.fn()
    const { error } = await outcomeOf((_, ctx) => ctx.step('a', work, { [option]: true }))
    expect(error).toContain(`"${option}"`)
    expect(work).not.toHaveBeenCalled()
  })

  test('is refused an inner call of its own, which a replay would skip and which could wait for ever', async () => {
    const { error } = await outcomeOf((_, ctx) => ctx.step('outer', async () => ctx.ask('inner', {})))
    expect(error).toMatch(/"outer" made the inner call "inner".*outside the step/)
  })

  test('is retried under one idempotency key', async () => {
    const work = vi.fn().mockRejectedValueOnce(new Error('no')).mockReturnValue('yes')
    expect((await outcomeOf((_, ctx) => ctx.step('a', work, { retries: 1 }))).output).toBe('yes')
    expect(work.mock.calls[1][0].idempotencyKey).toBe(work.mock.calls[0][0].idempotencyKey)
  })

  test.each(['order 12/3', 'é', 'x'.repeat(100), '__proto__', 'a:b.c'])('may have the key %s', async (key) => {
    const work = vi.fn(() => 1)
    const { pending, carryOn } = await startFlow(
      async (_, ctx) => (await ctx.step(key, work)) + (await ctx.ask(`${key}?`, {}, v.number())),
    )
    expect((await carryOn(answer(pending[0].id, 2))).toolResults[0].output).toBe(3)
    expect(work).toHaveBeenCalledOnce()
  })

  test("can set the thread's state, once", async () => {
    const { thread, pending, carryOn } = await startFlow(async (_, ctx) => {
      await ctx.step('count', ({ setState, state }) => setState({ count: (state.count ?? 0) + 1 }))
      await ctx.ask('ready', {}, v.boolean())
      return ctx.step('read', ({ state }) => state.count)
    })
    expect((await carryOn(answer(pending[0].id, true))).toolResults[0].output).toBe(1)
    expect((await readThread(thread)).state).toEqual({ count: 1 })
  })

  test('is seen by hooks as TOOL.KEY, while ask and sleep pass none', async () => {
    setClock(start)
    const [asked, wrapped] = [new Set(), new Set()]
    const plugin = {
      name: 'spy',
      approval: ({ name }) => void asked.add(name),
      wrapTool: ({ name }, next) => (wrapped.add(name), next()),
    }
    const flow = async (_, ctx) => {
      await ctx.step('label', () => 1)
      await Promise.all([ctx.ask('ready', {}, v.boolean()), ctx.sleep('rest', 1)])
      await ctx.call('pay', spyTool('refund'), {})
    }
    const { pending, carryOn } = await startFlow(flow, { plugins: [plugin] })
    vi.setSystemTime(start + 1)
    expect((await carryOn(answer(pending[0].id, true))).status).toBe('done')
    expect([[...asked], [...wrapped]]).toEqual(Array(2).fill(['flow', 'flow.label', 'refund']))
  })
})

describe('a call', () => {
  const caught = (promise) => promise.catch(({ name, code, toolName }) => ({ name, code, toolName }))

  test.each([
    ['a function', (ctx) => ctx.call('a', spyTool('pay'), () => 1), 'the input of its call "a" is not JSON'],
    ['a symbol', (ctx) => ctx.ask('a', Symbol()), 'the input of its call "a" is not JSON'],
    ['bytes', (ctx) => ctx.call('a', spyTool('pay'), { n: new Uint8Array(1) }), 'no form for 1 bytes'],
    ['no key', (ctx) => ctx.call(spyTool('pay'), {}), 'a string as its key'],
  ])('with %s ends the tool with a clear error, and leaves the thread readable', async (_name, make, error) => {
    const { thread } = await startFlow((_, ctx) => make(ctx))
    expect((await readThread(await reopen(thread))).items[2].error).toContain(error)
  })

  test('is listed by readThread, with its result once it has one', async () => {
    const { thread } = await startFlow(async (_, ctx) => {
      await ctx.step('label', () => 'L-1')
      await ctx.call('pay', spyTool('refund', { approval: true }), { n: 1 })
    })
    const { innerCalls } = (await readThread(await reopen(thread))).turns[0]
    expect(
      innerCalls.map(({ path, key, call, result }) => [path, key, call.name, call.arguments, result?.output]),
    ).toEqual([
      [['flow'], 'label', 'flow.label', '{}', 'L-1'],
      [['flow'], 'pay', 'refund', '{"n":1}', undefined],
    ])
  })

  test('is validated, and its failure is a ToolCallError', async () => {
    const strict = spyTool('strict', { parameters: v.object({ n: v.number() }) })
    const { output } = await outcomeOf((_, ctx) => caught(ctx.call('a', strict, { n: 'x' })))
    expect(output).toEqual({ name: 'ToolCallError', code: 'invalid_input', toolName: 'strict' })
  })

  test('needs the approval that a plugin asks for, can be denied, and cannot be amended', async () => {
    const pay = spyTool('pay')
    const plugins = [{ name: 'policy', approval: ({ name }) => name === 'pay' }]
    const { pending, carryOn } = await startFlow((_, ctx) => caught(ctx.call('a', pay, { n: 1 })), { plugins })
    expect(pending).toMatchObject([{ kind: 'approval', toolName: 'pay', input: { n: 1 }, path: ['flow'] }])
    await rejection(carryOn(approve(pending[0].id, { input: { n: 2 } })), DecisionError)
    expect((await carryOn(deny(pending[0].id))).toolResults[0].output.code).toBe('denied')
    expect(timesRun(pay)).toEqual([0])
  })

  test('gives content() as content, live and on replay, but not data that looks like it', async () => {
    const parts = [{ type: 'text', text: 'a' }]
    const shot = spyTool('shot', {}, () => content(parts))
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      const output = await ctx.call('a', shot, {})
      await ctx.ask('ready', {}, v.boolean())
      return output
    })
    expect(isContent((await carryOn(answer(pending[0].id, true))).toolResults[0].output)).toBe(true)
    expect(isContent((await outcomeOf((_, ctx) => ctx.call('a', shot, {}))).output)).toBe(true)
    expect(isContent((await outcomeOf(() => ({ type: 'pawl.content', parts }))).output)).toBe(false)
  })

  test("may be to a sub-agent, which pauses and carries on within the turn's usage", async () => {
    const pay = spyTool('pay', { approval: true })
    const runner = scripted(call('pay'), say('paid'))
    const clerk = asTool(createAgent({ runner, tools: [pay] }), { name: 'clerk' })
    const { thread, pending } = await startFlow((_, ctx) => ctx.call('a', clerk, { input: 'Pay' }))
    const agent = flowAgent((_, ctx) => ctx.call('a', clerk, { input: 'Pay' }))
    const result = await run(agent, approve(pending[0].id), { thread: await reopen(thread) })
    expect(result).toMatchObject({ toolResults: [{ output: 'paid' }], usage: { inputTokens: 40 } })
    expect([runner.requests.length, ...timesRun(pay)]).toEqual([2, 1])
  })

  test('may be to another durable tool, or to a tool that a person answers', async () => {
    const person = spyTool('person', { execute: undefined, output: v.number() })
    const nested = durableTool({ name: 'nested', execute: (_, ctx) => ctx.call('a', person, {}) })
    const { pending, carryOn } = await startFlow((_, ctx) => ctx.call('a', nested, {}))
    await rejection(carryOn(answer(pending[0].id, 'seven')), DecisionError)
    expect((await carryOn(answer(pending[0].id, 7))).toolResults[0].output).toBe(7)
  })

  test('has its own events, once, under the path of the durable call', async () => {
    const events = []
    const onEvent = ({ type, toolName, path }) => toolName && events.push([type, toolName, ...path].join(' '))
    const flow = async (_, ctx) => {
      await ctx.call('a', spyTool('look'), {})
      await ctx.call('b', spyTool('pay', { approval: true }), {})
    }
    const { pending, carryOn } = await startFlow(flow, {}, { onEvent })
    await carryOn(approve(pending[0].id), { onEvent })
    expect(events).toEqual([
      'tool.call flow',
      'tool.call look flow',
      'tool.result look flow',
      'tool.call pay flow',
      'tool.result pay flow',
      'tool.result flow',
    ])
  })

  test('is not seen by the model, dynamicParams or stop conditions', async () => {
    const seen = []
    const dynamicParams = ({ items, history }) => void seen.push(...items, ...history)
    const options = { dynamicParams, stopConditions: [hasToolCall('inner')] }
    const result = await startFlow((_, ctx) => ctx.call('a', spyTool('inner'), {}).then(() => 1), options)
    expect(result.status).toBe('done')
    expect(JSON.stringify([seen, result.items])).not.toContain('inner')
  })

  function overlapCounter() {
    const counter = { now: 0, most: 0 }
    counter.work = async () => {
      counter.most = Math.max(counter.most, ++counter.now)
      await macrotasks(10)
      counter.now--
    }
    return counter
  }

  test.each([
    ['nothing', {}, {}, 5],
    ['toolConcurrency', {}, { toolConcurrency: 2 }, 2],
    ['sequential', { sequential: true }, {}, 1],
  ])('runs beside as many others as %s allows', async (_name, toolOptions, agentOptions, most) => {
    const counter = overlapCounter()
    const work = spyTool('work', toolOptions, counter.work)
    await outcomeOf((_, ctx) => Promise.all([...'abcde'].map((key) => ctx.call(key, work, {}))), agentOptions)
    expect([counter.most, ...timesRun(work)]).toEqual([most, 5])
  })

  test('that is sequential runs beside no call of any tool', async () => {
    const log = []
    const logging = (name, options) =>
      spyTool(name, options, async () => {
        log.push(`${name} starts`)
        await macrotasks(10)
        log.push(`${name} ends`)
      })
    const tools = [logging('before'), logging('alone', { sequential: true }), logging('after')]
    await outcomeOf((_, ctx) => Promise.all(tools.map((tool) => ctx.call(tool.name, tool, {}))))
    expect(log).toEqual(tools.flatMap(({ name }) => [`${name} starts`, `${name} ends`]))
  })

  test('that is sequential does not overtake an earlier one that waits for approval', async () => {
    const order = []
    const step = (name, approval) => spyTool(name, { sequential: true, approval }, () => order.push(name))
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      const first = ctx.call('a', step('first', true), {})
      await ctx.step('between', () => 1)
      await Promise.all([first, ctx.call('b', step('second', false), {})])
    })
    await carryOn(approve(pending[0].id))
    expect(order).toEqual(['first', 'second'])
  })

  test('reuses the result of an equal call to a cached tool', async () => {
    const look = spyTool('look', { cache: true })
    await outcomeOf(async (_, ctx) => {
      await Promise.all([ctx.call('a', look, {}), ctx.call('b', look, {})])
      await ctx.call('c', look, {})
    })
    expect(timesRun(look)).toEqual([1])
  })
})

describe('a question', () => {
  test('stays open after an answer that fails its schema, and gives what the schema makes of a good one', async () => {
    const schema = v.pipe(v.string(), v.trim())
    const { pending, carryOn } = await startFlow((_, ctx) => ctx.ask('name', { hint: 1 }, schema))
    expect(pending).toMatchObject([{ kind: 'answer', toolName: 'flow.name', input: { hint: 1 } }])
    await rejection(carryOn(answer(pending[0].id, 5)), DecisionError)
    expect((await carryOn(answer(pending[0].id, ' Ada '))).toolResults[0].output).toBe('Ada')
  })

  test('is closed by a cancel, and the model is told of the effects that stand', async () => {
    const { thread, carryOn } = await startFlow(async (_, ctx) => {
      await ctx.call('a', spyTool('charge'), {})
      await ctx.ask('ready', {}, v.boolean())
    })
    await carryOn(cancel())
    const { pending, items } = await readThread(thread)
    expect(pending).toEqual([])
    expect(items.at(-1).error).toContain('charge')
  })
})

describe('a sleep', () => {
  test('pauses the turn until its first wakeAt, however often it is resumed', async () => {
    setClock(start)
    const paused = await startFlow((_, ctx) => ctx.sleep('rest', hour).then(() => 'rested'))
    const sleeping = { status: 'paused', reason: 'sleep', wakeAt: start + hour, pending: [] }
    expect(paused).toMatchObject(sleeping)
    vi.setSystemTime(start + hour - 1)
    expect(await paused.carryOn(resume())).toMatchObject(sleeping)
    vi.setSystemTime(start + hour)
    expect((await paused.carryOn(resume())).toolResults[0].output).toBe('rested')
  })

  test('beside an open request gives the reason pending, with wakeAt', async () => {
    setClock(start)
    const paused = await startFlow((_, ctx) =>
      Promise.all([ctx.sleep('rest', hour), ctx.ask('ready', {}, v.boolean())]),
    )
    expect(paused).toMatchObject({ reason: 'pending', wakeAt: start + hour })
  })

  test('settles before a longer one that was issued first, when both are over', async () => {
    setClock(start)
    const { carryOn } = await startFlow((_, ctx) =>
      Promise.race([2, 1, 3].map((hours) => ctx.sleep(`${hours}`, hours * hour).then(() => hours))),
    )
    vi.setSystemTime(start + 9 * hour)
    expect((await carryOn(resume())).toolResults[0].output).toBe(1)
  })

  test.each([
    ['an answer', (ctx) => ctx.ask('ready', {}, v.string()), (id) => answer(id, 'answered')],
    ['a denial', (ctx) => ctx.call('a', spyTool('pay', { approval: true }), {}).catch(() => 'answered'), deny],
  ])('wins a race with %s only if it ended first', async (_name, wait, decide) => {
    async function winnerAt(time) {
      setClock(start)
      const { thread, pending, carryOn } = await startFlow((_, ctx) =>
        Promise.race([wait(ctx), ctx.sleep('limit', hour).then(() => 'late')]),
      )
      vi.setSystemTime(time)
      await send(thread, decide(pending[0].id))
      vi.setSystemTime(start + 9 * hour)
      return (await carryOn(resume())).toolResults[0].output
    }
    expect([await winnerAt(start + hour - 1), await winnerAt(start + hour + 1)]).toEqual(['answered', 'late'])
  })

  test('that ended before an approval came keeps the approved call from running', async () => {
    setClock(start)
    const pay = spyTool('pay', { approval: true })
    const { pending, carryOn } = await startFlow((_, ctx) =>
      Promise.race([ctx.call('a', pay, {}), ctx.sleep('limit', hour).then(() => 'late')]),
    )
    vi.setSystemTime(start + 2 * hour)
    expect((await carryOn(approve(pending[0].id))).toolResults[0].output).toBe('late')
    expect(timesRun(pay)).toEqual([0])
  })

  test.each([0, -5])('of %d ms is over at once', async (ms) => {
    expect((await startFlow((_, ctx) => ctx.sleep('rest', ms))).status).toBe('done')
  })

  test.each([NaN, Infinity, '5m', undefined])('of %s ms is refused', async (ms) => {
    expect((await outcomeOf((_, ctx) => ctx.sleep('rest', ms))).error).toContain('milliseconds')
  })
})

describe.each([
  ['in the foreground', false, false],
  ['in the background', true, false],
  ['inside a sub-agent', false, true],
  ['inside a sub-agent in the background', true, true],
])('a tool that waits %s', (_name, background, isNested) => {
  async function waiting() {
    setClock(start)
    const [charge, ship] = [spyTool('charge'), spyTool('ship')]
    async function execute(_, ctx) {
      await ctx.call('a', charge, {})
      await ctx.ask('ready', {})
      await ctx.sleep('rest', hour)
      return ctx.call('b', ship, {})
    }
    const calling = (tool, input) =>
      createAgent({
        tools: [tool],
        runner: async ({ items }) => ({ items: [items.at(-1).content === 'Go' ? call(tool.name, input) : say('ok')] }),
      })
    const direct = calling(durableTool({ name: 'flow', background, execute }))
    const agent = isNested ? calling(asTool(direct, { name: 'clerk', background }), { input: 'Go' }) : direct
    const first = await run(agent, 'Go')
    let { thread } = first
    const carryOn = async (input) => ({ thread } = await run(agent, input, { thread: await reopen(thread) }))
    await carryOn(answer(first.pending[0].id, true))
    return { turnId: first.turnId, carryOn, view: () => readThread(thread), counts: () => timesRun(charge, ship) }
  }

  test('is due when its sleep ends, and then repeats nothing', async () => {
    const { carryOn, view, counts } = await waiting()
    expect([(await view()).dueAt, counts()]).toEqual([start + hour, [1, 0]])
    vi.setSystemTime(start + hour)
    expect(await carryOn(resume())).toMatchObject({ status: 'done', toolResults: [{ ok: true }] })
    expect([(await view()).dueAt, counts()]).toEqual([undefined, [1, 1]])
  })

  test('never wakes once its turn has been rewound', async () => {
    const { turnId, carryOn, view, counts } = await waiting()
    await carryOn([rewind(turnId), user('Something else')])
    vi.setSystemTime(start + hour)
    await carryOn(resume())
    expect([(await view()).dueAt, counts()]).toEqual([undefined, [1, 0]])
  })

  test(`${background ? 'outlives' : 'is ended by'} a cancel`, async () => {
    const { carryOn, counts } = await waiting()
    await carryOn(cancel())
    vi.setSystemTime(start + hour)
    await carryOn(resume())
    expect(counts()).toEqual([1, background ? 1 : 0])
  })
})

describe('the tool', () => {
  test.each([{ retries: 1 }, { idempotent: true }, { readOnly: true }])('refuses %j', (option) => {
    expect(() => durableTool({ name: 'flow', execute() {}, ...option })).toThrow(ConfigError)
  })

  test('asks once for its own approval', async () => {
    const flow = (_, ctx) => ctx.ask('ready', {}, v.boolean())
    const { pending, carryOn } = await startFlow(flow, { tool: { approval: true } })
    const asking = await carryOn(approve(pending[0].id))
    expect((await carryOn(answer(asking.pending[0].id, true))).toolResults[0].output).toBe(true)
  })

  test('has its output checked', async () => {
    expect(await outcomeOf(() => 'text', { tool: { output: v.number() } })).toMatchObject({ code: 'invalid_output' })
  })

  test('waits in the background while the conversation goes on, and its result comes once', async () => {
    const label = vi.fn(() => 'label')
    const flow = async (_, ctx) => [await ctx.step('label', label), await ctx.ask('ready', {}, v.boolean())]
    const tools = [durableTool({ name: 'flow', background: true, execute: flow })]
    const first = await run(createAgent({ runner: scripted(call('flow')), tools }), 'Go')
    expect(first).toMatchObject({ status: 'done', toolResults: [{ code: 'pending' }], pending: [{ background: true }] })
    const chatting = createAgent({ runner: scripted(), tools })
    await run(chatting, 'Thanks', { thread: first.thread })
    const last = await run(chatting, answer(first.pending[0].id, true), { thread: first.thread })
    expect(last).toMatchObject({ pending: [], toolResults: [{ output: ['label', true] }] })
    expect(label).toHaveBeenCalledOnce()
  })

  test('runs directly, with a context, and throws if it must wait', async () => {
    const reading = durableTool({ name: 'flow', execute: (_, ctx) => ctx.step('a', ({ context }) => context) })
    expect(await reading.run({}, { context: 'mine' })).toBe('mine')
    const sleeping = durableTool({ name: 'flow', execute: (_, ctx) => ctx.sleep('rest', hour) })
    await expect(sleeping.run({})).rejects.toThrow('"flow" has to wait')
  })

  test('gets the same input on every replay, though it changes it', async () => {
    const parameters = v.object({ list: v.optional(v.array(v.number()), () => []) })
    const flow = async ({ list }, ctx) => {
      list.push(1)
      await ctx.ask('ready', { list }, v.boolean())
      return list
    }
    const { pending, carryOn } = await startFlow(flow, { tool: { parameters } })
    expect((await carryOn(answer(pending[0].id, true))).toolResults[0].output).toEqual([1])
  })
})
