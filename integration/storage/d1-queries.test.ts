// Live on D1's Free plan, with a stand-in that refuses each request's 51st query, and a fake clock.
import Database from 'better-sqlite3'
import fc from 'fast-check'
import { asTool, cancel, createAgent, durableTool, readThread, resume, run, send, tool, withPlugins } from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'
import { d1, sqlite, wake } from 'pawl/storage'
import * as v from 'valibot'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { counted, elsewhere, talker, textOf, watching } from './agents.ts'
import { ciphers } from './ciphers.ts'
import { binding } from './d1-stand-in.ts'

let db, requests, effects
beforeEach(() => {
  vi.useFakeTimers()
  ;[db, requests, effects] = [new Database(':memory:'), [], []]
})
afterEach(() => {
  vi.useRealTimers()
  expect(Math.max(...requests.map(({ queries }) => queries.length))).toBeLessThanOrEqual(50)
})

const pass = (ms) => vi.advanceTimersByTimeAsync(ms)
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const stored = () => elsewhere(sqlite(db).thread('t'))

/** The store of a new request. */
function newRequest(lagMs = 0) {
  requests.push(binding(db, 50, lagMs))
  return d1(requests.at(-1))
}

/** Lets time pass until the promise has settled. */
async function settled(promise) {
  let isOver = false
  promise.catch(() => {}).finally(() => (isOver = true))
  while (!isOver) await pass(100)
  return promise
}

const work = tool({
  name: 'work',
  parameters: v.object({ ms: v.number() }),
  execute: async ({ ms }: any, { toolCallId }) => (effects.push(toolCallId), await sleep(ms), 'ok'),
})

/** Takes `steps` steps, each of which talks for `talkMs` and makes `calls` calls, and then answers for `answerMs`. */
function worker({ steps = 0, talkMs = 0, calls = 1, toolMs = 0, answerMs = 0, callee = work }: any) {
  async function runner({ items, emit, signal }) {
    const hasCalls = items.filter(({ type }) => type === 'tool_result').length < steps * calls
    const words = (hasCalls ? talkMs : answerMs) / 100
    for (let word = 0; word < words && !signal.aborted; word++) {
      emit({ type: 'text.delta', delta: `w${word} ` })
      await sleep(100)
    }
    const said = words > 0 || !hasCalls ? [{ type: 'message', role: 'assistant', content: counted(words) }] : []
    const made = Array.from({ length: hasCalls ? calls : 0 }, (_, n) => {
      const input = callee === work ? { ms: toolMs * (n + 1) } : { input: 'Go' }
      return { type: 'tool_call', id: crypto.randomUUID(), name: callee.name, arguments: JSON.stringify(input) }
    })
    return { items: [...said, ...made], usage: { inputTokens: 7 } }
  }
  return createAgent({ runner, tools: [callee], maxToolIterations: 100 })
}

const helper = (shape) => asTool(worker(shape), { name: 'helper' })
const fanOut = (count) =>
  durableTool({
    name: 'fan_out',
    execute: (_input, ctx) =>
      Promise.all(Array.from({ length: count }, (_, n) => ctx.call(`c${n}`, work, { ms: 300 * n }))),
  })

// Each has how many effects it causes, and how many requests it takes.
const shapes = [
  ['an answer of a minute', { answerMs: 60_000 }, 0, 1],
  ['an answer of ten minutes', { answerMs: 600_000 }, 0, 1],
  ['five slow steps and an answer of a minute', { steps: 5, talkMs: 2000, toolMs: 3000, answerMs: 60_000 }, 5, 1],
  ['ten slow steps and an answer of a minute', { steps: 10, toolMs: 2000, answerMs: 60_000 }, 10, 1],
  ['fifteen slow steps', { steps: 15, toolMs: 1000 }, 15, 1],
  ['nineteen quick steps', { steps: 19 }, 19, 1],
  ['nineteen slow steps', { steps: 19, toolMs: 1000 }, 19, 2],
  ['nineteen slow steps that talk', { steps: 19, talkMs: 1000, toolMs: 1000, answerMs: 5000 }, 19, 2],
  ['sixty quick steps', { steps: 60 }, 60, 4],
  ['a call of five minutes', { steps: 1, toolMs: 300_000 }, 1, 2],
  ['sixty calls that end one by one', { steps: 1, calls: 60, toolMs: 300 }, 60, 2],
  ['a durable tool with as many', { steps: 1, callee: fanOut(60) }, 60, 2],
  ['a sub-agent', { steps: 1, callee: helper({ steps: 4, toolMs: 2000, answerMs: 20_000 }), answerMs: 20_000 }, 4, 1],
  ['five at once', { steps: 1, calls: 5, callee: helper({ steps: 8, talkMs: 1000, toolMs: 700 }) }, 40, 3],
] as const

