import { approve, asTool, createAgent, durableTool, memoryThread, resume, run, ToolCallError } from 'pawl'
import * as v from 'valibot'
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { flowAgent, macrotasks, outcomeOf, startFlow, timesRun } from './support.ts'
import { afterCrash, call, deferred, never, scripted, spyTool, tick } from '../support.ts'

afterEach(() => vi.useRealTimers())

const gatedTool = (name = 'gated') => spyTool(name, { approval: true })
const slowTool = (name, delay, options) => spyTool(name, options, () => macrotasks(delay).then(() => name))
const failingTool = (name, options) => spyTool(name, options, () => Promise.reject(new Error('It broke.')))

/** Pauses under one version of `execute`, and approves under another, as after a deploy. */
async function acrossDeploy(before, after) {
  const { thread, pending } = await startFlow(before)
  return (await run(flowAgent(after), approve(pending[0].id), { thread })).toolResults[0]
}

/** The thread that a process leaves if it dies while `tool`, which is given to `flowOf`, is running. */
async function killedIn(options, flowOf) {
  const [started, thread, controller] = [deferred(), memoryThread(), new AbortController()]
  const dying = spyTool('pay', options, () => (started.resolve(), never()))
  const running = run(flowAgent(flowOf(dying)), 'Go', { thread, signal: controller.signal }).catch(() => {})
  await started.promise
  const left = await afterCrash(thread)
  controller.abort()
  await running
  return { thread: left, idempotencyKey: dying.execute.mock.calls[0][1].idempotencyKey }
}

describe('an inner call', () => {
  test('is known by its key, so calls that are issued together may change places', async () => {
    const [look, gated] = [spyTool('look'), gatedTool()]
    const outcome = await acrossDeploy(
      (_, ctx) => Promise.all([ctx.call('a', look, {}), ctx.call('b', gated, {})]),
      (_, ctx) => Promise.all([ctx.call('b', gated, {}), ctx.call('a', look, {})]),
    )
    expect(outcome.output).toEqual(['gated ran', 'look ran'])
    expect(timesRun(look, gated)).toEqual([1, 1])
  })

  test('has its arguments as they were when it was issued', async () => {
    const echo = spyTool('echo', {}, (input) => input)
    const outcome = await outcomeOf((_, ctx) => {
      const input = { n: 1 }
      const sent = ctx.call('a', echo, input)
      input.n = 2
      return sent
    })
    expect(outcome.output).toEqual({ n: 1 })
  })

  test('gives a copy of its output, so that changing it does not change the replay', async () => {
    const gated = gatedTool()
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      const list = await ctx.step('list', () => [1])
      list.push(2)
      await ctx.call('a', gated, { list })
      return list
    })
    expect((await carryOn(approve(pending[0].id))).toolResults[0].output).toEqual([1, 2])
  })
})

describe('results', () => {
  test('come in the order of the log, so a race has the same winner on replay', async () => {
    const [slow, fast, gated] = [slowTool('slow', 20), slowTool('fast', 0), gatedTool()]
    const winners = []
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      winners.push(await Promise.race([ctx.call('slow', slow, {}), ctx.call('fast', fast, {})]))
      await ctx.call('gate', gated, {})
    })
    await carryOn(approve(pending[0].id))
    expect(winners).toEqual(['fast', 'fast'])
  })

  test('come one at a time, so a long chain of promises ends before the next result, live and on replay', async () => {
    const [first, second, gated] = [slowTool('first', 0), slowTool('second', 20), gatedTool()]
    const seen = []
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      const longChain = ctx.call('first', first, {}).then(async (name) => {
        for (let link = 0; link < 200; link++) await Promise.resolve()
        seen.push(name)
      })
      await Promise.all([longChain, ctx.call('second', second, {}).then((name) => seen.push(name))])
      await ctx.call('gate', gated, {})
    })
    await carryOn(approve(pending[0].id))
    expect(seen).toEqual(['first', 'second', 'first', 'second'])
  })
})

