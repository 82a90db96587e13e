import { play } from './client.ts'
import { check, createWorld, type Counts, type Violation } from './world.ts'

const maxTimers = 20_000

/** Plays the scenario of a seed, adds to `counts`, and gives its violations. It swaps globals: run one at a time. */
export async function simulate(seed: number, counts: Counts, trace?: (line: string) => void): Promise<Violation[]> {
  const world = createWorld(seed, counts, trace)
  const onUnhandled = (error: unknown) => check(world, 'errors', false, `unhandled rejection: ${Object(error).stack}`)
  let hasEnded = false
  process.on('unhandledRejection', onUnhandled)
  try {
    world.clock.after(0, undefined, () => void play(world).then(() => (hasEnded = true)))
    check(world, 'ends', await world.clock.drain(maxTimers), `it is still busy after ${maxTimers} timers`)
    check(world, 'ends', hasEnded, 'a run never settled')
  } finally {
    process.off('unhandledRejection', onUnhandled)
  }
  return world.violations
}
