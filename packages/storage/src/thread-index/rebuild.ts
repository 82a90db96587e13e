import type { Database } from '../driver.ts'
import { readEntries } from '../read.ts'
import { always, sql } from '../sql.ts'
import { endsWith } from '../table.ts'
import { reading, summarize } from './details.ts'
import { toRowValues } from './row.ts'
import { deleteOrphans, upsertRow } from './tables.ts'

/** Writes a thread's row from its log, and keeps its labels. A thread that has no entries loses its row. */
export async function rebuildRow(db: Database, key: string, id: string): Promise<void> {
  const entries = await readEntries(db, key, 0)
  const last = entries.at(-1)
  if (!last) return void (await db.writeIf(key, always, deleteOrphans(sql`thread = ${key}`)))
  const summary = await summarize(reading(entries))
  const values = toRowValues({
    key,
    id,
    length: entries.length,
    summary,
    updatedAt: Math.floor(Number(last.at)) * 1000,
  })
  // If an append has come since the read, it has written a newer row.
  await db.writeIf(key, endsWith(db, key, entries.length, last.writer), [upsertRow({ values, kind: 'other' })])
}
