import { checkOptions } from 'pawl'
import * as v from 'valibot'
import type { Database } from '../driver.ts'
import { epochMs } from '../options.ts'
import { narrow } from '../scope.ts'
import { allOf, joinSql, sql, type Sql } from '../sql.ts'
import { keyOf } from '../table.ts'
import type { Labels, ListOptions, ThreadPage, ThreadRow } from '../types.ts'
import { withLongDetails } from './details.ts'
import { hasLabels, labelKeysOf, labelsSchema } from './labels.ts'
import { selectFromIndex } from './reindex.ts'
import { rowColumns, toThreadRow, type SelectedRow } from './row.ts'

const maxLimit = 1000
// The time and the key of a page's last row. A key never holds a control character.
const cursorPattern = /^(-?\d{1,16}):([ -\uffff]*)$/

/** `Store.list`. A page goes on from the last row of the one before, so rows that move cannot shift others. */
export async function list(db: Database, scope: Labels | undefined, options: ListOptions = {}): Promise<ThreadPage> {
  const { id, labels, updatedBefore, limit, cursor, ...filters } = checkOptions('list()', optionsSchema(), options)
  const now = Date.now()
  const { from, conditions, isByLabel } = await threadsWith(scope, labels)
  const [time, key] = orderOf(filters, isByLabel)
  conditions.push(...stateConditions(filters, now))
  if (id !== undefined) conditions.push(sql`t.thread = ${await keyOf(id)}`)
  if (filters.pending) conditions.push(sql`${time} IS NOT NULL`)
  if (updatedBefore !== undefined) {
    conditions.push(sql`${time} < ${Math.min(Math.ceil(updatedBefore) * 1000, Number.MAX_SAFE_INTEGER)}`)
  }
  const [, lastTime, lastKey = ''] = cursorPattern.exec(cursor ?? '') ?? []
  if (lastTime) conditions.push(sql`(${time}, ${key}) < (${Number(lastTime)}, ${lastKey})`)

  const rows = await selectFromIndex<SelectedRow>(
    db,
    (isWhole) => sql`SELECT ${rowColumns} FROM ${from} WHERE ${allOf([isWhole, ...conditions])}
      ORDER BY ${time} DESC, ${key} DESC LIMIT ${limit + 1}`,
  )
  const threads: ThreadRow[] = []
  for (const row of await withLongDetails(db, rows.slice(0, limit), scope)) {
    threads.push(await toThreadRow(db, row, scope, now))
  }
  const last = rows.length > limit && rows[limit - 1]
  return last ? { threads, cursor: `${last.updated_at}:${last.thread}` } : { threads }
}

/** How to select, as `t`, the rows in a scope that have these labels, without visiting other rows. */
export async function threadsWith(
  scope: Labels | undefined,
  labels: Labels | undefined,
): Promise<{ from: Sql; conditions: Sql[]; isByLabel: boolean }> {
  const wanted = narrow(scope, labels)
  const keys = await labelKeysOf(wanted ?? {})
  return keys.length > 0
    ? { from: sql`pawl_labels AS l CROSS JOIN pawl_threads AS t`, conditions: labelConditions(keys), isByLabel: true }
    : { from: sql`pawl_threads AS t`, conditions: wanted ? [] : [sql`1 = 0`], isByLabel: false }
}

function optionsSchema() {
  const status = v.picklist(['empty', 'running', 'paused', 'interrupted', 'done', 'stopped'])
  const isLimit = (value: unknown): boolean => Number.isInteger(value) && Number(value) > 0 && Number(value) <= maxLimit
  return v.strictObject({
    id: v.optional(v.string()),
    labels: v.optional(labelsSchema()),
    updatedBefore: v.optional(epochMs('Date.now() - 86_400_000')),
    status: v.optional(v.union([status, v.array(status)])),
    pending: v.optional(v.boolean()),
    due: v.optional(v.boolean()),
    limit: v.optional(v.custom<number>(isLimit, `must be a whole number from 1 to ${maxLimit}`), 50),
    cursor: v.nullish(v.pipe(v.string(), v.regex(cursorPattern, 'must be the cursor of an earlier page, unchanged'))),
  })
}

/** The columns to order by. They all hold the same values, and differ in the index that they lead to. */
function orderOf({ pending, due }: ListOptions, isByLabel: boolean): [time: Sql, key: Sql] {
  if (pending && isByLabel) return [sql`l.pending_at`, sql`l.thread`]
  if (pending) return [sql`t.pending_at`, sql`t.thread`]
  // Few threads are due. Adding 0 makes the database find and sort those, and not walk all threads in order.
  return [due ? sql`t.updated_at + 0` : sql`t.updated_at`, sql`t.thread`]
}

function labelConditions(keys: string[]): Sql[] {
  const [first, ...others] = keys
  if (first === undefined) return []
  if (others.length === 0) return [sql`l.label = ${first}`, sql`t.thread = l.thread`]

  // Start from the rarest label, such as a user and not their tenant. Counting stops early, to keep that cheap.
  const counts = keys.map(
    (key) => sql`(${key}, (SELECT count(*) FROM (SELECT 1 FROM pawl_labels WHERE label = ${key} LIMIT 500) AS sample))`,
  )
  return [
    sql`l.label = (SELECT column1 FROM (VALUES ${joinSql(counts, ', ')}) AS counts ORDER BY column2 LIMIT 1)`,
    sql`t.thread = l.thread`,
    hasLabels(sql`l.thread`, keys),
  ]
}

function stateConditions({ status, pending, due }: ListOptions, now: number): Sql[] {
  const conditions: Sql[] = []
  if (status !== undefined) {
    // A run that dies writes nothing, so only the clock can tell that its turn was interrupted.
    const statusNow = sql`CASE WHEN t.status = 'running' AND t.held_until <= ${now} THEN 'interrupted' ELSE t.status END`
    // NULL matches nothing, and keeps the SQL valid when the list is empty.
    const wanted = [sql`NULL`, ...[...new Set([status].flat())].map((each) => sql`${each}`)]
    conditions.push(sql`${statusNow} IN (${joinSql(wanted, ', ')})`)
  }
  if (pending === false) conditions.push(sql`t.pending_at IS NULL`)
  // Until PostgreSQL has statistics, it uses the index only for a range that has both ends.
  if (due === true) conditions.push(sql`t.due_at BETWEEN ${Number.MIN_SAFE_INTEGER} AND ${now}`)
  if (due === false) conditions.push(sql`(t.due_at IS NULL OR t.due_at > ${now})`)
  return conditions
}
