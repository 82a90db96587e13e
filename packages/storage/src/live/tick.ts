import type { Database, Integer } from '../driver.ts'
import { isWithin } from '../scope.ts'
import { sql, type Sql } from '../sql.ts'
import { selectLength } from '../table.ts'
import { nowInMicroseconds } from '../thread-index/row.ts'
import type { Labels } from '../types.ts'
import type { Hint, Subscriber, Words } from './types.ts'
import { decodeWords, encodeWords, updateWords } from './words.ts'

/** What a store knows of a subscriber, from one wait to the next. */
export interface Seat {
  key: string
  scope: Labels | undefined
  subscriber: Subscriber
  /** For a watch, the stamp of the words that it was last given. For a run, that of the words that were last kept. */
  stamp: number
  /** The words of a run, as they were last kept. They are `unknown` after a write that may not have gone through. */
  kept?: Words['steps'] | 'unknown'
  /** Set if its thread has left its scope, which the subscriber's own read will report. */
  isOutside?: boolean
}

/** A thread's length, or with `words` their stamp, where that is not what its subscribers have. Or else its `labels`. */
interface Change {
  thread: string
  figure: Integer
  words: string | null
  labels: string | null
}

/** Keeps a parameter under D1's 2 MB. Words that do not fit wait for the next tick. */
const maxWriteLength = 600_000

/** Whether a seat's right to its thread must be checked by ticks, as it is given words without reading anything. */
export function needsScopeCheck({ scope, subscriber }: Seat): boolean {
  return !!scope && subscriber.role !== 'run' && !!subscriber.holder()
}

/**
 * Finds out in one query which subscribers' threads have changed, and gives the seats that lack no entry. `deliver` says
 * whether the subscriber was still there to take a hint.
 */
export async function readHints(
  db: Database,
  seats: Seat[],
  withWords: boolean,
  deliver: (seat: Seat, hint: Hint) => boolean,
): Promise<Seat[]> {
  const wantsWords = (seat: Seat): boolean => withWords && seat.subscriber.role !== 'run' && !!seat.subscriber.holder()
  const lengthsBefore = seats.map(({ subscriber }) => subscriber.length())
  const known = (some: Seat[], figureOf: (seat: Seat) => number): Sql => {
    const figures = new Map<string, number>()
    // Where the subscribers of one thread disagree, no figure matches, and so each is told the true one.
    for (const seat of some) {
      const figure = figureOf(seat)
      figures.set(seat.key, (figures.get(seat.key) ?? figure) === figure ? figure : -1)
    }
    return sql`${db.fieldsOf(asJsonObject(figures))} AS known`
  }
  const lengths = sql`SELECT known.key AS thread, (${selectLength(sql`known.key`)}) AS figure, known.value AS seen
    FROM ${known(seats, ({ subscriber }) => subscriber.length())}`
  let query = sql`SELECT thread, figure, CAST(NULL AS text) AS words, CAST(NULL AS text) AS labels FROM (${lengths}) AS lengths WHERE figure <> CAST(seen AS bigint)`
  if (seats.some(wantsWords)) {
    query = sql`${query} UNION ALL SELECT thread, stamp, words, NULL FROM ${known(seats.filter(wantsWords), ({ stamp }) => stamp)}
      CROSS JOIN pawl_words WHERE thread = known.key AND stamp <> CAST(known.value AS bigint)`
  }
  if (seats.some(needsScopeCheck)) {
    query = sql`${query} UNION ALL SELECT thread, 0, NULL, labels FROM ${known(seats.filter(needsScopeCheck), () => 0)}
      CROSS JOIN pawl_threads WHERE thread = known.key`
  }

  const [newLengths, newWords] = [new Map<string, Change>(), new Map<string, Change>()]
  const labelsByKey = new Map<string, string>()
  for (const row of (await db.select(query)) as Change[]) {
    if (row.labels !== null) labelsByKey.set(row.thread, row.labels)
    else (row.words === null ? newLengths : newWords).set(row.thread, row)
  }
  return seats.filter((seat, index) => {
    const length = Number(newLengths.get(seat.key)?.figure)
    // A run may have appended since the query, which must not look as though its thread had been cut short.
    const hasShrunk = length < Number(lengthsBefore[index])
    const labels = labelsByKey.get(seat.key)
    seat.isOutside = needsScopeCheck(seat) && labels !== undefined && !isWithin(seat.scope as Labels, labels)
    const hasEntries = hasShrunk || seat.isOutside || length > seat.subscriber.length()
    const row = wantsWords(seat) && !seat.isOutside ? newWords.get(seat.key) : undefined
    const stamp = Number(row?.figure ?? seat.stamp)
    const words = stamp === seat.stamp ? undefined : decodeWords(row?.words)
    if ((hasEntries || words) && deliver(seat, { hasEntries, hasShrunk, words })) seat.stamp = stamp
    return !hasEntries
  })
}

/** A whole tick for one run, in one query: it keeps the words unless there are new entries, and says whether it did. */
export async function keepWordsIfCurrent(db: Database, seat: Seat): Promise<boolean> {
  const { key, subscriber } = seat
  const words = wordsOf(seat)
  if (!words) return false
  const isCurrent = sql`(${selectLength(key)}) = ${subscriber.length()}`
  seat.kept = 'unknown'
  return db.write([updateWords(key, words, nowInMicroseconds(), isCurrent)])
}

/** Keeps the words of these runs in one statement, or in none if they have not changed. */
export async function keepWords(db: Database, runs: Seat[]): Promise<void> {
  const changes = new Map<Seat, Words['steps']>()
  const byKey = new Map<string, string>()
  let length = 0
  for (const seat of runs.toSorted((a, b) => a.stamp - b.stamp)) {
    const words = wordsOf(seat)
    if (!words || isKept(seat, words)) continue
    const text = encodeWords(words)
    length += text.length
    if (length > maxWriteLength && changes.size > 0) break
    changes.set(
      seat,
      words.steps.map((step) => ({ ...step })),
    )
    byKey.set(seat.key, text)
  }
  if (changes.size === 0) return

  const stamp = nowInMicroseconds()
  // The words begin with their writer, so a run that has been taken over changes nothing.
  const isHolder = sql`substr(fresh.value, 12, length(writer)) = writer`
  await db.write([
    sql`UPDATE pawl_words SET stamp = ${stamp}, words = fresh.value
      FROM ${db.fieldsOf(asJsonObject(byKey))} AS fresh WHERE thread = fresh.key AND ${isHolder}`,
  ])
  for (const [seat, kept] of changes) Object.assign(seat, { kept, stamp })
}

function isKept({ kept = 'unknown' }: Seat, { steps }: Words): boolean {
  if (kept === 'unknown' || kept.length !== steps.length) return false
  return steps.every(({ position, text, reasoning }, at) => {
    return kept[at]?.position === position && kept[at].text === text && kept[at].reasoning === reasoning
  })
}

/** A run's words, unless it has not had any yet. */
export function wordsOf({ subscriber, kept }: Seat): Words | undefined {
  const words = subscriber.words?.()
  return kept !== undefined || words?.steps.some((step) => step.text || step.reasoning) ? words : undefined
}

/** It is written as text at once, as an object with many random keys is slow to make. */
function asJsonObject(fields: Map<string, string | number>): string {
  return `{${Array.from(fields, ([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`).join()}}`
}
