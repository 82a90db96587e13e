import { readThread, StorageError, type Entry, type Thread, type ThreadSummary } from 'pawl'
import type { Database } from '../driver.ts'
import { readEntries } from '../read.ts'
import type { ThreadRow } from '../types.ts'
import type { RowValues, StoredRow } from './tables.ts'

/** What to put in a thread's row. */
export interface RowChange {
  key: string
  id: string
  /** The length that `summary` accounts for. */
  length: number
  summary: ThreadSummary
  /** In microseconds. */
  updatedAt: number
}

/** What the `details` column holds. `usageByModel` must come last, where PostgreSQL looks for it. */
type Details = Pick<ThreadSummary, 'reason' | 'pending' | 'usageByModel'> & { isPartial?: true }

/** Where a thread stands that has no conversation. */
export const emptySummary: ThreadSummary = { status: 'empty', pending: [], usageByModel: {} }

// Open requests hold their calls' inputs, which together may not fit a row. `list` reads larger ones from the log.
const maxDetailsLength = 16_000

/** The values to store for a change. */
export function toRowValues({ key, id, length, summary, updatedAt }: RowChange): RowValues {
  const { status, reason, pending, usageByModel, heldUntil, dueAt } = summary
  const details = JSON.stringify({ reason, pending, usageByModel })
  // Without inputs there is nothing to leave out, and the log may be encrypted.
  const isWhole = details.length <= maxDetailsLength || pending.every(({ input }) => input === undefined)
  return {
    thread: key,
    id: JSON.stringify(id),
    entry_count: length,
    status,
    details: isWhole ? details : JSON.stringify({ isPartial: true, pending: [], usageByModel }),
    updated_at: updatedAt,
    pending_at: pending.length > 0 ? updatedAt : null,
    held_until: toInteger(heldUntil),
    due_at: toInteger(dueAt),
  }
}

/** A stored row as users see it at the time `now`. It may read the whole thread, so do not ask for many at once. */
export async function toThreadRow(db: Database, row: StoredRow, now: number): Promise<ThreadRow> {
  const stored: Details | null = JSON.parse(row.details ?? 'null')
  const { reason, pending, usageByModel } = stored && !stored.isPartial ? stored : await readDetails(db, row)
  const hasLapsed = row.status === 'running' && row.held_until !== null && Number(row.held_until) <= now
  return {
    id: JSON.parse(row.id),
    labels: JSON.parse(row.labels ?? '{}'),
    status: hasLapsed ? 'interrupted' : (row.status as ThreadRow['status']),
    ...(reason !== undefined && { reason }),
    pending,
    usageByModel,
    updatedAt: Math.floor(Number(row.updated_at) / 1000),
    entryCount: Number(row.entry_count),
    ...(row.due_at !== null && { dueAt: Number(row.due_at) }),
  }
}

/** Reads from the log what was too large for the row. */
export async function readDetails(db: Database, row: Pick<StoredRow, 'thread' | 'id'>): Promise<ThreadSummary> {
  try {
    return await summarize((from = 0, options) => readEntries(db, row.thread, from, options))
  } catch (cause) {
    // The caller has asked about many threads, and needs to know which of them to mend.
    if (!(cause instanceof StorageError) || cause.position === undefined) throw cause
    const message = `The thread ${row.id} cannot be listed. ${cause.message}`
    throw new StorageError(message, { position: cause.position, cause })
  }
}

/** Where the thread stands that `read` gives. */
export function summarize(read: Thread['read']): Promise<ThreadSummary> {
  return readThread({ id: '', read, append: async () => false }, { last: 1 })
}

/** A `read` of these entries. */
export function reading(entries: Entry[]): Thread['read'] {
  return async (from) => entries.slice(from)
}

let lastStamp = 0

/** The clock, counting on within a millisecond so that this process's changes keep their order. */
export function nowInMicroseconds(): number {
  const now = Date.now() * 1000
  lastStamp = lastStamp >= now && lastStamp < now + 1000 ? Math.min(lastStamp + 1, now + 999) : now
  return lastStamp
}

/** A time that a BIGINT takes. One that comes from a user's span of time may have a fraction, or be huge. */
function toInteger(time: number | undefined): number | null {
  return time === undefined ? null : Math.min(Math.ceil(time), Number.MAX_SAFE_INTEGER)
}
