/** Tells the calls of a run that have had to wait that something has changed, so that they are worth another look. */
export interface WakeUps {
  /** How many there have been. */
  count: number
  readonly sleepers: Set<() => void>
  /** The ids of the calls whose results others are waiting for. */
  afterResultOf?: Set<string>
}

/** Wakes whatever is in `untilWoken`. */
export function wakeUp(wakeUps: WakeUps): void {
  wakeUps.count++
  for (const wake of wakeUps.sleepers) wake()
}

/** Waits for `work`, which must not reject, or for the next wake-up. */
export function untilWoken({ sleepers }: WakeUps, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      sleepers.delete(wake)
      resolve()
    }
    sleepers.add(wake)
    void work.then(wake)
  })
}
