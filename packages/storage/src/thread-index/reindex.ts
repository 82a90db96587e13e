import { checkOptions, ConfigError, StorageError } from 'pawl'
import * as v from 'valibot'
import type { Database, Integer } from '../driver.ts'
import { always, sql, type Sql } from '../sql.ts'
import { idOf, keyOf, selectLength } from '../table.ts'
import type { Labels, ReindexOptions, Store, ThreadFailure } from '../types.ts'
import { labelsSchema } from './labels.ts'
import { rebuildRow } from './rebuild.ts'
import { setLabels } from './set-labels.ts'
import { deleteOrphans, reindexMark } from './tables.ts'

/** A thread that has entries, beside what the index has of it: nulls, if it has no row. */
interface Found {
  thread: string
  entry_count: Integer
  id: string | null
  indexed_count: Integer | null
  labels: string | null
}

const pageSize = 200

/** `Store.reindex`. It reports a thread that cannot be read or labelled, and goes on. A database's error ends it. */
export async function reindex(db: Database, options: ReindexOptions = {}): ReturnType<Store['reindex']> {
  const schema = v.strictObject({ labels: v.optional(v.function()), ids: v.optional(v.array(v.string())) })
  const { ids } = checkOptions('reindex()', schema, options)
  await db.need('index')
  if (!ids) await db.write(deleteOrphans())

  let indexed = 0
  const failed: ThreadFailure[] = []
  for await (const found of ids ? findNamed(db, ids) : findAll(db)) {
    const id: string | undefined = found.id ? JSON.parse(found.id) : idOf(found.thread)
    const fail = (error: unknown): undefined => void failed.push({ id: id ?? found.thread, error })
    try {
      if (id === undefined) throw new StorageError('This id is stored as a hash. Give the id to reindex({ ids }).')
      const isBehind = Number(found.indexed_count ?? 0) !== Number(found.entry_count)
      if (isBehind) await rebuildRow(db, found.thread, id)
      const hasLabels = found.labels !== null && found.labels !== '{}'
      const labels = hasLabels ? undefined : await askLabels(id, options).catch(fail)
      if (labels) await setLabels(db, id, labels, { isBackfill: true })
      if (isBehind || labels) indexed++
    } catch (error) {
      if (!(error instanceof StorageError || error instanceof ConfigError)) throw error
      fail(error)
    }
  }
  if (!ids) await db.write([sql`DELETE FROM ${theMark()}`])
  return { indexed, failed }
}

/**
 * Runs a query whose answer is right only if the index has every thread, and refuses while `reindex` is owed.
 * The query must give no row unless `isWhole` holds, so that an answer with rows takes no further round trip.
 */
export async function selectFromIndex<Row>(db: Database, query: (isWhole: Sql) => Sql): Promise<Row[]> {
  await db.need('index')
  if (db.isIndexWhole) return (await db.select(query(always))) as Row[]
  const rows = (await db.select(query(sql`NOT EXISTS (SELECT 1 FROM ${theMark()})`))) as Row[]
  if (rows.length === 0 && (await db.select(sql`SELECT 1 FROM ${theMark()}`)).length > 0) {
    throw new ConfigError(
      'This database has threads from before its index, which list(), usage() and wake() would miss. ' +
        'Run store.reindex() once, on a store with no scope.',
    )
  }
  db.isIndexWhole = true
  return rows
}

function theMark(): Sql {
  return sql`pawl_labels WHERE thread = ${reindexMark}`
}

async function askLabels(id: string, options: ReindexOptions): Promise<Labels | undefined> {
  const { labels = {} } = checkOptions('reindex()', v.object({ labels: v.optional(labelsSchema()) }), {
    labels: await options.labels?.(id),
  })
  return Object.keys(labels).length > 0 ? labels : undefined
}

async function* findAll(db: Database): AsyncGenerator<Found> {
  for (let condition = sql`thread >= ''`; ;) {
    const page = await find(db, condition)
    yield* page
    const last = page[pageSize - 1]
    if (!last) return
    condition = sql`thread > ${last.thread}`
  }
}

async function* findNamed(db: Database, ids: string[]): AsyncGenerator<Found> {
  for (const id of ids) {
    const [found] = await find(db, sql`thread = ${await keyOf(id)}`)
    if (found) yield { ...found, id: JSON.stringify(id) }
  }
}

function find(db: Database, condition: Sql): Promise<Found[]> {
  const keys = sql`SELECT thread FROM pawl_entries WHERE ${condition} GROUP BY thread ORDER BY thread LIMIT ${pageSize}`
  return db.select(sql`SELECT e.thread, (${selectLength(sql`e.thread`)}) AS entry_count,
      t.id, t.entry_count AS indexed_count, t.labels
    FROM (${keys}) AS e LEFT JOIN pawl_threads AS t ON t.thread = e.thread ORDER BY e.thread`) as Promise<Found[]>
}