describe('a replay that departs from the log', () => {
  const [look, other, gated, rescue] = [spyTool('look'), spyTool('other'), gatedTool(), spyTool('rescue')]
  const original = async (_, ctx) => {
    await ctx.call('a', look, { n: 1 })
    await ctx.call('b', gated, {})
  }
  afterEach(() => vi.clearAllMocks())

  test.each([
    ['other arguments', (ctx) => ctx.call('a', look, { n: 2 })],
    ['another tool', (ctx) => ctx.call('a', other, { n: 1 })],
    ['a new call in place of a logged one', (ctx) => ctx.call('new', other, {})],
    [
      'a new call in place of the one that waited',
      (ctx) => ctx.call('a', look, { n: 1 }).then(() => ctx.call('new', other, {})),
    ],
  ])('by %s ends the tool, cannot be caught, and starts nothing', async (_name, depart) => {
    const outcome = await acrossDeploy(original, async (_, ctx) => {
      await depart(ctx).catch(() => ctx.call('rescue', rescue, {}))
      await ctx.call('b', gated, {})
    })
    expect(outcome).toMatchObject({ ok: false, error: expect.stringMatching(/"[ab]"/) })
    expect(timesRun(look, other, gated, rescue)).toEqual([1, 0, 0, 0])
  })

  test('by returning before a logged call is a failure, not a success', async () => {
    expect(await acrossDeploy(original, () => 'early')).toMatchObject({
      ok: false,
      error: expect.stringContaining('look'),
    })
    expect(timesRun(gated)).toEqual([0])
  })

  test('starts no new call that is issued before the departure shows', async () => {
    const outcome = await acrossDeploy(original, async (_, ctx) => {
      void ctx.call('new', other, {})
      await ctx.call('a', look, { n: 1 })
      await ctx.call('b', gated, { changed: true })
    })
    expect(outcome.ok).toBe(false)
    expect(timesRun(other, gated)).toEqual([0, 0])
  })

  test('only in the order of its keys is no departure', async () => {
    const flow = (input) => (_, ctx) => ctx.call('a', gated, input)
    expect((await acrossDeploy(flow({ x: 1, y: 2 }), flow({ y: 2, x: 1 }))).ok).toBe(true)
  })

  test('by using a key twice ends the tool, and cannot be caught', async () => {
    const outcome = await outcomeOf(async (_, ctx) => {
      await ctx.call('same', look, {})
      try {
        await ctx.call('same', look, {})
      } catch {
        return 'caught'
      }
    })
    expect(outcome).toMatchObject({ ok: false, error: expect.stringContaining('"same"') })
    expect(timesRun(look)).toEqual([1])
  })
})

describe('work outside ctx', () => {
  test('is waited for while no call is outstanding, live and on replay', async () => {
    const gated = gatedTool()
    const { pending, carryOn } = await startFlow(async (_, ctx) => {
      await macrotasks(20)
      await ctx.step('a', () => 1)
      await macrotasks(20)
      const output = await ctx.call('b', gated, {})
      await tick()
      return output
    })
    expect((await carryOn(approve(pending[0].id))).toolResults[0].output).toBe('gated ran')
  })

  test('is not waited for while a call is outstanding', async () => {
    const { status } = await startFlow((_, ctx) => Promise.all([ctx.call('a', gatedTool(), {}), never()]))
    expect(status).toBe('paused')
  })

  test("ends at the tool's timeout", async () => {
    expect(await outcomeOf(never, { tool: { timeoutMs: 5 } })).toMatchObject({ code: 'timeout' })
  })
})

