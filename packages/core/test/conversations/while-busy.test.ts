import {
  answer,
  approve,
  cancel,
  createAgent,
  DecisionError,
  readThread,
  record,
  regenerate,
  resume,
  run,
  RunnerError,
  send,
  stream,
  ThreadBusyError,
  tool,
  TurnAbortedError,
  user,
} from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { never, rejection, say } from '../support.ts'
import { threadThrough } from '../faulty-stores.ts'
import {
  amountsPaid,
  backgroundDesk,
  begin,
  depths,
  desk,
  endings,
  pass,
  slowTool,
  soon,
  transcript,
  useFakeClock,
} from './desk.ts'

useFakeClock()

const wait = { whileBusy: 'wait' }
const steer = { whileBusy: 'steer' }

/** A desk whose model is in the middle of its response to `text`. */
async function busyDesk(options, text = 'first', runOptions = {}) {
  const built = desk(options)
  const gate = built.hold(text)
  const { result } = await begin(built.agent, text, { thread: built.thread, turnId: 'host', ...runOptions })
  return { ...built, gate, host: result }
}

/** The same thread, as seen by a process that hangs for good once `die` is called. */
function mortal(inner) {
  let isDead = false
  return { thread: threadThrough((operation) => (isDead ? never() : operation()), inner), die: () => (isDead = true) }
}

test("with whileBusy: 'refuse' a busy thread refuses a message, and stores nothing", async () => {
  const { agent, thread } = await busyDesk()
  await rejection(run(agent, 'second', { thread, whileBusy: 'refuse' }), ThreadBusyError)
  expect((await readThread(thread)).inbox).toEqual([])
})

