import { sqlite, type Store } from 'pawl/storage'
import initSqlJs, { type SqlValue } from 'sql.js'

const { Database } = await initSqlJs()

/** An empty store in memory. It is SQLite as WebAssembly, which needs no compiler to install. */
export function memoryStore(): Store {
  const db = new Database()
  return sqlite({
    exec: (sql) => db.exec(sql),
    prepare(sql) {
      const statement = db.prepare(sql)
      function all(...parameters: unknown[]): unknown[] {
        const rows: unknown[] = []
        statement.bind(parameters as SqlValue[])
        while (statement.step()) rows.push(statement.getAsObject())
        return rows
      }
      function run(...parameters: unknown[]): { changes: number } {
        all(...parameters)
        return { changes: db.getRowsModified() }
      }
      return { all, run }
    },
  })
}