describe('a pause', () => {
  test('runs no catch or finally, and leaves ctx dead', async () => {
    const [late, reached] = [spyTool('late'), vi.fn()]
    let context
    const { thread } = await startFlow(async (_, ctx) => {
      context = ctx
      await ctx.call('a', gatedTool(), {}).catch(reached).finally(reached)
    })
    const { length } = await thread.read()
    void context.call('late', late, {}).then(reached, reached)
    await macrotasks(20)
    expect(reached).not.toHaveBeenCalled()
    expect(timesRun(late)).toEqual([0])
    expect(await thread.read()).toHaveLength(length)
  })

  test('waits for the calls that are running, so that none is left with an unknown outcome', async () => {
    const [slow, gated] = [slowTool('slow', 30), gatedTool()]
    const { pending, carryOn } = await startFlow((_, ctx) =>
      Promise.all([ctx.call('a', gated, {}), ctx.call('b', slow, {})]),
    )
    expect((await carryOn(approve(pending[0].id))).toolResults[0].output).toEqual(['gated ran', 'slow'])
    expect(timesRun(slow)).toEqual([1])
  })

  test('lets one branch go on while another waits', async () => {
    const [gated, step] = [gatedTool(), spyTool('step')]
    const { pending } = await startFlow((_, ctx) =>
      Promise.all([ctx.call('a', gated, {}), ctx.call('b', step, {}).then(() => ctx.call('c', gated, {}))]),
    )
    expect(pending).toHaveLength(2)
  })

  test('for the deadline comes before a call whose timeout does not fit, and the next run makes it', async () => {
    const [quick, long] = [spyTool('quick'), spyTool('long', { timeoutMs: 600_000 })]
    const flow = async (_, ctx) => [await ctx.call('a', quick, {}), await ctx.call('b', long, {})]
    const { reason, carryOn } = await startFlow(flow, {}, { deadline: Date.now() + 60_000 })
    expect([reason, ...timesRun(quick, long)]).toEqual(['deadline', 1, 0])
    expect((await carryOn(resume())).toolResults[0].output).toEqual(['quick ran', 'long ran'])
  })

  test('for an abort does not wait for a running call, which is repeated only because it is idempotent', async () => {
    const [thread, controller] = [memoryThread(), new AbortController()]
    const pay = spyTool('pay', { idempotent: true })
    pay.execute.mockImplementationOnce(() => (controller.abort(), never()))
    const agent = flowAgent((_, ctx) => ctx.call('a', pay, {}).catch(() => 'caught'))
    await expect(run(agent, 'Go', { thread, signal: controller.signal })).rejects.toMatchObject({ code: 'aborted' })
    expect((await run(agent, resume(), { thread })).toolResults[0].output).toBe('pay ran')
  })
})

test('a failed call that nobody awaits is no unhandled rejection', async () => {
  const unhandled = vi.fn()
  process.on('unhandledRejection', unhandled)
  onTestFinished(() => void process.off('unhandledRejection', unhandled))
  const outcome = await outcomeOf(async (_, ctx) => {
    void ctx.call('a', failingTool('broken'), {})
    void ctx.step('b', () => Promise.reject(new Error('no')))
    return ctx.call('c', slowTool('slow', 20), {})
  })
  await tick()
  expect(outcome.output).toBe('slow')
  expect(unhandled).not.toHaveBeenCalled()
})