const post = (handlerOf, body) => async (agent) => {
  const store = newRequest().scope({ user: 'u1' })
  const handler = handlerOf(agent, { thread: (_request, id) => store.thread(id), timeLimitMs: 3_600_000 })
  const headers = { 'content-type': 'application/json' }
  const response = await handler(new Request('http://app/', { method: 'POST', headers, body: JSON.stringify(body) }))
  expect(await response.text()).not.toMatch(/"error"|RUN_ERROR/)
}
const ways = {
  run: (agent) => run(agent, 'Go', { thread: newRequest().thread('t'), turnId: 'm' }),
  uiMessageHandler: post(uiMessageHandler, {
    id: 't',
    messages: [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'Go' }] }],
  }),
  aguiHandler: post(aguiHandler, { threadId: 't', runId: 'r', messages: [{ id: 'm', role: 'user', content: 'Go' }] }),
}

describe.each(Object.keys(ways))('through %s, nothing is lost or repeated of', (way) => {
  test.each(shapes)('%s', async (_name, shape: any, effectCount, requestCount) => {
    let view
    do {
      await settled(ways[way](worker(shape)))
      view = await readThread(stored())
    } while (view.reason === 'deadline')
    expect([view.status, view.items.at(-1).content]).toEqual(['done', counted((shape.answerMs ?? 0) / 100)])
    expect([effects.length, requests.length]).toEqual([effectCount, requestCount])
    expect(JSON.stringify(await stored().read())).not.toContain('"ok":false')
  })
})

test('no shape of turn loses a result, with hooks or with a message that arrives meanwhile', async () => {
  const ms = fc.constantFrom(0, 300, 1000, 4000)
  const upTo = (max) => fc.integer({ min: 1, max })
  const inner = fc.record({ steps: upTo(3), talkMs: ms, toolMs: ms, answerMs: ms })
  const outer = fc.record({ steps: upTo(6), calls: upTo(12), talkMs: ms, toolMs: ms, answerMs: ms })
  const hooks = { name: 'hooks', wrapTool: (_call, next) => next(), wrapRunner: (_request, next) => next() }
  const anyTurn = [outer, fc.option(inner, { freq: 2 }), fc.boolean(), upTo(60)] as const
  const property = fc.asyncProperty(...anyTurn, async (shape, delegated, hasHooks, sentAfterS) => {
    ;[db, requests, effects] = [new Database(':memory:'), [], []]
    // Each sub-agent goes at its own pace, so that no two share an append.
    let calls = 0
    const stagger = { name: 'stagger', wrapRunner: (_request, next) => sleep((calls++ % 12) * 900).then(() => next()) }
    const callee = delegated ? asTool(withPlugins(worker(delegated), [stagger]), { name: 'helper' }) : work
    const agent = withPlugins(worker({ ...shape, callee }), hasHooks ? [hooks] : [])
    const timer = setTimeout(() => send(stored(), 'Later'), sentAfterS * 1000)
    while ((await settled(ways.run(agent))).status !== 'done');
    clearTimeout(timer)
    expect(effects).toHaveLength(shape.steps * shape.calls * (delegated?.steps ?? 1))
    expect(JSON.stringify(await stored().read())).not.toContain('"ok":false')
    expect(Math.max(...requests.map(({ queries }) => queries.length))).toBeLessThanOrEqual(50)
  })
  await fc.assert(property, { seed: 27, numRuns: 100, endOnFailure: true })
})

test.each(Object.keys(ciphers))('a wrapper that hides %s has a long answer stored whole too', async (name) => {
  const thread = ciphers[name](newRequest().thread('t'))
  expect((await settled(run(worker({ answerMs: 120_000 }), 'Go', { thread }))).text).toBe(counted(1200))
})

test('wake carries a paused turn on, and leaves the threads that it has no queries for', async () => {
  const agent = worker({ steps: 19, toolMs: 1000 })
  for (const id of ['a', 'b', 'c']) await send(sqlite(db).thread(id), 'Go')
  const wakeAll = () => wake(newRequest(), ({ thread }) => run(agent, resume(), { thread }), { concurrency: 2 })
  for (let result; (result = await settled(wakeAll())).woken > 0;) expect(result.failed).toEqual([])
  expect((await sqlite(db).list()).threads.map(({ status }) => status)).toEqual(['done', 'done', 'done'])
  expect(effects).toHaveLength(57)
})

