import type { ThreadSummary } from 'pawl'
import type { Database } from '../driver.ts'
import { sql, type Sql } from '../sql.ts'
import type { Labels, ThreadRow } from '../types.ts'
import { detailsOf, encodeDetails, shortDetails } from './details.ts'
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

/** Where a thread stands that has no conversation. */
export const emptySummary: ThreadSummary = { status: 'empty', pending: [], usageByModel: {} }

/** A row as `rowColumns` gives it. */
export type SelectedRow = Omit<StoredRow, 'label_keys' | 'pending_at'>

/** What a page selects of the row `t`. */
export const rowColumns: Sql = sql`t.thread, t.id, t.entry_count, t.status, ${shortDetails} AS details, t.labels,
  t.updated_at, t.held_until, t.due_at, t.claims`

/** The values to store for a change. */
export function toRowValues({ key, id, length, summary, updatedAt }: RowChange): RowValues {
  const { status, pending, heldUntil, dueAt } = summary
  return {
    thread: key,
    id: JSON.stringify(id),
    entry_count: length,
    status,
    details: encodeDetails(summary),
    updated_at: updatedAt,
    pending_at: pending.length > 0 ? updatedAt : null,
    held_until: toInteger(heldUntil),
    due_at: toInteger(dueAt),
  }
}

/** A stored row as users see it at the time `now`. It may read the whole thread, so do not ask for many at once. */
export async function toThreadRow(
  db: Database,
  row: SelectedRow,
  scope: Labels | undefined,
  now: number,
): Promise<ThreadRow> {
  const { reason, pending, usageByModel } = await detailsOf(db, row, scope)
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
