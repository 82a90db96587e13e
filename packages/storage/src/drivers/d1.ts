import * as v from 'valibot'
import { checkClient } from '../driver.ts'
import { createAllowance } from '../live/allowance.ts'
import { checkStoreOptions, countSchema } from '../options.ts'
import type { Parameter, Sql } from '../sql.ts'
import { createStore } from '../store.ts'
import type { Store, StoreOptions } from '../types.ts'
import { cloudflareMaxEntryBytes, entrySize, sqliteDriver } from './sqlite-dialect.ts'

type D1Statement = {
  bind(...parameters: Parameter[]): D1Statement
  all(): Promise<{ results: unknown[] }>
}

/** What `d1` needs of a D1 binding. */
export interface D1Client {
  prepare(sql: string): D1Statement
  batch(statements: D1Statement[]): Promise<{ meta: { changes: number } }[]>
}

/** The options of `d1`. */
interface D1Options extends StoreOptions {
  /** How many queries one request may make. Default: 50, as on the Free plan. Open the store anew for each request. */
  maxQueries?: number | undefined
}

/** Threads in a Cloudflare D1 database. */
export function d1(db: D1Client, options?: D1Options): Store {
  checkClient(db, ['prepare', 'batch'], 'd1() takes a D1 binding, such as env.DB. Check its name in the Wrangler file.')
  const checked = checkStoreOptions('d1()', options, { maxQueries: v.optional(countSchema(), 50) })
  const allowance = createAllowance(checked.maxQueries)
  const bound = ({ text, parameters }: Sql): D1Statement => db.prepare(text).bind(...parameters)
  const driver = sqliteDriver({
    maxEntryBytes: cloudflareMaxEntryBytes,
    // A result may have 50 MB, and sending a page as JSON can double its size.
    page: { bytes: 10_000_000, entrySize },
    allowance,
    async select(query) {
      allowance.countQuery()
      return (await bound(query).all()).results
    },
    async write(statements) {
      allowance.countQuery()
      return Number((await db.batch(statements.map(bound))).at(-1)?.meta.changes) > 0
    },
  })
  return createStore(driver, checked)
}