/** Leaves a message in each of `count` threads. Gives a function that counts those which are not done. */
async function backlog(count) {
  for (let id = 0; id < count; id++) await send(sqlite(db).thread(`t${id}`), 'Go')
  return async () => count - (await sqlite(db).list({ status: 'done' })).threads.length
}

test('wake, with no options, works off any backlog and fails no thread', async () => {
  const ms = fc.constantFrom(0, 500, 4000, 30_000)
  const shapes = fc.record({ steps: fc.nat(4), calls: fc.constantFrom(1, 3), toolMs: ms, answerMs: ms })
  const lags = fc.constantFrom(0, 30, 150)
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 14 }), shapes, lags, async (count, shape, lagMs) => {
    ;[db, requests, effects] = [new Database(':memory:'), [], []]
    const [left, agent] = [await backlog(count), worker(shape)]
    while ((await left()) > 0) {
      const { woken, failed } = await settled(wake(newRequest(lagMs), ({ thread }) => run(agent, resume(), { thread })))
      expect([woken > 0, failed, requests.at(-1).queries.length <= 50]).toEqual([true, [], true])
    }
    expect(effects).toHaveLength(count * shape.steps * shape.calls)
  })
  await fc.assert(property, { seed: 27, numRuns: 40, endOnFailure: true })
})

test('a turn that is slow to begin takes a step, however many queries the others have used by then', async () => {
  const left = await backlog(2)
  const [busy, late] = [worker({ steps: 60, toolMs: 100 }), worker({})]
  const wakeOne = async ({ id, thread }) => {
    if (id === 't1') await sleep(10_000)
    return run(id === 't0' ? busy : late, resume(), { thread })
  }
  await settled(wake(newRequest(), wakeOne))
  expect([await left(), (await readThread(sqlite(db).thread('t1'))).status]).toEqual([1, 'done'])
})

test('a second wake in one request takes no thread that it has no queries for', async () => {
  const [left, store, agent] = [await backlog(12), newRequest(), worker({ answerMs: 2000 })]
  const wakeAll = () => settled(wake(store, ({ thread }) => run(agent, resume(), { thread })))
  const { woken } = await wakeAll()
  expect([await wakeAll(), await left()]).toEqual([{ woken: 0, failed: [] }, 12 - woken])
})

test('a store that is kept between cron triggers wakes threads at each', async () => {
  const [left, store, agent] = [await backlog(12), d1(binding(db)), worker({ answerMs: 2000 })]
  for (let before; (before = await left()) > 0; await pass(60_000)) {
    await settled(wake(store, ({ thread }) => run(agent, resume(), { thread })))
    expect(await left()).toBeLessThan(before)
  }
})

test('a message that waits behind an answer of a minute still gets its own', async () => {
  void run(worker({ answerMs: 60_000 }), 'Go', { thread: stored() })
  await pass(100)
  const { text } = await settled(run(worker({ answerMs: 30_000 }), 'Next', { thread: newRequest().thread('t') }))
  expect(text).toBe(counted(300))
})

test('one that would wait too long gives up while it can, and stays in the inbox', async () => {
  void run(worker({ answerMs: 200_000 }), 'Go', { thread: stored() })
  await pass(100)
  const waiting = run(worker({}), 'Next', { thread: newRequest().thread('t'), turnId: 'next' })
  await expect(settled(waiting)).rejects.toMatchObject({ name: 'ThreadBusyError' })
  expect((await readThread(stored())).inbox).toMatchObject([{ turnId: 'next' }])
  await pass(200_000)
})

test.each([0, 500, 1000, 3000])(
  'a store that is kept between requests pauses no turn with calls of %i ms',
  async (toolMs) => {
    const store = d1(binding(db))
    for (let turn = 0; turn < 20; turn++) {
      const running = run(worker({ steps: 3, toolMs }), 'Go', { thread: store.thread('t') })
      expect((await settled(running)).status).toBe('done')
    }
  },
)

test('nor does a handle that is kept pause the quick turns after a slow one', async () => {
  const thread = d1(binding(db)).thread('t')
  for (let turn = 0; turn < 20; turn++) {
    const running = run(worker({ steps: 3, toolMs: turn === 0 ? 1000 : 0 }), 'Go', { thread })
    expect((await settled(running)).status).toBe('done')
  }
})

