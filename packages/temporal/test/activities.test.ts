import { asyncLocalStorage } from '@temporalio/activity'
import { createAgent, memoryThread, readThread, resume, run, send, StorageError } from 'pawl'
import { turnActivities } from 'pawl/temporal'
import { mockRunner } from 'pawl/testing'
import { expect, test, vi } from 'vitest'

const said = (content) => ({ items: [{ type: 'message', role: 'assistant', content }] })
const agent = createAgent({ runner: async () => said('Hi') })

/** Calls the activity as a worker would, with no Temporal server. */
function perform(options, job = {}, runs = agent) {
  const activity = { info: { attempt: 1 }, cancellationSignal: new AbortController().signal, heartbeat() {} }
  const input = { id: 'm', threadId: 't', input: 'Hello', timeLimitMs: 3_600_000, ...job }
  return asyncLocalStorage.run(activity, () => turnActivities(runs, options).runPawlTurn(input))
}

test.each([
  ["a store's own StorageError is final", new StorageError('The item is too large.'), true],
  ['an outage of the store is tried again', new Error('The connection was refused.'), false],
])('%s', async (_what, error, nonRetryable) => {
  const thread = () => ({ ...memoryThread(), append: () => Promise.reject(error) })
  await expect(perform({ thread })).rejects.toMatchObject({ type: 'StorageError', nonRetryable })
})

test.each([
  [undefined, 0],
  ['wait', 0],
  ['steer', 1],
])('with whileBusy %s, an activity never waits for another run', async (whileBusy, steering) => {
  const thread = memoryThread()
  let release
  const runner = vi.fn(mockRunner().enqueueResponse({ content: 'Steered.' }))
  runner.mockImplementationOnce(() => new Promise((resolve) => (release = resolve)))
  const other = run(createAgent({ runner }), 'First', { thread })
  await vi.waitFor(() => expect(runner).toHaveBeenCalled())
  const attempt = () => perform({ thread: () => thread, whileBusy })
  for (const _ of [1, 2]) expect(await attempt()).toEqual({ busyMs: expect.any(Number) })
  expect((await readThread(thread)).inbox).toHaveLength(steering)
  release(said('Slowly.'))
  await other
  expect((await attempt()).report.text).toBe(steering ? 'Steered.' : 'Hi')
})

test('a wake does not undo an abort that comes while it makes its context', async () => {
  const thread = memoryThread()
  await send(thread, 'Hello')
  async function context() {
    const controller = new AbortController()
    const runner = () => (controller.abort(), new Promise(() => {}))
    await run(createAgent({ runner }), resume(), { thread, signal: controller.signal }).catch(() => {})
  }
  await perform({ thread: () => thread, context }, { input: resume(), isWake: true }).catch(() => {})
  expect((await readThread(thread)).status).toBe('interrupted')
})
