import { PGlite } from '@electric-sql/pglite'
import { createClient } from '@libsql/client'
import { neon, neonConfig } from '@neondatabase/serverless'
import Database from 'better-sqlite3'
import { Miniflare } from 'miniflare'
import { d1, libsql, postgres, sqlite, type Store } from 'pawl/storage'
import pg from 'pg'
import postgresJs from 'postgres'
import { afterAll, beforeAll } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { neonProxy } from './neon-proxy.ts'

/** An empty database of a test's own. */
export interface TestDatabase {
  open(options?: { index?: boolean; maxQueries?: number }): Store
  /** Opens it with the released `pawl/storage`, or without the index where that has no store for it. */
  openReleased(released: typeof storage): Store
  /** Runs a statement behind the store's back. */
  sql(text: string): Promise<Record<string, unknown>[]>
  isPostgres?: true
  maxEntryBytes: number
  stop(): unknown
}

/** Throws where the hosted service would. The local database has no such limit. */
function capped<Result>(result: Result, maxBytes: number): Result {
  if (Buffer.byteLength(JSON.stringify(result)) > maxBytes) throw new Error('The result is too large')
  return result
}

async function startPool() {
  const server = await startPostgres()
  const pool = new pg.Pool({ connectionString: server.url })
  const sql = async (text: string) => (await pool.query(text)).rows
  return { pool, url: server.url, opener: 'postgres', sql, isPostgres: true, stop: () => pool.end().then(server.stop) }
}

const storage = { d1, libsql, postgres, sqlite }

const starters = {
  async 'better-sqlite3'() {
    const db = new Database(':memory:')
    const sql = async (text) => (text.startsWith('SELECT') ? db.prepare(text).all() : db.exec(text))
    return { opener: 'sqlite', client: db, sql, maxEntryBytes: 100_000_000, stop: () => db.close() }
  },
  async D1() {
    const miniflare = new Miniflare({ modules: true, script: 'export default {}', d1Databases: ['DB'], cf: false })
    const db = await miniflare.getD1Database('DB')
    const binding = {
      prepare: (text) => ({
        bind(...parameters) {
          const bound = db.prepare(text).bind(...parameters)
          return { bound, all: async () => capped(await bound.all(), 50_000_000) }
        },
      }),
      batch: (batch) => db.batch(batch.map(({ bound }) => bound)),
    }
    const sql = async (text) => (await db.prepare(text).all()).results
    return { opener: 'd1', client: binding, sql, maxEntryBytes: 1_999_000, stop: () => miniflare.dispose() }
  },
  async libSQL() {
    const db = createClient({ url: ':memory:' })
    const client = { execute: async (query) => capped(await db.execute(query), 10_000_000), batch: db.batch.bind(db) }
    const sql = async (text) => (await db.execute(text)).rows
    return { opener: 'libsql', client, isNew: true, sql, maxEntryBytes: 3_000_000, stop: () => db.close() }
  },
  async PostgreSQL() {
    const { pool, ...rest } = await startPool()
    return { ...rest, client: pool, maxEntryBytes: 100_000_000 }
  },
  async 'postgres.js'() {
    const { url, stop, ...rest } = await startPool()
    // As Hyperdrive's docs set it up, and with the renaming of columns that many apps ask for.
    const client = postgresJs(url, { fetch_types: false, transform: postgresJs.camel })
    return { ...rest, client, isNew: true, maxEntryBytes: 100_000_000, stop: () => client.end().then(stop) }
  },
  async Neon() {
    const { pool, ...rest } = await startPool()
    neonConfig.fetchFunction = neonProxy(pool)
    const client = neon('postgres://pawl:unused@localhost/postgres')
    return { ...rest, client, isNew: true, maxEntryBytes: 10_000_000 }
  },
  async PGlite() {
    const db = await PGlite.create()
    const sql = async (text) => (await db.query(text)).rows
    return { opener: 'postgres', client: db, sql, isPostgres: true, maxEntryBytes: 100_000_000, stop: () => db.close() }
  },
}

/** Every database that a test can reach from Node. A Durable Object is tested from inside, in `workers.test.ts`. */
export const databaseNames = Object.keys(starters)

/** A database that is there for all the tests of the enclosing `describe`. */
export function useDatabase(name: string): TestDatabase {
  const database = {} as TestDatabase
  beforeAll(async () => {
    const { opener, client, isNew, ...rest } = await starters[name]()
    Object.assign(database, rest)
    database.open = (options) => storage[opener](client, options)
    database.openReleased = (released) => (isNew ? database.open({ index: false }) : released[opener](client))
  })
  afterAll(() => database.stop())
  return database
}
