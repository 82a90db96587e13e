import { symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import Database from 'better-sqlite3'
import { approve, cancel, createAgent, run, send } from 'pawl'
import { sqlite } from 'pawl/storage'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import { saveSamples } from '../test/samples.ts'

const folder = saveSamples('docs/many-users.md')
saveSamples('docs/recipes.md', folder)
symlinkSync(resolve('node_modules'), join(folder, 'node_modules'))
const { createSupport } = await import(join(folder, 'support.ts'))

const users = {
  ann: { id: 'ann', tenant: 'acme', isManager: false },
  bob: { id: 'bob', tenant: 'acme', isManager: false },
  meg: { id: 'meg', tenant: 'acme', isManager: true },
  zed: { id: 'zed', tenant: 'zeta', isManager: true },
}

/** The guide's app, with a way to post as one of its users. */
function open(runner = mockRunner({ model: 'my-model' })) {
  const store = sqlite(new Database(':memory:'))
  const pay = vi.fn(async () => 'Paid.')
  const signedIn = async (request) => users[request.headers.get('x-user')]
  const spent = new Map()
  const ledger = {
    spending: async (key) => spent.get(key) ?? 0,
    addSpending: async (key, dollars) => void spent.set(key, (spent.get(key) ?? 0) + dollars),
  }
  const support = createSupport(runner, store, { signedIn, findUser: async (id) => users[id], pay, ...ledger })
  async function post(user, id, message) {
    const init = { method: 'POST', headers: { 'x-user': user }, body: JSON.stringify({ id, messages: [message] }) }
    const response = await support.chat(new Request('http://localhost/chat', init))
    return { status: response.status, text: await response.text() }
  }
  const say = (user, id, text) => post(user, id, { id: text, role: 'user', parts: [{ type: 'text', text }] })
  return { ...support, runner, store, pay, post, say }
}

async function withRefundWaiting() {
  const app = open()
  app.runner.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Refunded.' })
  await app.say('ann', 't1', 'Refund me')
  const [request] = (await app.waitingFor(users.meg)).threads[0].pending
  return { ...app, request }
}

test("in the guide's app, only the tenant's manager approves, and the refund is paid as the customer", async () => {
  const { post, pay, waitingFor, request } = await withRefundWaiting()
  const approval = { id: request.id, approved: true }
  const part = { type: 'tool-refund', toolCallId: request.toolCallId, state: 'approval-responded', approval }
  const approveAs = (user) => post(user, 't1', { id: 'answer', role: 'assistant', parts: [part] })

  for (const user of ['nobody', 'ann', 'bob', 'zed']) expect((await approveAs(user)).status, user).toBe(403)
  expect((await waitingFor(users.zed)).threads).toEqual([])
  expect((await approveAs('meg')).text).toContain('Refunded.')
  expect(pay.mock.calls).toEqual([[users.ann, 40, expect.any(String)]])
})

test("the guide's cron job pays a refund whose approval was only sent", async () => {
  const { store, pay, everyMinute, request } = await withRefundWaiting()
  await send(store.thread('t1'), approve(request.id), { caller: 'meg' })
  expect(await everyMinute()).toEqual({ woken: 1, failed: [] })
  expect(pay.mock.calls).toEqual([[users.ann, 40, expect.any(String)]])
})

test("in the guide's app, one user's spending caps their tenant and no other", async () => {
  const { runner, say } = open()
  runner
    .enqueueResponse({ content: 'Dear.', usage: { outputTokens: 7_000_000 } })
    .enqueueResponse({ content: 'Hello.' })
  await say('ann', 't1', 'Write a lot')
  expect((await say('bob', 't2', 'Hi')).text).toContain('"reason":"budget"')
  expect((await say('zed', 't3', 'Hi')).text).toContain('Hello.')
})

test("the guide's credit is shared by a tenant's threads, and by no other's", async () => {
  const { credit } = await import(join(folder, 'credit.ts'))
  const { store, runner } = open()
  runner.enqueueResponse({ content: 'Dear.', usage: { outputTokens: 70_000 } }).enqueueResponse({ content: 'Hello.' })
  const agent = createAgent({ runner, budget: credit(1, store) })
  const ask = (tenant, id) => run(agent, 'Hi', { thread: store.scope({ tenant }).thread(id), context: { tenant } })
  await ask('acme', 't1')
  expect([(await ask('acme', 't2')).reason, (await ask('zeta', 't3')).text]).toEqual(['budget', 'Hello.'])
})

test("the guide's cap outlasts a deleted chat, and ends with the month", async () => {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2027, 0, 31) })
  onTestFinished(() => void vi.useRealTimers())
  const { runner, store, say } = open()
  runner
    .enqueueResponse({ content: 'Dear.', usage: { outputTokens: 7_000_000 } })
    .enqueueResponse({ content: 'Hello.' })
  await say('ann', 't1', 'Write a lot')
  await store.delete('t1')
  expect((await say('ann', 't1', 'Write a lot')).text).toContain('"reason":"budget"')
  vi.setSystemTime(Date.UTC(2027, 1, 1))
  expect((await say('ann', 't1', 'Hi')).text).toContain('Hello.')
})

test("the guide's cap counts an attempt that is retried, and one that is stopped", async () => {
  const { say, store } = open(({ emit }) => {
    const used = { type: 'usage', usage: { outputTokens: 4_000_000 }, model: 'my-model' }
    for (const event of [used, { type: 'restart' }, used]) emit(event)
    void send(store.thread('t1'), cancel())
    return new Promise(() => {})
  })
  expect((await say('ann', 't1', 'Write a lot')).text).toContain('"reason":"cancelled"')
  expect((await say('ann', 't2', 'Hi')).text).toContain('"reason":"budget"')
})

test("in the guide's app, a note reaches only its user's next chat, until it is erased", async () => {
  const { runner, store, say } = open()
  runner.enqueueToolCall('remember', { text: 'Allergic to peanuts.' }).enqueueResponse({ content: 'Noted.' })
  await say('ann', 't1', 'Keep that in mind')
  async function isShownTo(user, id) {
    runner.enqueueResponse({ content: 'Hello.' })
    await say(user, id, 'Hi')
    return JSON.stringify(runner.requests.at(-1).items).includes('peanuts')
  }
  expect([await isShownTo('ann', 't2'), await isShownTo('bob', 't3')]).toEqual([true, false])
  await store.scope({ tenant: 'acme' }).notes('ann').clear()
  expect(await isShownTo('ann', 't4')).toBe(false)
})

test('the recipe for retention deletes every page of old threads, and spares those that are recent or wait', async () => {
  const { expire } = await import(join(folder, 'retention.ts'))
  vi.useFakeTimers({ toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  const { runner, store, say } = await withRefundWaiting()
  for (let n = 0; n < 60; n++) runner.enqueueResponse({ content: 'Hello.' })
  await send(store.thread('due'), 'Still there?')
  for (let n = 0; n < 60; n++) await say('bob', `old-${n}`, 'Hi')
  vi.setSystemTime(Date.now() + 91 * 86_400_000)
  await say('bob', 'recent', 'Hi')

  await expire(store, 90)
  expect((await store.list()).threads.map(({ id }) => id).sort()).toEqual(['due', 'recent', 't1'])
})
