import { createRandom } from './random.ts'

/** Whose timers can be dropped or held back. */
export interface Owner {
  dead?: boolean
  stalledUntil?: number
}

interface Timer<Process> {
  at: number
  owner: Process | undefined
  fire?: () => void
}

/** Virtual time, shared by all simulated processes. */
export interface Clock<Process> {
  now: number
  /** The owner of the timer that fired last. Promises settle before the next one fires, so it owns all running code. */
  current?: Process
  after(ms: number, owner: Process | undefined, fire: () => void): Timer<Process>
  /** Waits as the current process. */
  sleep(ms: number): Promise<void>

  /** Fires timers until none is left, in place of the real clock. Gives `false` if there are more than `limit`. */
  drain(limit: number): Promise<boolean>
}

/** The time at which every scenario starts. */
export const epoch = 1_800_000_000_000

const realImmediate = setImmediate

/** A clock with no timers. */
export function createClock<Process extends Owner>(): Clock<Process> {
  const timers: Timer<Process>[] = []

  const clock: Clock<Process> = { now: epoch, after, sleep, drain }

  function after(ms: number, owner: Process | undefined, fire: () => void) {
    return enqueue({ at: clock.now + Math.ceil(ms), owner, fire })
  }

  function enqueue(timer: Timer<Process>) {
    timers.splice(timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer)
    return timer
  }

  function sleep(ms: number) {
    return new Promise<void>((resolve) => after(ms, clock.current, resolve))
  }

  async function drain(limit: number) {
    const restore = replaceGlobals(clock)
    try {
      for (let timer = timers.shift(); timer; timer = timers.shift()) {
        const { at, owner, fire } = timer
        if (!fire || owner?.dead) continue
        if (owner?.stalledUntil && owner.stalledUntil > at) {
          enqueue(Object.assign(timer, { at: owner.stalledUntil }))
          continue
        }
        if (limit-- === 0) return false
        clock.now = Math.max(clock.now, at)
        clock.current = owner
        fire()

        // A real turn of the event loop: promises settle, and Node reports any unhandled rejection.
        await new Promise(realImmediate)
      }
      return true
    } finally {
      restore()
    }
  }

  return clock
}

function replaceGlobals<Process>(clock: Clock<Process>): () => void {
  const real = { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate, clearImmediate }
  const { now } = Date
  const { random } = Math
  const chance = createRandom(0)
  let ids = 0
  const clear = (timer?: Timer<Process>) => timer && (timer.fire = undefined)
  Math.random = () => chance.between(0, 999) / 1000
  Date.now = () => clock.now
  Object.assign(crypto, { randomUUID: () => `id${++ids}` })
  Object.assign(globalThis, {
    setTimeout: (fire: (...args: unknown[]) => void, ms = 0, ...args: unknown[]) =>
      clock.after(ms, clock.current, () => fire(...args)),
    setImmediate: (fire: () => void) => clock.after(0, clock.current, fire),
    setInterval(fire: () => void, ms: number) {
      const interval = { fire }
      const repeat = () => clock.after(ms, clock.current, () => interval.fire && (repeat(), fire()))
      repeat()
      return interval
    },
    clearTimeout: clear,
    clearImmediate: clear,
    clearInterval: clear,
  })
  return () => {
    Date.now = now
    Math.random = random
    Reflect.deleteProperty(crypto, 'randomUUID')
    Object.assign(globalThis, real)
  }
}
