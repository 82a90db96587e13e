import { ConfigError, StorageError, type Entry, type Thread, type ThreadSummary } from 'pawl'
import type { Database } from './driver.ts'
import { readEntries, readStanding, type Standing } from './read.ts'
import { encodeEntry } from './rows.ts'
import { checkReach, outOfReach } from './scope.ts'
import { allOf, always, sql, type Sql } from './sql.ts'
import { endsWith, keyOf, selectLength } from './table.ts'
import { hasLabels, labelKeysOf, mergeLabels, selectLabels, toLabelValues } from './thread-index/labels.ts'
import { emptySummary, nowInMicroseconds, summarize, toRowValues } from './thread-index/row.ts'
import { deleteFromIndex, type RowValues, type RowWrite } from './thread-index/tables.ts'
import type { Labels } from './types.ts'

/** A handle on one thread. Its row in the index is written in the transaction of each append. */
export function openThread(db: Database, id: string, scope: Labels | undefined, labels: Labels | undefined): Thread {
  /** The thread's labels as they were last read. An append that merges others into them checks that they still are. */
  let seenLabels = '{}'
  let hasMerged = labels === undefined
  let lastRow: RowValues | undefined

  function onStanding(standing: Standing): void {
    checkReach(scope, id, standing)
    seenLabels = standing.labels
  }

  const read: Thread['read'] = async (from = 0, options) => {
    if (!isPosition(from)) throw new ConfigError(`read(): "from" must be a whole number of at least 0, not ${from}.`)
    const key = await keyOf(id)
    await db.need(scope ? 'index' : 'entries')
    return readEntries(db, key, from, {
      fromCheckpoint: options?.fromCheckpoint,
      condition: await isInScope(key, scope),
      onStanding: scope || (!hasMerged && db.has('index')) ? onStanding : undefined,
    })
  }

  /** What the thread's labels must become with an append at this position, as JSON, if the append has to write them. */
  function labelsToWrite(at: number): string | undefined {
    const isNew = at === 0 && (scope ?? labels) !== undefined
    if (hasMerged && !isNew) return undefined
    const merged = mergeLabels(seenLabels, { ...scope, ...labels })
    return isNew || merged !== seenLabels ? merged : undefined
  }

  const append: Thread['append'] = async (at, entries, givenSummary) => {
    if (!isPosition(at)) return false
    const texts = entries.map((entry, index) => encodeEntry(entry, at + index, db.maxEntryBytes))
    const key = await keyOf(id)
    await db.need(db.isIndexed ? 'index' : 'entries')
    const isAtEnd = endsWith(db, key, at, entries[0]?.after)
    if (texts.length === 0) {
      if (scope) onStanding(await readStanding(db, key))
      return (await db.select(sql`SELECT 1 WHERE ${isAtEnd}`)).length > 0
    }
    if (!db.isIndexed) return db.append({ key, at, texts, condition: isAtEnd, row: undefined })

    const summary = givenSummary ?? (await summaryAfter(read, at, entries))
    const values = toRowValues({ key, id, length: at + texts.length, summary, updatedAt: nowInMicroseconds() })
    for (;;) {
      const [before, merged] = [seenLabels, labelsToWrite(at)]
      const row = rowWrite(at, { ...values, ...(merged && (await toLabelValues(merged))) }, lastRow)
      const condition = allOf([
        isAtEnd,
        at > 0 && (await isInScope(key, scope)),
        merged !== undefined && sql`${selectLabels(key)} = ${before}`,
      ])
      if (await db.append({ key, at, texts, condition, row })) {
        hasMerged = true
        lastRow = row.values
        return true
      }
      if (!scope && merged === undefined) return false
      // It may have lost a race, be out of reach, or have merged its labels into some that have changed.
      const standing = await readStanding(db, key)
      onStanding(standing)
      if (standing.length !== at || standing.labels === before) return false
    }
  }

  return { id, maxEntryBytes: db.maxEntryBytes, ...(db.isIndexed && { indexed: true }), read, append }
}

/** Deletes a thread's entries, row and labels in one transaction. */
export async function deleteThread(db: Database, id: string, scope: Labels | undefined): Promise<void> {
  const key = await keyOf(id)
  await db.need(db.isIndexed ? 'index' : 'entries')
  const inScope = await isInScope(key, scope)
  const condition = inScope ? sql`(${inScope} OR (${selectLength(key)}) = 0 AND ${selectLabels(key)} = '{}')` : always
  const statements = [
    sql`DELETE FROM pawl_entries WHERE thread = ${key}`,
    ...(db.isIndexed ? deleteFromIndex(key) : []),
  ]
  if (!(await db.writeIf(key, condition, statements))) throw outOfReach(id)
}

async function isInScope(key: string, scope: Labels | undefined): Promise<Sql | undefined> {
  return scope && hasLabels(key, await labelKeysOf(scope))
}

/**
 * Most appends only carry a running turn further. Those leave the row's time alone, so that none of the database's own
 * indexes is written, which would cost more than the entries do.
 */
function rowWrite(at: number, values: RowValues, last: RowValues | undefined): RowWrite {
  const isProgress =
    last?.entry_count === at &&
    values.labels === undefined &&
    values.status === 'running' &&
    last.status === 'running' &&
    last.held_until === values.held_until &&
    last.due_at === values.due_at &&
    (last.pending_at === null) === (values.pending_at === null)
  if (!isProgress) return { kind: at === 0 ? 'first' : 'other', values }
  return { kind: 'progress', values: { ...values, updated_at: last.updated_at, pending_at: last.pending_at } }
}

/** Keeps the row right, at the cost of a read, when an append comes without a summary, as through a wrapper. */
async function summaryAfter(read: Thread['read'], at: number, entries: Entry[]): Promise<ThreadSummary> {
  // A store keeps any entries, including those that are encrypted or are not a conversation.
  if (entries.some((entry) => typeof entry?.writer !== 'string')) return emptySummary
  try {
    return await summarize(async (from, options) => (at === 0 ? [] : await read(from, options)).concat(entries))
  } catch (error) {
    if (!(error instanceof StorageError) || error.position === undefined) throw error
    return emptySummary
  }
}

function isPosition(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0
}
