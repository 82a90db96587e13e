import { checkClient, type Driver } from '../driver.ts'
import { sql, type Parameter, type Sql } from '../sql.ts'
import { checkStoreOptions } from '../options.ts'
import { createStore } from '../store.ts'
import type { Store, StoreOptions } from '../types.ts'
import { sqliteDriver } from './sqlite-dialect.ts'

/** What `sqlite` needs of a database from better-sqlite3, `node:sqlite` or `bun:sqlite`. */
export interface SqliteClient {
  exec(sql: string): unknown
  prepare(sql: string): {
    all(...parameters: Parameter[]): unknown[]
    run(...parameters: Parameter[]): { changes: number | bigint }
  }
}

/** Threads in a SQLite database. A connection that has no `busy_timeout` is given one of 5 seconds. */
export function sqlite(db: SqliteClient, options?: StoreOptions): Store {
  checkClient(
    db,
    ['exec', 'prepare'],
    'sqlite() takes an open database from better-sqlite3, node:sqlite or bun:sqlite.',
  )
  return createStore(driverOf(db), checkStoreOptions('sqlite()', options))
}

function driverOf(db: SqliteClient): Driver {
  const statements = new Map<string, ReturnType<SqliteClient['prepare']>>()
  function prepared(text: string): ReturnType<SqliteClient['prepare']> {
    const statement = statements.get(text) ?? db.prepare(text)
    statements.set(text, statement)
    return statement
  }
  const select = ({ text, parameters }: Sql): unknown[] => prepared(text).all(...parameters)
  const change = ({ text, parameters }: Sql): boolean => prepared(text).run(...parameters).changes > 0

  function inTransaction(work: () => boolean): boolean {
    prepared('BEGIN IMMEDIATE').run()
    try {
      const outcome = work()
      prepared('COMMIT').run()
      return outcome
    } catch (error) {
      try {
        db.exec('ROLLBACK')
      } catch {
        // After some errors, such as a full disk, SQLite has already rolled back.
      }
      throw error
    }
  }

  async function write(changes: Sql[]): Promise<boolean> {
    const changeAll = (): boolean => changes.map(change).at(-1) === true
    return changes.length === 1 ? changeAll() : inTransaction(changeAll)
  }

  const driver = sqliteDriver({ maxEntryBytes: 100_000_000, select: async (query) => select(query), write })

  const setUp: Driver['setUp'] = (parts) => {
    // By default node:sqlite and bun:sqlite fail at once when another process holds the lock.
    const [busy] = select(sql`PRAGMA busy_timeout`) as { timeout: unknown }[]
    if (Number(busy?.timeout) === 0) db.exec('PRAGMA busy_timeout = 5000')
    return driver.setUp(parts)
  }
  return { ...driver, setUp }
}
