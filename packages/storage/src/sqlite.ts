import { checkClient, createStore, type Parameter, type Store } from './store.ts'
import { createTable, insertRows, selectLength } from './table.ts'

/** What `sqlite` needs of a database from better-sqlite3, `node:sqlite` or `bun:sqlite`. */
export interface SqliteClient {
  exec(sql: string): unknown
  prepare(sql: string): {
    all(...parameters: Parameter[]): unknown[]
    run(...parameters: Parameter[]): { changes: number | bigint }
  }
}

// One statement is atomic without a transaction, and one JSON array is under the limit on parameters.
const insert = `${insertRows} SELECT ?, ? + key, value FROM json_each(?) WHERE (${selectLength}) = ?`

/** Threads in a SQLite database. A connection that has no `busy_timeout` is given one of 5 seconds. */
export function sqlite(db: SqliteClient): Store {
  checkClient(
    db,
    ['exec', 'prepare'],
    'sqlite() takes an open database from better-sqlite3, node:sqlite or bun:sqlite.',
  )
  const statements = new Map<string, ReturnType<SqliteClient['prepare']>>()
  function prepared(sql: string): ReturnType<SqliteClient['prepare']> {
    const statement = statements.get(sql) ?? db.prepare(sql)
    statements.set(sql, statement)
    return statement
  }

  return createStore({
    maxEntryBytes: 100_000_000,
    async setUp() {
      // By default node:sqlite and bun:sqlite fail at once when another process holds the lock.
      const [busy] = prepared('PRAGMA busy_timeout').all() as { timeout: unknown }[]
      if (Number(busy?.timeout) === 0) db.exec('PRAGMA busy_timeout = 5000')
      db.exec(createTable)
    },
    select: async (sql, parameters) => prepared(sql).all(...parameters),
    execute: async (sql, parameters) => prepared(sql).run(...parameters),
    insert: async (key, at, texts) => prepared(insert).run(key, at, JSON.stringify(texts), key, at).changes > 0,
  })
}
