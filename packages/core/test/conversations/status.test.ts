import { approve, cancel, readThread, resume, run, RunnerError, send, StorageError } from 'pawl'
import { describe, expect, test } from 'vitest'
import { threadThrough, wait } from '../faulty-stores.ts'
import { afterCrash, reopen, spyTool } from '../support.ts'
import {
  amountsPaid,
  backgroundDesk,
  begin,
  desk,
  drain,
  endings,
  lines,
  keep,
  pass,
  pausedDesk,
  soon,
  useFakeClock,
} from './desk.ts'

useFakeClock()

/** A desk whose model has sent "One mom" of its answer to "hello". */
async function answeringDesk(options) {
  const built = desk()
  const gate = built.hold('hello')
  const controller = new AbortController()
  const { result } = await begin(built.agent, 'hello', { thread: built.thread, signal: controller.signal, ...options })
  return { ...built, gate, controller, result }
}

const dueInMs = async (thread) => ((await readThread(thread)).dueAt ?? Infinity) - Date.now()

describe('why a turn stopped', () => {
  test.each([
    ['an abort', ({ controller }) => controller.abort(), { code: 'aborted', retryable: false }],
    [
      'a 401',
      ({ gate }) => gate.fail(new RunnerError('Bad key', { kind: 'auth', status: 401 })),
      { code: 'runner', message: 'Bad key', retryable: false },
    ],
    [
      'a 529',
      ({ gate }) => gate.fail(new RunnerError('Overloaded', { retryable: true })),
      { code: 'runner', retryable: true },
    ],
  ])('after %s is stored, with the text so far', async (_, interrupt, error) => {
    const built = await answeringDesk()
    interrupt(built)
    await pass()
    const stopped = { status: 'interrupted', error, partialText: 'One mom' }
    expect(await readThread(await reopen(built.thread))).toMatchObject({ ...stopped, turns: [stopped] })
  })

  test('after a crash is "crashed", and nothing is said while the turn runs', async () => {
    const { thread } = await answeringDesk()
    expect(await readThread(thread)).not.toHaveProperty('error')
    expect((await readThread(await afterCrash(thread))).error).toMatchObject({ code: 'crashed', retryable: true })
  })

  test('after a cancel is its reason, with the text so far', async () => {
    const { thread, result } = await answeringDesk({ leaseMs: 3000 })
    await send(thread, cancel())
    await soon(result)
    expect(await readThread(thread)).toMatchObject({ reason: 'cancelled', partialText: 'One mom' })
  })

  test.each([
    ['resume()', resume(), undefined, []],
    ['a new message', 'next', 'One mom', ['assistant: One mom\n\n[The user stopped this answer here.]']],
  ])('reaches the model only if the answer is not written again: %s', async (_, input, partialText, shown) => {
    const { agent, thread, controller, gate, requests } = await answeringDesk()
    controller.abort()
    await pass()
    gate.open()
    await run(agent, input, { thread })
    expect(lines(requests.at(-1).items).filter((line) => line.includes('One mom'))).toEqual(shown)
    const view = await readThread(thread)
    expect(view).not.toHaveProperty('error')
    expect(view.turns[0].partialText).toBe(partialText)
  })
})

