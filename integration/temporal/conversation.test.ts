import {
  approve,
  asTool,
  cancel,
  createAgent,
  durableTool,
  readThread,
  regenerate,
  resume,
  rewind,
  run,
  RunnerError,
  send,
  user,
} from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { echo, eventually, gated, inputsOf, reaches, said, useTemporal } from './set-up.ts'

const { setUp, replay } = useTemporal()

// A turn that is waiting for its model meets a cancel when it renews its lease.
const shortLease = { leaseMs: 4500 }
const endingsOf = async (thread) => (await readThread(thread)).turns.map(({ status, reason }) => reason ?? status)
const inboxHolds = (thread, count) =>
  eventually(async () => expect((await readThread(thread)).inbox).toHaveLength(count))

/** A model that echoes, but answers the message "Slow" only after `release()`. */
function slowModel(otherwise = echo) {
  let release
  const promise = new Promise((resolve) => (release = resolve))
  const slow = vi.fn(() => promise.then(() => said('Slowly.')))
  const runner = (request) => (request.items.at(-1).content === 'Slow' ? slow() : otherwise(request))
  return { runner, release, started: () => eventually(() => expect(slow).toHaveBeenCalled()) }
}

async function scheduledActivities(handle, name) {
  const { events } = await handle.fetchHistory()
  return events.filter((event) => event.activityTaskScheduledEventAttributes?.activityType.name === name).length
}

/** The length of each timer that a workflow has set, in seconds. */
async function timersOf(handle) {
  const { events } = await handle.fetchHistory()
  const lengths = events.flatMap((event) => event.timerStartedEventAttributes?.startToFireTimeout ?? [])
  return lengths.map(({ seconds, nanos }) => Number(seconds) + nanos / 1e9)
}

describe.concurrent('cancel()', () => {
  test('ends the running turn, and the messages that were queued before it still run', async (ctx) => {
    const model = slowModel()
    const { threads, thread, handle, startWorker } = setUp(ctx, createAgent({ runner: model.runner }), shortLease)
    await startWorker()
    const first = threads.run('t', 'Slow')
    await model.started()
    await threads.send('t', 'Next')
    const stopped = await threads.run('t', cancel())
    expect(stopped).toMatchObject({ status: 'stopped', reason: 'cancelled' })
    expect(await first).toEqual(stopped)
    await eventually(async () => expect(await endingsOf(thread)).toEqual(['cancelled', 'done']))
    await replay(await handle.fetchHistory())
  })

  test('waits for a turn that has not begun, and one that names a queued message ends only that', async (ctx) => {
    const model = slowModel()
    // The first turn cannot begin until the cancel has been offered in vain.
    const context = () =>
      eventually(async () => expect(await scheduledActivities(handle, 'offerPawlInput')).toBeGreaterThan(1))
    const { threads, thread, handle, startWorker } = setUp(ctx, createAgent({ runner: model.runner }), {
      ...shortLease,
      context,
    })
    await threads.send('t', 'Slow')
    await threads.send('t', cancel())
    await threads.send('t', 'Kept')
    await threads.send('t', 'Slow', { turnId: 'third' })
    await threads.send('t', cancel(), { turnId: 'third' })
    await startWorker()
    await threads.run('t', 'Last')
    expect(await endingsOf(thread)).toEqual(['cancelled', 'done', 'cancelled', 'done'])
  })

  test('that names a finished turn leaves the running one alone', async (ctx) => {
    const model = slowModel()
    const { threads, thread, handle, startWorker } = setUp(ctx, createAgent({ runner: model.runner }))
    await startWorker()
    const { turnId } = await threads.run('t', 'Hi')
    await threads.send('t', 'Slow')
    await model.started()
    await threads.send('t', cancel(), { turnId })
    await threads.send('t', 'Last')
    await eventually(async () => expect(await scheduledActivities(handle, 'offerPawlInput')).toBe(2))
    model.release()
    await eventually(async () => expect(await endingsOf(thread)).toEqual(['done', 'done', 'done']))
  })

  test('ends a paused turn and closes its requests, and does nothing to an empty thread', async (ctx) => {
    const { threads, thread, startWorker } = setUp(ctx, gated(mockRunner().enqueueToolCall('pay')).agent)
    await startWorker()
    await threads.run('t', cancel())
    await threads.run('t', 'Pay')
    expect(await threads.run('t', cancel())).toMatchObject({ reason: 'cancelled' })
    expect([await threads.pending('t'), await endingsOf(thread)]).toEqual([[], ['cancelled']])
  })
})

