import {
  approve,
  ConfigError,
  createAgent,
  memoryThread,
  PluginError,
  readThread,
  resume,
  run,
  send,
  TurnConflictError,
  user,
} from 'pawl'
import { describe, expect, test } from 'vitest'
import { call, never, rejection, scripted, spyTool } from '../support.ts'
import { amountsPaid, begin, depths, desk, drain, endings, pass, soon, transcript, useFakeClock } from './desk.ts'

useFakeClock()

const contextFor = (caller) => `context of ${caller}`
const as = (caller) => ({ caller, context: contextFor(caller) })
const actors = ({ execute }) => execute.mock.calls.map(([, { caller, context }]) => [caller, context])

/** A desk whose hooks fail if they ever get another's context. */
function watchedDesk(options) {
  const check = (ctx) => expect(ctx.context).toBe(contextFor(ctx.caller))
  const plugin = {
    name: 'witness',
    extendTools: (ctx) => void check(ctx),
    transformInput: (_items, ctx) => void check(ctx),
    wrapRunner: (_request, next, ctx) => (check(ctx), next()),
    onEvent: (_event, ctx) => check(ctx),
  }
  return desk({ plugins: [plugin], ...options })
}

describe.each(depths)("a customer's refund, %i sub-agents deep,", (depth) => {
  async function asked() {
    const built = watchedDesk({ depth })
    const { pending } = await run(built.agent, 'refund 40', { thread: built.thread, ...as('u1') })
    return { ...built, id: pending[0].id }
  }

  test('is paid and answered as the customer when a manager approves', async () => {
    const { agent, thread, refund, id, requests } = await asked()
    expect((await readThread(thread)).pending).toMatchObject([{ caller: 'u1' }])
    expect((await run(agent, approve(id), { thread, caller: 'm7', contextFor })).text).toBe('paid 40')
    expect(actors(refund)).toEqual([['u1', 'context of u1']])
    expect(await readThread(thread)).toMatchObject({ decisions: [{ by: 'm7' }], turns: [{ caller: 'u1' }] })
    expect(JSON.stringify(requests)).not.toContain('u1')
  })

  test("is refused to a manager's plain context, and nothing is written", async () => {
    const { agent, thread, id } = await asked()
    const before = await thread.read()
    const error = await rejection(run(agent, approve(id), { thread, ...as('m7') }), ConfigError)
    expect(error).toMatchObject({ needsContext: true, message: expect.stringMatching(/contextFor.*send/) })
    expect(await thread.read()).toEqual(before)
    await send(thread, approve(id), { caller: 'm7' })
    await rejection(run(agent, resume(), { thread, ...as('m7') }), ConfigError)
    expect((await run(agent, resume(), { thread, ...as('u1') })).text).toBe('paid 40')
  })

  test("does not move in another caller's turn, which then goes to the background for it", async () => {
    const { agent, thread, refund, id } = await asked()
    await send(thread, approve(id), { caller: 'm7' })
    await run(agent, 'refund 40', { thread, ...as('u2') })
    expect(amountsPaid(refund)).toEqual([])
    await drain(agent, thread, { contextFor })
    expect(actors(refund)).toEqual([['u1', 'context of u1']])
    const { turns, pending } = await readThread(thread)
    expect(turns.map(({ caller }) => caller)).toEqual(['u1', 'u2', 'u1'])
    expect(pending).toMatchObject([{ caller: 'u2', background: true }])
  })

  test("is paid after another caller's running turn, by the manager's run that waited", async () => {
    const { agent, thread, refund, id, hold } = await asked()
    const gate = hold('hello')
    const other = await begin(agent, 'hello', { thread, ...as('u2') })
    const manager = await begin(agent, approve(id), { thread, caller: 'm7', contextFor })
    gate.open()
    expect((await soon(other.result)).text).toBe('Re: hello')
    expect((await soon(manager.result)).text).toBe('paid 40')
    expect(actors(refund)).toEqual([['u1', 'context of u1']])
  })
})

test("decisions on two callers' calls, given together, each run as their own caller", async () => {
  const { agent, thread, refund } = watchedDesk()
  for (const caller of ['u1', 'u2']) await run(agent, 'refund 40', { thread, ...as(caller) })
  const decisions = (await readThread(thread)).pending.map(({ id }) => approve(id))
  await run(agent, decisions, { thread, contextFor })
  await drain(agent, thread, { contextFor })
  expect(actors(refund).sort()).toEqual(['u1', 'u2'].map((caller) => [caller, contextFor(caller)]))
})

test.each([
  ['u1', ['done']],
  ['u2', ['done', 'done']],
])("a message steers only a turn of its own caller: %s into u1's", async (caller, turns) => {
  const { agent, thread, refund, hold } = watchedDesk({ refund: { approval: false } })
  const gate = hold('hello')
  await begin(agent, 'hello', { thread, ...as('u1') })
  const { result } = await begin(agent, 'refund 5000', { thread, whileBusy: 'steer', ...as(caller) })
  gate.open()
  await soon(result)
  expect([await endings(thread), actors(refund)]).toEqual([turns, [[caller, contextFor(caller)]]])
})