describe('a thread is due', () => {
  test('when its lease lapses in mid-turn', async () => {
    const { thread } = await answeringDesk({ leaseMs: 3000 })
    expect(await readThread(thread)).toMatchObject({ dueAt: Date.now() + 3000, heldUntil: Date.now() + 3000 })
  })

  test('once it has paused for a deadline', async () => {
    const { thread, result } = await answeringDesk({ deadline: Date.now() + 2000 })
    expect((await soon(result)).reason).toBe('deadline')
    expect(await dueInMs(thread)).toBeLessThanOrEqual(0)
  })

  test('after a backoff that doubles with each retryable error, or as long as the provider asks', async () => {
    const { agent, thread, hold } = desk()
    const waits = []
    for (const retryAfterMs of [undefined, undefined, undefined, 60_000]) {
      const gate = hold('hello')
      await begin(agent, 'hello', { thread, turnId: 'hello' })
      gate.fail(new RunnerError('Overloaded', { retryable: true, retryAfterMs }))
      await pass()
      waits.push(await dueInMs(thread))
    }
    expect(waits).toEqual([1000, 2000, 4000, 60_000])
  })

  test('when an approval expires', async () => {
    expect(await dueInMs((await pausedDesk({ depth: 2, refund: { approvalTtlMs: 7000 } })).thread)).toBe(7000)
  })

  test.each([
    ['a message', () => 'thanks'],
    ['a decision', (id) => approve(id)],
  ])('while its inbox holds %s', async (_, input) => {
    const { agent, thread, id } = await pausedDesk()
    expect(await dueInMs(thread)).toBe(Infinity)
    await send(thread, input(id))
    expect(await dueInMs(thread)).toBe(0)
    await run(agent, resume(), { thread })
    expect(await dueInMs(thread)).toBe(Infinity)
  })
})

test('a background approval that was sent in mid-answer is still due after that answer is aborted', async () => {
  const { agent, thread, refund, hold, id } = await backgroundDesk()
  hold('hello')
  const controller = new AbortController()
  const { result } = await begin(agent, 'hello', { thread, signal: controller.signal, leaseMs: 3000 })
  await send(thread, approve(id))
  await pass(1500)
  controller.abort()
  await expect(soon(result)).rejects.toMatchObject({ code: 'aborted' })

  await drain(agent, thread)
  expect(amountsPaid(refund)).toEqual([40])
  expect(await endings(thread)).toEqual(['superseded', 'done', 'cancelled', 'done'])
})

describe('a thread is not due', () => {
  test.each([
    ['an answer', ({ gate }) => gate.open()],
    ['an abort', ({ controller }) => controller.abort()],
    ['a cancel', ({ thread }) => send(thread, cancel())],
    ['a permanent error', ({ gate }) => gate.fail(new RunnerError('Bad key', { kind: 'auth' }))],
  ])('after %s', async (_, end) => {
    const built = await answeringDesk({ leaseMs: 3000 })
    await end(built)
    await pass(2000)
    expect(await dueInMs(built.thread)).toBe(Infinity)
  })

  test('after NoProgressError', async () => {
    const { agent, thread, hold } = desk()
    hold('hello')
    const attempt = () => soon(run(agent, 'hello', { thread, turnId: 'hello', deadline: Date.now() + 1000 }))
    await attempt()
    await attempt()
    await expect(attempt()).rejects.toMatchObject({ code: 'no_progress' })
    expect(await dueInMs(thread)).toBe(Infinity)
  })
})

test('each append to an indexed thread comes with the summary that readThread then gives', async () => {
  const { agent, thread: inner, hold } = desk({ depth: 1, refund: { approvalTtlMs: 60_000 } })
  const pairs = []
  const thread = {
    ...threadThrough((operation) => operation(), inner),
    indexed: true,
    async append(at, entries, summary) {
      const given = structuredClone(summary)
      if (!(await inner.append(at, entries))) return false
      const { status, reason, pending, usageByModel, dueAt, heldUntil } = await readThread(inner)
      pairs.push([given, { status, reason, pending, usageByModel, dueAt, heldUntil }])
      return true
    },
  }
  const [{ id }] = (await run(agent, 'refund 40', { thread })).pending
  const gate = hold('thanks')
  await begin(agent, 'thanks', { thread, ...keep })
  await send(thread, approve(id))
  const { result } = await begin(agent, 'refund 5', { thread, whileBusy: 'steer' })
  gate.open()
  await soon(result)
  await run(agent, 'refund 6', { thread, ...keep })
  await send(thread, cancel())
  expect(pairs.length).toBeGreaterThan(15)
  for (const [given, read] of pairs) expect(given).toEqual(read)
})