describe.concurrent('while a turn runs', () => {
  test("messages that steer join it in order, and their callers get that turn's result", async (ctx) => {
    const model = slowModel()
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: model.runner }), { whileBusy: 'steer' })
    await startWorker()
    await threads.send('t', 'Slow', { turnId: 'host' })
    await threads.send('t', 'Apart', { whileBusy: 'wait' })
    await threads.send('t', 'One')
    const second = threads.run('t', 'Two')
    await inboxHolds(thread, 2)
    model.release()
    expect(await second).toMatchObject({ turnId: 'host', text: 'Re: Two' })
    const { items } = await readThread(thread)
    expect(items.map(({ content }) => content)).toEqual([
      'Slow',
      'Slowly.',
      'One',
      'Two',
      'Re: Two',
      'Apart',
      'Re: Apart',
    ])
  })

  test("'refuse' rejects a new message at once, whoever holds the thread, but not a repeat", async (ctx) => {
    const [inside, outside] = [slowModel(), slowModel()]
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: inside.runner }))
    const refuse = { whileBusy: 'refuse' }
    await startWorker()
    await threads.send('t', 'Slow', { turnId: 'first', ...refuse })
    await threads.send('t', 'Slow', { turnId: 'first', ...refuse })
    await inside.started()
    const repeat = threads.run('t', 'Slow', { turnId: 'first', ...refuse })
    await expect(threads.run('t', 'No', refuse)).rejects.toMatchObject({ code: 'thread_busy' })
    inside.release()
    expect((await repeat).text).toBe('Slowly.')

    const elsewhere = run(createAgent({ runner: outside.runner }), 'Slow', { thread })
    await outside.started()
    await expect(threads.run('t', 'No', refuse)).rejects.toMatchObject({ code: 'thread_busy' })
    outside.release()
    await elsewhere
    expect(await inputsOf(thread)).toEqual(['Slow', 'Slow'])
  })

  test('a kept request outlasts a message, and an amended approval of it reaches that turn', async (ctx) => {
    const model = slowModel(mockRunner().enqueueToolCall('pay', { amount: 40 }).enqueueResponse({ content: 'Paid.' }))
    const { agent, execute } = gated(model.runner, { parameters: v.object({ amount: v.number() }) })
    const { threads, thread, startWorker } = setUp(ctx, agent)
    await startWorker()
    const { pending } = await threads.run('t', 'Pay')
    await threads.send('t', 'Slow', { turnId: 'chat', whilePaused: 'keep' })
    await model.started()
    const approved = threads.run('t', approve(pending[0].id, { input: { amount: 25 } }))
    await eventually(async () => expect((await readThread(thread)).pending).toEqual([]))
    model.release()
    expect(await approved).toMatchObject({ turnId: 'chat', text: 'Paid.' })
    expect(execute.mock.calls.map(([input]) => input)).toEqual([{ amount: 25 }])
  })

  test('a decision does not overtake an earlier message that cancels its request', async (ctx) => {
    const { agent, execute } = gated(mockRunner().enqueueToolCall('pay').enqueueResponse({ content: 'Dropped.' }))
    const context = () => eventually(async () => expect(await scheduledActivities(handle, 'offerPawlInput')).toBe(2))
    const { threads, thread, handle, startWorker } = setUp(ctx, agent, { context, whilePaused: 'cancel' })
    const { pending } = await run(agent, 'Pay', { thread })
    await threads.send('t', 'Never mind')
    await threads.send('t', approve(pending[0].id))
    await startWorker()
    await threads.run('t', resume())
    expect(await endingsOf(thread)).toEqual(['cancelled', 'done'])
    expect(execute).not.toHaveBeenCalled()
  })
})

test.concurrent('regenerate() and rewind() each make one turn, though their activity is tried twice', async (ctx) => {
  const runner = mockRunner().enqueueResponse({ content: 'First.' })
  for (const content of ['Second.', 'Third.']) {
    runner
      .enqueueError(new RunnerError('Overloaded', { retryable: true, retryAfterMs: 20 }))
      .enqueueResponse({ content })
  }
  const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner }))
  await startWorker()
  const { turnId } = await threads.run('t', 'Hi')
  expect((await threads.run('t', regenerate())).text).toBe('Second.')
  await threads.run('t', [rewind(turnId), user('Edited')])
  const { items, turns } = await readThread(thread)
  expect([items.map(({ content }) => content), turns.length]).toEqual([['Edited', 'Third.'], 3])
})

