export { d1, type D1Client } from './d1.ts'
export { postgres, type PostgresClient } from './postgres.ts'
export { sqlite, type SqliteClient } from './sqlite.ts'
export type { Store } from './store.ts'
