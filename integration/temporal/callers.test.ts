import Database from 'better-sqlite3'
import { approve, cancel, createAgent, durableTool, readThread, RunnerError } from 'pawl'
import { guard } from 'pawl/plugins'
import { sqlite } from 'pawl/storage'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test, vi } from 'vitest'
import { echo, eventually, gated, inputsOf, said, useTemporal } from './set-up.ts'

const { setUp } = useTemporal()

/** A model that echoes, but answers its first request only after `gate.release()`. */
function heldModel() {
  const gate = {}
  const runner = vi.fn(echo)
  runner.mockImplementationOnce(() => new Promise((resolve) => (gate.release = () => resolve(said('Slowly.')))))
  return { runner, gate, started: () => eventually(() => expect(runner).toHaveBeenCalled()) }
}

describe.concurrent('on Temporal', () => {
  test.for([
    ['context', (threadId) => `any in ${threadId}`, 'any in t'],
    ['contextFor', (caller, { threadId }) => `${caller} in ${threadId}`, 'u1 in t'],
  ])("with %s, a call that a manager approves runs as its own caller's", async ([option, make, expected], ctx) => {
    const runner = mockRunner().enqueueToolCall('pay').enqueueResponse({ content: 'Wait.' })
    const { agent, execute } = gated(runner.enqueueResponse({ content: 'Paid.' }))
    const { threads, thread, startWorker } = setUp(ctx, agent, { [option]: make })
    await startWorker()
    const { pending } = await threads.run('t', 'Pay', { caller: 'u1' })
    await threads.run('t', 'Hello', { caller: 'u2' })
    expect((await threads.run('t', approve(pending[0].id), { caller: 'm7' })).text).toBe('Paid.')
    expect(execute.mock.calls.map(([, { caller, context }]) => [caller, context])).toEqual([['u1', expected]])
    expect((await readThread(thread)).turns.map(({ caller }) => caller)).toEqual(['u1', 'u2', 'u1'])
    expect(JSON.stringify(await thread.read())).toContain('"by":"m7"')
  })

  test("a contextFor that throws fails only that caller's message", async (ctx) => {
    const contextFor = (caller) => (caller === 'gone' ? Promise.reject(new Error('No such user')) : caller)
    const { threads, startWorker } = setUp(ctx, createAgent({ runner: echo }), { contextFor })
    await startWorker()
    await expect(threads.run('t', 'Hi', { caller: 'gone' })).rejects.toThrow('No such user')
    expect((await threads.run('t', 'Hello', { caller: 'u1' })).text).toBe('Re: Hello')
  })

  test("a message steers only its own caller's turn, and is checked before it is stored", async (ctx) => {
    const { runner, started, gate } = heldModel()
    const agent = createAgent({ runner, plugins: [guard({ input: (text) => text.replace('4242', '[card]') })] })
    const { threads, thread, startWorker } = setUp(ctx, agent, { whileBusy: 'steer', contextFor: (caller) => caller })
    await startWorker()
    await threads.send('t', 'Slow', { caller: 'm7', turnId: 'host' })
    await started()
    const [other, own] = [threads.run('t', 'Mine', { caller: 'u1' }), threads.run('t', 'Card 4242', { caller: 'm7' })]
    await eventually(async () => expect((await readThread(thread)).inbox).toHaveLength(2))
    gate.release()
    expect(await own).toMatchObject({ turnId: 'host', text: 'Re: Card [card]' })
    expect((await other).text).toBe('Re: Mine')
    expect(await inputsOf(thread)).toEqual(['Slow', 'Mine'])
    expect(JSON.stringify(await thread.read())).not.toContain('Card 4242')
  })

  test("an input with another's scope can neither steer, stop nor follow a turn", async (ctx) => {
    const { runner, started, gate } = heldModel()
    const store = sqlite(new Database(':memory:'))
    const { threads, startWorker } = setUp(ctx, createAgent({ runner }), { thread: undefined, store })
    const [ann, bob] = ['ann', 'bob'].map((user) => ({ caller: user, scope: { user } }))
    await startWorker()
    const first = threads.run('t', 'Slow', ann)
    await started()
    const inputs = [
      ['Hi', { ...bob, whileBusy: 'steer' }],
      [cancel(), bob],
      ['Hi', bob],
    ]
    for (const [input, options] of inputs) await threads.send('t', input, options)
    gate.release()
    expect((await first).text).toBe('Slowly.')
    for (const input of ['Hi', cancel()])
      await expect(threads.run('t', input, bob)).rejects.toMatchObject({ code: 'forbidden' })
    expect(await inputsOf(store.scope(ann.scope).thread('t'))).toEqual(['Slow'])
  })

  test("pending gives a scope its own thread's requests, and no other's", async (ctx) => {
    const { agent } = gated(mockRunner().enqueueToolCall('pay'))
    const { threads, startWorker } = setUp(ctx, agent, { thread: undefined, store: sqlite(new Database(':memory:')) })
    await startWorker()
    const { pending } = await threads.run('t', 'Pay', { scope: { tenant: 'acme', user: 'ann' } })
    expect(await threads.pending('t', { scope: { tenant: 'acme' } })).toEqual(pending)
    expect(await threads.pending('unused', { scope: { tenant: 'acme' } })).toEqual([])
    await expect(threads.pending('t', { scope: { user: 'bob' } })).rejects.toMatchObject({ code: 'forbidden' })
    for (const scope of [undefined, {}, { user: undefined }])
      await expect(threads.pending('t', { scope })).rejects.toMatchObject({ code: 'config' })
  })

  test.for([1, 2])("a turn that uses up %i attempts holds up nobody else's sleep", async (maxAttempts, ctx) => {
    const failing = vi.fn(() => Promise.reject(new RunnerError('Overloaded', { retryable: true })))
    const pay = vi.fn()
    const later = durableTool({
      name: 'later',
      background: true,
      execute: (_input, { sleep, step }) => sleep('wait', 8000).then(() => step('pay', pay)),
    })
    const script = mockRunner().enqueueToolCall('later')
    for (const content of ['Soon.', 'Paid.']) script.enqueueResponse({ content })
    const runner = (request) => (request.items.at(-1).content === 'Fail' ? failing() : script(request))
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner, tools: [later] }), { maxAttempts })
    await startWorker()
    await threads.run('t', 'Pay later', { caller: 'u1' })
    await expect(threads.run('t', 'Fail', { caller: 'u2' })).rejects.toThrow('Overloaded')
    await eventually(async () => expect((await readThread(thread)).items.at(-1).content).toBe('Paid.'))
    expect([pay.mock.calls.length, failing.mock.calls.length]).toEqual([1, maxAttempts])
  })

  test('a worker with no store refuses a scope, and does not ignore it', async (ctx) => {
    const { threads, thread, startWorker } = setUp(ctx, createAgent({ runner: echo }))
    await startWorker()
    await expect(threads.run('t', 'Hi', { scope: { user: 'ann' } })).rejects.toMatchObject({ code: 'config' })
    expect(await thread.read()).toEqual([])
  })
})
