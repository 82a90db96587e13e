import { checkClient } from '../driver.ts'
import { sql, type Parameter, type Sql } from '../sql.ts'
import { checkStoreOptions } from '../options.ts'
import { createStore } from '../store.ts'
import type { Store, StoreOptions } from '../types.ts'
import { cloudflareMaxEntryBytes, sqliteDriver } from './sqlite-dialect.ts'

/** What `durableObject` needs of a Durable Object's `ctx.storage`. */
export interface DurableObjectClient {
  sql: { exec(sql: string, ...parameters: Parameter[]): { toArray(): unknown[] } }
  transactionSync<Result>(work: () => Result): Result
}

/** Threads in the SQLite database of one Cloudflare Durable Object. */
export function durableObject(storage: DurableObjectClient, options?: StoreOptions): Store {
  const remedy = 'durableObject() takes ctx.storage, of a Durable Object whose class is set up to use SQLite.'
  checkClient(storage, ['transactionSync'], remedy)
  checkClient(storage.sql, ['exec'], remedy)
  const execute = ({ text, parameters }: Sql): unknown[] => storage.sql.exec(text, ...parameters).toArray()

  const driver = sqliteDriver({
    maxEntryBytes: cloudflareMaxEntryBytes,
    select: async (query) => execute(query),
    write: async (statements) =>
      storage.transactionSync(() => {
        for (const statement of statements) execute(statement)
        return execute(sql`SELECT 1 WHERE changes() > 0`).length > 0
      }),
  })
  return createStore(driver, checkStoreOptions('durableObject()', options))
}
