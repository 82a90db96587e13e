import { ConfigError, StorageError } from 'pawl'
import { d1, durableObject, libsql, postgres, sqlite, wake } from 'pawl/storage'
import { expect, test, vi } from 'vitest'

// What does not depend on a database. The real ones are in integration/storage.
const emptyPool = () => ({ query: vi.fn(async () => ({ rows: [] })) })

test.each([sqlite, d1, postgres, durableObject, libsql])('%o refuses what is not its client', (open) => {
  for (const client of [undefined, 'file.db', {}]) expect(() => open(client)).toThrow(ConfigError)
})

test('an id that is not a string, or a position that is not one, is refused before any query', async () => {
  const pool = emptyPool()
  const store = postgres(pool)
  expect(() => store.thread(undefined)).toThrow('thread(): "id" is missing')
  await expect(store.delete(7)).rejects.toThrow('delete(): "id" must be string')
  await expect(store.thread('a').read(-1)).rejects.toThrow(ConfigError)
  await expect(store.thread('a').read(0, { to: 1.5 })).rejects.toThrow('"to" must be a whole number')
  expect(pool.query).not.toHaveBeenCalled()
})

test("the driver's error passes through, and the tables are looked for until that succeeds", async () => {
  const pool = emptyPool()
  const reset = new Error('ECONNRESET')
  pool.query.mockRejectedValueOnce(reset)
  const thread = postgres(pool).thread('a')
  await expect(thread.read()).rejects.toBe(reset)
  await thread.read()
  pool.query.mockRejectedValueOnce(reset)
  await expect(thread.append(0, [{ v: 1, type: 'a' }])).rejects.toBe(reset)
  expect(pool.query.mock.calls.map(([sql]) => sql.includes('to_regclass'))).toEqual([true, true, false, false])
})

test('an entry that is not JSON is a StorageError with its position', async () => {
  const appended = postgres(emptyPool())
    .thread('a')
    .append(3, [{ v: 1, type: 'a', count: 1n }])
  await expect(appended).rejects.toThrow(StorageError)
  await expect(appended).rejects.toMatchObject({ position: 3 })
})

test('every SELECT on PostgreSQL calls now(), which keeps Hyperdrive from caching it', async () => {
  const pool = emptyPool()
  const store = postgres(pool)
  await store.thread('a').read()
  await store.thread('a').read(0, { fromCheckpoint: true })
  await store.thread('a').append(0, [])
  await store.thread('a').append(0, [{ v: 1, type: 'a' }])
  await store.list()
  await store.reindex()
  await store.usage()
  await store.notes('u1').list()
  await wake(store, () => {})
  const statements = pool.query.mock.calls.map(([sql]) => sql)
  expect(statements.length).toBeGreaterThan(9)
  expect(statements.filter((sql) => !sql.includes('now()'))).toEqual([])
})

test('a store without the index does not touch it, and says how to get what needs it', async () => {
  const pool = emptyPool()
  const store = postgres(pool, { index: false })
  await store.thread('a').append(0, [{ v: 1, type: 'a' }], { status: 'done', pending: [], usageByModel: {} })
  await store.delete('a')
  expect(pool.query.mock.calls.slice(1).join()).not.toMatch(/pawl_(threads|labels)/)
  for (const use of [
    async () => store.thread('a', { labels: { tenant: 'acme' } }),
    async () => store.scope({ tenant: 'acme' }),
    () => store.setLabels('a', { title: 'A' }),
    () => wake(store, () => {}),
    store.list,
    store.usage,
    store.reindex,
  ]) {
    await expect(use()).rejects.toThrow('Remove { index: false }')
  }
})

test.each([
  ['a misspelt option', (_, pool) => postgres(pool, { indexed: true }), '"indexed" is not an option'],
  ['labels outside "labels"', (store) => store.thread('a', { tenant: 'acme' }), '"tenant" is not an option'],
  ['a label that is a number', (store) => store.thread('a', { labels: { user: 7 } }), '"user" is not one'],
  ['a label that is too long', (store) => store.thread('a', { labels: { a: 'x'.repeat(32_000) } }), 'at most'],
  ['a filter on an undefined label', (store) => store.list({ labels: { tenant: undefined } }), '"tenant" is not one'],
  ['labels in a Map', (store) => store.list({ labels: new Map([['tenant', 'acme']]) }), 'a plain object of strings'],
  ['an unknown status', (store) => store.list({ status: 'crashed' }), '"status" must be'],
  ['a limit of 0', (store) => store.list({ limit: 0 }), 'from 1 to 1000'],
  ['a limit from a query string', (store) => store.list({ limit: '20' }), 'from 1 to 1000'],
  ['a flag from a query string', (store) => store.list({ pending: 'false' }), '"pending" must be'],
  ['a label outside "labels"', (store) => store.list({ tenant: 'acme' }), '"tenant" is not an option'],
  ['labels that are null', (store) => store.list({ labels: null }), 'a plain object of strings'],
  ['labels that were not awaited', (store) => store.list({ labels: Promise.resolve({}) }), 'a plain object of strings'],
  [
    'a filter whose labels are inherited',
    (store) => store.list({ labels: Object.create({ tenant: 'acme' }) }),
    'a plain object of strings',
  ],
  ['a scope with no label', (store) => store.scope({}), 'at least one label'],
  ['a scope that is undefined', (store) => store.scope(), '"labels"'],
  ['a scope with an undefined label', (store) => store.scope({ tenant: 'a', user: undefined }), '"user" is not one'],
  ['a scope with an empty label', (store) => store.scope({ tenant: 'a', user: '' }), '"user" is empty'],
  ['a narrower scope with no label', (store) => store.scope({ tenant: 'a' }).scope({}), 'at least one label'],
  ['a change to undefined', (store) => store.setLabels('a', { title: undefined }), '"title" is not one'],
  ['a sum over an undefined label', (store) => store.usage({ labels: { user: undefined } }), '"user" is not one'],
  ['a span as updatedBefore', (store) => store.list({ updatedBefore: 86_400_000 }), 'epoch milliseconds'],
  ['an invalid date as updatedBefore', (store) => store.list({ updatedBefore: new Date('x') }), 'epoch milliseconds'],
  ['notes with no owner', (store) => store.notes(undefined), '"owner" is missing'],
  ['notes with an empty owner', (store) => store.notes(''), '"owner" must not be empty'],
  ['a note that is too long', (store) => store.notes('u1').set('a', 'x'.repeat(2001)), 'at most 2000 characters'],
  ['a schema that is SQL', (_, pool) => postgres(pool, { schema: 'a"; --' }), 'the name of a schema'],
  ['an ORM as the client', () => postgres({ query: {}, $client: {} }), 'pass db.$client'],
  ['a made-up cursor', (store) => store.list({ cursor: '1:\0' }), 'the cursor of an earlier page'],
  ['no callback', (store) => wake(store), 'takes a function'],
  ['a span as the deadline', (store) => wake(store, () => {}, { deadline: 50_000 }), 'epoch milliseconds'],
  ['a concurrency of 0', (store) => wake(store, () => {}, { concurrency: 0 }), 'at least 1'],
])('%s is refused before any query', async (_name, misuse, message) => {
  const pool = emptyPool()
  const outcome = (async () => misuse(postgres(pool), pool))()
  await expect(outcome).rejects.toThrow(ConfigError)
  await expect(outcome).rejects.toThrow(message)
  expect(pool.query).not.toHaveBeenCalled()
})