describe('a Stop from another isolate', () => {
  /** Stops a turn at `stopMs`, from a clock that is `skewMs` ahead. Gives how long the run took to hear of it. */
  async function stopAt(stopMs, agent, { skewMs = 0, wrap = (thread) => thread, ...options } = {}) {
    const running = run(agent, 'Go', { thread: wrap(newRequest().thread('t')), ...options })
    await pass(stopMs)
    const [thread, stoppedAt] = [wrap(stored()), Date.now()]
    const skewed = (entry) => ({ ...entry, at: entry.at + skewMs })
    await send(
      { ...thread, append: (at, entries, summary) => thread.append(at, entries.map(skewed), summary) },
      cancel(),
    )
    const result = await settled(running)
    const view = await readThread(thread)
    expect([result.reason, view.reason]).toEqual(['cancelled', 'cancelled'])
    return { ...view, result, heardMs: Date.now() - stoppedAt }
  }

  /** All that was written by the Stop is kept, and nothing from a second after it was ever written to the database. */
  function expectCutAt(stopMs, { partialText }) {
    expect(partialText).toContain(counted(stopMs / 100))
    expect(counted(stopMs / 100 + 10)).toContain(partialText)
    expect(db.serialize().includes(`w${stopMs / 100 + 10} `)).toBe(false)
  }

  test.each([500, 3000, 6000, 8000])('is heard within a second, %i ms into an answer', async (stopMs) => {
    expect((await stopAt(stopMs, talker({ everyMs: 100 }))).heardMs).toBeLessThanOrEqual(1000)
  })

  test.each([2000, 12_000, 17_000, 25_000, 45_000, 150_000])('cuts the stored words, at %i ms', async (stopMs) => {
    expectCutAt(stopMs, await stopAt(stopMs, talker({ everyMs: 100 })))
  })

  test('cuts them behind a wrapper too', async () => {
    expectCutAt(45_000, await stopAt(45_000, talker({ everyMs: 100 }), { wrap: ciphers['only the contents'] }))
  })

  test.each([
    ['an answer', { answerMs: 47_000 }],
    ['a response with a call', { steps: 1, talkMs: 47_000 }],
  ])('cuts %s that ends before the run has heard, and counts its usage', async (_name, shape) => {
    const stopped = await stopAt(45_000, worker(shape))
    expectCutAt(45_000, stopped)
    expect([stopped.result.usage.inputTokens, stopped.result.iterations, effects]).toEqual([7, 0, []])
  })

  test('keeps the words of an answer that begins again before the run has heard', async () => {
    async function runner({ emit, signal }) {
      for (let word = 0; !signal.aborted; word++) {
        if (word === 465) emit({ type: 'restart' })
        emit({ type: 'text.delta', delta: `w${word} ` })
        await sleep(100)
      }
      return { items: [] }
    }
    expectCutAt(45_000, await stopAt(45_000, createAgent({ runner })))
  })

  test('cuts an answer that meets its deadline before the run has heard', async () => {
    expectCutAt(45_000, await stopAt(45_000, talker({ everyMs: 100 }), { deadline: Date.now() + 48_000 }))
  })

  test('loses no word while ticks are on time, however far behind its clock is', async () => {
    const written = []
    const agent = talker({ everyMs: 100, onWord: (word) => written.push(word) })
    expect((await stopAt(2000, agent, { skewMs: -60_000 })).partialText).toBe(counted(written.length))
  })

  test('and later none from before the last look', async () => {
    expect((await stopAt(45_000, talker({ everyMs: 100 }), { skewMs: -60_000 })).partialText).toContain(counted(350))
  })
})

test('a tick is one query, and the renewals that follow the last one keep the words', async () => {
  const running = run(talker({ words: 600, everyMs: 100 }), 'Count', { thread: newRequest().thread('t') })
  await pass(100)
  const { length } = requests[0].queries
  await pass(2000)
  expect(requests[0].queries.length - length).toBe(5)
  await pass(53_000)
  expect(db.prepare('SELECT words FROM pawl_words').get().words).toContain(counted(450))
  await settled(running)
})

test('a watch, in a request of its own, has all of an answer of a minute', async () => {
  void run(talker({ words: 600, everyMs: 100 }), 'Count', { thread: stored() })
  await pass(500)
  const { events, ended } = watching(newRequest().thread('t'))
  await pass(75_000)
  expect([await ended, textOf(events)]).toEqual([undefined, counted(600)])
})

test.each([0, 1])(
  'after %i turns of its request, a follower ends within the limit and says to come again',
  async (turns) => {
    const thread = newRequest().thread('t')
    if (turns > 0) await settled(run(worker({ answerMs: 1000 }), 'Go', { thread }))
    const { leave } = watching(thread, { follow: true })
    await pass(3_600_000)
    expect(await leave()).toMatchObject({
      code: 'storage',
      retryable: true,
      message: expect.stringContaining('Watch again'),
    })
  },
)
