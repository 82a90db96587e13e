import { createHash, randomUUID } from 'node:crypto'
import Database from 'better-sqlite3'
import { Miniflare } from 'miniflare'
import { createAgent, run, StorageError, tool } from 'pawl'
import { d1, postgres, sqlite } from 'pawl/storage'
import { checkThread, mockRunner } from 'pawl/testing'
import pg from 'pg'
import * as v from 'valibot'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'

const databases = {
  async 'better-sqlite3'() {
    const db = new Database(':memory:')
    const sql = async (text) => (text.startsWith('SELECT') ? db.prepare(text).all() : db.exec(text))
    return { store: sqlite(db), sql, maxBytes: 100_000_000, stop: () => db.close() }
  },
  async D1() {
    const miniflare = new Miniflare({ modules: true, script: 'export default {}', d1Databases: ['DB'], cf: false })
    const db = await miniflare.getD1Database('DB')
    const sql = async (text) => (await db.prepare(text).all()).results
    return { store: d1(db), sql, maxBytes: 1_999_000, stop: () => miniflare.dispose() }
  },
  async PostgreSQL() {
    const server = await startPostgres()
    const pool = new pg.Pool({ connectionString: server.url })
    const sql = async (text) => (await pool.query(text)).rows
    return { store: postgres(pool), sql, maxBytes: 100_000_000, stop: () => pool.end().then(server.stop) }
  },
}

const entries = (count, label = 'a') => Array.from({ length: count }, (_, index) => ({ v: 1, type: label, index }))

describe.each(Object.keys(databases))('%s', (name) => {
  let store, sql, maxBytes, stop
  beforeAll(async () => void ({ store, sql, maxBytes, stop } = await databases[name]()))
  afterAll(() => stop())

  test('passes checkThread, and creates its table on the way', async () => {
    await checkThread(store)
    expect(await sql('SELECT * FROM pawl_entries')).toEqual([])
  })

  test('rows have the documented layout', async () => {
    const long = 'x'.repeat(257)
    const hashed = `\\#${createHash('sha256').update(long).digest('hex')}`
    const keys = [
      ['', ''],
      ['user:7 é', 'user:7 é'],
      ['a"\0\ud800', 'a\\"\\u0000\\ud800'],
      [long.slice(1), long.slice(1)],
      [long, hashed],
      [hashed, `\\${hashed}`],
    ]
    for (const [id] of keys) expect(await store.thread(id).append(0, [{ v: 1, type: 'é\0' }])).toBe(true)
    const rows = await sql('SELECT * FROM pawl_entries')
    expect(new Set(rows.map((row) => ({ ...row, position: Number(row.position) })))).toEqual(
      new Set(keys.map(([, thread]) => ({ thread, position: 0, entry: '{"v":1,"type":"é\\u0000"}' }))),
    )
  })

  test('a batch past the limit on parameters is written whole or not at all', async () => {
    const thread = store.thread(randomUUID())
    const batch = entries(name === 'D1' ? 1000 : 70_000)
    expect(await thread.append(0, entries(90, 'first'))).toBe(true)
    for (const at of [0, 89, 91, 180]) expect(await thread.append(at, batch.slice(0, 300))).toBe(false)
    expect(await thread.append(90, batch)).toBe(true)
    expect(await thread.read()).toEqual([...entries(90, 'first'), ...batch])
  })

  test('a batch that the database rejects halfway leaves nothing', async () => {
    await sql(
      name === 'PostgreSQL'
        ? "ALTER TABLE pawl_entries ADD CHECK (thread <> 'cut' OR position <> 150)"
        : "CREATE TRIGGER cut BEFORE INSERT ON pawl_entries WHEN NEW.thread = 'cut' AND NEW.position = 150 " +
            "BEGIN SELECT RAISE(ABORT, 'constraint'); END",
    )
    await expect(store.thread('cut').append(0, entries(300))).rejects.toThrow('constraint')
    expect(await sql("SELECT position FROM pawl_entries WHERE thread = 'cut'")).toEqual([])
  })

  test('an empty or impossible append only says whether the position is the end', async () => {
    const thread = store.thread(randomUUID())
    await thread.append(0, entries(2))
    expect(await Promise.all([1, 2, 3].map((at) => thread.append(at, [])))).toEqual([false, true, false])
    for (const at of [-1, 1.5, NaN, 2 ** 40]) expect(await thread.append(at, entries(1))).toBe(false)
  })

  test('the largest entries of D1 fit, several to a batch, and so does deep nesting', async () => {
    const thread = store.thread('語'.repeat(256))
    const largest = { v: 1, type: '"'.repeat((1_999_000 - '{"v":1,"type":"x"}'.length) / 2) + 'x' }
    const deep = { v: 1, type: 'deep', value: JSON.parse('['.repeat(1500) + ']'.repeat(1500)) }
    expect(await thread.append(0, [largest, largest, deep])).toBe(true)
    expect(JSON.stringify(await thread.read()) === JSON.stringify([largest, largest, deep])).toBe(true)
  })

  test('an entry past the limit in bytes is a StorageError, and its batch is not written', async () => {
    const thread = store.thread(randomUUID())
    const large = { v: 1, type: '語'.repeat(maxBytes / 3) }
    const error = await thread.append(0, [...entries(1), large]).catch((error) => error)
    expect(error).toBeInstanceOf(StorageError)
    expect(error).toMatchObject({
      position: 1,
      message: expect.stringContaining(`too large: this store takes ${maxBytes}`),
    })
    expect(await thread.read()).toEqual([])
  })

  test('a turn whose tool output is too large fails clearly, and the thread can go on at once', async () => {
    const thread = store.thread(randomUUID())
    const dump = tool({ name: 'dump', parameters: v.object({}), execute: () => 'x'.repeat(maxBytes) })
    const runner = mockRunner().enqueueToolCall('dump').enqueueResponse({ content: 'Hello.' })
    const agent = createAgent({ runner, tools: [dump] })
    const { code, message } = await run(agent, 'Dump it.', { thread }).catch((error) => error)
    expect([code, message]).toEqual(['storage', expect.stringContaining('is too large')])
    expect((await run(agent, 'Hello?', { thread })).text).toBe('Hello.')
  })

  test.each([
    ['is not JSON', "UPDATE pawl_entries SET entry = '{' WHERE"],
    ['is missing', 'DELETE FROM pawl_entries WHERE'],
  ])('a row that %s is a StorageError with its position', async (fault, damage) => {
    const thread = store.thread(randomUUID())
    await thread.append(0, entries(4))
    await sql(`${damage} thread = '${thread.id}' AND position = 2`)
    for (const from of [0, 2]) {
      const error = await thread.read(from).catch((error) => error)
      expect(error).toBeInstanceOf(StorageError)
      expect(error).toMatchObject({ position: 2, message: expect.stringContaining(`entry 2 ${fault}`) })
    }
    expect(await thread.append(2, entries(1))).toBe(false)
  })
})
