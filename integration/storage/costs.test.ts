// What a query costs, as the database counts it. Times are in bench/load.
import { Miniflare } from 'miniflare'
import { run } from 'pawl'
import { d1, postgres, wake } from 'pawl/storage'
import pg from 'pg'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { refundAgent } from './agents.ts'

let miniflare, server, pool
beforeAll(async () => {
  miniflare = new Miniflare({ modules: true, script: 'export default {}', d1Databases: ['DB'], cf: false })
  server = await startPostgres()
  pool = new pg.Pool({ connectionString: server.url })
  // The index is made before any thread, so that none needs `reindex`.
  for (const name of Object.keys(metered)) await costOf(name, {}, () => {})
})
afterAll(() => Promise.all([miniflare.dispose(), pool.end().then(server.stop)]))

const rowsVisited = (plan) =>
  (plan['Relation Name'] ? (plan['Actual Rows'] + (plan['Rows Removed by Filter'] ?? 0)) * plan['Actual Loops'] : 0) +
  (plan.Plans ?? []).reduce((sum, child) => sum + rowsVisited(child), 0)

/** Each opens a store that adds its round trips, and the rows that its reads visit, to `meter`. */
const metered = {
  async D1(meter, options) {
    const db = await miniflare.getD1Database('DB')
    async function all(bound) {
      const result = await bound.all()
      meter.trips++
      meter.rows += result.meta.rows_read
      return result
    }
    const prepare = (text) => ({
      bind(...parameters) {
        const bound = db.prepare(text).bind(...parameters)
        return { bound, all: () => all(bound) }
      },
    })
    return d1({ prepare, batch: (batch) => (meter.trips++, db.batch(batch.map(({ bound }) => bound))) }, options)
  },
  async PostgreSQL(meter, options) {
    async function query(text, parameters) {
      meter.trips++
      if (text.startsWith('WITH uncached')) {
        const { rows } = await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${text}`, parameters)
        meter.rows += rowsVisited(rows[0]['QUERY PLAN'][0].Plan)
      }
      return pool.query(text, parameters)
    }
    return postgres({ query }, options)
  },
}

async function costOf(name, options, work) {
  const meter = { trips: 0, rows: 0 }
  const store = await metered[name](meter, options)
  await store.thread('set up').read()
  Object.assign(meter, { trips: 0, rows: 0 })
  await work(store)
  return meter
}

test.each(Object.keys(metered))('on %s, the index, labels and a scope add no round trip to a turn', async (name) => {
  const turn = (options) => (store) =>
    run(refundAgent(), 'Refund A', { thread: store.thread(crypto.randomUUID(), options) })
  const plain = await costOf(name, { index: false }, turn())
  const indexed = await costOf(name, {}, turn({ labels: { tenant: 'acme' } }))
  const scoped = await costOf(name, {}, (store) => turn({ labels: { title: 'A' } })(store.scope({ user: 'u1' })))
  expect([indexed.trips, scoped.trips]).toEqual([plain.trips, plain.trips])
  expect(plain.trips).toBeGreaterThan(3)
})

test.each(Object.keys(metered))('on %s, usage takes one query, even when nothing was used', async (name) => {
  await costOf(name, {}, (store) => run(refundAgent(), 'Hi', { thread: store.scope({ user: 'u2' }).thread('used') }))
  for (const user of ['u2', 'nobody']) {
    expect((await costOf(name, {}, (store) => store.usage({ labels: { user } }))).trips).toBe(1)
  }
})

test('list reads one thread at a time for the requests that its rows have no room for', async () => {
  let [reading, most] = [0, 0]
  async function query(text, parameters) {
    most = Math.max(most, ++reading)
    return pool.query(text, parameters).finally(() => reading--)
  }
  const store = postgres({ query }).scope({ inbox: 'large' })
  const text = `Refund ${'x'.repeat(260_000)}`
  for (const id of ['l1', 'l2', 'l3']) await run(refundAgent({ approval: true }), text, { thread: store.thread(id) })
  most = 0
  const { threads } = await store.list()
  expect([threads.map(({ pending }) => pending[0].input.text === text), most]).toEqual([[true, true, true], 1])
  for (const { id } of threads) await store.delete(id)
})

test.each(Object.keys(metered))('on %s, list gives hundreds of open requests without reading the log', async (name) => {
  const call = (n) => ({ type: 'tool_call', id: `c${n}`, name: 'refund', arguments: JSON.stringify({ text: `${n}` }) })
  const agent = refundAgent({ approval: true }, async () => ({ items: Array.from({ length: 300 }, (_, n) => call(n)) }))
  let pending
  await costOf(
    name,
    {},
    async (store) => ({ pending } = await run(agent, 'Refund all', { thread: store.thread('many') })),
  )
  const { trips, rows } = await costOf(name, {}, async (store) => {
    expect((await store.list({ id: 'many' })).threads).toMatchObject([{ reason: 'pending', pending }])
  })
  expect([pending.length, trips]).toEqual([300, 2])
  expect(rows).toBeLessThan(30)
  await costOf(name, {}, (store) => store.delete('many'))
})

test.each(Object.keys(metered))('on %s, a page of 50 long requests takes 4 queries', async (name) => {
  const textOf = (n) => `Refund ${n} ${'x'.repeat(20_000)}`
  const labels = { inbox: 'long' }
  await costOf(name, {}, async (store) => {
    for (let n = 0; n < 50; n++)
      await run(refundAgent({ approval: true }), textOf(n), { thread: store.thread(`long ${n}`, { labels }) })
  })
  let threads
  const { trips } = await costOf(name, {}, async (store) => ({ threads } = await store.scope(labels).list()))
  const isOwn = ({ id, pending }) => pending[0].input.text === textOf(id.slice(5))
  expect([threads.filter(isOwn).length, trips]).toEqual([50, 4])
  await costOf(name, {}, (store) => Promise.all(threads.map(({ id }) => store.delete(id))))
})

test.each([20_000, 260_000])('list shows no request of %i characters by the next owner of an id', async (length) => {
  const ask = (store, letter) =>
    run(refundAgent({ approval: true }), `Refund ${letter.repeat(length)}`, { thread: store.thread('passed on') })
  const store = postgres(pool)
  await ask(store.scope({ user: 'first' }), 'a')
  async function query(text, parameters) {
    const result = await pool.query(text, parameters)
    if (!result.rows[0]?.status) return result
    await store.delete('passed on')
    await ask(store.scope({ user: 'next' }), 'b')
    return result
  }
  const { threads } = await postgres({ query }).scope({ user: 'first' }).list()
  expect(threads.map(({ pending }) => pending.length)).toEqual([0])
  await store.delete('passed on')
})

test.each([false, true])(
  'on D1, a turn takes 4 queries, plus 2 for a step that calls tools (index: %s)',
  async (index) => {
    async function queriesFor(message) {
      const meter = { trips: 0, rows: 0 }
      const store = await metered.D1(meter, { index })
      await run(refundAgent(), message, { thread: store.thread(crypto.randomUUID()) })
      return meter.trips
    }
    expect([await queriesFor('Hello'), await queriesFor('Refund A')]).toEqual([4, 6])
  },
)

test.each(Object.keys(metered))('on %s, a read from the checkpoint visits no row before it', async (name) => {
  const filler = (count) => Array(count).fill({ v: 1, type: 'filler' })
  const tail = [{ v: 2, type: 'checkpoint' }, ...filler(9)]
  await costOf(name, { index: false }, async (store) => {
    await store.thread('long').append(0, [...filler(5000), ...tail])
    for (let n = 0; n < 30; n++) await store.thread(`short-${n}`).append(0, filler(20))
  })
  const read = async (store) => expect(await store.thread('long').read(0, { fromCheckpoint: true })).toEqual(tail)
  // PostgreSQL plans differently once it has statistics.
  for (const before of ['SELECT 1', 'ANALYZE']) {
    await pool.query(before)
    const { trips, rows } = await costOf(name, { index: false }, read)
    expect(trips).toBe(1)
    expect(rows).toBeGreaterThanOrEqual(10)
    expect(rows).toBeLessThan(100)
  }
})

// Adds threads by copying one, since appending thousands through Miniflare would take minutes.
async function copyThread(name, thread, count) {
  const copies = `WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ${count})`
  const statements = [
    `${copies} INSERT INTO pawl_entries SELECT thread || n, position, entry
      FROM pawl_entries, copies WHERE thread = '${thread}'`,
    `${copies}
      INSERT INTO pawl_threads (thread, id, entry_count, status, details, labels, label_keys, updated_at, pending_at, due_at)
      SELECT thread || n, id, entry_count, status, details, labels, label_keys, updated_at + n, pending_at + n, due_at
      FROM pawl_threads, copies WHERE thread = '${thread}'`,
  ]
  for (const text of statements) {
    await (name === 'D1' ? (await miniflare.getD1Database('DB')).prepare(text).run() : pool.query(text))
  }
}

test.each(Object.keys(metered))(
  'on %s, approvals and due threads are found without visiting the rest',
  async (name) => {
    const pending = { status: 'paused', pending: [{ id: 'r' }], usageByModel: {}, dueAt: Date.now() + 3_600_000 }
    const kinds = [
      { id: 'rare', count: 10, summary: { ...pending, dueAt: 1 } },
      { id: 'waiting', count: 3000, summary: pending },
      { id: 'done', count: 10_000, summary: { status: 'done', pending: [], usageByModel: {} } },
    ]
    for (const { id, count, summary } of kinds) {
      const labels = { tenant: id === 'rare' ? 'small' : 'large' }
      await costOf(name, {}, (store) => store.thread(id, { labels }).append(0, [{ v: 1, type: 'a' }], summary))
      await copyThread(name, id, count)
    }

    const page = (options) => async (store) =>
      expect((await store.list({ ...options, limit: 5 })).threads).toHaveLength(5)
    const queries = {
      large: page({ labels: { tenant: 'large' }, pending: true }),
      small: page({ labels: { tenant: 'small' }, pending: true }),
      due: page({ due: true }),
      wake: async (store) => expect((await wake(store, () => {}, { limit: 1 })).woken).toBe(1),
    }
    for (const before of ['SELECT 1', 'ANALYZE']) {
      await pool.query(before)
      for (const [query, work] of Object.entries(queries)) {
        expect((await costOf(name, {}, work)).rows, `${query} after ${before}`).toBeLessThan(50)
      }
    }
  },
)