test('a steering message that is stored with the release of a failed run does not leave the index due', async () => {
  const { agent, thread: inner, hold } = desk()
  let lastSummary
  async function append(at, entries, summary) {
    if (entries.at(-1).type === 'join') throw new StorageError('The disk is full.')
    lastSummary = summary
    return inner.append(at, entries)
  }
  const gate = hold('hello')
  const { result } = await begin(agent, 'hello', { thread: { ...inner, indexed: true, append } })
  await send(inner, 'also this', { whileBusy: 'steer' })
  gate.open()
  await expect(soon(result)).rejects.toMatchObject({ code: 'storage' })
  expect((await inner.read()).slice(-2).map(({ type }) => type)).toEqual(['join', 'release'])
  expect([lastSummary.dueAt, (await readThread(inner)).dueAt]).toEqual([undefined, undefined])
})

describe('a run whose store takes nothing more but the release of its lease', () => {
  const refusingSteps = (error) =>
    threadThrough(async (operation, _kind, entries = []) => {
      if (entries.some(({ type }) => type === 'step')) throw error
      return operation()
    })

  test('leaves the thread due after an outage', async () => {
    const { agent } = desk()
    const thread = refusingSteps(new Error('ECONNRESET'))
    await expect(soon(run(agent, 'hello', { thread, leaseMs: 1000 }), 31_000)).rejects.toMatchObject({
      code: 'storage',
    })
    expect((await readThread(thread)).error).toMatchObject({ code: 'storage', retryable: true })
    await pass(1000)
    await drain(agent, thread.inner)
    expect(await endings(thread)).toEqual(['done'])
  })

  test('says why after a refusal, and leaves the thread not due', async () => {
    const thread = refusingSteps(new StorageError('Too large'))
    await expect(run(desk().agent, 'hello', { thread })).rejects.toThrow('Too large')
    expect((await readThread(thread)).error).toEqual({ code: 'storage', message: 'Too large', retryable: false })
    expect(await dueInMs(thread)).toBe(Infinity)
  })
})

describe('a background call that does not fit before the deadline', () => {
  /** Wakes the thread whenever it is due, each time with two seconds to work in. */
  async function wakeBriefly(agent, thread) {
    for (let runs = 0; (await dueInMs(thread)) < Infinity; runs++) {
      expect(runs, 'the thread must not stay due').toBeLessThan(10)
      await pass(Math.max(0, await dueInMs(thread)))
      await soon(run(agent, resume(), { thread, deadline: Date.now() + 2000 }))
    }
  }

  test('stays due for as long as each run gets it further', async () => {
    const ship = spyTool('ship', { timeoutMs: 1000, sequential: true }, () => wait(900).then(() => 'shipped'))
    const { agent, thread } = desk({ depth: 1, tools: [ship], refund: { sequential: true } })
    const { pending } = await run(agent, 'refund 40, ship 1, ship 2, ship 3, ship 4, ship 5', { thread })
    await run(agent, 'thanks', { thread, ...keep })
    await send(thread, approve(pending[0].id))
    await wakeBriefly(agent, thread)
    expect(amountsPaid(ship)).toEqual([1, 2, 3, 4, 5])
  })

  test('is woken three more times after its approval if it gets nowhere, and then fails, and the agent is told', async () => {
    const { agent, thread, refund, id } = await backgroundDesk({ refund: { timeoutMs: 5000 } })
    await send(thread, approve(id))
    await wakeBriefly(agent, thread)
    expect(await endings(thread)).toEqual(['superseded', 'done', 'pending', 'pending', 'pending', 'done'])
    expect(lines((await readThread(thread)).items).slice(-2)).toEqual(['result: failed', 'assistant: failed'])
    expect(amountsPaid(refund)).toEqual([])
  })
})
