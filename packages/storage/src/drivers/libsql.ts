import { checkClient } from '../driver.ts'
import type { Parameter, Sql } from '../sql.ts'
import { checkStoreOptions } from '../options.ts'
import { createStore } from '../store.ts'
import type { Store, StoreOptions } from '../types.ts'
import { entrySize, sqliteDriver } from './sqlite-dialect.ts'

interface LibsqlStatement {
  sql: string
  args: Parameter[]
}

/** What `libsql` needs of a client from `@libsql/client`. */
interface LibsqlClient {
  execute(statement: LibsqlStatement): Promise<{ rows: unknown[] }>
  batch(statements: LibsqlStatement[], mode: 'write'): Promise<{ rowsAffected: number }[]>
}

/** Threads in a libSQL database, such as one at Turso. */
export function libsql(client: LibsqlClient, options?: StoreOptions): Store {
  checkClient(client, ['execute', 'batch'], 'libsql() takes the result of createClient() from @libsql/client.')
  const driver = sqliteDriver({
    // By default a server's response may have 10 MB. That must hold a page and one more entry, doubled by JSON.
    maxEntryBytes: 3_000_000,
    page: { bytes: 1_500_000, entrySize },
    select: async (query) => (await client.execute(toLibsql(query))).rows,
    write: async (statements) =>
      Number((await client.batch(statements.map(toLibsql), 'write')).at(-1)?.rowsAffected) > 0,
  })
  return createStore(driver, checkStoreOptions('libsql()', options))
}

function toLibsql({ text, parameters }: Sql): LibsqlStatement {
  return { sql: text, args: parameters }
}
