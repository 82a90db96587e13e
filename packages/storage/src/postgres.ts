import { checkClient, createStore, type Store } from './store.ts'
import { createTable, insertRows, selectLength } from './table.ts'

/** What `postgres` needs of a `pg` Pool or Client. */
export interface PostgresClient {
  query(sql: string, parameters: unknown[]): Promise<{ rows: unknown[] }>
}

// IF NOT EXISTS alone needs the right to create even when the table is there, and still fails the loser of a race.
const setUp =
  `DO $$ BEGIN IF to_regclass('pawl_entries') IS NULL THEN ${createTable}; END IF; ` +
  'EXCEPTION WHEN unique_violation OR duplicate_table OR duplicate_object THEN NULL; END $$'

const insert =
  `WITH written AS (${insertRows} SELECT ?, ?::bigint + place - 1, entry ` +
  `FROM unnest(?::text[]) WITH ORDINALITY AS batch (entry, place) WHERE (${selectLength}) = ? RETURNING 1) ` +
  'SELECT 1 FROM written LIMIT 1'

const uniqueViolation = '23505'

/** Threads in a PostgreSQL database. Each operation is one statement, so it never holds a connection. */
export function postgres(pool: PostgresClient): Store {
  checkClient(pool, ['query'], 'postgres() takes a Pool or a connected Client from pg.')
  async function query(sql: string, parameters: unknown[]): Promise<unknown[]> {
    let count = 0
    const numbered = sql.replaceAll('?', () => `$${++count}`)
    return (await pool.query(numbered, parameters)).rows
  }

  return createStore({
    maxEntryBytes: 100_000_000,
    setUp: () => query(setUp, []),
    select: query,
    execute: query,
    async insert(key, at, texts) {
      try {
        return (await query(insert, [key, at, texts, key, at])).length > 0
      } catch (error) {
        // Two writers can see the same length. The primary key then undoes the whole statement of the second.
        if (Object(error).code === uniqueViolation) return false
        throw error
      }
    },
  })
}
