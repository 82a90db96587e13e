import type { Entry } from 'pawl'
import type { Database, Integer } from './driver.ts'
import { checkpointMark, checkpointMarkStart, decodeRow, isCheckpoint, type Row } from './rows.ts'
import { allOf, fixedSql, sql, type Sql } from './sql.ts'
import { selectLength } from './table.ts'
import { selectLabels } from './thread-index/labels.ts'

/** What a scope needs to know of a thread. */
export interface Standing {
  length: number
  /** As JSON. */
  labels: string
}

/** How to read a thread. */
export interface ReadOptions {
  /** Begins at the last checkpoint. */
  fromCheckpoint?: boolean | undefined
  /** Ends before this position. */
  to?: number | undefined
  /** Unless this holds, the database sends no entries. */
  condition?: Sql | undefined
  /** Is told how the thread stood as each page was read, by the same query, and may throw. */
  onStanding?: ((standing: Standing) => void) | undefined
}

/** A row that holds an entry, or the thread's standing. That one has the labels, and the length as its position. */
type PageRow = Row & { size: Integer; labels?: string | null }

/** A thread's entries from position `from` on. */
export async function readEntries(
  db: Database,
  key: string,
  from: number,
  options: ReadOptions = {},
): Promise<Entry[]> {
  const { fromCheckpoint } = options
  let rows = await readPage(db, key, fromCheckpoint ? lastCheckpoint(key, from) : sql`${from}`, options)
  const [first] = rows
  const start = fromCheckpoint && first && isCheckpoint(first) ? Number(first.position) : from

  // A log only grows, so pages that are read at different times still fit together.
  const entries: Entry[] = []
  for (;;) {
    for (const row of rows) entries.push(decodeRow(row, start + entries.length))
    if (!db.page || rows.reduce((total, { size }) => total + Number(size), 0) < db.page.bytes) return entries
    rows = await readPage(db, key, sql`${start + entries.length}`, options)
  }
}

/** How a thread stands now. */
export async function readStanding(db: Database, key: string): Promise<Standing> {
  const [row] = (await db.select(selectStanding(key))) as PageRow[]
  return toStanding(row)
}

function selectStanding(key: string): Sql {
  return sql`SELECT log.entry_count AS position, NULL AS entry, 0 AS size, ${selectLabels(key, sql`log.entry_count`)} AS labels
    FROM (${selectLength(key)}) AS log`
}

function toStanding(row: PageRow | undefined): Standing {
  return { length: Number(row?.position ?? 0), labels: row?.labels ?? '{}' }
}

/** Walks the primary key backwards and stops at the first checkpoint, so it never visits what lies before that. */
function lastCheckpoint(key: string, from: number): Sql {
  // PostgreSQL expects a plain `=` to match almost no row, and may then scan the whole thread and sort it.
  const hasMark = fixedSql(
    `CASE substr(entry, ${checkpointMarkStart}, ${checkpointMark.length}) WHEN '${checkpointMark}' THEN 1 ELSE 0 END <> 0`,
  )
  return sql`coalesce((SELECT position FROM pawl_entries WHERE thread = ${key} AND position >= ${from}
    AND ${hasMark} ORDER BY position DESC LIMIT 1), ${from})`
}

async function readPage(
  db: Database,
  key: string,
  start: Sql,
  { to, condition, onStanding }: ReadOptions,
): Promise<PageRow[]> {
  const range = allOf([sql`position >= ${start}`, to !== undefined && sql`position < ${to}`])
  const rest = sql`pawl_entries WHERE thread = ${key} AND ${range}`
  const { page } = db
  const totals = page && sql`SELECT position, sum(${page.entrySize}) OVER (ORDER BY position) AS total FROM ${rest}`
  const isInPage =
    totals &&
    sql`position <= coalesce((SELECT position FROM (${totals}) AS totals WHERE total >= ${page.bytes} LIMIT 1),
      ${Number.MAX_SAFE_INTEGER})`
  const columns = sql`position, entry, ${page?.entrySize ?? sql`0`} AS size`
  const source = sql`${rest} AND ${allOf([isInPage, condition])}`
  if (!onStanding) return (await db.select(sql`SELECT ${columns} FROM ${source} ORDER BY position`)) as PageRow[]

  // Sorted here, since a database would copy every entry to sort a union.
  const rows = (await db.select(
    sql`SELECT ${columns}, NULL AS labels FROM ${source} UNION ALL ${selectStanding(key)}`,
  )) as PageRow[]
  rows.sort((a, b) => Number(a.position) - Number(b.position))
  onStanding(toStanding(rows.pop()))
  return rows
}
