import type { Subscriber } from './types.ts'

/** Shares out the queries that one request may make, so that ticks never use up those that store an answer. */
export interface Allowance {
  /** Any query is being made. */
  countQuery(): void
  /**
   * How many times longer than usual a subscriber must wait for its next tick: `Infinity` once there may be no more.
   * It gives nothing to a follower that had better end, and come again in a new request.
   */
  slowdown(subscriber: Subscriber): number | undefined
  /** `Live.leaseScale`. */
  leaseScale(): number
}

/** The share of all queries after which there are no more ticks, and the same for a request that only follows. */
const tickShare = 0.5
const followShare = 0.9
/** Once ticks have stopped, renewing the usual lease would use up the rest within a minute and a half. */
const thriftyLeaseScale = 3

/** An allowance of `maxQueries`. */
export function createAllowance(maxQueries: number): Allowance {
  let used = 0
  let hasRun = false
  // A tick takes up to two.
  const isSpent = (share: number): boolean => used + 2 > maxQueries * share
  return {
    countQuery() {
      // This is more than one request could make, so the store serves several.
      if (used++ > maxQueries) used = 1
    },
    slowdown({ role }) {
      hasRun ||= role === 'run'
      if (role === 'follow' && !hasRun) return isSpent(followShare) ? undefined : 1
      // The first half of the share goes at full speed.
      return isSpent(tickShare) ? Infinity : Math.max(1, 0.5 / (1 - used / (maxQueries * tickShare))) ** 2
    },
    leaseScale: () => (isSpent(tickShare) ? thriftyLeaseScale : 1),
  }
}
