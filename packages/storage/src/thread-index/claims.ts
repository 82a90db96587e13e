import { StorageError } from 'pawl'
import type { Database, Integer } from '../driver.ts'
import { always, sql, type Sql } from '../sql.ts'
import { selectLength } from '../table.ts'
import type { Labels, ThreadRow } from '../types.ts'
import { detailsOf } from './details.ts'
import { hasLabels, labelKeysOf } from './labels.ts'
import { rebuildRow } from './rebuild.ts'
import { selectFromIndex } from './reindex.ts'
import { rowColumns, toThreadRow, type SelectedRow } from './row.ts'

/** The key under which a store offers `claimDue` to `wake`. It is not part of the public API. */
export const claimDueKey = '~claimDue'

/** A due thread that this process has claimed. */
export interface Claim {
  id: string
  /** The thread's row as it was before the claim. */
  row(): Promise<ThreadRow>
  /** Sends the thread to the back of the queue if it is still due, and says whether it is. After a failure it must wait. */
  release(outcome: 'woken' | 'failed'): Promise<boolean>
  /** Claims it again for its next turn, as for a message that was queued. A turn that met its deadline is left. */
  renew(): Promise<Claim | false>
}

/** A row, with the length that its thread really has. */
type DueRow = SelectedRow & { log_length: Integer }

const pageSize = 50
const firstWaitMs = 10_000
const longestWaitMs = 15 * 60_000

/**
 * Claims the threads that were due at the start, longest due first, each at most once and only when it is asked for.
 * A claim moves `due_at` on, twice as far each time, until an append sets it afresh.
 * It gives `undefined` when there are too few queries for another claim, which may change once one is released.
 */
export async function* claimDue(db: Database, scope: Labels | undefined): AsyncGenerator<Claim | undefined, void> {
  db.allowance?.beginWake()
  const start = Date.now()
  const claimed = new Set<string>()
  const isInScope = scope ? hasLabels(sql`t.thread`, await labelKeysOf(scope)) : always
  const isDue = sql`due_at <= ${start} AND ${isInScope}`
  for (let condition = isDue; ;) {
    const rows = await selectPage(db, condition)
    for (const found of rows) {
      if (claimed.has(found.thread)) continue
      while (db.allowance?.mayWake() === false) yield undefined
      const row = await catchUp(db, found, isDue)
      const claim = row && (await tryClaim(db, row, scope, isInScope))
      if (!claim) continue
      claimed.add(found.thread)
      yield claim
    }
    const last = rows[pageSize - 1]
    if (!last) return
    condition = sql`${isDue} AND (due_at, thread) > (${Number(last.due_at)}, ${last.thread})`
  }
}

function selectPage(db: Database, condition: Sql): Promise<DueRow[]> {
  return selectFromIndex(
    db,
    (isWhole) => sql`SELECT ${rowColumns}, (${selectLength(sql`t.thread`)}) AS log_length FROM pawl_threads AS t
      WHERE ${isWhole} AND ${condition} ORDER BY due_at, thread LIMIT ${pageSize}`,
  )
}

/**
 * The row of a thread, if that really is due. A process without the index may have finished, aborted or deleted it.
 * Its old row would then be due for ever, and waking it could undo a Stop.
 */
async function catchUp(db: Database, row: DueRow, isDue: Sql): Promise<SelectedRow | undefined> {
  if (Number(row.entry_count) === Number(row.log_length)) return row
  try {
    await rebuildRow(db, row.thread, JSON.parse(row.id))
  } catch (error) {
    // The callback will meet the same damage, and so `wake` reports it and goes on.
    if (error instanceof StorageError) return row
    throw error
  }
  return (await selectPage(db, sql`${isDue} AND thread = ${row.thread}`))[0]
}

async function tryClaim(
  db: Database,
  row: SelectedRow,
  scope: Labels | undefined,
  isInScope: Sql,
): Promise<Claim | false> {
  const claimedAt = Date.now()
  const waitMs = Math.min(firstWaitMs * 2 ** Number(row.claims), longestWaitMs)
  const isWon = await db.write([
    sql`UPDATE pawl_threads SET due_at = ${claimedAt + waitMs}, claims = claims + 1
      WHERE thread = ${row.thread} AND due_at = ${Number(row.due_at)} AND entry_count = ${Number(row.entry_count)}`,
  ])
  if (!isWon) return false
  db.allowance?.countClaim(row.thread)

  // The callback's own appends undo the claim, and may put back the very time that made the thread the longest due.
  const postpone = (dueBefore: number, dueAt: number): Promise<boolean> =>
    db.write([sql`UPDATE pawl_threads SET due_at = ${dueAt} WHERE thread = ${row.thread} AND due_at < ${dueBefore}`])
  return {
    id: JSON.parse(row.id),
    row: () => toThreadRow(db, row, scope, claimedAt),
    release(outcome) {
      db.allowance?.countRelease(row.thread)
      return postpone(Date.now() + 1, Date.now() + (outcome === 'woken' ? 0 : waitMs))
    },
    async renew() {
      if (db.allowance?.mayWake() === false) return false
      const [next] = await selectPage(db, sql`${isInScope} AND thread = ${row.thread} AND due_at <= ${Date.now()}`)
      const hasMoved = !!next && Number(next.entry_count) > Number(row.entry_count)
      return (
        hasMoved && (await detailsOf(db, next, scope)).reason !== 'deadline' && tryClaim(db, next, scope, isInScope)
      )
    },
  }
}
