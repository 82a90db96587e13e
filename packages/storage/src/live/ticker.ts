import { StorageError, type Entry } from 'pawl'
import type { Database } from '../driver.ts'
import type { Sql } from '../sql.ts'
import { nowInMicroseconds } from '../thread-index/row.ts'
import { keepWords, keepWordsIfCurrent, needsScopeCheck, readHints, wordsOf, type Seat } from './tick.ts'
import type { Hint, Subscriber } from './types.ts'
import { updateWords } from './words.ts'

type Place = Pick<Seat, 'key' | 'scope'>

/** What a thread's handle asks of its store's ticks. */
export interface Ticker {
  /** `Live.wait`, for the thread with this key, as a scope reaches it. */
  wait(place: Place, subscriber: Subscriber, until: Promise<unknown>): Promise<Hint | undefined>
  /** Where queries are limited, a run's append serves as its tick. This gives the statement that keeps its words. */
  joinAppend(handle: object, key: string, entries: Entry[]): ((isAppended: Sql) => Sql) | undefined
}

/** A seat, with when its subscriber came or last appended in place of a tick, when its own timer last fired and when a tick last found it waiting. */
interface TimedSeat extends Seat {
  freshAt: number
  awakeAt: number
  tickedAt: number
}

const heldIntervalMs = 400
const idleIntervalMs = 2000
/** On Workers, a tick or a wait vanishes with its request. After this long, the others go on without it. */
const lostAfterMs = 5000
const maxFollowed = 10_000

/**
 * Serves all that wait on a store's threads with one tick at a time. Each subscriber has a timer of its own, and whichever
 * finds a tick due makes it for all. So they share only data and promises: on Workers, a timer belongs to one request.
 */
export function createTicker(db: Database): Ticker {
  const seats = new WeakMap<Subscriber, TimedSeat>()
  /** By thread: who is waiting, and the `resolve` of the promise that each is waiting on. */
  const waiting = new Map<string, Map<TimedSeat, (hint: Hint) => void>>()
  let tickedAt = 0
  let isTicking = false
  let failingSince: number | undefined

  function deliver(seat: Seat, hint: Hint): boolean {
    const resolve = waiting.get(seat.key)?.get(seat as TimedSeat)
    resolve?.(hint)
    return !!resolve
  }

  function leave(seat: TimedSeat): void {
    const others = waiting.get(seat.key)
    others?.delete(seat)
    if (others?.size === 0) waiting.delete(seat.key)
  }

  /** Makes a tick's queries. It rejects only if the read fails. */
  async function query(present: Seat[], startedAt: number): Promise<void> {
    const hasWords = db.has('words')
    const alone = db.allowance && hasWords && present.length === 1 ? present[0] : undefined
    const isKept = alone && (await keepWordsIfCurrent(db, alone).catch(() => false))
    // After a failure the words are left out once, so that they cannot keep a Stop from being heard.
    const current = isKept ? present : await readHints(db, present, hasWords && failingSince === undefined, deliver)
    for (const { subscriber } of current) subscriber.checkedAt = startedAt
    // A new entry may be a Stop, and no words from after that may be kept.
    if (hasWords && !alone) await Promise.allSettled([keepWords(db, current)])
  }

  async function tick(): Promise<void> {
    const startedAt = (tickedAt = Date.now())
    isTicking = true
    const present: Seat[] = []
    for (const ofThread of waiting.values()) {
      for (const seat of ofThread.keys()) {
        if (startedAt - seat.awakeAt > lostAfterMs) leave(seat)
        else present.push(Object.assign(seat, { tickedAt }))
      }
    }
    const [read] = await Promise.allSettled([query(present, startedAt)])
    if (tickedAt === startedAt) isTicking = false
    failingSince = read.status === 'rejected' ? (failingSince ?? startedAt) : undefined
    if (failingSince === undefined || Date.now() - failingSince < lostAfterMs) return
    // Each subscriber's own read then meets the outage, and decides how long to sit it out.
    failingSince = Date.now()
    for (const seat of present) deliver(seat, { hasEntries: true })
  }

  /** Ticks if that is due for this subscriber, and gives how long it may sleep. */
  function tickIfDue(seat: TimedSeat): number {
    const now = (seat.awakeAt = Date.now())
    const isRun = seat.subscriber.role === 'run'
    const isHeld = seat.subscriber.holder() !== undefined
    const slowdown = db.allowance ? db.allowance.slowdown(seat.subscriber) : 1
    if (slowdown === undefined) {
      throw unavailable('This request has used the queries that d1() allows it. Watch again, in a new request.')
    }
    const intervalMs = (isHeld ? heldIntervalMs : idleIntervalMs) * slowdown
    // A newcomer has just read its thread, but one that joins a running turn still lacks the words.
    const sinceMs = Math.abs(now - Math.max(tickedAt, isHeld && !isRun ? 0 : seat.freshAt))
    if (sinceMs < intervalMs) return Math.min(intervalMs - sinceMs, idleIntervalMs)
    if (isTicking && sinceMs < lostAfterMs) return heldIntervalMs / 4
    void tick()
    return Math.min(intervalMs, idleIntervalMs)
  }

  function join({ key, scope }: Place, subscriber: Subscriber): TimedSeat {
    if (subscriber.role !== 'run' && waiting.size >= maxFollowed && !waiting.has(key)) {
      throw unavailable(
        `A store follows at most ${maxFollowed} threads at once. Try again later, or in another process.`,
      )
    }
    const now = Date.now()
    const seat = { key, scope, subscriber, stamp: 0, freshAt: now, awakeAt: now, tickedAt: now }
    seats.set(subscriber, seat)
    return seat
  }

  const joinAppend: Ticker['joinAppend'] = (handle, key, entries) => {
    if (!db.allowance) return undefined
    db.allowance.countAppend(handle, entries)
    const isWriter = ({ subscriber }: Seat): boolean => !!subscriber.words && subscriber.holder() === entries[0]?.writer
    const seat = [...(waiting.get(key)?.keys() ?? [])].find(isWriter)
    if (!seat) return undefined
    seat.freshAt = Date.now()
    const words = wordsOf(seat)
    if (!words) return undefined
    seat.kept = 'unknown'
    return (isAppended) => updateWords(key, words, nowInMicroseconds(), isAppended)
  }

  const wait: Ticker['wait'] = async (place, subscriber, until) => {
    const { key } = place
    const seat = seats.get(subscriber) ?? join(place, subscriber)
    // A watch with a slow reader is seldom waiting when a tick comes, so it has to check its scope by a read of its own.
    if (seat.isOutside || (needsScopeCheck(seat) && tickedAt - seat.tickedAt > 2 * heldIntervalMs)) {
      Object.assign(seat, { isOutside: false, tickedAt })
      return { hasEntries: true }
    }
    let timer: ReturnType<typeof setTimeout> | undefined
    try {
      return await new Promise<Hint | undefined>((resolve, reject) => {
        function wakeUp(): void {
          waiting.set(key, (waiting.get(key) ?? new Map()).set(seat, resolve))
          try {
            timer = setTimeout(wakeUp, tickIfDue(seat))
            // Like its lease, a holder's ticks are no reason for a process to stay alive.
            if (subscriber.words) Object(timer).unref?.()
          } catch (error) {
            reject(error)
          }
        }
        void until.then(() => resolve(undefined))
        wakeUp()
      })
    } finally {
      clearTimeout(timer)
      leave(seat)
    }
  }

  return { wait, joinAppend }
}

function unavailable(message: string): StorageError {
  return Object.assign(new StorageError(message), { retryable: true })
}
