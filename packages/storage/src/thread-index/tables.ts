import type { Integer } from '../driver.ts'
import { always, fixedSql, listSql, sql, type Parameter, type Sql } from '../sql.ts'

/** A row of `pawl_threads`. */
export interface StoredRow {
  /** The key, as in `pawl_entries`. */
  thread: string
  /** The id as JSON, since a key may be a hash. */
  id: string
  /** How many entries the row accounts for. It is 0 for a thread that was labelled before its first message. */
  entry_count: Integer
  status: string
  /** `reason`, `pending` and `usageByModel` as JSON. Format 2 stored null where that was too large. */
  details: string | null
  labels: string | null
  /** A JSON list of the `label` values for `pawl_labels`. */
  label_keys: string | null
  /** In microseconds, so that changes within a millisecond keep their order. */
  updated_at: Integer
  /** The same as `updated_at` while a request is open, and otherwise null. */
  pending_at: Integer | null
  held_until: Integer | null
  due_at: Integer | null
  /** How often `wake` has claimed the thread since its last append. */
  claims: Integer
}

/** What to write in a row. Without `labels` and `label_keys`, the row keeps its own. */
export type RowValues = Record<Exclude<keyof StoredRow, 'claims' | 'labels' | 'label_keys'>, Parameter> &
  Partial<LabelValues>

/** The columns that hold a thread's labels. */
export type LabelValues = Record<'labels' | 'label_keys', string>

/** How an append changes its thread's row. */
export interface RowWrite {
  values: RowValues
  /** `first`: the thread had no entries. `progress`: only `entry_count` and `details` need writing. */
  kind: 'first' | 'progress' | 'other'
}

/**
 * What `pawl_labels` holds, as the thread and the label of one row, from when the index is created beside threads until
 * `reindex` has taken those in. No id or label has this key.
 */
export const reindexMark = '\\!reindex'

/** Leaves that mark if there are threads. It belongs in the transaction that creates the index. */
export const markForReindex = `INSERT INTO pawl_labels (thread, label) SELECT '${reindexMark}', '${reindexMark}'
  WHERE EXISTS (SELECT 1 FROM pawl_entries)`

/**
 * Creates the index's tables. `pawl_labels` only serves lookups by label. Each dialect adds triggers that fill it from
 * `pawl_threads`, so that an append which changes neither labels nor requests does not touch it.
 */
export function createIndexTables(tableOptions: string): string[] {
  return [
    `CREATE TABLE IF NOT EXISTS pawl_threads (
      thread TEXT NOT NULL PRIMARY KEY, id TEXT NOT NULL, entry_count BIGINT NOT NULL, status TEXT NOT NULL, details TEXT,
      labels TEXT, label_keys TEXT, updated_at BIGINT NOT NULL, pending_at BIGINT, held_until BIGINT, due_at BIGINT,
      claims INTEGER NOT NULL DEFAULT 0) ${tableOptions}`,
    `CREATE TABLE IF NOT EXISTS pawl_labels (
      thread TEXT NOT NULL, label TEXT NOT NULL, pending_at BIGINT, PRIMARY KEY (thread, label)) ${tableOptions}`,
    'CREATE INDEX IF NOT EXISTS pawl_threads_updated ON pawl_threads (updated_at, thread)',
    'CREATE INDEX IF NOT EXISTS pawl_threads_pending ON pawl_threads (pending_at, thread) WHERE pending_at IS NOT NULL',
    'CREATE INDEX IF NOT EXISTS pawl_threads_due ON pawl_threads (due_at, thread) WHERE due_at IS NOT NULL',
    'CREATE INDEX IF NOT EXISTS pawl_labels_label ON pawl_labels (label, pending_at, thread)',
  ]
}

/** Writes a row. `source` is the rest of the `SELECT` that gives its values. */
export function upsertRow({ values, kind }: RowWrite, source: Sql = sql`WHERE ${always}`): Sql {
  const columns = Object.keys(values)
  const changes = columns.filter((column) => column !== 'thread').map((column) => `${column} = excluded.${column}`)
  if (kind === 'first' && values.labels === undefined) {
    // A thread that was deleted without the index has left its row behind. A new one must not inherit its labels.
    for (const column of ['labels', 'label_keys']) {
      changes.push(`${column} = CASE WHEN pawl_threads.entry_count = 0 THEN pawl_threads.${column} END`)
    }
  }
  return sql`INSERT INTO pawl_threads (${fixedSql(columns.join(', '))}) SELECT ${listSql(Object.values(values))} ${source}
    ON CONFLICT (thread) DO UPDATE SET ${fixedSql(changes.join(', '))}, claims = 0`
}

/** Writes what a `progress` changes, and no more: SQLite rewrites the indexes of every column that an update names. */
export function advanceRow({ thread, entry_count, details }: RowValues): Sql {
  return sql`UPDATE pawl_threads SET entry_count = ${entry_count}, details = ${details} WHERE thread = ${thread}`
}

/** Removes a thread from the index. */
export function deleteFromIndex(key: string): Sql[] {
  return [sql`DELETE FROM pawl_labels WHERE thread = ${key}`, sql`DELETE FROM pawl_threads WHERE thread = ${key}`]
}

/** Removes the rows that meet `condition`, and were left behind when their thread was deleted without the index. */
export function deleteOrphans(condition: Sql = always): Sql[] {
  const orphans = sql`pawl_threads WHERE ${condition} AND entry_count > 0
    AND NOT EXISTS (SELECT 1 FROM pawl_entries WHERE thread = pawl_threads.thread)`
  return [sql`DELETE FROM pawl_labels WHERE thread IN (SELECT thread FROM ${orphans})`, sql`DELETE FROM ${orphans}`]
}
