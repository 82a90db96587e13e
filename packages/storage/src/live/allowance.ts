import type { Entry } from 'pawl'
import type { Subscriber, ThreadAllowance } from './types.ts'

/** Shares out the queries that one request may make, so that ticks never use up those that store an answer. */
export interface Allowance {
  /** What the runs and watches on this handle on a thread may use. */
  of(handle: object): ThreadAllowance
  /** What any subscriber may use. */
  slowdown: ThreadAllowance['slowdown']
  /** Any query is being made. */
  countQuery(): void
  /** These entries are being appended through this handle. */
  countAppend(handle: object, entries: Entry[]): void
  /** A `wake` is about to make its first query. */
  beginWake(): void
  /** Whether there are enough left for `wake` to take one more thread, beside those that it has. */
  mayWake(): boolean
  /** `wake` has taken the thread with this key. Queries are set aside for it until `countRelease`. */
  countClaim(key: string): void
  countRelease(key: string): void
}

/** The share of all queries after which there are no more ticks. A waiter has its whole turn still to come. */
const shares = { holder: 0.6, waiter: 0.3, follower: 0.9 }
/** Ticks go at full speed until this many are left, and then slow down in proportion. */
const fullSpeedTicks = 20
/** What a run needs to reach its first step, to finish a step and let go, and what one refused append costs on top. */
const [queriesToBegin, queriesToLetGo, queriesForConflict] = [4, 5, 3]
/** Once ticks have stopped, a lease is at least this much longer. Each renewal then serves as a tick. */
const leastExtraLeaseMs = 6000
/** The renewals that are left are spread over this long, so they never run out: the fewer, the further apart. */
const horizonMs = 100_000
/** Whoever has waited this long has had a tick. */
const longWaitMs = 300
/** A run that waits for its thread asks for its slowdown more often than this. */
const waiterGoneAfterMs = 5000
/** A `wake` on a store that has been idle for this long belongs to a new request, such as the next cron trigger's. */
const idleMs = 20_000

/**
 * An allowance of `maxQueries`. A store cannot tell where a request ends, and one that is kept for several must not pause
 * their turns. So turns pause only while it looks like one request: that of a `wake`, or of a slow or long run on one handle.
 */
export function createAllowance(maxQueries: number): Allowance {
  let used = 0
  let usedAt = 0
  let steps = 0
  let waiterSeenAt = 0
  let hasTicked = false
  /** Until a tick or a claim, the count may be that of many quick requests, and must not keep `wake` from all threads. */
  let limitsWake = false
  let servesManyRequests = false
  let firstHandle: object | undefined
  /** The runs that hold their threads, by handle. */
  const holders = new Map<object, { appends: number; hasProgressed: boolean }>()
  const woken = new Set<string>()
  const waitingSince = new WeakMap<Subscriber, number>()

  const runs = (): number => Math.max(1, holders.size, woken.size)
  const spare = (): number => maxQueries - used - queriesForConflict
  // Each step so far foretells another, whose two appends are set aside.
  const ticksLeft = (share: number): number => maxQueries * share - used - 2 * steps - queriesToLetGo * (runs() - 1)

  function isRunningOut(handle: object): boolean {
    const holder = holders.get(handle)
    // A pause with no progress counts against its turn, and three in a row end it. So the first step is always taken.
    if (servesManyRequests || holder?.hasProgressed === false || spare() > queriesToLetGo * runs()) return false
    return woken.size > 0 || hasTicked || (holder?.appends ?? 0) >= maxQueries / 2
  }

  function slowdown(subscriber: Subscriber): number | undefined {
    const now = Date.now()
    const isWaiter = subscriber.role === 'run' && !subscriber.words
    if (!waitingSince.has(subscriber)) waitingSince.set(subscriber, now)
    hasTicked ||= now - Number(waitingSince.get(subscriber)) >= longWaitMs
    limitsWake ||= hasTicked
    if (isWaiter) waiterSeenAt = now
    const hasRuns = holders.size + woken.size > 0 || now - waiterSeenAt < waiterGoneAfterMs
    if (subscriber.role === 'follow' && !hasRuns) return ticksLeft(shares.follower) > 1 ? 1 : undefined
    const left = ticksLeft(isWaiter ? shares.waiter : shares.holder)
    return left > 0 ? Math.max(1, fullSpeedTicks / left) : Infinity
  }

  function extraLeaseMs(): number {
    if (ticksLeft(shares.holder) > 0) return 0
    const renewalsLeft = spare() / runs() - 2
    return Math.ceil(Math.max(leastExtraLeaseMs, horizonMs / Math.max(renewalsLeft, 0.2)))
  }

  return {
    slowdown,
    of: (handle) => ({ slowdown, extraLeaseMs, isRunningOut: () => isRunningOut(handle) }),
    beginWake() {
      if (holders.size + woken.size === 0 && Date.now() - usedAt > idleMs) used = steps = 0
    },
    mayWake: () => servesManyRequests || !limitsWake || spare() >= (queriesToBegin + queriesToLetGo) * (woken.size + 1),
    countClaim(key) {
      limitsWake = true
      woken.add(key)
    },
    countRelease: (key) => void woken.delete(key),
    countQuery() {
      usedAt = Date.now()
      if (used++ <= maxQueries) return
      // This is more than one request could make.
      servesManyRequests = true
      used = steps = 0
      holders.clear()
    },
    countAppend(handle, entries) {
      const has = (type: string): boolean => entries.some((entry) => entry?.type === type)
      if (has('step')) steps++
      if (has('release')) {
        holders.delete(handle)
        hasTicked = false
      } else if (has('lease') || holders.has(handle)) {
        const { appends = 0, hasProgressed = false } = holders.get(handle) ?? {}
        holders.set(handle, { appends: appends + 1, hasProgressed: hasProgressed || has('step') || has('result') })
        servesManyRequests ||= woken.size === 0 && handle !== (firstHandle ??= handle)
      }
    },
  }
}
