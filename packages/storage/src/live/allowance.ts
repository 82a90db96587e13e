import type { Entry } from 'pawl'
import type { Subscriber, ThreadAllowance } from './types.ts'

/** Shares out the queries that one request may make, so that ticks never use up those that store an answer. */
export interface Allowance extends ThreadAllowance {
  /** Any query is being made. */
  countQuery(): void
  /** These entries are being appended to the thread with this key. */
  countAppend(key: string, entries: Entry[]): void
  /** Whether there are too few queries to go on. With `moreRuns`, whether there would be once those had begun. */
  isRunningOut(moreRuns?: number): boolean
}

/** The share of all queries after which there are no more ticks. A waiter has its whole turn still to come. */
const shares = { holder: 0.6, waiter: 0.3, follower: 0.9 }
/** Ticks go at full speed until this many are left, and then slow down in proportion. */
const fullSpeedTicks = 20
/** What a run needs to finish its step and let go, and what one refused append costs on top. */
const [queriesToLetGo, queriesForConflict] = [5, 3]
/** Once ticks have stopped, a lease is at least this much longer. Each renewal then serves as a tick. */
const leastExtraLeaseMs = 6000
/** The renewals that are left are spread over this long, so they never run out: the fewer, the further apart. */
const horizonMs = 100_000
/** Whoever has waited this long has had a tick. */
const longWaitMs = 300

/** An allowance of `maxQueries`. */
export function createAllowance(maxQueries: number): Allowance {
  let used = 0
  let steps = 0
  let hasRun = false
  let hasTicked = false
  let servesManyRequests = false
  /** By the key of each thread that a run holds: how many appends that run has made. */
  const appends = new Map<string, number>()
  const waitingSince = new WeakMap<Subscriber, number>()

  const runs = (): number => Math.max(1, appends.size)
  // Each step so far foretells another, whose two appends are set aside.
  const ticksLeft = (share: number): number => maxQueries * share - used - 2 * steps - queriesToLetGo * (runs() - 1)

  return {
    countQuery() {
      if (used++ <= maxQueries) return
      // This is more than one request could make.
      servesManyRequests = true
      used = steps = 0
    },
    countAppend(key, entries) {
      const has = (type: string): boolean => entries.some((entry) => entry?.type === type)
      if (has('step')) steps++
      if (has('release')) appends.delete(key)
      else if (has('lease') || appends.has(key)) appends.set(key, (appends.get(key) ?? 0) + 1)
    },
    slowdown(subscriber) {
      const { role, words } = subscriber
      if (!waitingSince.has(subscriber)) waitingSince.set(subscriber, Date.now())
      hasTicked ||= Date.now() - Number(waitingSince.get(subscriber)) >= longWaitMs
      hasRun ||= role === 'run'
      if (role === 'follow' && !hasRun) return ticksLeft(shares.follower) > 1 ? 1 : undefined
      const left = ticksLeft(role === 'run' && !words ? shares.waiter : shares.holder)
      return left > 0 ? Math.max(1, fullSpeedTicks / left) : Infinity
    },
    extraLeaseMs() {
      if (ticksLeft(shares.holder) > 0) return 0
      const renewalsLeft = (maxQueries - used - queriesForConflict) / runs() - 2
      return Math.ceil(Math.max(leastExtraLeaseMs, horizonMs / Math.max(renewalsLeft, 0.2)))
    },
    isRunningOut(moreRuns = 0) {
      const isLow = maxQueries - used <= queriesForConflict + queriesToLetGo * (runs() + moreRuns)
      // Many quick and short turns are more likely to be many requests, on a store that was not opened anew for each.
      const isOneRequest = hasTicked || [...appends.values()].some((count) => count >= maxQueries / 2)
      return isLow && isOneRequest && !servesManyRequests
    },
  }
}
