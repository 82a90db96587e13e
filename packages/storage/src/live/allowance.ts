import type { Entry } from 'pawl'
import type { Subscriber, ThreadAllowance } from './types.ts'

/** Shares out the queries that one request may make, so that ticks never use up those that store an answer. */
export interface Allowance extends ThreadAllowance {
  /** Any query is being made. */
  countQuery(): void
  /** These entries are being appended through this handle on a thread. */
  countAppend(handle: object, entries: Entry[]): void
  /** Whether `wake` may take another thread. A run that could only pause would count against its turn. */
  mayWake(): boolean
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

/**
 * An allowance of `maxQueries`. A store cannot tell where a request ends, and one that is kept for several must not pause
 * their turns. So turns pause only while it looks like one request: that of a `wake`, or of a slow or long run on one handle.
 */
export function createAllowance(maxQueries: number): Allowance {
  let used = 0
  let steps = 0
  let hasRun = false
  let hasTicked = false
  let isWaking = false
  let servesManyRequests = false
  let firstHandle: object | undefined
  /** By the handle of each run that holds its thread: how many appends that run has made. */
  const appends = new Map<object, number>()
  const waitingSince = new WeakMap<Subscriber, number>()

  const runs = (): number => Math.max(1, appends.size)
  // Each step so far foretells another, whose two appends are set aside.
  const ticksLeft = (share: number): number => maxQueries * share - used - 2 * steps - queriesToLetGo * (runs() - 1)

  function isRunningOut(runCount: number): boolean {
    if (servesManyRequests || maxQueries - used > queriesForConflict + queriesToLetGo * runCount) return false
    return hasTicked || [...appends.values()].some((count) => count >= maxQueries / 2)
  }

  return {
    isRunningOut: () => isRunningOut(runs()),
    mayWake() {
      isWaking = true
      return !isRunningOut(runs() + 2)
    },
    countQuery() {
      if (used++ <= maxQueries) return
      // This is more than one request could make.
      servesManyRequests = true
      used = steps = 0
      appends.clear()
    },
    countAppend(handle, entries) {
      const has = (type: string): boolean => entries.some((entry) => entry?.type === type)
      if (has('step')) steps++
      if (has('release')) {
        appends.delete(handle)
        hasTicked &&= isWaking
      } else if (has('lease') || appends.has(handle)) {
        appends.set(handle, (appends.get(handle) ?? 0) + 1)
        servesManyRequests ||= !isWaking && handle !== (firstHandle ??= handle)
      }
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
  }
}
