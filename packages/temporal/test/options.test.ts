import { createAgent, memoryThread } from 'pawl'
import { temporalThreads, turnActivities } from 'pawl/temporal'
import { mockRunner } from 'pawl/testing'
import { expect, test, vi } from 'vitest'

const agent = createAgent({ runner: mockRunner() })
const thread = () => memoryThread()
const client = { workflow: { signalWithStart: vi.fn() } }

test.each([
  ['"thread"', () => turnActivities(agent, { thread: memoryThread() })],
  ['either "store" or "thread"', () => turnActivities(agent, {})],
  ['not both', () => turnActivities(agent, { thread, context() {}, contextFor() {} })],
  ['"deadline" is not an option', () => turnActivities(agent, { thread, deadline: 1 })],
  ['"maxAttempts"', () => turnActivities(agent, { thread, maxAttempts: 0 })],
  ['"whileBusy"', () => turnActivities(agent, { thread, whileBusy: 'queue' })],
  ['"agent', () => turnActivities({ thread })],
  ['"client', () => temporalThreads({}, { taskQueue: 'q' })],
  ['"taskQueue" is missing', () => temporalThreads(client, {})],
  ['"timeLimitMs"', () => temporalThreads(client, { taskQueue: 'q', timeLimitMs: '1m' })],
])('a bad setting is refused when it is given: %s', (message, create) => {
  expect(create).toThrow(message)
})

test('a thread id that Temporal could confuse with another, an unknown option or an oversized input is never sent', async () => {
  const threads = temporalThreads(client, { taskQueue: 'q' })
  await expect(threads.send('\ud800', 'Hi')).rejects.toThrow('"threadId" must be well-formed')
  await expect(threads.run('t', 'Hi', { context: {} })).rejects.toThrow('is not an option')
  await expect(threads.send('t', 'Hi', { whilePaused: 'wait' })).rejects.toThrow('whilePaused')
  for (const scope of [undefined, { user: undefined }])
    await expect(threads.send('t', 'Hi', { scope })).rejects.toThrow('scope')
  await expect(threads.send('t', 'é'.repeat(800_000))).rejects.toThrow('over 1500000 bytes')
  expect(client.workflow.signalWithStart).not.toHaveBeenCalled()
})

test('no two pairs of a task queue and a thread share a workflow', async () => {
  const signalWithStart = vi.fn()
  await temporalThreads({ workflow: { signalWithStart } }, { taskQueue: 'a/b' }).send('c', 'Hi')
  await temporalThreads({ workflow: { signalWithStart } }, { taskQueue: 'a' }).send('b/c', 'Hi')
  expect(signalWithStart.mock.calls.map(([, { workflowId }]) => workflowId)).toEqual(['pawl/a%2Fb/c', 'pawl/a/b/c'])
})
