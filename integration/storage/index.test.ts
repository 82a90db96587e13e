import { createHash, randomUUID } from 'node:crypto'
import { addUsage, approve, asTool, createAgent, readThread, resume, run, RunnerError, StorageError, tool } from 'pawl'
import { wake } from 'pawl/storage'
import { mockRunner } from 'pawl/testing'
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { buildReleased } from '../support/released.ts'
import { refundAgent, refundModel } from './agents.ts'
import { converse, expectedConversation } from './conversation.ts'
import { databaseNames, useDatabase } from './databases.ts'

const entry = { v: 1, type: 'filler' }
const dueSince = (dueAt) => ({ status: 'paused', reason: 'deadline', pending: [], usageByModel: {}, dueAt })
const idsOf = ({ threads }) => threads.map(({ id }) => id)
const careful = refundAgent({ approval: true })

let released
beforeAll(async () => void (released = await buildReleased()))
afterAll(() => released.remove())
afterEach(() => void vi.useRealTimers())

describe.each(databaseNames)('%s', (name) => {
  const database = useDatabase(name)
  let store
  beforeEach(async () => {
    store = database.open()
    await store.thread('set up').read()
    for (const table of ['entries', 'threads', 'labels']) await database.sql(`DELETE FROM pawl_${table}`)
  })

  async function expectRowsToMatchThreads(count) {
    const { threads } = await store.list()
    expect(threads).toHaveLength(count)
    for (const row of threads) {
      const { status, reason, pending, usageByModel, dueAt } = await readThread(store.thread(row.id))
      const { length: entryCount } = await store.thread(row.id).read()
      const own = { id: row.id, labels: row.labels, updatedAt: expect.any(Number), entryCount }
      expect(row).toEqual({ ...own, status, reason, pending, usageByModel, dueAt })
    }
  }

  test('a conversation is kept, sent to, steered, watched, cancelled and rewound', async () => {
    expect(await converse(store)).toEqual(expectedConversation)
    await expectRowsToMatchThreads(1)
  })

  test('a run whose thread is deleted, and made again to the same length, starts no effect and writes nothing', async () => {
    const pay = vi.fn()
    let again
    async function runner(request) {
      const old = await store.thread('a').read()
      await store.delete('a')
      again = old.map((entry) => ({ ...entry, writer: 'another' }))
      await store.thread('a').append(0, again)
      return refundModel(request)
    }
    const running = run(refundAgent({}, runner), 'Refund A', { thread: store.thread('a'), context: { pay } })
    await expect(running).rejects.toThrow(StorageError)
    expect([pay.mock.calls, await store.thread('a').read()]).toEqual([[], again])
  })

  describe('list', () => {
    test('rows follow real turns, the most recently changed first', async () => {
      const labels = { tenant: 'acme' }
      const overloaded = () => Promise.reject(new RunnerError('Overloaded', { retryable: true }))
      const { pending } = await run(careful, 'Refund A', { thread: store.thread('a', { labels }) })
      await run(careful, 'Hello', { thread: store.thread('b', { labels }) })
      await run(refundAgent({ approval: true, approvalTtlMs: 60_000 }), 'Refund C', { thread: store.thread('c') })
      await expect(run(refundAgent({}, overloaded), 'Hi', { thread: store.thread('d') })).rejects.toThrow(RunnerError)
      await expectRowsToMatchThreads(4)
      expect(idsOf(await store.list())).toEqual(['d', 'c', 'b', 'a'])
      expect(idsOf(await store.list({ status: ['done', 'interrupted'] }))).toEqual(['d', 'b'])
      expect(idsOf(await store.list({ status: [] }))).toEqual([])
      expect(idsOf(await store.list({ pending: true }))).toEqual(['c', 'a'])
      expect((await store.list({ labels, pending: true })).threads).toMatchObject([{ id: 'a', pending }])

      await run(careful, approve(pending[0].id), { thread: store.thread('a') })
      await expectRowsToMatchThreads(4)
      expect((await store.list({ labels })).threads).toMatchObject([
        { id: 'a', labels, status: 'done', pending: [], usageByModel: { fake: { inputTokens: 20, modelCalls: 2 } } },
        { id: 'b' },
      ])
    })

    test("budget.check finds the turn's earlier model calls in the row, a sub-agent's too", async () => {
      const seen = []
      async function check() {
        const { threads } = await store.list()
        seen.push(threads[0]?.usageByModel.fake?.modelCalls ?? 0)
        return false
      }
      const runner = mockRunner({ model: 'fake' }).enqueueToolCall('look').enqueueToolCall('helper', { input: 'Go' })
      runner.enqueueResponse({ content: 'Helped.' }).enqueueResponse({ content: 'Done.' })
      const look = tool({ name: 'look', readOnly: true, execute: () => 'seen' })
      const tools = [look, asTool(createAgent({ runner }), { name: 'helper' })]
      await run(createAgent({ runner, tools, budget: { check } }), 'Hi', { thread: store.thread('a') })
      expect(seen).toEqual([0, 1, 2, 3])
    })

    test('a turn whose row is lost while it runs goes on, and writes the row again', async () => {
      const pay = () => database.sql('DELETE FROM pawl_threads')
      await run(refundAgent(), 'Refund A', { thread: store.thread('a'), context: { pay }, leaseMs: 3_600_000 })
      await expectRowsToMatchThreads(1)
    })

    test('the row stays right behind a wrapper that drops the summary', async () => {
      const { id, read, append } = store.thread('a', { labels: { tenant: 'acme' } })
      await run(careful, 'Refund A', { thread: { id, read, append: (at, entries) => append(at, entries) } })
      await expectRowsToMatchThreads(1)
      expect(idsOf(await store.list({ labels: { tenant: 'acme' }, pending: true }))).toEqual(['a'])
    })

    test('requests that together are larger than a row may be are stored and listed whole', async () => {
      const call = (id) => ({ type: 'tool_call', id, name: 'refund', arguments: '{}' })
      const parameters = {
        '~standard': { version: 1, vendor: 'test', validate: () => ({ value: 'x'.repeat(1_100_000) }) },
      }
      parameters['~standard'].jsonSchema = { input: () => ({ type: 'object' }) }
      const agent = refundAgent({ approval: true, parameters }, async () => ({ items: [call('1'), call('2')] }))
      await run(agent, 'Refund both', { thread: store.thread('a') })
      const [{ pending }] = (await store.list({ pending: true })).threads
      expect(pending.map(({ input }) => input.length)).toEqual([1_100_000, 1_100_000])

      await database.sql('DELETE FROM pawl_entries WHERE position = 1')
      await expect(store.list()).rejects.toThrow('The thread "a" cannot be listed. The thread is damaged: entry 1')
      await store.delete('a')
      expect(await store.list()).toEqual({ threads: [] })
    })

    test('a new thread does not get the labels of one that was deleted without the index', async () => {
      await run(careful, 'Hi', { thread: store.thread('a', { labels: { tenant: 'acme' } }) })
      await database.open({ index: false }).delete('a')
      await run(careful, 'Hi', { thread: store.thread('a') })
      expect(idsOf(await store.list({ labels: { tenant: 'acme' } }))).toEqual([])
      expect(await store.reindex({ labels: () => ({}) })).toEqual({ indexed: 0, failed: [] })
      expect(await store.reindex({ labels: () => ({ tenant: 'other' }) })).toEqual({ indexed: 1, failed: [] })
      expect(idsOf(await store.list({ labels: { tenant: 'other' } }))).toEqual(['a'])
    })

    test('long ids, long labels, the most labels and names such as "constructor" all work', async () => {
      const long = Array.from({ length: 200 }, randomUUID).join()
      const many = Object.fromEntries(Array.from({ length: 22 }, (_, n) => [`name-${n}`, 'value']))
      const labels = { ...many, long, constructor: 'a', ...JSON.parse('{"__proto__":"b"}') }
      await store.thread(long, { labels }).append(0, [entry], dueSince(1))
      await store.thread('other', { labels: many }).append(0, [entry], dueSince(1))
      const everyFilter = { labels, status: ['paused', 'done', 'running', 'stopped'], due: true, pending: false }
      for (const options of [everyFilter, { labels: { constructor: 'a' } }, { labels: { ['__proto__']: 'b' } }]) {
        const { threads } = await store.list({ ...options, cursor: `${2 ** 52}:` })
        expect(threads.map((row) => [row.id, Object.entries(row.labels)])).toEqual([[long, Object.entries(labels)]])
      }
    })

    test('finds one thread by its id, and those that have not changed since a time', async () => {
      vi.useFakeTimers({ toFake: ['Date'] })
      await run(careful, 'Refund A', { thread: store.thread('old', { labels: { a: 'b' } }) })
      const time = Date.now()
      vi.setSystemTime(time + 1)
      await run(careful, 'Refund A', { thread: store.thread('new', { labels: { a: 'b' } }) })
      expect(idsOf(await store.list({ id: 'old' }))).toEqual(['old'])
      expect(idsOf(await store.list({ updatedBefore: time }))).toEqual([])
      for (const filter of [{}, { pending: true }, { pending: true, labels: { a: 'b' } }]) {
        expect(idsOf(await store.list({ ...filter, updatedBefore: new Date(time + 1) }))).toEqual(['old'])
      }
    })

    test('paging keeps threads apart that changed at the very same time', async () => {
      const ids = ['', 'a', 'A', 'a b', 'é', '😀', '\0', '"', '1:2']
      const summary = { ...dueSince(1), pending: [{ id: 'r' }] }
      for (const id of ids) await store.thread(id, { labels: { a: 'b' } }).append(0, [entry], summary)
      await database.sql('UPDATE pawl_threads SET updated_at = 5000, pending_at = 5000')
      for (const filter of [{}, { due: true }, { pending: true }, { pending: true, labels: { a: 'b' } }]) {
        const listed = []
        for (let cursor = null; cursor !== undefined;) {
          const page = await store.list({ ...filter, limit: 2, cursor })
          listed.push(...idsOf(page))
          cursor = page.cursor
        }
        expect(listed.sort()).toEqual(ids.toSorted())
      }
    })
  })

  describe('usage', () => {
    const tokens = (inputTokens, more) => addUsage({ inputTokens, modelCalls: 1, ...more })
    const spend = (id, labels, usageByModel, pending = []) =>
      store.thread(id, { labels }).append(0, [entry], { status: 'done', pending, usageByModel })

    test('adds up every figure of the threads that have the labels, and prices what has no cost', async () => {
      const [acme, odd] = [{ tenant: 'acme' }, 'a "b".c],']
      const billed = tokens(1, { cost: 0.25, hostedCalls: { search: 2 }, cacheWrite1hTokens: 7 })
      const unbilled = tokens(2 ** 40, { hostedCalls: { search: 1, cost: 4 } })
      const mixed = addUsage(billed, unbilled)
      await spend('a', { ...acme, user: 'u1' }, { m: billed, [odd]: tokens(5), usageByModel: tokens(6) })
      await spend('b', acme, { m: unbilled }, [{ id: 'r', input: ['\0\ud800', [], { usageByModel: { m: billed } }] }])
      await spend('c', acme, { m: mixed }, [{ id: 'r', input: 'x'.repeat(20_000) }])
      await spend('d', { tenant: 'other' }, { m: tokens(1000) })
      await store.setLabels('e', acme)

      const ofUser = { m: billed, [odd]: tokens(5), usageByModel: tokens(6) }
      expect(await store.usage({ labels: acme })).toEqual({ ...ofUser, m: addUsage(mixed, mixed) })
      expect(await store.scope(acme).usage({ labels: { user: 'u1' } })).toEqual(ofUser)
      expect(await store.scope(acme).usage({ labels: { tenant: 'other' } })).toEqual({})
      expect((await store.usage()).m).toEqual(addUsage(addUsage(mixed, mixed), tokens(1000)))
    })

    test('counts a thread whose row, as format 2 wrote it, has no room for its usage', async () => {
      const { usageByModel } = await run(careful, 'Refund A', { thread: store.thread('a') })
      await database.sql('UPDATE pawl_threads SET details = NULL')
      expect(await store.usage()).toEqual(usageByModel)
    })
  })

  describe('reindex', () => {
    test('threads that the release wrote are taken in whole, get labels, and carry on', async () => {
      const [old, oldStorage] = [await released.load('pawl'), await released.load('pawl/storage')]
      const oldStore = database.openReleased(oldStorage)
      const refund = old.rawTool({
        name: 'refund',
        parameters: { type: 'object' },
        approval: true,
        execute: () => 'paid',
      })
      const oldAgent = (runner) => old.createAgent({ runner, tools: [refund] })
      const waiting = 'waiting "\0%'
      await old.run(oldAgent(refundModel), 'Hello', { thread: oldStore.thread('finished') })
      const { pending } = await old.run(oldAgent(refundModel), 'Refund A', { thread: oldStore.thread(waiting) })
      await old.run(oldAgent(refundModel), 'Late', { thread: oldStore.thread('late'), deadline: Date.now() })
      const entriesBefore = await database.sql('SELECT * FROM pawl_entries ORDER BY thread, position')

      expect(await store.reindex({ labels: (id) => ({ owner: id }) })).toEqual({ indexed: 3, failed: [] })
      expect(await store.reindex()).toEqual({ indexed: 0, failed: [] })
      expect(await database.sql('SELECT * FROM pawl_entries ORDER BY thread, position')).toEqual(entriesBefore)
      await expectRowsToMatchThreads(3)
      expect((await store.list({ labels: { owner: waiting }, pending: true })).threads).toMatchObject([
        { id: waiting, pending, updatedAt: (await store.thread(waiting).read()).at(-1).at },
      ])

      expect(await wake(store, ({ thread }) => run(careful, resume(), { thread }))).toEqual({ woken: 1, failed: [] })
      await run(careful, approve(pending[0].id), { thread: store.thread(waiting) })
      expect(idsOf(await store.list({ status: 'done' }))).toEqual([waiting, 'late', 'finished'])
    })

    test('appends and deletions made without the index are caught up with, and labels are kept', async () => {
      const [plain, labels] = [database.open({ index: false }), { tenant: 'acme' }]
      for (const id of ['changed', 'deleted', 'same'])
        await run(careful, 'Hi', { thread: store.thread(id, { labels }) })
      await run(careful, 'Refund A', { thread: plain.thread('changed') })
      await plain.delete('deleted')
      expect(await store.reindex({ labels: () => ({ tenant: 'other' }) })).toEqual({ indexed: 1, failed: [] })
      await expectRowsToMatchThreads(2)
      expect(idsOf(await store.list({ labels, pending: true }))).toEqual(['changed'])
    })

    test('a damaged thread and a hashed id are reported, and the id can then be named', async () => {
      const [plain, long] = [database.open({ index: false }), 'x'.repeat(300)]
      await plain.thread('damaged').append(0, [entry])
      for (const id of [long, 'sound']) await run(careful, 'Hi', { thread: plain.thread(id) })
      const { indexed, failed } = await store.reindex()
      expect([indexed, ...failed]).toEqual([
        1,
        { id: `\\#${createHash('sha256').update(long).digest('hex')}`, error: expect.any(StorageError) },
        { id: 'damaged', error: expect.any(StorageError) },
      ])
      expect(await store.reindex({ ids: [long, 'unknown'] })).toEqual({ indexed: 1, failed: [] })
      await expectRowsToMatchThreads(2)
    })

    test('a thread whose labels cannot be found is reported and taken in, and gets them on a later try', async () => {
      for (const id of ['a', 'b']) await run(careful, 'Hi', { thread: database.open({ index: false }).thread(id) })
      const error = new Error('No such ticket')
      const labels = (id) => (id === 'a' ? Promise.reject(error) : { id })
      expect(await store.reindex({ labels })).toEqual({ indexed: 2, failed: [{ id: 'a', error }] })
      expect(await store.reindex({ labels: (id) => ({ id }) })).toEqual({ indexed: 1, failed: [] })
      expect(idsOf(await store.list({ labels: { id: 'a' } }))).toEqual(['a'])
    })

    test('an append that comes meanwhile is not overwritten', async () => {
      await run(careful, 'Hi', { thread: database.open({ index: false }).thread('a') })
      async function labels(id) {
        await run(careful, 'Refund A', { thread: store.thread(id, { labels: { from: 'append' } }) })
        return { from: 'reindex' }
      }
      await store.reindex({ labels })
      expect((await store.list()).threads).toMatchObject([{ status: 'paused', labels: { from: 'append' } }])
    })

    test('a thread that is written to meanwhile gets its labels, and one that is deleted stays gone', async () => {
      for (const id of ['busy', 'gone'])
        await run(careful, 'Hi', { thread: database.open({ index: false }).thread(id) })
      async function labels(id) {
        await (id === 'busy' ? run(careful, 'Refund A', { thread: store.thread(id) }) : store.delete(id))
        return { tenant: 'acme' }
      }
      expect((await store.reindex({ labels })).failed).toEqual([])
      expect((await store.list()).threads).toMatchObject([{ id: 'busy', status: 'paused', labels: { tenant: 'acme' } }])
    })

    test('beside threads that exist, a new index answers nothing, in any process, until reindex has run', async () => {
      await run(careful, 'Late', { thread: database.open({ index: false }).thread('old'), deadline: Date.now() })
      for (const table of ['threads', 'labels']) await database.sql(`DROP TABLE pawl_${table}`)
      const [first, second] = [database.open(), database.open()]
      await run(careful, 'Hi', { thread: first.thread('new', { labels: { user: 'u1' } }) })
      expect((await readThread(second.thread('old'))).status).toBe('paused')
      await first.reindex({ ids: ['new'] })
      for (const each of [first, second, second.scope({ user: 'u1' })]) {
        for (const use of [each.list, each.usage, () => wake(each, () => {})]) {
          await expect(use()).rejects.toThrow('Run store.reindex() once')
        }
      }
      await first.reindex()
      expect(idsOf(await second.list()).sort()).toEqual(['new', 'old'])
    })

    // Miniflare takes about 20 ms for each query from Node, and the paging is the same code on every database.
    if (name !== 'D1') {
      test('more threads than one page are all taken in, and all woken once by three callers', async () => {
        const { thread } = await run(careful, 'Late', { deadline: Date.now() })
        const [plain, entries] = [database.open({ index: false }), await thread.read()]
        for (let n = 0; n < 210; n++) await plain.thread(`thread-${n}`).append(0, entries)
        expect(await store.reindex()).toEqual({ indexed: 210, failed: [] })
        const woken = []
        await Promise.all([1, 2, 3].map(() => wake(store, ({ id }) => woken.push(id), { limit: 70 })))
        expect([woken.length, new Set(woken).size]).toEqual([210, 210])
      })
    }
  })

  describe('wake', () => {
    const makeDue = (id, dueAt, at = 0) => store.thread(id).append(at, [entry], dueSince(dueAt))
    async function wakeAndList(callback, options) {
      const ids = []
      await wake(store, (due) => (ids.push(due.id), callback(due)), options)
      return ids
    }

    test('takes the longest due first, with its labels, and leaves what is not due', async () => {
      await makeDue('second', 2)
      await makeDue('later', Date.now() + 60_000)
      await store.thread('first', { labels: { tenant: 'acme' } }).append(0, [entry], dueSince(1))
      const callback = vi.fn()
      expect(await wake(store, callback, { concurrency: 1 })).toEqual({ woken: 2, failed: [] })
      expect(callback.mock.calls).toMatchObject([
        [{ id: 'first', labels: { tenant: 'acme' }, thread: { id: 'first' }, dueAt: 1 }],
        [{ id: 'second' }],
      ])
    })

    const appendAndStayDue = async ({ id, thread }) => makeDue(id, 1, (await thread.read()).length)
    const fail = () => Promise.reject(new Error('No such tenant'))

    test.each([
      ['throws', fail, []],
      ['writes nothing', () => {}, []],
      ['writes, stays due and throws', (due) => appendAndStayDue(due).then(fail), []],
      ['writes and stays due', appendAndStayDue, ['bad']],
    ])('a thread whose callback %s does not keep another from its turn', async (_name, callback, dueAfterwards) => {
      vi.useFakeTimers({ toFake: ['Date'] })
      await makeDue('bad', 1)
      await makeDue('good', 2)
      expect(await wakeAndList(callback, { limit: 1 })).toEqual(['bad'])
      expect(await wakeAndList(() => {}, { limit: 1 })).toEqual(['good'])
      expect(await wakeAndList(callback)).toEqual(dueAfterwards)
    })

    test('a callback that hangs holds up no other thread, and its own is offered again after a wait', async () => {
      vi.useFakeTimers({ toFake: ['Date'] })
      for (const [n, id] of ['hung', 'a', 'b', 'c'].entries()) await makeDue(id, n)
      const [seen, gates] = [[], []]
      const callback = ({ id }) => (id === 'hung' ? new Promise((open) => gates.push(open)) : seen.push(id))
      const waking = wake(store, callback, { concurrency: 2 })
      await vi.waitUntil(() => seen.length === 3, { timeout: 30_000 })
      expect(await wakeAndList(() => {})).toEqual([])
      vi.setSystemTime(Date.now() + 10_000)
      expect(await wakeAndList(() => {})).toContain('hung')
      gates[0]()
      expect(await waking).toEqual({ woken: 4, failed: [] })
    })

    test('looks again at a thread that has changed without the index, and so does not undo a Stop', async () => {
      const [plain, labels] = [database.open({ index: false }), { tenant: 'acme' }]
      for (const id of ['finished', 'aborted', 'deleted', 'late again', 'damaged']) {
        await run(careful, 'Hi', { thread: store.thread(id, { labels }), deadline: Date.now() })
      }
      await run(careful, resume(), { thread: plain.thread('finished') })
      const controller = new AbortController()
      const stopping = refundAgent({}, () => (controller.abort(), new Promise(() => {})))
      const aborted = run(stopping, resume(), { thread: plain.thread('aborted'), signal: controller.signal })
      await expect(aborted).rejects.toThrow('aborted')
      await plain.delete('deleted')
      await run(careful, 'Other', { thread: plain.thread('late again'), deadline: Date.now() })
      await plain.thread('damaged').append((await plain.thread('damaged').read()).length, [entry])

      expect(await wake(store, ({ thread }) => run(careful, resume(), { thread }))).toEqual({
        woken: 1,
        failed: [{ id: 'damaged', error: expect.any(StorageError) }],
      })
      await store.delete('damaged')
      await expectRowsToMatchThreads(3)
      expect(idsOf(await store.list({ labels, status: 'done' }))).toEqual(['late again', 'finished'])
      expect(idsOf(await store.list({ labels, status: 'interrupted' }))).toEqual(['aborted'])
    })

    test('leaves a turn that has met its deadline for the next call, however large its open requests are', async () => {
      const thread = store.thread('a')
      const eager = refundAgent({ approval: true, background: true })
      await run(eager, `Refund ${'x'.repeat(20_000)}`, { thread })
      await run(eager, 'Hi', { thread, deadline: Date.now() })
      const late = ({ thread }) => run(eager, resume(), { thread, deadline: Date.now() })
      expect(await wake(store, late)).toEqual({ woken: 1, failed: [] })
    })

    test('does not undo an abort that comes just after its claim', async () => {
      await run(careful, 'Hi', { thread: store.thread('a'), deadline: Date.now() })
      await wake(store, async ({ thread }) => {
        const controller = new AbortController()
        const stopping = refundAgent({}, () => (controller.abort(), new Promise(() => {})))
        await Promise.allSettled([run(stopping, resume(), { thread: store.thread('a'), signal: controller.signal })])
        await run(careful, resume(), { thread })
      })
      expect(await readThread(store.thread('a'))).toMatchObject({ status: 'interrupted', error: { code: 'aborted' } })
    })

    test('a failure is reported, and the wait doubles up to 15 minutes until the next append', async () => {
      vi.useFakeTimers({ toFake: ['Date'] })
      await makeDue('bad', 1)
      const waits = []
      for (let round = 0; round < 10; round++) {
        if (round === 9) await makeDue('bad', 1, 1)
        expect(await wake(store, fail)).toEqual({
          woken: 0,
          failed: [{ id: 'bad', error: new Error('No such tenant') }],
        })
        const [{ dueAt }] = (await store.list()).threads
        waits.push((dueAt - Date.now()) / 1000)
        vi.setSystemTime(dueAt)
      }
      expect(waits).toEqual([10, 20, 40, 80, 160, 320, 640, 900, 900, 10])
    })

    test('claims only as many as it can run, and none after its deadline', async () => {
      vi.useFakeTimers({ toFake: ['Date'] })
      for (const n of [1, 2, 3, 4, 5]) await makeDue(`thread-${n}`, n)
      const deadline = Date.now() + 1000
      const gates = []
      const waking = wake(store, () => new Promise((open) => gates.push(open)), { concurrency: 2, deadline })
      await vi.waitUntil(() => gates.length === 2, { timeout: 30_000 })
      expect(idsOf(await store.list({ due: true }))).toEqual(['thread-5', 'thread-4', 'thread-3'])
      vi.setSystemTime(deadline)
      for (const open of gates) open({ index: false })
      expect(await waking).toEqual({ woken: 2, failed: [] })
    })
  })
})
