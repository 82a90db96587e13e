import { readdirSync, readFileSync } from 'node:fs'
import {
  approve,
  ConfigError,
  createAgent,
  DecisionError,
  readThread,
  resume,
  rewind,
  run,
  send,
  tool,
  user,
  withPlugins,
} from 'pawl'
import { compaction } from 'pawl/plugins'
import { describe, expect, test } from 'vitest'
import { refundAgent, refundModel, userTexts } from './agents.ts'
import { useDatabase } from './databases.ts'

const careful = refundAgent({ approval: true })
const samples = new URL('../../packages/core/test/fixtures/', import.meta.url)

describe.each(['better-sqlite3', 'D1', 'PostgreSQL'])('%s', (name) => {
  const database = useDatabase(name)
  const newScope = () => database.open().scope({ user: crypto.randomUUID() })
  const newIds = () => [crypto.randomUUID(), crypto.randomUUID()]

  test('a fork has the turns before, their state and the labels, but none of the usage or the keys', async () => {
    const [store, [id, newId], keys] = [newScope(), newIds(), []]
    const pay = (ctx) => (keys.push(ctx.idempotencyKey), ctx.setState({ paid: keys.length }), 'paid')
    const refund = (threadId, turnId) =>
      run(refundAgent(), `Refund ${turnId}`, { thread: store.thread(threadId), turnId, context: { pay } })
    await store.setLabels(id, { title: 'Refunds' })
    for (const turnId of ['A', 'B']) await refund(id, turnId)
    const [entries, used] = [await store.thread(id).read(), await store.usage()]

    await store.fork(id, newId, { before: 'B' })
    const { items, state, usageByModel, turns } = await readThread(store.thread(newId))
    expect(items).toEqual((await readThread(store.thread(id), { before: 'B' })).items)
    expect([state, usageByModel, turns[0].usage.inputTokens]).toEqual([{ paid: 1 }, {}, 0])
    expect((await store.list({ id: newId })).threads).toMatchObject([{ status: 'done', labels: { title: 'Refunds' } }])
    expect([await store.usage(), await store.thread(id).read()]).toEqual([used, entries])

    await refund(newId, 'B')
    expect(new Set(keys).size).toBe(3)
    expect(JSON.stringify(await store.thread(newId).read())).not.toContain(entries[0].writer)
  })

  test('a fork before an edited message does not bring back what the edits replaced', async () => {
    const [store, [id, newId]] = [newScope(), newIds()]
    const thread = store.thread(id)
    for (const turnId of ['A', 'B', 'C']) await run(careful, turnId, { thread, turnId })
    await run(careful, [rewind('B'), user('D')], { thread, turnId: 'D' })
    await run(careful, [rewind('D'), user('E')], { thread, turnId: 'E' })
    await store.fork(id, newId, { before: 'E' })
    expect(userTexts((await readThread(store.thread(newId))).items)).toEqual(['A'])
  })

  test('a background call that a fork cancels has one event that says so, also in a fork of that fork', async () => {
    const [store, [id, newId], [lastId]] = [newScope(), newIds(), newIds()]
    await run(careful, 'Refund A', { thread: store.thread(id) })
    await run(careful, 'Thanks', { thread: store.thread(id) })
    await store.fork(id, newId)
    await store.fork(newId, lastId)
    for (const copy of [newId, lastId]) {
      const { turns } = await readThread(store.thread(copy), { events: true })
      const codes = turns
        .flatMap(({ events }) => events)
        .flatMap(({ type, result }) => (type === 'tool.result' ? result.code : []))
      expect(codes).toEqual(['pending', 'cancelled'])
    }
  })

  test('what waits is cancelled in the copy, where nothing is due, and is paid once in the original', async () => {
    const [store, [id, newId]] = [newScope(), newIds()]
    await run(careful, 'Refund A', { thread: store.thread(id) })
    const { pending } = await run(careful, 'Refund B', { thread: store.thread(id) })
    await send(store.thread(id), [approve(pending[0].id)])
    await send(store.thread(id), 'Queued')
    expect(pending).toHaveLength(2)

    await store.fork(id, newId)
    const thread = store.thread(newId)
    const view = await readThread(thread)
    expect([view.pending, view.inbox, view.dueAt, view.reason]).toEqual([[], [], undefined, 'cancelled'])
    expect((await store.list({ due: true })).threads).toMatchObject([{ id }])
    let payments = 0
    const context = { pay: () => ++payments }
    for (const request of pending) {
      await expect(run(careful, approve(request.id), { thread, context })).rejects.toThrow(DecisionError)
    }
    await run(careful, resume(), { thread, context })
    expect((await run(careful, 'Hello', { thread, context })).text).toBe('Not refunded: cancelled.')
    expect(userTexts((await readThread(thread)).items)).toEqual(['Refund A', 'Refund B', 'Hello'])
    await run(careful, approve(pending[0].id), { thread: store.thread(id), context })
    expect(payments).toBe(1)
  })

  test('a fork in the middle of an effect does not repeat it, and leaves the run alone', async () => {
    const [store, [id, newId]] = [newScope(), newIds()]
    const refund = tool({ name: 'refund', execute: () => store.fork(id, newId).then(() => 'paid') })
    const agent = createAgent({ runner: refundModel, tools: [refund] })
    expect((await run(agent, 'Refund A', { thread: store.thread(id) })).text).toBe('Refunded.')
    const { status, items, dueAt } = await readThread(store.thread(newId))
    expect([status, items.at(-1).code, dueAt]).toEqual(['stopped', 'outcome_unknown', undefined])
  })

  test("it refuses an id in use, an unknown thread or turn, and another scope's threads", async () => {
    const [store, other, [id, theirs], [labelled, unused]] = [newScope(), newScope(), newIds(), newIds()]
    await run(careful, 'Hi', { thread: store.thread(id), turnId: 'first' })
    await run(careful, 'Hi', { thread: other.thread(theirs) })
    await store.setLabels(labelled, { title: 'Draft' })
    for (const ids of [
      [id, id],
      [id, labelled],
      [unused, 'a'],
      [id, unused, { before: 'unknown' }],
    ]) {
      await expect(store.fork(...ids)).rejects.toThrow(ConfigError)
    }
    for (const ids of [
      [theirs, unused],
      [id, theirs],
    ]) {
      await expect(store.fork(...ids)).rejects.toMatchObject({ code: 'forbidden' })
    }
    const outcomes = await Promise.allSettled([1, 2].map(() => store.fork(id, unused, { before: 'first' })))
    expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
    expect(await readThread(store.thread(unused))).toMatchObject({ status: 'empty', items: [] })
  })

  if (name !== 'better-sqlite3') return

  test("a fork of a compacted thread keeps each turn's caller and data, and carries on", async () => {
    const [store, [id, newId]] = [newScope(), newIds()]
    const runner = async () => ({ items: [{ type: 'message', role: 'assistant', content: 'A chat.' }] })
    const counting = async (request) => ({
      ...(await refundModel(request)),
      usage: { inputTokens: JSON.stringify(request.items).length >> 2 },
    })
    const agent = withPlugins(refundAgent({}, counting), [compaction({ runner, maxTokens: 900 })])
    const context = { pay: (ctx) => void ctx.write({ name: 'receipt', id: 'r', data: ctx.caller }) }
    const refund = (threadId, caller) =>
      run(agent, `Refund ${'it '.repeat(100)}`, { thread: store.thread(threadId), caller, context })
    const callers = Array.from({ length: 20 }, (_, n) => `u${n % 2}`)
    for (const caller of callers) await refund(id, caller)
    await store.fork(id, newId)

    const [original, copy] = [await store.thread(id).read(), await store.thread(newId).read()]
    expect(original.map(({ type }) => type)).toContain('checkpoint')
    expect(copy.filter(({ type }) => type === 'data').map(({ data }) => data)).toEqual(callers)
    expect((await readThread(store.thread(newId))).turns.map(({ caller }) => caller)).toEqual(callers)
    expect((await refund(newId, 'u0')).text).toBe('Refunded.')
    expect((await store.list({ id: newId })).threads[0].usageByModel.fake.modelCalls).toBe(2)
  })

  const files = readdirSync(samples, { recursive: true }).filter((file) => /^v\d.*\.json$/.test(file))

  test.each(files)('the sample %s forks before each of its turns, and whole', async (file) => {
    const [store, [id]] = [database.open({ index: false }), newIds()]
    const entries = JSON.parse(readFileSync(new URL(file, samples), 'utf8'))
    await store.thread(id).append(0, entries)
    const turnIds = (await readThread(store.thread(id))).turns.map(({ turnId }) => turnId)
    for (const [index, before] of [...turnIds, undefined].entries()) {
      const edited = entries.find(({ type, turnId }) => type === 'turn' && turnId === before)?.rewind
      const count = edited ? turnIds.indexOf(edited) : index
      await store.fork(id, `${id}-${index}`, { before })
      const { turns, pending, inbox, dueAt, usageByModel } = await readThread(store.thread(`${id}-${index}`))
      expect([turns.length, pending, inbox, dueAt, usageByModel]).toEqual([count, [], [], undefined, {}])
    }
  })
})
