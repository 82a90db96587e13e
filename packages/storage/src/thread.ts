import { ConfigError, StorageError, type Entry, type Thread, type ThreadSummary } from 'pawl'
import type { Append, Database } from './driver.ts'
import type { Ticker } from './live/ticker.ts'
import type { Live } from './live/types.ts'
import { changeWordsRow, deleteWords, readWords } from './live/words.ts'
import { readEntries, readStanding, type Standing } from './read.ts'
import { encodeEntry } from './rows.ts'
import { checkReach, outOfReach } from './scope.ts'
import { allOf, always, sql, type Sql } from './sql.ts'
import { endsWith, keyOf, selectLength } from './table.ts'
import { summarize } from './thread-index/details.ts'
import { createInputFilter } from './thread-index/hidden-inputs.ts'
import { hasLabels, labelKeysOf, mergeLabels, selectLabels, toLabelValues } from './thread-index/labels.ts'
import { emptySummary, nowInMicroseconds, toRowValues } from './thread-index/row.ts'
import { deleteFromIndex, type RowValues, type RowWrite } from './thread-index/tables.ts'
import type { Labels } from './types.ts'

/** What a handle is opened with. */
export interface HandleOptions {
  ticker: Ticker
  scope: Labels | undefined
  labels: Labels | undefined
  /** Refuses to append to a thread that somebody has labelled. */
  isNew?: boolean
}

/** How statements name a thread: by its key, and by the condition that it is in the scope. */
interface Address {
  key: string
  isInScope: Sql | undefined
}

/** A handle on one thread. Its row in the index is written in the transaction of each append. */
export function openThread(db: Database, id: string, { ticker, scope, labels, isNew }: HandleOptions): Thread {
  let address: Address | undefined
  /** The thread's labels as they were last read. An append that merges others into them checks that they still are. */
  let seenLabels = '{}'
  let hasMerged = labels === undefined
  let lastRow: RowValues | undefined
  let lastWriter: unknown
  const inputs = createInputFilter()

  function onStanding(standing: Standing): void {
    checkReach(scope, id, standing)
    seenLabels = standing.labels
  }

  const read: Thread['read'] = async (from = 0, { fromCheckpoint, to } = {}) => {
    if (!isPosition(from)) throw new ConfigError(`read(): "from" must be a whole number of at least 0, not ${from}.`)
    if (!isPosition(to ?? 0)) throw new ConfigError(`read(): "to" must be a whole number of at least 0, not ${to}.`)
    const { key, isInScope } = (address ??= await addressOf(id, scope))
    await db.need(scope ? 'index' : 'entries')
    const entries = await readEntries(db, key, from, {
      fromCheckpoint,
      to,
      condition: isInScope,
      onStanding: scope || (!hasMerged && db.has('index')) ? onStanding : undefined,
    })
    if (db.isIndexed) inputs.noteRead(entries, from === 0 && to === undefined)
    return entries
  }

  const append: Thread['append'] = async (at, entries, summary) => {
    if (!isPosition(at)) return false
    const texts = entries.map((entry, index) => encodeEntry(entry, at + index, db.maxEntryBytes))
    const { key } = (address ??= await addressOf(id, scope))
    await db.need(db.isIndexed ? 'index' : 'entries')
    const condition = endsWith(db, key, at, entries[0]?.after)
    if (texts.length === 0) {
      if (scope) onStanding(await readStanding(db, key))
      return (await db.select(sql`SELECT 1 WHERE ${condition}`)).length > 0
    }

    const keepWords = ticker.joinAppend(live, key, entries)
    const alongside = db.has('words') ? (changeWordsRow(key, entries, lastWriter) ?? keepWords) : undefined
    const change = { key, at, texts, condition, alongside }
    try {
      const isWritten = db.isIndexed
        ? await appendWithRow(change, summary ? inputs.filter(summary, entries) : await summaryAfter(read, at, entries))
        : await db.append(change)
      if (isWritten && alongside) lastWriter = entries.at(-1)?.writer
      return isWritten
    } catch (error) {
      if (db.dropWordsAfter(error)) return append(at, entries, summary)
      throw error
    }
  }

  async function appendWithRow(change: Append, summary: ThreadSummary): Promise<boolean> {
    const { key, at, texts, alongside } = change
    const values = toRowValues({ key, id, length: at + texts.length, summary, updatedAt: nowInMicroseconds() })
    const [before, merged] = [seenLabels, labelsToWrite(at)]
    const row = rowWrite(at, merged ? { ...values, ...(await toLabelValues(merged)) } : values, lastRow)
    // Unless this append is known to have been written, the next must write the whole row.
    lastRow = undefined
    const condition = allOf([
      change.condition,
      at > 0 && address?.isInScope,
      merged !== undefined && sql`${selectLabels(key, at)} = ${before}`,
    ])
    if (await db.append({ key, at, texts, condition, row, alongside })) {
      hasMerged = true
      lastRow = row.values
      return true
    }
    if (!scope && merged === undefined) return false
    // It may have lost a race, be out of reach, or have merged its labels into some that have changed.
    const standing = await readStanding(db, key)
    onStanding(standing)
    return !isNew && standing.length === at && standing.labels !== before && appendWithRow(change, summary)
  }

  /** What the thread's labels must become with an append at this position, as JSON, if the append has to write them. */
  function labelsToWrite(at: number): string | undefined {
    const isFirst = at === 0 && (scope ?? labels) !== undefined
    if (hasMerged && !isFirst) return undefined
    const merged = mergeLabels(seenLabels, { ...scope, ...labels })
    return isFirst || merged !== seenLabels ? merged : undefined
  }

  const live: Live = {
    wait: async (subscriber, until) =>
      ticker.wait({ key: (address ??= await addressOf(id, scope)).key, scope }, subscriber, until),
    async readWords() {
      const { key, isInScope = always } = (address ??= await addressOf(id, scope))
      return readWords(db, key, isInScope)
    },
  }

  const indexed = db.isIndexed && { indexed: true }
  const allowance = db.allowance && { '~allowance': db.allowance.of(live) }
  return {
    id,
    maxEntryBytes: db.maxEntryBytes,
    ...indexed,
    ...allowance,
    read,
    append: Object.assign(append, { live }),
  }
}

/** Deletes a thread's entries, row, labels and words in one transaction. */
export async function deleteThread(db: Database, id: string, scope: Labels | undefined): Promise<void> {
  const { key, isInScope } = await addressOf(id, scope)
  await db.need(db.isIndexed ? 'index' : 'entries')
  const isUnused = sql`(${selectLength(key)}) = 0 AND ${selectLabels(key, 0)} = '{}'`
  const statements = [sql`DELETE FROM pawl_entries WHERE thread = ${key}`]
  if (db.isIndexed) statements.push(...deleteFromIndex(key))
  if (db.has('words')) statements.push(deleteWords(key))
  if (!(await db.writeIf(key, isInScope ? sql`(${isInScope} OR ${isUnused})` : always, statements)))
    throw outOfReach(id)
}

async function addressOf(id: string, scope: Labels | undefined): Promise<Address> {
  const key = await keyOf(id)
  return { key, isInScope: scope && hasLabels(key, await labelKeysOf(scope)) }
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
  if (isProgress) return { kind: 'progress', values }
  return { kind: at === 0 ? 'first' : 'other', values }
}

/** An append that comes without a summary, as through a wrapper, costs a read to keep the row right. */
async function summaryAfter(read: Thread['read'], at: number, entries: Entry[]): Promise<ThreadSummary> {
  // Entries that a wrapper has encrypted whole are not worth the read.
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
