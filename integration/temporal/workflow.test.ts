import { setTimeout as sleep } from 'node:timers/promises'
import { approve, createAgent, deny, readThread, resume, run, RunnerError, tool } from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { echo, eventually, gated, inputsOf, said, useTemporal } from './set-up.ts'

const { setUp } = useTemporal('limit.historyCount.suggestContinueAsNew=80')

/** Adds to a workflow's history until it has continued as new. */
async function continueAsNew(threads, handle) {
  const first = await handle.describe()
  for (let sent = 0; (await handle.describe()).runId === first.runId; sent++) {
    expect(sent).toBeLessThan(30)
    await threads.run('t', resume())
  }
}

describe.concurrent('a thread on Temporal', () => {
  test('lists what is pending, survives bad decisions, and runs an approved call once', async (ctx) => {
    const { agent, execute } = gated(mockRunner().enqueueToolCall('pay').enqueueResponse({ content: 'Paid.' }))
    const { threads, handle, startWorker } = setUp(ctx, agent, { context: async (id) => `context of ${id}` })
    await startWorker()
    expect(await threads.pending('t')).toEqual([])
    const { pending, status } = await threads.run('t', 'Pay')
    expect([status, pending.length]).toEqual(['paused', 1])

    await expect(threads.run('t', approve('invented'))).rejects.toMatchObject({ code: 'decision' })
    await expect(threads.run('t', { type: 'nonsense' })).rejects.toMatchObject({ code: 'config' })
    await handle.signal('send')
    await handle.signal('send', 7)
    expect(await threads.pending('t')).toEqual(pending)

    const reports = await Promise.all([1, 2].map(() => threads.run('t', approve(pending[0].id))))
    expect(reports).toMatchObject([{ status: 'done', output: 'Paid.' }, { output: 'Paid.' }])
    await expect(threads.run('t', deny(pending[0].id))).rejects.toThrow('already decided otherwise')
    expect(execute.mock.results).toMatchObject([{ value: 'context of t' }])
    expect(await threads.pending('t')).toEqual([])
  })

  test('a repeated turnId adds no turn, and does not hide what a later turn waits for', async (ctx) => {
    const { agent } = gated(mockRunner().enqueueResponse({ content: 'Hello.' }).enqueueToolCall('pay'))
    const { threads, thread, startWorker } = setUp(ctx, agent, { whilePaused: 'refuse' })
    await startWorker()
    await threads.send('t', 'Hi', { turnId: 'one' })
    await threads.send('t', 'Pay')
    expect(await threads.run('t', 'Hi', { turnId: 'one' })).toMatchObject({ text: 'Hello.', pending: [] })
    expect(await threads.pending('t')).toHaveLength(1)
    await expect(threads.run('t', 'Other', { turnId: 'one' })).rejects.toMatchObject({ code: 'turn_conflict' })
    await expect(threads.run('t', 'Other')).rejects.toMatchObject({ code: 'thread_paused' })
    expect(await inputsOf(thread)).toEqual(['Hi', 'Pay'])
  })

  test('messages sent while no worker is up run once each and in order, across continue-as-new', async (ctx) => {
    const { threads, thread, handle, startWorker } = setUp(ctx, createAgent({ runner: echo }))
    const messages = Array.from({ length: 25 }, (_, index) => `m${index}`)
    for (const message of messages) await threads.send('t', message)
    const first = await handle.describe()
    await startWorker()
    expect((await threads.run('t', 'last')).text).toBe('Re: last')
    expect(await inputsOf(thread)).toEqual([...messages, 'last'])
    expect((await handle.describe()).runId).not.toBe(first.runId)
  })

  test('what is pending outlasts continue-as-new', async (ctx) => {
    const { threads, handle, startWorker } = setUp(ctx, gated(mockRunner().enqueueToolCall('pay')).agent)
    await startWorker()
    const { pending } = await threads.run('t', 'Pay')
    await continueAsNew(threads, handle)
    expect(await threads.pending('t')).toEqual(pending)
  })

  test('a turn goes on after each deadline pause, before the next message, and repeats no call', async (ctx) => {
    const keys = []
    const execute = (_input, { idempotencyKey }) => sleep(1200, keys.push(idempotencyKey))
    const slow = tool({ name: 'slow', parameters: v.object({}), timeoutMs: 5900, sequential: true, execute })
    const runner = mockRunner().enqueueToolCalls(Array(3).fill({ name: 'slow' }))
    runner.enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    const reasons = []
    const onEvent = (event) => event.type === 'turn.end' && reasons.push(event.result.reason)
    const agent = createAgent({ runner, tools: [slow] })
    const { threads, thread, startWorker } = setUp(ctx, agent, { onEvent }, { timeLimitMs: 8000 })
    await startWorker()
    await threads.send('t', 'Work')
    expect((await threads.run('t', 'Next')).text).toBe('Two.')
    expect(reasons.slice(0, 2)).toEqual(['deadline', 'deadline'])
    expect((await readThread(thread)).turns.map(({ status }) => status)).toEqual(['done', 'done'])
    expect([keys.length, new Set(keys).size]).toEqual([3, 3])
  })

  test('heartbeats keep a turn that outlasts the heartbeat timeout in its first attempt', async (ctx) => {
    const agent = createAgent({ runner: () => sleep(9000, said('Late.')) })
    const context = vi.fn()
    const { threads, startWorker } = setUp(ctx, agent, { context }, { heartbeatTimeoutMs: 6000 })
    await startWorker()
    expect((await threads.run('t', 'Hi')).text).toBe('Late.')
    expect(context).toHaveBeenCalledOnce()
  })

  test('a busy thread is waited for, without using up attempts or waiting out the lease', async (ctx) => {
    const context = vi.fn()
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: echo }), { context, maxAttempts: 1 })
    const runner = () => eventually(() => (expect(context).toHaveBeenCalledTimes(2), said('Outside.')))
    const outside = run(createAgent({ runner }), 'First', { thread, leaseMs: 3_600_000 })
    await startWorker()
    expect((await threads.run('t', 'Second')).text).toBe('Re: Second')
    expect((await outside).status).toBe('done')
  })

  test('a passing model failure is tried again up to maxAttempts, and a lasting one is not', async (ctx) => {
    const overloaded = () => new RunnerError('Overloaded', { retryable: true, retryAfterMs: 20 })
    const runner = mockRunner().enqueueError(overloaded()).enqueueResponse({ content: 'One.' })
    runner.enqueueError(overloaded()).enqueueError(overloaded())
    runner.enqueueError(new RunnerError('Bad key')).enqueueResponse({ content: 'Two.' })
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner }), { maxAttempts: 2 })
    await startWorker()
    expect((await threads.run('t', 'A')).text).toBe('One.')
    await expect(threads.run('t', 'B')).rejects.toMatchObject({ code: 'runner', message: 'Overloaded' })
    await expect(threads.run('t', resume())).rejects.toMatchObject({ code: 'runner', message: 'Bad key' })
    expect((await threads.run('t', resume())).text).toBe('Two.')
    expect(await inputsOf(thread)).toEqual(['A', 'B'])
  })

  test('a request is no longer pending when its turn fails after the decision', async (ctx) => {
    const { agent } = gated(mockRunner().enqueueToolCall('pay').enqueueError(new RunnerError('Bad key')))
    const { threads, startWorker } = setUp(ctx, agent)
    await startWorker()
    const { pending } = await threads.run('t', 'Pay')
    await expect(threads.run('t', approve(pending[0].id))).rejects.toThrow('Bad key')
    expect(await threads.pending('t')).toEqual([])
  })

  test('a message outlasts a store that is down past maxAttempts, but a damaged thread fails at once', async (ctx) => {
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: echo }), { maxAttempts: 1 })
    const read = vi.spyOn(thread, 'read').mockRejectedValueOnce(new Error('down'))
    await startWorker()
    expect((await threads.run('t', 'Hi')).text).toBe('Re: Hi')
    read.mockResolvedValue([{ v: 1, type: 'junk' }])
    await expect(threads.run('t', 'Again')).rejects.toMatchObject({ code: 'storage' })
  })

  test('a message or a response that is too large for the store fails at once, and the next message runs', async (ctx) => {
    const huge = 'x'.repeat(20_000)
    const runner = vi.fn(async ({ items }) => said(items.at(-1).content === 'Long' ? huge : 'Short.'))
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner }), { maxAttempts: 2 })
    thread.maxEntryBytes = 10_000
    await startWorker()
    await expect(threads.run('t', 'Long')).rejects.toMatchObject({ code: 'storage' })
    expect(runner).toHaveBeenCalledOnce()
    await expect(threads.run('t', huge)).rejects.toMatchObject({ code: 'storage' })
    expect((await threads.run('t', 'Next')).text).toBe('Short.')
  })

  test('60 MB of messages that wait for a worker, and then for a busy thread, are all answered in order', async (ctx) => {
    const context = vi.fn()
    const runner = async ({ items }) => said(`${items.at(-1).content.length}`)
    const { threads, thread, handle, startWorker, openHolders } = setUp(ctx, createAgent({ runner }), { context })
    const slow = () => eventually(() => (expect(context).toHaveBeenCalledTimes(2), said('Outside.')))
    const lengths = Array.from({ length: 43 }, (_, at) => 1_400_000 + at)
    for (const length of lengths) await threads.send('t', 'x'.repeat(length))
    const outside = run(createAgent({ runner: slow }), 'First', { thread })
    await startWorker()
    await outside
    const historySizes = [(await handle.describe()).historySize]
    expect((await threads.run('t', 'y'.repeat(5000))).text).toBe('5000')
    expect((await inputsOf(thread)).map(({ length }) => length)).toEqual([5, ...lengths, 5000])
    expect(Math.max(...historySizes, (await handle.describe()).historySize)).toBeLessThan(500_000)
    await eventually(async () => expect(await openHolders()).toEqual([]))
  })

  test('requests too large to hand over neither stop continue-as-new nor are forgotten', async (ctx) => {
    const runner = mockRunner().enqueueToolCall('pay', { note: 'x'.repeat(600_000) })
    const { agent } = gated(runner, { parameters: v.object({ note: v.string() }) })
    const { threads, handle, startWorker } = setUp(ctx, agent)
    await startWorker()
    const { pending } = await threads.run('t', 'Pay')
    await continueAsNew(threads, handle)
    await eventually(async () => expect((await threads.pending('t')).map(({ id }) => id)).toEqual([pending[0].id]))
  })

  test('an answer too large for Temporal stays in the thread, and does not block the next message', async (ctx) => {
    const runner = mockRunner()
      .enqueueResponse({ content: 'x'.repeat(2_200_000) })
      .enqueueResponse({ content: 'Short.' })
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner }))
    await startWorker()
    await expect(threads.run('t', 'Long')).rejects.toMatchObject({ code: 'too_large' })
    expect((await readThread(thread)).status).toBe('done')
    expect((await threads.run('t', 'Next')).text).toBe('Short.')
  })

  test('a turn goes on after a deadline pause whose text is too large for Temporal', async (ctx) => {
    const call = { type: 'tool_call', id: 'c', name: 'look', arguments: '{}' }
    const responses = [{ items: [...said('x'.repeat(1_600_000)).items, call] }, new Promise(() => {})]
    const runner = async () => responses.shift() ?? said('Done.')
    const agent = createAgent({ runner, tools: [tool({ name: 'look', idempotent: true, execute: () => 1 })] })
    const { threads, startWorker } = setUp(ctx, agent, {}, { timeLimitMs: 5000 })
    await startWorker()
    expect((await threads.run('t', 'Long')).text).toBe('Done.')
  })

  test('a turn is woken when its approval expires', async (ctx) => {
    const runner = mockRunner().enqueueToolCall('pay').enqueueResponse({ content: 'Too late.' })
    const { threads, thread, startWorker } = setUp(ctx, gated(runner, { approvalTtlMs: 3000 }).agent)
    await startWorker()
    await threads.send('t', 'Pay')
    await eventually(async () => expect((await readThread(thread)).status).toBe('done'))
    expect(runner.requests[1].items.at(-1).code).toBe('expired')
  })

  test('a worker that shuts down frees the thread for the next, and cancelling the workflow aborts the turn', async (ctx) => {
    const runner = vi.fn(() => new Promise(() => {}))
    const { threads, thread, handle, startWorker } = setUp(
      ctx,
      createAgent({ runner }),
      { leaseMs: 3_600_000 },
      { heartbeatTimeoutMs: 6000 },
    )
    const stop = await startWorker()
    await threads.send('t', 'Hi')
    await eventually(() => expect(runner).toHaveBeenCalledTimes(1))
    await stop()
    await startWorker()
    await eventually(() => expect(runner).toHaveBeenCalledTimes(2))
    await handle.cancel()
    await eventually(async () => expect((await readThread(thread)).status).toBe('interrupted'))
    await eventually(async () => expect((await handle.describe()).status.name).toBe('CANCELLED'))
    runner.mockImplementation(echo)
    expect((await threads.run('t', resume())).text).toBe('Re: Hi')
  })
})
