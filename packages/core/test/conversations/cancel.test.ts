import {
  approve,
  cancel,
  ConfigError,
  DecisionError,
  memoryThread,
  readThread,
  regenerate,
  resume,
  run,
  RunnerError,
  send,
} from 'pawl'
import { describe, expect, test } from 'vitest'
import { afterCrash, rejection, spyTool } from '../support.ts'
import {
  amountsPaid,
  backgroundDesk,
  begin,
  depths,
  desk,
  elsewhere,
  drain,
  endings,
  keep,
  pass,
  pausedDesk,
  slowTool,
  soon,
  transcript,
  useFakeClock,
} from './desk.ts'

useFakeClock()

const cancelled = { status: 'stopped', reason: 'cancelled' }
const ways = {
  send: (_agent, thread, options) => soon(send(thread, cancel(), options)),
  run: (agent, thread, options) => soon(run(agent, cancel(), { thread, ...options })),
}

describe.each(Object.entries(ways))('cancel(), through %s,', (_, stop) => {
  test.each(depths)('ends a paused turn and closes its request, %i sub-agents deep', async (depth) => {
    const { agent, thread, id, refund } = await pausedDesk({ depth })
    await stop(agent, thread)
    expect(await readThread(thread)).toMatchObject({ ...cancelled, pending: [] })
    await rejection(run(agent, approve(id), { thread }), DecisionError)
    expect(await run(agent, resume(), { thread })).toMatchObject(cancelled)
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test.each(depths)('ends a running turn, whose started call is outcome_unknown, %i sub-agents deep', async (depth) => {
    const ship = slowTool()
    const { agent, thread } = desk({ depth, tools: [ship.tool] })
    const { result } = await begin(agent, 'ship', { thread, leaseMs: 3000 })
    await stop(agent, thread)
    expect(await result).toMatchObject(cancelled)
    expect(ship.tool.execute.mock.calls[0][1].signal.aborted).toBe(true)
    const [{ items, subAgents }] = (await readThread(thread)).turns
    expect((subAgents.at(-1)?.items ?? items).at(-1).code).toBe('outcome_unknown')
    expect((await run(agent, 'hello', { thread })).text).toBe('Re: hello')
  })

  test('ends a turn that an error has interrupted', async () => {
    const { agent, thread, hold } = desk()
    const gate = hold('hello')
    await begin(agent, 'hello', { thread })
    gate.fail(new RunnerError('Overloaded', { retryable: true }))
    await pass()
    await stop(agent, thread)
    const view = await readThread(thread)
    expect(view).toMatchObject(cancelled)
    expect(view.dueAt).toBeUndefined()
  })

  test('ends a turn whose process has died', async () => {
    const { agent, thread } = desk({ tools: [slowTool().tool] })
    await begin(agent, 'ship', { thread })
    const remains = await afterCrash(thread)
    await stop(agent, remains)
    expect(await readThread(remains)).toMatchObject(cancelled)
  })

  test('cannot end the next turn when it is repeated with a turnId', async () => {
    const { agent, thread } = await pausedDesk()
    await stop(agent, thread, { turnId: 'ask' })
    await run(agent, 'refund 5', { thread })
    await stop(agent, thread, { turnId: 'ask' })
    expect(await endings(thread)).toEqual(['cancelled', 'pending'])
  })

  test('writes nothing when there is no such turn', async () => {
    const { agent, thread } = desk()
    await stop(agent, thread)
    expect(await thread.read()).toEqual([])
    await run(agent, 'hello', { thread })
    const before = await thread.read()
    await stop(agent, thread)
    await stop(agent, thread, { turnId: 'unknown' })
    expect(await thread.read()).toEqual(before)
  })

  test('leaves the inbox and the background alone', async () => {
    const { agent, thread, id } = await backgroundDesk()
    await run(agent, 'refund 5', { thread })
    await send(thread, 'later', { turnId: 'later' })
    await stop(agent, thread)
    expect(await readThread(thread)).toMatchObject({ ...cancelled, pending: [{ id }], inbox: [{ turnId: 'later' }] })
  })
})

test.each([cancel, regenerate])('%o refuses the id of a turn, and does not act on another', async (command) => {
  const { thread } = await pausedDesk()
  expect(() => command('earlier')).toThrow(ConfigError)
  await rejection(send(thread, { ...command(), turnId: 'earlier' }), ConfigError)
  expect(await readThread(thread)).toMatchObject({ status: 'paused', inbox: [] })
})

describe('a cancel that waits for the holder', () => {
  test('keeps a call that the model then asks for from starting', async () => {
    const { agent, thread, hold, refund } = desk({ refund: { approval: false } })
    const gate = hold('refund 40')
    const { result } = await begin(agent, 'refund 40', { thread })
    await send(elsewhere(thread), cancel())
    gate.open()
    expect(await soon(result)).toMatchObject(cancelled)
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test('does not tell the model that a call may have run when it never began', async () => {
    const { agent, thread, hold } = desk({ refund: { approval: false } })
    const gate = hold('refund 40')
    const { result } = await begin(agent, 'refund 40', { thread })
    await send(elsewhere(thread), cancel())
    gate.open()
    await soon(result)
    expect(await transcript(thread)).toEqual(['user: refund 40', 'result: cancelled'])
  })

  test.each([
    ['resume()', resume()],
    ['a message', 'hello'],
  ])('is carried out by %s if the holder dies', async (_, input) => {
    const ship = slowTool('ship', { idempotent: true })
    const { agent, thread } = desk({ tools: [ship.tool] })
    await begin(agent, 'ship', { thread })
    await send(thread, cancel())
    const remains = await afterCrash(thread)
    await run(agent, input, { thread: remains, ...keep })
    expect((await endings(remains))[0]).toBe('cancelled')
    expect(ship.tool.execute).toHaveBeenCalledOnce()
  })

  test('lets a background call that is running finish, and its result is not lost', async () => {
    const ship = slowTool('ship', { approval: true, background: true })
    const { agent, thread } = desk({ tools: [ship.tool] })
    const [{ id }] = (await run(agent, 'ship', { thread })).pending
    const { result } = await begin(agent, approve(id), { thread, leaseMs: 3000 })
    await send(thread, cancel())
    await pass(2000)
    ship.finish()
    expect(await soon(result)).toMatchObject(cancelled)
    await drain(agent, thread)
    expect((await transcript(thread)).slice(-2)).toEqual(['result: ship done', 'assistant: ship done'])
  })
})

describe.each([
  ['an abort', 'aborted', (controller) => controller.abort()],
  ['a permanent error', 'runner', (_, gate) => gate.fail(new RunnerError('Bad key', { kind: 'auth' }))],
])('after %s', (_, code, halt) => {
  async function haltedDesk() {
    const built = await backgroundDesk()
    const controller = new AbortController()
    const gate = built.hold('hello')
    await begin(built.agent, 'hello', { thread: built.thread, signal: controller.signal })
    halt(controller, gate)
    await pass()
    gate.open()
    return built
  }

  test("the next message ends the turn as cancelled, whatever 'keep' says", async () => {
    const { agent, thread, id } = await haltedDesk()
    expect((await run(agent, 'again', { thread, ...keep })).pending).toMatchObject([{ id }])
    expect(await endings(thread)).toEqual(['superseded', 'done', 'cancelled', 'done'])
  })

  test.each([
    ['a sent message', (thread) => send(thread, 'again')],
    ['a background call', (thread, id) => send(thread, approve(id))],
  ])('%s ends the turn as cancelled, and does not carry it on', async (_name, leave) => {
    const { agent, thread, id } = await haltedDesk()
    await leave(thread, id)
    await drain(agent, thread)
    expect(await endings(thread)).toEqual(['superseded', 'done', 'cancelled', 'done'])
  })

  test.each(depths)("a manager's waiting run pays in a turn of its own, %i sub-agents deep", async (depth) => {
    const { agent, thread, id, hold, refund } = await backgroundDesk({ depth })
    const controller = new AbortController()
    const gate = hold('hello')
    await begin(agent, 'hello', { thread, signal: controller.signal, leaseMs: 3000 })
    const { result } = await begin(agent, approve(id), { thread, whileBusy: 'wait' })
    await pass(1500)
    halt(controller, gate)
    expect((await soon(result)).text).toBe('paid 40')
    expect(await endings(thread)).toEqual(['superseded', 'done', 'cancelled', 'done'])
    expect(await run(agent, approve(id), { thread })).toEqual(await result)
    expect(amountsPaid(refund)).toEqual([40])
  })

  test('a repeated approval does not carry on the turn that was told its outcome', async () => {
    const { agent, thread, id, hold } = await backgroundDesk()
    const controller = new AbortController()
    // A tool's result has no content.
    const gate = hold(undefined)
    await send(thread, approve(id))
    await begin(agent, 'hello', { thread, signal: controller.signal })
    halt(controller, gate)
    await pass()
    gate.open()
    await expect(run(agent, approve(id), { thread })).rejects.toMatchObject({ code })
    expect((await readThread(thread)).status).toBe('interrupted')
  })

  test('an approval is still due if the turn only regenerated an answer', async () => {
    const { agent, thread, id, hold, refund } = await backgroundDesk()
    const controller = new AbortController()
    const gate = hold('thanks')
    await begin(agent, regenerate(), { thread, signal: controller.signal })
    await send(thread, approve(id))
    await pass(100)
    halt(controller, gate)
    await pass()
    await drain(agent, thread)
    expect(amountsPaid(refund)).toEqual([40])
  })
})

test.each(depths)("a manager's waiting run pays though the turn is cancelled, %i sub-agents deep", async (depth) => {
  const { agent, thread, id, hold } = await backgroundDesk({ depth })
  hold('hello')
  await begin(agent, 'hello', { thread, leaseMs: 3000 })
  const { result } = await begin(agent, approve(id), { thread, whileBusy: 'wait' })
  await pass(1500)
  await send(thread, cancel())
  expect((await soon(result)).text).toBe('paid 40')
})

test.each([
  ['has', 1500],
  ['has not', 100],
])("a manager's waiting run does not undo the abort of a turn that %s met its decision", async (_, ms) => {
  const ship = slowTool('ship', { idempotent: true })
  const { agent, thread } = desk({ tools: [ship.tool] })
  const controller = new AbortController()
  await begin(agent, 'refund 40, ship', { thread, signal: controller.signal, leaseMs: 3000 })
  const [{ id }] = (await readThread(thread)).pending
  const { result } = await begin(agent, approve(id), { thread, whileBusy: 'wait' })
  await pass(ms)
  controller.abort()
  await pass()
  ship.finish()
  await expect(soon(result)).rejects.toMatchObject({ code: 'aborted' })
  await drain(agent, thread)
  expect(ship.tool.execute).toHaveBeenCalledOnce()
})

test.each(depths)("an aborted turn's calls never go on in the background, %i sub-agents deep", async (depth) => {
  const ship = slowTool('ship', { idempotent: true })
  const { agent, thread, refund } = desk({ depth, tools: [ship.tool] })
  const controller = new AbortController()
  await begin(agent, 'refund 40, ship', { thread, signal: controller.signal })
  controller.abort()
  await pass()
  ship.finish()
  expect((await run(agent, 'hello', { thread, ...keep })).pending).toEqual([])
  await drain(agent, thread)
  expect(ship.tool.execute).toHaveBeenCalledOnce()
  expect(amountsPaid(refund)).toEqual([])
})

test('a wrapTool hook cannot make a success of a call that a cancel has cut', async () => {
  const wrapTool = (_call, next) => next().catch(() => ({ ok: true, output: 'fallback' }))
  const ship = spyTool('ship', { retries: 1 }, () => Promise.reject(new Error('Try again.')))
  const { agent, thread } = desk({ tools: [ship], plugins: [{ name: 'fallback', wrapTool }] })
  const { result } = await begin(agent, 'ship', { thread })
  await send(thread, cancel())
  expect((await soon(result)).toolResults).toMatchObject([{ code: 'outcome_unknown' }])
})

test('a message that joined a turn is told that it was cancelled, if its holder died before it could end it', async () => {
  const ship = slowTool()
  const { agent, thread: first, hold } = desk({ tools: [ship.tool] })
  hold('faster')
  await begin(agent, 'ship', { thread: first })
  await begin(agent, 'faster', { thread: first, turnId: 'steering', whileBusy: 'steer' })
  ship.finish()
  await pass(100)
  const held = memoryThread(await first.read())
  await send(held, cancel())
  const thread = await afterCrash(held)
  expect((await run(agent, 'faster', { thread, turnId: 'steering' })).reason).toBe('cancelled')
})

describe('when an answer has failed in mid-sentence,', () => {
  async function failedDesk() {
    const built = desk()
    const gate = built.hold('hello')
    await begin(built.agent, 'hello', { thread: built.thread })
    gate.fail(new RunnerError('Overloaded', { retryable: true }))
    await pass()
    return built
  }

  test('a Stop adds none of its words to the history', async () => {
    const { thread } = await failedDesk()
    await send(thread, cancel())
    expect(await transcript(thread)).toEqual(['user: hello'])
  })

  test('a Stop of the next try keeps the words of that try', async () => {
    const { agent, thread, hold } = await failedDesk()
    hold('hello')
    const { result } = await begin(agent, resume(), { thread })
    await soon(send(thread, cancel()))
    await result
    expect(await transcript(thread)).toEqual(['user: hello', 'assistant: One mom'])
  })
})
