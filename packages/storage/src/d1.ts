import { checkClient, createStore, type Parameter, type Store } from './store.ts'
import { createTable, insertRows, selectLength } from './table.ts'

interface D1Statement {
  bind(...parameters: Parameter[]): D1Statement
  all(): Promise<{ results: unknown[] }>
}

/** What `d1` needs of a D1 binding. */
export interface D1Client {
  prepare(sql: string): D1Statement
  batch(statements: D1Statement[]): Promise<{ meta: { changes: number } }[]>
}

// D1 takes 100 parameters in a statement, and 2,000,000 bytes in a row, which also holds the key.
const rowsPerStatement = 90
const maxEntryBytes = 1_999_000

/** Threads in a Cloudflare D1 database. */
export function d1(db: D1Client): Store {
  checkClient(db, ['prepare', 'batch'], 'd1() takes a D1 binding, such as env.DB. Check its name in the Wrangler file.')
  const bound = (sql: string, parameters: Parameter[]): D1Statement => db.prepare(sql).bind(...parameters)
  const select = async (sql: string, parameters: Parameter[]): Promise<unknown[]> =>
    (await bound(sql, parameters).all()).results

  // A batch is one transaction, but cannot stop halfway on a condition, so its statements must all reach one verdict.
  // They run last rows first, and each measures the thread without the rows that those before it wrote.
  async function insert(key: string, at: number, texts: string[]): Promise<boolean> {
    const statements: D1Statement[] = []
    for (let offset = 0; offset < texts.length; offset += rowsPerStatement) {
      const rows = texts.slice(offset, offset + rowsPerStatement)
      const values = rows.map((_text, index) => `(${index}, ?)`).join()
      const sql =
        `${insertRows} SELECT ?, ? + column1, column2 FROM (VALUES ${values}) ` +
        `WHERE (${selectLength} AND position NOT BETWEEN ? AND ?) = ?`
      const start = at + offset
      statements.unshift(bound(sql, [key, start, ...rows, key, start + rows.length, at + texts.length - 1, at]))
    }
    return (await db.batch(statements)).every(({ meta }) => meta.changes > 0)
  }

  return createStore({ maxEntryBytes, setUp: () => select(createTable, []), select, execute: select, insert })
}
