import { StorageError } from 'pawl'
import type { Database } from '../driver.ts'
import { readStanding } from '../read.ts'
import { checkReach } from '../scope.ts'
import { allOf, fixedSql, listSql, sql } from '../sql.ts'
import { keyOf, selectLength } from '../table.ts'
import type { Labels } from '../types.ts'
import { mergeLabels, selectLabels, toLabelValues, type LabelChanges } from './labels.ts'
import { rebuildRow } from './rebuild.ts'
import { emptySummary, nowInMicroseconds, toRowValues } from './row.ts'
import { deleteOrphans } from './tables.ts'

/** Who labels a thread. */
interface Labeller {
  scope?: Labels | undefined
  /** For `reindex`, whose labels give way to any that the thread has gained meanwhile, and never make a thread. */
  isBackfill?: boolean
}

/** Changes a thread's labels. They are merged here, and written only if nobody has changed them since they were read. */
export async function setLabels(
  db: Database,
  id: string,
  changes: LabelChanges,
  { scope, isBackfill }: Labeller,
): Promise<void> {
  const key = await keyOf(id)
  await db.need('index')
  for (;;) {
    const standing = await readStanding(db, key)
    checkReach(scope, id, standing)
    const isEmpty = standing.length === 0
    if (isBackfill && isEmpty) return
    const labels = mergeLabels(standing.labels, {
      ...scope,
      ...changes,
      ...(isBackfill && JSON.parse(standing.labels)),
    })
    if (labels === standing.labels) return
    if (!isEmpty && standing.labels === '{}' && !isBackfill) await takeIn(db, key, id)

    const values = {
      ...toRowValues({ key, id, length: 0, summary: emptySummary, updatedAt: nowInMicroseconds() }),
      ...(await toLabelValues(labels)),
    }
    const isUnchanged = allOf([
      sql`${selectLabels(key, standing.length)} = ${standing.labels}`,
      isEmpty ? sql`(${selectLength(key)}) = 0` : sql`(${selectLength(key)}) > 0`,
    ])
    const upsert = sql`INSERT INTO pawl_threads (${fixedSql(Object.keys(values).join(', '))})
      VALUES (${listSql(Object.values(values))})
      ON CONFLICT (thread) DO UPDATE SET labels = excluded.labels, label_keys = excluded.label_keys`
    if (await db.writeIf(key, isUnchanged, [...deleteOrphans(sql`thread = ${key}`), upsert])) return
  }
}

/** A thread from before the index has no row yet, and must not be listed as empty. */
async function takeIn(db: Database, key: string, id: string): Promise<void> {
  if ((await db.select(sql`SELECT 1 FROM pawl_threads WHERE thread = ${key}`)).length > 0) return
  try {
    await rebuildRow(db, key, id)
  } catch (error) {
    // A damaged thread still needs its labels, by which it is found and erased.
    if (!(error instanceof StorageError)) throw error
  }
}
