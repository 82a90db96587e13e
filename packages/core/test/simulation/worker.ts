import { parentPort, workerData } from 'node:worker_threads'
import { registrations } from '../../src/features/live/subscribe.ts'
import { simulate } from './simulate.ts'
import type { Counts, Invariant, Violation } from './world.ts'

/** The scenarios for one worker thread to play. */
export interface Batch {
  seeds: number[]
  /** It stops once this many scenarios have failed. */
  maxFailures: number
  /** Only a violation of this invariant is a failure. By default any is. */
  invariant?: Invariant | undefined
}

/** What came of a batch. */
export interface Report {
  played: number
  counts: Counts
  failures: (Violation & { seed: number })[]
}

const { seeds, maxFailures, invariant }: Batch = workerData
const report: Report = { played: 0, counts: {}, failures: [] }

for (const seed of seeds) {
  const violations = await simulate(seed, report.counts)
  const violation = violations.find((each) => each.invariant === (invariant ?? each.invariant))
  report.played++
  // A killed run never stops listening, and would keep its whole scenario in memory. The bundle exports this map.
  registrations.clear()
  if (violation) report.failures.push({ ...violation, seed })
  if (report.failures.length === maxFailures) break
}
parentPort!.postMessage(report)
