import type { Entry } from 'pawl'
import type { Database } from '../driver.ts'
import { sql, type Sql } from '../sql.ts'
import type { Words } from './types.ts'

/**
 * Creates the table of the words so far. A thread has a row from when a run takes its lease until one lets go, and both
 * changes are part of those appends. A tick only updates rows, so it cannot bring back words that have been erased.
 */
export const createWordsTable =
  'CREATE TABLE IF NOT EXISTS pawl_words (thread TEXT NOT NULL PRIMARY KEY, writer TEXT NOT NULL, stamp BIGINT, words TEXT)'

/** The most characters that are kept of one run's words. The rest are seen when their step is stored. */
const maxWordsLength = 100_000

/** What an append does to its thread's row, if `isAppended` holds. `holder` is whose lease the handle last stored. */
export function changeWordsRow(key: string, entries: Entry[], holder: unknown): ((isAppended: Sql) => Sql) | undefined {
  const last = entries.findLast((entry) => entry?.type === 'lease' || entry?.type === 'release')
  if (last?.type === 'release') return (isAppended) => sql`${deleteWords(key)} AND ${isAppended}`
  const writer = last?.writer
  if (typeof writer !== 'string' || writer === holder) return undefined
  // A run that takes over finds the dead one's words still there.
  return (isAppended) => sql`INSERT INTO pawl_words (thread, writer) SELECT ${key}, ${writer} WHERE ${isAppended}
    ON CONFLICT (thread) DO UPDATE SET writer = excluded.writer`
}

/** Keeps one run's words, if it still holds the thread and `condition` holds. */
export function updateWords(key: string, words: Words, stamp: number, condition: Sql): Sql {
  return sql`UPDATE pawl_words SET stamp = ${stamp}, words = ${encodeWords(words)}
    WHERE thread = ${key} AND writer = ${words.writer} AND ${condition}`
}

/** Erases a thread's words. */
export function deleteWords(key: string): Sql {
  return sql`DELETE FROM pawl_words WHERE thread = ${key}`
}

/** The words that are kept for a thread, if `condition` holds. */
export async function readWords(db: Database, key: string, condition: Sql): Promise<Words | undefined> {
  if (!db.has('words')) return undefined
  const rows = await db.select(sql`SELECT words FROM pawl_words WHERE thread = ${key} AND ${condition}`)
  return decodeWords((rows as { words: string | null }[])[0]?.words)
}

/** The text to store. What is cut off is always an ending, so a reader still has a true beginning. */
export function encodeWords({ writer, steps }: Words): string {
  let room = maxWordsLength
  function fitted(text: string): string {
    const kept = text.length <= room ? text : text.slice(0, room).replace(/[\ud800-\udbff]$/, '')
    room = Math.max(0, room - text.length)
    return kept
  }
  // Reasoning must not crowd out the answer, which is what survives a crash.
  const texts = steps.map(({ text }) => fitted(text))
  const kept = steps.map(({ turnId, path, iteration, position, agent, reasoning }, index) => {
    return { turnId, path, iteration, position, agent, text: texts[index], reasoning: fitted(reasoning) }
  })
  return JSON.stringify({ writer, steps: kept })
}

/** The words in a row. */
export function decodeWords(text: string | null | undefined): Words | undefined {
  return text ? JSON.parse(text) : undefined
}