describe("whileBusy: 'wait'", () => {
  test('stores the message at once, and then runs it with its own context and events', async () => {
    const { agent, thread, gate, host, refund } = await busyDesk({ refund: { approval: false } }, 'first', {
      context: 'host',
    })
    const events = []
    const onEvent = (event) => events.push(event)
    const { result } = await begin(agent, 'refund 40', { thread, turnId: 'mine', context: 'waiter', onEvent, ...wait })
    expect((await readThread(thread)).inbox).toEqual([
      { turnId: 'mine', input: [user('refund 40')], at: Date.now(), awaited: true },
    ])
    gate.open()
    expect(await soon(result)).toMatchObject({ turnId: 'mine', text: 'paid 40' })
    expect((await host).text).toBe('Re: first')
    expect(refund.execute.mock.calls[0][1].context).toBe('waiter')
    expect(new Set(events.map(({ turnId }) => turnId))).toEqual(new Set(['mine']))
    expect(events.filter(({ type }) => type.startsWith('turn.'))).toHaveLength(2)
  })

  test('runs waiters in the order in which they came', async () => {
    const { agent, thread, gate } = await busyDesk()
    const waiters = []
    for (const text of 'abcde') {
      waiters.push((await begin(agent, text, { thread, ...wait })).result)
      await pass(130)
    }
    gate.open()
    await soon(Promise.all(waiters))
    expect((await readThread(thread)).turns.map(({ input }) => input[0].content)).toEqual(['first', ...'abcde'])
  })

  test('answers a message once when two requests wait with the same turnId', async () => {
    const { agent, thread, gate, requests } = await busyDesk()
    const both = Promise.all([1, 2].map(() => run(agent, 'second', { thread, turnId: 'm', ...wait })))
    await pass(100)
    gate.open()
    expect(await soon(both)).toMatchObject([{ text: 'Re: second' }, { text: 'Re: second' }])
    expect(requests).toHaveLength(2)
  })

  test("keeps a waiter's message from other runs until the thread has been free for leaseMs", async () => {
    const { agent, thread, gate, host } = await busyDesk()
    const waiter = mortal(thread)
    await begin(agent, 'second', { thread: waiter.thread, leaseMs: 3000, ...wait })
    waiter.die()
    await pass(5000)
    gate.open()
    await host
    await pass(2900)
    expect((await run(agent, resume(), { thread })).text).toBe('Re: first')
    await pass(100)
    expect((await run(agent, resume(), { thread })).text).toBe('Re: second')
  })

  test("goes past a waiter that has died, and leaves that one's message in the inbox", async () => {
    const { agent, thread, gate } = await busyDesk()
    const waiter = mortal(thread)
    await begin(agent, 'dead', { thread: waiter.thread, turnId: 'dead', leaseMs: 3000, ...wait })
    waiter.die()
    const { result } = await begin(agent, 'alive', { thread, ...wait })
    gate.open()
    expect((await soon(result)).text).toBe('Re: alive')
    expect((await readThread(thread)).inbox).toMatchObject([{ turnId: 'dead' }])
  })

  test('takes over from a holder that has died', async () => {
    const { agent, thread, hold } = desk()
    const holder = mortal(thread)
    hold('first')
    await begin(agent, 'first', { thread: holder.thread, leaseMs: 3000 })
    holder.die()
    expect((await soon(run(agent, 'second', { thread, ...wait }))).text).toBe('Re: second')
  })

  test('messages that waited in a process that died are due as soon as the turn ahead of them is done', async () => {
    const { agent, thread, hold } = desk()
    const process = mortal(thread)
    const gate = hold('first')
    for (const text of ['first', 'second', 'third']) await begin(agent, text, { thread: process.thread, ...wait })
    process.die()
    gate.open()

    await pass((await readThread(thread)).dueAt - Date.now())
    for (const text of ['Re: first', 'Re: second', 'Re: third']) {
      expect((await readThread(thread)).dueAt).toBeLessThanOrEqual(Date.now())
      expect((await run(agent, resume(), { thread })).text).toBe(text)
    }
  })

  test('sits out an outage that begins as it stores a recorded turn', async () => {
    const { agent, thread, gate } = await busyDesk()
    let downUntil = 0
    const flaky = threadThrough((operation, kind) => {
      if (kind === 'append' && downUntil === undefined) downUntil = Date.now() + 3000
      return Date.now() < downUntil ? Promise.reject(new Error('Down')) : operation()
    }, thread)
    const { result } = await begin(agent, record('Noted'), { thread: flaky })
    downUntil = undefined
    gate.open()
    expect((await soon(result, 10_000)).status).toBe('done')
    expect(downUntil).toBeLessThanOrEqual(Date.now())
  })

  test('withdraws the message on an abort', async () => {
    const { agent, thread, gate, host } = await busyDesk()
    const controller = new AbortController()
    const { result } = await begin(agent, 'second', { thread, signal: controller.signal, ...wait })
    controller.abort()
    await rejection(soon(result), TurnAbortedError)
    gate.open()
    await host
    const view = await readThread(thread)
    expect(view.inbox).toEqual([])
    expect(view.dueAt).toBeUndefined()
  })

  test('does not withdraw the same decision from another sender on an abort', async () => {
    const { agent, thread, id, hold } = await backgroundDesk()
    hold('hello')
    await begin(agent, 'hello', { thread })
    const overtaken = threadThrough(async (operation, kind) => {
      if (kind === 'append') await send(thread, approve(id, { by: 'first' }))
      return operation()
    }, thread)
    const controller = new AbortController()
    const { result } = await begin(agent, approve(id), { thread: overtaken, signal: controller.signal, ...wait })
    await pass(100)
    controller.abort()
    await rejection(soon(result), TurnAbortedError)
    expect((await readThread(thread)).inbox).toMatchObject([{ input: [{ by: 'first' }] }])
  })

  test.each(['message', 'decision'])('does not withdraw a %s that send() has acknowledged since', async (kind) => {
    const { agent, thread, id, hold } = await backgroundDesk()
    hold('hello')
    await begin(agent, 'hello', { thread })
    const [input, named] = kind === 'message' ? ['second', { turnId: 'twice' }] : [approve(id), {}]
    const controller = new AbortController()
    const { result } = await begin(agent, input, { thread, signal: controller.signal, ...named })
    await send(thread, input, named)
    const { length } = await thread.read()
    await send(thread, input, named)
    expect(await thread.read()).toHaveLength(length)

    controller.abort()
    await rejection(soon(result), TurnAbortedError)
    expect((await readThread(thread)).inbox).toMatchObject([{ input: [kind === 'message' ? user('second') : input] }])
  })

  test('withdraws the message when its stream is left', async () => {
    const { agent, thread } = await busyDesk()
    const events = stream(agent, 'second', { thread, ...wait })[Symbol.asyncIterator]()
    events.next().catch(() => {})
    await pass(100)
    expect((await readThread(thread)).inbox).toHaveLength(1)
    await soon(events.return())
    expect((await readThread(thread)).inbox).toEqual([])
  })

  test('leaves the message at the deadline, for a retry or resume()', async () => {
    const { agent, thread, gate, host } = await busyDesk()
    const result = run(agent, 'second', { thread, turnId: 'm', deadline: Date.now() + 2000, ...wait })
    await rejection(soon(result, 2000), ThreadBusyError)
    gate.open()
    await host
    expect(await run(agent, resume(), { thread })).toMatchObject({ turnId: 'm', text: 'Re: second' })
  })

  test('keeps the request that the turn before it paused on', async () => {
    const { agent, thread, gate } = await busyDesk({}, 'refund 40')
    const { result } = await begin(agent, 'thanks', { thread, ...wait })
    gate.open()
    expect((await soon(result)).pending).toMatchObject([{ toolName: 'refund', background: true }])
  })

  test('reads a few times a second at most, and only what is new', async () => {
    const { agent, thread } = await busyDesk()
    const read = vi.spyOn(thread, 'read')
    await begin(agent, 'second', { thread, ...wait })
    await pass(9000)
    expect(read.mock.calls.length).toBeLessThan(30)
    expect(read.mock.calls.slice(1).filter(([from]) => !from)).toEqual([])
  })

  test.each(depths)('lets a manager approve while the customer has the thread, %i sub-agents deep', async (depth) => {
    const { agent, thread, id, hold, refund } = await backgroundDesk({ depth })
    const gate = hold('still there?')
    await begin(agent, 'still there?', { thread })
    const { result } = await begin(agent, approve(id), { thread, ...wait })
    gate.open()
    expect(await soon(result)).toMatchObject({ status: 'done', text: 'paid 40' })
    expect(amountsPaid(refund)).toEqual([40])
  })

  test('gives a DecisionError for an answer that the holder has dropped', async () => {
    const ship = slowTool()
    const { agent, thread } = desk({ tools: [ship.tool, tool({ name: 'rate', output: v.number() })] })
    await begin(agent, 'rate, ship', { thread })
    const [{ id }] = (await readThread(thread)).pending
    const { result } = await begin(agent, answer(id, 'five'), { thread, ...wait })
    ship.finish()
    await rejection(soon(result), DecisionError)
    expect((await readThread(thread)).pending).toMatchObject([{ id }])
  })
})