describe('a failure that may hide an effect', () => {
  const retrying = (tool, input = {}) =>
    async function (_, ctx) {
      const codes = []
      for (const attempt of ['a', 'b', 'c']) {
        await ctx.call(attempt, tool, input).catch((error) => codes.push(error instanceof ToolCallError && error.code))
      }
      return codes
    }
  const timingOut = (options) => spyTool('pay', { timeoutMs: 5, ...options }, never)
  const misshapen = (options) => spyTool('pay', { output: v.number(), ...options })

  test.each([
    ['timeout', timingOut],
    ['invalid_output', misshapen],
  ])('ends a retry loop with %s, unless the tool only reads', async (code, make) => {
    const write = make({ idempotent: true })
    expect(await outcomeOf(retrying(write))).toMatchObject({ code, error: expect.stringContaining('pay') })
    expect(timesRun(write)).toEqual([1])
    expect((await outcomeOf(retrying(make({ readOnly: true })))).output).toEqual([code, code, code])
  })

  test('ends a retry loop with outcome_unknown after a crash', async () => {
    const { thread } = await killedIn({}, retrying)
    const pay = spyTool('pay')
    expect((await run(flowAgent(retrying(pay)), resume(), { thread })).toolResults).toMatchObject([
      { code: 'outcome_unknown' },
    ])
    expect(timesRun(pay)).toEqual([0])
  })

  test('does not arise from a crash in an idempotent call, which runs again under its first key', async () => {
    const { thread, idempotencyKey } = await killedIn({ idempotent: true }, retrying)
    const pay = spyTool('pay', { idempotent: true })
    await run(flowAgent(retrying(pay)), resume(), { thread })
    const keys = pay.execute.mock.calls.map(([, ctx]) => ctx.idempotencyKey)
    expect([keys[0], new Set(keys).size]).toEqual([idempotencyKey, 3])
  })

  const failingFlow = (inner) =>
    durableTool({
      name: 'nested',
      async execute(_, ctx) {
        await ctx.call('a', inner, {})
        throw new Error('It broke.')
      },
    })
  const failingAgent = (inner) => {
    const runner = scripted(call('pay'), call('pay', {}, 'again'))
    const stopAfterCall = async (request) =>
      request.items.length > 1 ? Promise.reject(new Error('no')) : runner(request)
    return asTool(createAgent({ runner: stopAfterCall, tools: [inner] }), { name: 'nested' })
  }

  test.each([
    ['durable tool', failingFlow],
    ['sub-agent', failingAgent],
  ])('includes that of a %s whose effects stand, but not of one that only read', async (_name, nest) => {
    const pay = spyTool('pay')
    expect(await outcomeOf(retrying(nest(pay), { input: 'x' }))).toMatchObject({ code: 'failed' })
    expect(timesRun(pay)).toEqual([1])
    const { output } = await outcomeOf(retrying(nest(spyTool('pay', { readOnly: true })), { input: 'x' }))
    expect(output).toEqual(['failed', 'failed', 'failed'])
  })

  test('includes a throw of a wrapTool hook after the call has run, but not one before', async () => {
    const throwingAfter = (work) => ({
      name: 'audit',
      async wrapTool({ name }, next) {
        if (name !== 'pay') return next()
        await work(next)
        throw new Error('The audit log is down.')
      },
    })
    const pay = spyTool('pay')
    const before = await outcomeOf(retrying(pay), { plugins: [throwingAfter(() => {})] })
    expect([before.output, ...timesRun(pay)]).toEqual([['failed', 'failed', 'failed'], 0])
    const after = await outcomeOf(retrying(pay), { plugins: [throwingAfter((next) => next())] })
    expect([after.code, ...timesRun(pay)]).toEqual(['failed', 1])
  })

  test('is not an ordinary throw, which can be caught', async () => {
    expect((await outcomeOf(retrying(failingTool('pay')))).output).toEqual(['failed', 'failed', 'failed'])
  })
})