test('a sent message with no caller does not steer a run that has a plain context', async () => {
  const { agent, thread, hold } = desk()
  const gate = hold('hello')
  const { result } = await begin(agent, 'hello', { thread, context: 'manager' })
  await send(thread, 'refund 5000', { whileBusy: 'steer' })
  gate.open()
  expect((await soon(result)).text).toBe('Re: hello')
})

test('cached results are kept apart by caller', async () => {
  const balance = spyTool('balance', { cache: true }, (_input, { caller }) => caller)
  const [agent, thread] = [createAgent({ runner: scripted(call('balance')), tools: [balance] }), memoryThread()]
  for (const caller of ['u1', 'u2', 'u1']) {
    expect((await run(agent, 'go', { thread, caller })).toolResults[0].output).toBe(caller)
  }
  expect(balance.execute).toHaveBeenCalledTimes(2)
})

test("a turnId does not let one caller carry on another's turn", async () => {
  const { agent, thread } = desk()
  await run(agent, 'refund 40', { thread, turnId: 'ask', ...as('u1') })
  await rejection(run(agent, 'refund 40', { thread, turnId: 'ask', ...as('u2') }), TurnConflictError)
  await rejection(run(agent, resume(), { thread, turnId: 'ask', ...as('u2') }), ConfigError)
})

test("if contextFor throws, only that caller's work fails, and it goes on once that is mended", async () => {
  const { agent, thread, refund } = watchedDesk({ refund: { background: true } })
  for (const caller of ['u1', 'u2']) await run(agent, 'refund 40', { thread, ...as(caller) })
  await send(
    thread,
    (await readThread(thread)).pending.map(({ id }) => approve(id)),
  )
  for (const caller of ['u1', 'u2']) await send(thread, `hello from ${caller}`, { caller })
  const broken = (caller, where) => (caller === 'u1' ? Promise.reject(new Error(where.threadId)) : contextFor(caller))
  const error = await rejection(run(agent, resume(), { thread, contextFor: broken }), PluginError)
  expect(error.message).toContain(thread.id)
  await run(agent, resume(), { thread, contextFor: broken })
  expect(actors(refund)).toEqual([['u2', 'context of u2']])
  await rejection(run(agent, resume(), { thread, contextFor: broken }), PluginError)
  expect((await readThread(thread)).dueAt).toBeGreaterThan(Date.now())

  await pass(60_000)
  await drain(agent, thread, { contextFor })
  expect(amountsPaid(refund)).toEqual([40, 40])
  expect(await transcript(thread)).toContain('user: hello from u1')
})

describe('send with the agent', () => {
  const transformInput = ([{ content }], { context }) =>
    content === 'rude' ? { blocked: 'Be kind.' } : [user(`${content.replace(/\d{16}/, '[card]')} (${context})`)]
  const guarded = () => desk({ plugins: [{ name: 'guard', transformInput }] })

  test('has its guard see a message once, before it is stored', async () => {
    const { agent, thread } = guarded()
    await send(thread, 'Use 4242424242424242', { agent, caller: 'u1', contextFor })
    expect((await readThread(thread)).inbox).toMatchObject([{ caller: 'u1' }])
    expect((await run(agent, resume(), { thread, contextFor })).text).toBe('Re: Use [card] (context of u1)')
    expect(JSON.stringify(await thread.read())).not.toContain('4242424242424242')
  })

  test('stores nothing that its guard blocks', async () => {
    const { agent, thread } = guarded()
    expect(await send(thread, 'rude', { agent })).toEqual({ blocked: 'Be kind.' })
    expect(await thread.read()).toEqual([])
  })
})

describe('a caller whose context cannot be had', () => {
  test("does not keep another's message refused for ever", async () => {
    const { agent, thread } = desk()
    await send(thread, 'hello', { caller: 'u1' })
    const broken = () => Promise.reject(new Error('The account is gone.'))
    for (let tries = 0; tries < 5; tries++)
      await rejection(run(agent, resume(), { thread, contextFor: broken }), PluginError)
    expect((await run(agent, 'hi', { thread, whilePaused: 'refuse', ...as('u2') })).text).toBe('Re: hi')
  })

  test("holds up no other's message with an aborted turn that a decision has woken", async () => {
    const { agent, thread } = desk({ tools: [spyTool('ship', {}, never)] })
    const controller = new AbortController()
    await begin(agent, 'refund 40, ship', { thread, signal: controller.signal, ...as('u1') })
    controller.abort()
    await pass(10)
    await send(thread, approve((await readThread(thread)).pending[0].id))
    await send(thread, 'hi', { caller: 'u2' })
    const broken = (caller) => (caller === 'u1' ? Promise.reject(new Error('The account is gone.')) : 'fine')
    await rejection(run(agent, resume(), { thread, contextFor: broken }), PluginError)
    expect((await run(agent, resume(), { thread, contextFor: broken })).text).toBe('Re: hi')
  })

  test('by the deadline is told so, and not that the thread is busy', async () => {
    const { agent, thread } = desk()
    const running = run(agent, 'hi', { thread, contextFor: never, deadline: Date.now() + 1000 })
    expect((await soon(rejection(running, PluginError))).message).toMatch(/contextFor.*deadline/)
  })
})