describe("whileBusy: 'steer'", () => {
  test.each(depths)("joins before the root agent's next model call, %i sub-agents deep", async (depth) => {
    const ship = slowTool()
    const { agent, thread } = desk({ depth, tools: [ship.tool] })
    const host = await begin(agent, 'ship', { thread, turnId: 'host' })
    const { result } = await begin(agent, 'to Oran', { thread, ...steer })
    ship.finish()
    expect(await soon(result)).toEqual(await host.result)
    expect(await transcript(thread)).toEqual([
      'user: ship',
      'result: ship done',
      'user: to Oran',
      'assistant: Re: to Oran',
    ])
    expect(await endings(thread)).toEqual(['done'])
  })

  test('joins even after what would have been the answer, and both runs hear of it', async () => {
    const heard = { host: [], follower: [] }
    const { agent, thread, gate } = await busyDesk({}, 'first', { onEvent: (event) => heard.host.push(event) })
    const onEvent = (event) => heard.follower.push(event)
    const { result } = await begin(agent, 'second', { thread, turnId: 'm', onEvent, ...steer })
    gate.open()
    expect(await soon(result)).toMatchObject({ turnId: 'host', text: 'Re: second', iterations: 2 })
    expect(heard.host.filter(({ type }) => type === 'input')).toMatchObject([{ id: 'm', items: [user('second')] }])
    expect(heard.follower.map(({ type }) => type).join(' ')).toBe(
      'turn.start input step.start text.delta step.end turn.end',
    )
  })

  test.each([
    ['joins before the second try at an invalid answer', 'stop', ['count', 'to ten']],
    ['lets a response that the provider has paused end first', 'continue', ['count', 'One, two', 'to ten']],
  ])('%s', async (_, finishReason, lastItemsSeen) => {
    const { thread } = desk()
    const seen = []
    async function runner({ items }) {
      if (seen.push(items.at(-1).content) > 1) return { items: [say('{"n":10}')] }
      await send(thread, 'to ten', steer)
      // A renewal of the lease brings the message in before the pause.
      if (finishReason === 'continue') await new Promise((resolve) => setTimeout(resolve, 1500))
      return { items: [say('One, two')], finishReason }
    }
    const agent = createAgent({ runner, output: v.object({ n: v.number() }) })
    await soon(run(agent, 'count', { thread, leaseMs: 3000 }))
    expect(seen).toEqual(lastItemsSeen)
  })

  test('is harmless to repeat, and gives the turn that it joined', async () => {
    const { agent, thread, gate, requests } = await busyDesk()
    const { result } = await begin(agent, 'second', { thread, turnId: 'm', ...steer })
    gate.open()
    await soon(result)
    expect((await run(agent, 'second', { thread, turnId: 'm' })).turnId).toBe('host')
    expect(requests).toHaveLength(2)
  })

  test('with a plain context and no caller, waits for a turn with its own context', async () => {
    const { agent, thread, gate, refund } = await busyDesk({ refund: { approval: false } }, 'first', {
      context: 'host',
    })
    const { result } = await begin(agent, 'refund 40', { thread, context: 'follower', ...steer })
    gate.open()
    await soon(result)
    expect(refund.execute.mock.calls[0][1].context).toBe('follower')
  })

  test('works through send() too', async () => {
    const { thread, gate, host } = await busyDesk()
    await send(thread, 'second', steer)
    gate.open()
    expect((await soon(host)).text).toBe('Re: second')
  })

  test('begins a turn of its own on a free thread', async () => {
    const { agent, thread } = desk()
    expect(await soon(run(agent, 'hello', { thread, turnId: 'm', ...steer }))).toMatchObject({ turnId: 'm' })
  })

  test.each([
    ['maxToolIterations', { maxToolIterations: 1 }],
    ['a budget', { budget: { modelCalls: 1 } }],
    ['budget.check', { budget: { check: ({ usage }) => usage.modelCalls >= 1 } }],
  ])('waits for a turn of its own if %s allows the running one no more calls', async (_, options) => {
    const { agent, thread, gate, host } = await busyDesk(options)
    const { result } = await begin(agent, 'second', { thread, turnId: 'm', ...steer })
    gate.open()
    expect(await soon(result)).toMatchObject({ turnId: 'm', status: 'done', text: 'Re: second' })
    expect(await host).toMatchObject({ status: 'done', text: 'Re: first' })
  })

  test('waits for a turn of its own if the running one pauses first, and keeps its request', async () => {
    const { agent, thread, gate } = await busyDesk({}, 'refund 40')
    const { result } = await begin(agent, 'thanks', { thread, turnId: 'm', ...steer })
    gate.open()
    expect(await soon(result)).toMatchObject({ turnId: 'm', pending: [{ background: true }] })
  })

  test('waits for a turn of its own if the running one fails first', async () => {
    const { agent, thread, gate } = await busyDesk()
    const { result } = await begin(agent, 'second', { thread, turnId: 'm', ...steer })
    gate.fail(new RunnerError('Bad key', { kind: 'auth' }))
    expect(await soon(result)).toMatchObject({ turnId: 'm', text: 'Re: second' })
  })

  test('waits for a turn of its own, with tools, if the running one only regenerates an answer', async () => {
    const { agent, thread, hold } = desk({ refund: { approval: false } })
    await run(agent, 'first', { thread })
    const gate = hold('first')
    await begin(agent, regenerate(), { thread })
    const { result } = await begin(agent, 'refund 40', { thread, ...steer })
    gate.open()
    expect((await soon(result)).text).toBe('paid 40')
  })

  test('does not join once an abort has withdrawn it', async () => {
    const { agent, thread, gate, host } = await busyDesk()
    const controller = new AbortController()
    const { result } = await begin(agent, 'second', { thread, signal: controller.signal, ...steer })
    controller.abort()
    await rejection(soon(result), TurnAbortedError)
    gate.open()
    expect((await soon(host)).text).toBe('Re: first')
  })

  describe('once it has joined,', () => {
    async function joined(runOptions) {
      const built = desk()
      const holder = mortal(built.thread)
      const [first, gate] = ['first', 'second'].map(built.hold)
      await begin(built.agent, 'first', { thread: holder.thread, turnId: 'host', leaseMs: 3000, ...runOptions })
      const { result } = await begin(built.agent, 'second', { thread: built.thread, turnId: 'm', ...steer })
      first.open()
      await pass(100)
      return { ...built, holder, gate, result }
    }

    test('carries the turn on if its holder dies', async () => {
      const { holder, gate, result } = await joined()
      holder.die()
      gate.open()
      expect(await soon(result)).toMatchObject({ turnId: 'host', text: 'Re: second' })
    })

    test("shares the holder's abort, and does not undo it", async () => {
      const controller = new AbortController()
      const { result, requests } = await joined({ signal: controller.signal })
      controller.abort()
      await rejection(soon(result), TurnAbortedError)
      expect(requests).toHaveLength(2)
    })

    test('ends with the turn when a cancel names its own turnId', async () => {
      const { thread, result } = await joined()
      await send(thread, cancel(), { turnId: 'm' })
      expect(await soon(result)).toMatchObject({ turnId: 'host', reason: 'cancelled' })
    })
  })
})
