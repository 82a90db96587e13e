import { createRequire } from 'node:module'
import { postgres, sqlite } from 'pawl/storage'
import { here } from '../measure.js'

/** Loads a database driver from those that the integration tests install. */
export const requireDriver = createRequire(here('../integration/package.json'))

/** A new connection to the PostgreSQL server at `url`, or else to the SQLite `file`. `onQuery` sees each statement. */
export function connect({ url, file, wal }, options, onQuery) {
  if (url) {
    const pool = new (requireDriver('pg').Pool)({ connectionString: url })
    return postgres(onQuery ? pool.on('acquire', onQuery) : pool, options)
  }
  const db = new (requireDriver('better-sqlite3'))(file, { verbose: onQuery })
  if (wal) db.pragma('journal_mode = WAL')
  return sqlite(db, options)
}