describe('on return', () => {
  test('running calls are waited for, and those that wait are cancelled', async () => {
    const [slow, gated] = [slowTool('slow', 40), gatedTool()]
    const results = []
    const onEvent = ({ type, toolName, result }) =>
      type === 'tool.result' && results.push([toolName, result.code ?? 'ok'])
    const { status, pending } = await startFlow(
      (_, ctx) =>
        Promise.race([
          ctx.call('a', slow, {}),
          ctx.call('b', gated, {}),
          ctx.sleep('c', 1e9),
          ctx.call('d', slowTool('fast', 5), {}),
        ]),
      {},
      { onEvent },
    )
    expect({ status, pending }).toEqual({ status: 'done', pending: [] })
    expect(Object.fromEntries(results)).toMatchObject({ slow: 'ok', gated: 'cancelled' })
    expect(results.at(-1)).toEqual(['flow', 'ok'])
    expect(timesRun(gated)).toEqual([0])
  })

  test('a call that was still in the queue does not start', async () => {
    const [first, queued] = [slowTool('first', 20, { sequential: true }), spyTool('queued', { sequential: true })]
    await outcomeOf(async (_, ctx) => {
      const quick = ctx.step('quick', () => 1)
      void ctx.call('a', first, {})
      void ctx.call('b', queued, {})
      await quick
    })
    expect(timesRun(queued)).toEqual([0])
  })

  test('the loser of a race that was waiting for a free place does not start', async () => {
    const [first, queued] = [spyTool('first'), spyTool('queued')]
    const flow = (_, ctx) => Promise.race([ctx.call('a', first, {}), ctx.call('b', queued, {})])
    expect((await outcomeOf(flow, { toolConcurrency: 1 })).output).toBe('first ran')
    expect(timesRun(queued)).toEqual([0])
  })

  test('a call that has only just been made runs, as a promise that is not awaited would', async () => {
    const notify = spyTool('notify')
    await outcomeOf((_, ctx) => void ctx.call('a', notify, {}))
    expect(timesRun(notify)).toEqual([1])
  })

  test('ctx is dead at once, so a listener on its signal starts no call', async () => {
    const late = spyTool('late')
    await outcomeOf((_, ctx) => ctx.signal.addEventListener('abort', () => ctx.call('a', late, {})))
    expect(timesRun(late)).toEqual([0])
  })

  test('cancelling a call that waits fails the tool if effects beneath that call stand', async () => {
    const nested = durableTool({
      name: 'nested',
      execute: (_, ctx) => ctx.call('a', spyTool('charge'), {}).then(() => ctx.ask('ready', {})),
    })
    const outcome = await outcomeOf((_, ctx) =>
      Promise.race([ctx.call('a', nested, {}), ctx.call('b', slowTool('slow', 40), {})]),
    )
    expect(outcome).toMatchObject({ code: 'cancelled', error: expect.stringContaining('charge (succeeded)') })
  })

  test('a running write that then times out still fails the tool', async () => {
    const hanging = spyTool('hanging', { timeoutMs: 50 }, never)
    const outcome = await outcomeOf((_, ctx) => Promise.race([ctx.call('a', hanging, {}), ctx.step('b', () => 1)]))
    expect(outcome).toMatchObject({ code: 'timeout' })
  })

  test('a crash after it, before the result is stored, repeats nothing and is no departure', async () => {
    const [slow, late] = [slowTool('slow', 20), spyTool('late')]
    const flow = (_, ctx) =>
      Promise.race([ctx.call('a', slow, {}).then(() => ctx.call('c', late, {})), ctx.step('b', () => 'fast')])
    const entries = await (await startFlow(flow)).thread.read()
    const upToResult = entries.slice(
      0,
      entries.findLastIndex(({ type }) => type === 'result'),
    )
    const thread = await afterCrash(memoryThread(upToResult))
    expect((await run(flowAgent(flow), resume(), { thread })).toolResults[0].output).toBe('fast')
    expect(timesRun(slow, late)).toEqual([1, 0])
  })
})

describe('a tool that throws', () => {
  test('tells the model which effects stand, and leaves out what only read', async () => {
    const { error } = await outcomeOf(async (_, ctx) => {
      await ctx.call('a', spyTool('charge'), {})
      await ctx.call('b', spyTool('browse', { readOnly: true }), {})
      throw new Error('It broke.')
    })
    expect(error).toMatch(/It broke\..*charge/s)
    expect(error).not.toContain('browse')
  })

  test('says so briefly, however many there are', async () => {
    const { error } = await outcomeOf(async (_, ctx) => {
      for (let n = 0; n < 200; n++) await ctx.step(`write-${n}`, () => 'x'.repeat(1000))
      throw new Error('It broke.')
    })
    expect(error.length).toBeLessThan(2000)
  })
})
