import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import Database from 'better-sqlite3'
import { postgres, sqlite } from 'pawl/storage'
import { checkThread } from 'pawl/testing'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { bundlePrograms, runTogether } from './processes.ts'

let folder, server
beforeAll(async () => {
  folder = await bundlePrograms('first-use')
  server = await startPostgres()
})
afterAll(() => Promise.all([server.stop(), rm(folder, { recursive: true })]))

function newPool(options = {}) {
  const pool = new pg.Pool({ connectionString: server.url, ...options })
  onTestFinished(() => pool.end())
  return pool
}

const drivers = ['better-sqlite3', 'node:sqlite', 'bun:sqlite', 'pg']

test.each(
  drivers.flatMap((driver) => [
    [driver, 'no index'],
    [driver, 'index'],
  ]),
)(
  'on %s (%s), six processes create the tables at once, one wins the first append, and checkThread passes',
  async (driver, index) => {
    await newPool().query('DROP TABLE IF EXISTS pawl_entries')
    const location = driver === 'pg' ? server.url : join(folder, `${crypto.randomUUID()}.db`)
    const outcomes = await runTogether(6, join(folder, 'first-use.mjs'), driver, location, index)
    expect(outcomes).toMatchObject(Array(6).fill({ entries: [{ v: 1, type: 'claim' }] }))
    expect(outcomes.filter(({ won }) => won)).toHaveLength(1)
  },
)

test('PostgreSQL connections that race to create the tables, with and without the index, all succeed', async () => {
  const pool = newPool()
  for (let round = 0; round < 20; round++) {
    await pool.query('DROP TABLE IF EXISTS pawl_entries, pawl_threads, pawl_labels')
    const use = async (_, n) =>
      n % 2 ? (await postgres(pool).list()).threads : postgres(pool, { index: false }).thread('a').read()
    const reads = await Promise.all(Array.from({ length: 10 }, use))
    expect(reads).toEqual(Array(10).fill([]))
  }
})

test('a SQLite file from before the index is read through a read-only connection, which says why it cannot list', async () => {
  const file = join(folder, 'read-only.db')
  await sqlite(new Database(file), { index: false })
    .thread('a')
    .append(0, [{ v: 1, type: 'a' }])
  const store = sqlite(new Database(file, { readonly: true }))
  expect(await store.thread('a', { labels: { user: 'u1' } }).read()).toEqual([{ v: 1, type: 'a' }])
  await expect(store.list()).rejects.toThrow(/may not create pawl_threads.*index: false/)
})

test("a locked SQLite file gives the driver's error, the next use creates the table, and settings are kept", async () => {
  const file = join(folder, 'locked.db')
  const holder = new Database(file).exec('BEGIN EXCLUSIVE')
  const db = new Database(file, { timeout: 1 }).defaultSafeIntegers()
  const store = sqlite(db)
  await expect(store.thread('a').read()).rejects.toMatchObject({ code: 'SQLITE_BUSY' })
  holder.close()
  await checkThread(store)
  expect(db.pragma('busy_timeout', { simple: true })).toBe(1n)
})
