/** A writer's own view of its lease: how long it lasts, and when to renew it. */
export interface Lease {
  /** Whether the store has ever acknowledged it. */
  wasAcquired(): boolean
  /** Whether the last lease that the store acknowledged is still live. */
  isLive(): boolean
  /** The end time for a lease entry, if the append that is about to be sent should carry one. */
  nextTerm(isForced: boolean): number | undefined
  /** Notes that the store has a lease entry, and plans the next renewal. */
  acknowledge(until: number): void
  stopRenewing(): void
  resumeRenewing(): void
}

/** A lease of `leaseMs`. It calls `renew` when a third of what was left has gone by with no other append. */
export function createLease(leaseMs: number, renew: () => void): Lease {
  let askedUntil = Date.now() + leaseMs
  let heldUntil = 0
  let timer: ReturnType<typeof setTimeout> | undefined
  let isRenewing = true

  function planRenewal(): void {
    clearTimeout(timer)
    if (!isRenewing) return
    // The wait starts from the store's reply and has a floor, so renewals cannot crowd out other work on a slow store.
    timer = setTimeout(renew, Math.max((heldUntil - Date.now()) / 3, leaseMs / 10))
    // A lease alone is no reason for a process to stay alive.
    Object(timer).unref?.()
  }

  return {
    wasAcquired: () => heldUntil > 0,
    isLive: () => Date.now() < heldUntil,
    nextTerm(isForced) {
      // Ordinary appends renew too, since work that never yields to the event loop keeps the timer from firing.
      if (!isForced && askedUntil - Date.now() >= (leaseMs * 2) / 3) return undefined
      return (askedUntil = Date.now() + leaseMs)
    },
    acknowledge(until) {
      heldUntil = until
      planRenewal()
    },
    stopRenewing() {
      isRenewing = false
      clearTimeout(timer)
    },
    resumeRenewing() {
      isRenewing = true
      planRenewal()
    },
  }
}