describe.concurrent('the workflow wakes a thread', () => {
  test('for each message that send() left in it, even after one of them fails', async (ctx) => {
    const runner = (request) =>
      request.items.at(-1).content === 'Bad' ? Promise.reject(new RunnerError('No')) : echo(request)
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner }))
    for (const message of ['One', 'Bad', 'Two']) await send(thread, message)
    await startWorker()
    await threads.send('t', resume())
    await eventually(async () => expect(await endingsOf(thread)).toEqual(['done', 'cancelled', 'done']))
  })

  test('and a shutdown in the middle of one such message does not drop it for the next', async (ctx) => {
    const model = slowModel()
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: model.runner }))
    for (const message of ['Slow', 'Next']) await send(thread, message)
    const stop = await startWorker()
    await threads.send('t', resume())
    await model.started()
    await stop()
    model.release()
    await startWorker()
    await eventually(async () => expect(await inputsOf(thread)).toEqual(['Slow', 'Next']))
    await reaches(thread, 'done')
    expect(await endingsOf(thread)).toEqual(['done', 'done'])
  })

  test('when the approval of a background call expires', async (ctx) => {
    const runner = mockRunner().enqueueToolCall('pay')
    runner.enqueueResponse({ content: 'Asked.' }).enqueueResponse({ content: 'Too late.' })
    const { threads, thread, startWorker } = setUp(ctx, gated(runner, { background: true, approvalTtlMs: 3000 }).agent)
    await startWorker()
    await threads.send('t', 'Pay')
    await eventually(async () => expect((await readThread(thread)).items.at(-1)?.content).toBe('Too late.'))
    expect(runner.requests[2].items.at(-1).code).toBe('expired')
  })

  test('when a background call that met a passing error has waited out its backoff', async (ctx) => {
    const overloaded = new RunnerError('Overloaded', { retryable: true })
    const child = createAgent({
      name: 'clerk',
      runner: mockRunner().enqueueError(overloaded).enqueueResponse({ content: 'Filed.' }),
    })
    const clerk = asTool(child, { approval: true, background: true, onError: 'interrupt' })
    const runner = mockRunner().enqueueToolCall('clerk', { input: 'File it' })
    runner.enqueueResponse({ content: 'Asked.' }).enqueueResponse({ content: 'It is filed.' })
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner, tools: [clerk] }))
    await startWorker()
    const { pending } = await threads.run('t', 'File')
    expect(await threads.run('t', approve(pending[0].id))).toMatchObject({ status: 'stopped', reason: 'pending' })
    await eventually(async () => expect((await readThread(thread)).items.at(-1).content).toBe('It is filed.'))
  })

  test('when a sleep is over, however long it is and though a message comes meanwhile', async (ctx) => {
    const nap = (name, ms) =>
      durableTool({ name, execute: (_input, { sleep }) => sleep('nap', ms).then(() => 'Awake.') })
    const runner = mockRunner()
      .enqueueToolCall('short')
      .enqueueToolCall('long')
      .enqueueResponse({ content: 'Still asleep.' })
    const twoDays = 48 * 3600
    const agent = createAgent({ runner, tools: [nap('short', 2000), nap('long', twoDays * 1000)] })
    const { threads, handle, startWorker } = setUp(ctx, agent, { whilePaused: 'keep' })
    const longTimers = async () => (await timersOf(handle)).filter((seconds) => Math.abs(seconds - twoDays) < 300)
    await startWorker()
    expect(await threads.run('t', 'Sleep')).toMatchObject({
      status: 'paused',
      reason: 'sleep',
      wakeAt: expect.any(Number),
    })
    await eventually(async () => expect(await longTimers()).toHaveLength(1))
    expect(runner.requests[1].items.at(-1).output).toBe('Awake.')
    expect((await threads.run('t', 'Hello?')).text).toBe('Still asleep.')
    await eventually(async () => expect(await longTimers()).toHaveLength(2))
  })

  test('less and less often while its wakes fail', async (ctx) => {
    const { agent } = gated(mockRunner().enqueueToolCall('pay'))
    const { threads, thread, handle, startWorker } = setUp(ctx, agent, { whilePaused: 'refuse' })
    await run(agent, 'Pay', { thread })
    await send(thread, 'Refused')
    await startWorker()
    await threads.send('t', resume())
    await eventually(async () => expect((await timersOf(handle)).slice(0, 3)).toEqual([0.05, 0.1, 0.2]))
  })

  test('but not one whose turn was aborted after the timer was set', async (ctx) => {
    const { agent } = gated(mockRunner().enqueueToolCall('pay'), { approvalTtlMs: 3000 })
    const context = vi.fn()
    const { threads, thread, handle, startWorker } = setUp(ctx, agent, { context })
    const stop = await startWorker()
    await threads.run('t', 'Pay')
    await stop()
    const controller = new AbortController()
    const runner = () => (controller.abort(), new Promise(() => {}))
    await expect(
      run(createAgent({ runner }), 'Other', { thread, signal: controller.signal, whilePaused: 'cancel' }),
    ).rejects.toThrow('aborted')
    await startWorker()
    await eventually(async () => expect(await threads.pending('t')).toEqual([]))
    expect(await scheduledActivities(handle, 'runPawlTurn')).toBe(2)
    expect(context).toHaveBeenCalledOnce()
    await reaches(thread, 'interrupted')
  })

  test('but not one whose turn has used up maxAttempts', async (ctx) => {
    const runner = () => Promise.reject(new RunnerError('Overloaded', { retryable: true }))
    const { threads, handle, startWorker } = setUp(ctx, createAgent({ runner }), { maxAttempts: 1 })
    await startWorker()
    await expect(threads.run('t', 'Hi')).rejects.toThrow('Overloaded')
    // The only timer is the one that ends an idle workflow.
    await eventually(async () => expect(await timersOf(handle)).toEqual([60]))
  })
})
