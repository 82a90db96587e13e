import { readThread, StorageError, type Entry, type Thread, type ThreadSummary } from 'pawl'
import type { Database } from '../driver.ts'
import { readEntries } from '../read.ts'
import { always, fixedSql, listSql, sql, type Sql } from '../sql.ts'
import type { Labels } from '../types.ts'
import { hasLabels, labelKeysOf } from './labels.ts'
import type { StoredRow } from './tables.ts'

/** What the `details` column holds. `usageByModel` must come last, where PostgreSQL looks for it. */
type Details = Pick<ThreadSummary, 'reason' | 'pending' | 'usageByModel'> & { isPartial?: true }

/** The most that comes with each row of a page, and that a running turn writes again with each of its appends. */
const maxShortLength = 16_000
/** The most that a row holds of a thread at rest. Requests hold their calls' inputs, which together may fit no row. */
const maxLength = 250_000
/** How many long details one query fetches. D1 limits both the size of a result and the number of queries. */
const longPerQuery = 20

/** The column `details` of `t`, for a query that gives many rows. It is null where `withLongDetails` has to fetch it. */
export const shortDetails: Sql = fixedSql(`CASE WHEN length(t.details) <= ${maxShortLength} THEN t.details END`)

/** The text to store. Requests that do not fit are left for `detailsOf` to read from the log. */
export function encodeDetails({ status, reason, pending, usageByModel }: ThreadSummary): string {
  const text = JSON.stringify({ reason, pending, usageByModel })
  const fits = text.length <= (status === 'running' ? maxShortLength : maxLength)
  // Without inputs there is nothing to leave out, and the log may be encrypted.
  if (fits || pending.every(({ input }) => input === undefined)) return text
  return JSON.stringify({ isPartial: true, pending: [], usageByModel })
}

/** A row's details. It may read the whole thread, so do not ask for many at once. */
export async function detailsOf(
  db: Database,
  row: Pick<StoredRow, 'thread' | 'id' | 'details'>,
  scope: Labels | undefined,
): Promise<Details> {
  const [fetched] = await withLongDetails(db, [row], scope)
  const stored: Details | undefined = fetched?.details ? JSON.parse(fetched.details) : undefined
  if (stored && !stored.isPartial) return stored

  const condition = await isStillInScope(row.thread, scope)
  try {
    return await summarize((from = 0, range) => readEntries(db, row.thread, from, { ...range, condition }))
  } catch (cause) {
    // The caller has asked about many threads, and needs to know which of them to mend.
    if (!(cause instanceof StorageError) || cause.position === undefined) throw cause
    const message = `The thread ${row.id} cannot be listed. ${cause.message}`
    throw new StorageError(message, { position: cause.position, cause })
  }
}

/** The rows, with the details that `shortDetails` has left out. */
export async function withLongDetails<Row extends Pick<StoredRow, 'thread' | 'details'>>(
  db: Database,
  rows: readonly Row[],
  scope: Labels | undefined,
): Promise<Row[]> {
  const keys = rows.flatMap(({ thread, details }) => (details === null ? thread : []))
  const fetched = new Map<string, string | null>()
  while (keys.length > 0) {
    const found = await db.select(sql`SELECT t.thread, t.details FROM pawl_threads AS t
      WHERE t.thread IN (${listSql(keys.splice(0, longPerQuery))}) AND ${await isStillInScope(sql`t.thread`, scope)}`)
    for (const { thread, details } of found as StoredRow[]) fetched.set(thread, details)
  }
  return rows.map((row) => ({ ...row, details: fetched.get(row.thread) ?? row.details }))
}

/** Since a row was read, its thread may have left the scope, or its id may have passed to somebody else. */
async function isStillInScope(key: string | Sql, scope: Labels | undefined): Promise<Sql> {
  return scope ? hasLabels(key, await labelKeysOf(scope)) : always
}

/** Where the thread stands that `read` gives. */
export function summarize(read: Thread['read']): Promise<ThreadSummary> {
  return readThread({ id: '', read, append: async () => false }, { last: 1 })
}

/** A `read` of these entries. */
export function reading(entries: Entry[]): Thread['read'] {
  return async (from) => entries.slice(from)
}
