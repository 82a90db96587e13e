import {
  approve,
  ConfigError,
  createAgent,
  memoryThread,
  readThread,
  record,
  regenerate,
  resume,
  run,
  send,
  stream,
  TurnConflictError,
  user,
} from 'pawl'
import * as v from 'valibot'
import { expect, test } from 'vitest'
import { call, collect, deferred, rejection, reopen, say, scripted, spyTool, tick } from '../support.ts'

const reply = say('A person here. It ships today.')
const texts = async (thread) => (await readThread(await reopen(thread))).items.map(({ content }) => content)

test('it makes a finished turn with no model call, which the next turn is shown', async () => {
  const runner = scripted()
  const agent = createAgent({ runner })
  const { thread, ...result } = await run(agent, record(['Where is it?', reply]))
  expect([result, runner.requests]).toMatchObject([{ status: 'done', iterations: 0, items: [] }, []])
  const view = await readThread(await reopen(thread))
  expect([view.dueAt, view.turns]).toMatchObject([
    undefined,
    [{ status: 'done', recorded: true, input: [user('Where is it?'), reply] }],
  ])
  await run(agent, 'Thanks.', { thread })
  expect(runner.requests[0].items).toEqual([user('Where is it?'), reply, user('Thanks.')])
})

test('it streams as an empty turn, also for an agent with a typed answer', async () => {
  const events = await collect(stream(createAgent({ runner: scripted(), output: v.number() }), record(reply)))
  expect(events).toMatchObject([{ type: 'turn.start' }, { type: 'turn.end', result: { status: 'done' } }])
})

test.each(['keep', 'cancel', 'refuse'])('it cancels no request, under whilePaused: %s', async (whilePaused) => {
  const refund = spyTool('refund', { approval: true })
  const agent = createAgent({ runner: scripted(call('refund')), tools: [refund] })
  const { thread, pending } = await run(agent, 'Refund me.')
  expect((await run(agent, record(reply), { thread, whilePaused })).pending).toMatchObject([{ id: pending[0].id }])
  await run(agent, approve(pending[0].id), { thread })
  expect(refund.execute).toHaveBeenCalledOnce()
})

test('its calls never run, and one with no result gets a failed one', async () => {
  const refund = spyTool('refund')
  const agent = createAgent({ runner: scripted(), tools: [refund] })
  const { thread } = await run(agent, record(['Refund me.', call('refund')]))
  await run(agent, resume(), { thread })
  expect((await readThread(thread)).items.at(-1)).toMatchObject({ toolName: 'refund', ok: false })
  expect(refund.execute).not.toHaveBeenCalled()
})

test('with a turnId it is stored once', async () => {
  const [agent, options] = [createAgent({ runner: scripted() }), { thread: memoryThread(), turnId: 'import' }]
  await Promise.all([1, 2].map(() => run(agent, record(reply), options)))
  await rejection(run(agent, reply, options), TurnConflictError)
  expect(await texts(options.thread)).toEqual([reply.content])
})

test('a sent one waits in the inbox until a run takes it', async () => {
  const thread = memoryThread()
  await send(thread, record(reply))
  expect((await readThread(thread)).inbox).toMatchObject([{ input: [record(reply)] }])
  const runner = scripted()
  await run(createAgent({ runner }), resume(), { thread })
  expect([await texts(thread), runner.requests, (await readThread(thread)).inbox]).toEqual([[reply.content], [], []])
})

test('it waits for a running turn, and never steers it', async () => {
  const [thread, answered] = [memoryThread(), deferred()]
  const agent = createAgent({ runner: () => answered.promise })
  const running = run(agent, 'Hello.', { thread })
  await tick()
  const recording = run(agent, record(reply), { thread, whileBusy: 'steer' })
  await tick()
  answered.resolve({ items: [say('Hi.')] })
  await Promise.all([running, recording])
  expect(await texts(thread)).toEqual(['Hello.', 'Hi.', reply.content])
})

test("an input hook sees it only if it holds a user's words", async () => {
  const agent = createAgent({
    runner: scripted(),
    plugins: [{ name: 'shut', transformInput: () => ({ blocked: 'No.' }) }],
  })
  const results = await Promise.all([reply, 'Hello.'].map((item) => run(agent, record(item))))
  expect(results.map(({ reason }) => reason)).toEqual([undefined, 'blocked'])
})

test('its last answer can be regenerated', async () => {
  const agent = createAgent({ runner: scripted() })
  const { thread } = await run(agent, record(['Hello.', reply]))
  await run(agent, regenerate(), { thread })
  expect(await texts(thread)).toEqual(['Hello.', 'done'])
})

test('regenerating a recorded reply leaves the answer before it', async () => {
  const agent = createAgent({ runner: scripted() })
  const { thread } = await run(createAgent({ runner: scripted(say('First.')) }), 'Hello.')
  for (const input of [record(reply), regenerate(), regenerate()]) await run(agent, input, { thread })
  expect(await texts(thread)).toEqual(['Hello.', 'First.', 'done'])
})

test('a model is told that an answer was stopped, even one that was recorded or put back', async () => {
  const runner = scripted()
  const agent = createAgent({ runner })
  const { thread } = await run(agent, record(['Hello.', { ...say('One mom'), cutShort: true }]))
  await rejection(run(createAgent({ runner: () => Promise.reject(new Error('Down')) }), regenerate(), { thread }))
  await run(agent, 'Go on.', { thread })
  expect(runner.requests.at(-1).items[1].content).toBe('One mom\n\n[The user stopped this answer here.]')
})

test('it keeps what the user had read of an aborted answer', async () => {
  const [thread, controller] = [memoryThread(), new AbortController()]
  function runner({ emit }) {
    emit({ type: 'text.delta', delta: 'One mom' })
    return tick().then(() => (controller.abort(), new Promise(() => {})))
  }
  const agent = createAgent({ runner })
  await rejection(run(agent, 'Hello.', { thread, signal: controller.signal }))
  await run(agent, record(reply), { thread })
  expect(await texts(thread)).toEqual(['Hello.', 'One mom', reply.content])
})

test('an imported call has one id of its own, whether or not the thread is read from a checkpoint', async () => {
  const unloading = {
    name: 'unloading',
    wrapRunner: ({ items }, next, ctx) => (ctx.unload(items[2], 'A summary'), next()),
  }
  const runner = scripted()
  const agent = createAgent({ runner })
  const imported = record(['Look.', { type: 'tool_call', id: 'same', name: 'look', arguments: '{}' }])
  const { thread } = await run(agent, 'Hello.')
  await run(agent, imported, { thread })
  await run(createAgent({ runner, plugins: [unloading] }), 'More.', { thread })
  await run(agent, 'This turn begins with a checkpoint.', { thread })
  for (const turnId of ['again', 'again']) await run(agent, imported, { thread, turnId })
  await run(agent, 'And?', { thread })
  const idsIn = (items) => items.flatMap(({ type, id }) => (type === 'tool_call' ? id : []))
  const ids = idsIn(runner.requests.at(-1).items)
  expect((await thread.read()).some(({ type }) => type === 'checkpoint')).toBe(true)
  expect([new Set(ids).size, ids]).toEqual([2, idsIn((await readThread(thread)).items)])
})

test.each([[[]], [[resume()]], [[{ type: 'tool_result', toolCallId: 'x', toolName: 'a', ok: true }]]])(
  'it refuses %j',
  (items) => {
    expect(() => record(items)).toThrow(ConfigError)
  },
)
