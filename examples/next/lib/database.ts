import { PGlite } from '@electric-sql/pglite'
import { postgres, type Store } from 'pawl/storage'
import connect from 'postgres'

/** Pawl's threads, and the app's own tables beside them. */
export interface Database {
  store: Store
  query(sql: string, parameters?: (string | number)[]): Promise<unknown[]>
}

type Client = PGlite | connect.Sql

declare global {
  // Next.js loads this module more than once, and an embedded database may be opened only once.
  var databaseClient: Client | undefined
}

// In Supabase, row level security with no policy is what keeps a table from its public API.
const createTables = `DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('chat tables'));
  IF to_regclass('emails') IS NULL THEN
    CREATE TABLE emails (idempotency_key text PRIMARY KEY, sender text, recipient text, subject text, body text);
    CREATE TABLE rates (key text PRIMARY KEY, minute bigint, count integer);
    ALTER TABLE emails ENABLE ROW LEVEL SECURITY;
    ALTER TABLE rates ENABLE ROW LEVEL SECURITY;
  END IF;
END $$`

let opened: Database | undefined

/** The database at `DATABASE_URL`, or else an embedded one. It is opened on first use, so a build needs none. */
export function database(): Database {
  const { DATABASE_URL, DATA_FOLDER = '.data' } = process.env
  // The poolers of Supabase and Neon may not keep prepared statements.
  globalThis.databaseClient ??= DATABASE_URL ? connect(DATABASE_URL, { prepare: false }) : new PGlite(DATA_FOLDER)
  return (opened ??= open(globalThis.databaseClient))
}

function open(client: Client): Database {
  const send: Database['query'] = async (sql, parameters) =>
    'unsafe' in client ? client.unsafe(sql, parameters) : (await client.query(sql, parameters)).rows
  let hasTables = false

  return {
    store: postgres(client),
    async query(sql, parameters) {
      if (!hasTables) await send(createTables)
      hasTables = true
      return send(sql, parameters)
    },
  }
}
