import type { Decision } from 'pawl'
import { createClock, epoch, type Clock, type Owner } from './clock.ts'
import { emptyLedger, type Ledger } from './ledger.ts'
import { createRandom, type Random } from './random.ts'
import type { Release } from './release.ts'

/** What must hold in every scenario. `docs/simulation.md` spells each out. */
export type Invariant =
  | 'at-most-once'
  | 'same-key'
  | 'approved'
  | 'finished'
  | 'approval-kept'
  | 'lease'
  | 'well-formed'
  | 'truthful'
  | 'order'
  | 'deadline'
  | 'reopens'
  | 'errors'
  | 'ends'

/** A broken invariant. */
export interface Violation {
  invariant: Invariant
  detail: string
}

/** One `run` call, in a process of its own. */
export interface Process extends Owner {
  name: string
  release: Release
  /** Those that the client gave it. */
  decisions: Decision[]
  startedAt: number
  settled?: boolean
  deadline?: number
  controller: AbortController
  /** It was stalled, or its store was slow, so nothing can be asked of its timing. */
  delayed?: boolean
  storeErrors: number
  modelFailed?: boolean
  /** It has held the lease. */
  wrote?: boolean
  /** Another process held the lease when it read, or wrote before it did. */
  contended?: boolean
  /** Called when it first reads the thread. */
  onRead?: () => void
  /** Called when it is killed. */
  onDeath(): void
}

/** How likely each fault is at each place where it can strike, in a scenario that has it at all. */
export const faultRates = {
  'kill before an append': 0.05,
  'kill after an append': 0.05,
  'kill in a tool': 0.2,
  'kill in a model call': 0.08,
  'kill in a hook': 0.04,
  'abort in an append': 0.08,
  'abort in a tool': 0.1,
  'abort in a model call': 0.06,
  'abort in a hook': 0.2,
  'stall in an append': 0.05,
  'stall in a tool': 0.1,
  'stall in a model call': 0.05,
  'stall in a hook': 0.05,
  'append throws before writing': 0.1,
  'append throws after writing': 0.1,
  'append throws and lands late': 0.1,
  'append outlasts the lease': 0.03,
  'append is refused for good': 0.02,
  'store is down': 0.03,
  'read throws': 0.05,
  'tool blocks the event loop': 0.3,
  'tool outlasts the lease': 0.15,
  'tool hangs': 0.3,
  'tool throws': 0.2,
  'model call throws': 0.1,
  'model call outlasts the lease': 0.08,
  'response is cut short': 0.08,
  'call is invalid': 0.08,
  'racing delivery': 0.5,
  'duplicate delivery': 0.3,
  'late delivery': 0.2,
  'contrary decision': 0.2,
  'forged decision': 0.1,
  'invalid answer': 0.3,
  'turn id is reused': 0.05,
  'message in an unfinished turn': 0.15,
  'deploy in an unfinished turn': 0.6,
  'long wait': 0.2,
  deadline: 0.5,
}

/** A kind of fault. */
export type Fault = keyof typeof faultRates

/** How often each fault struck, and each notable outcome came about. */
export type Counts = Record<string, number>

/** All the state of one scenario. */
export interface World {
  random: Random
  clock: Clock<Process>
  ledger: Ledger
  leaseMs: number
  /** Each scenario has only some, since with all at once few turns would get far. */
  faults: Set<Fault>
  /** A fault that strikes every time, and never heals. */
  curse?: 'tools kill' | 'model calls kill' | 'time is short'
  processes: Process[]
  /** The last number given to a message or a call. */
  refs: number
  violations: Violation[]
  counts: Counts
  trace?: (line: string) => void
}

/** The world of a seed. */
export function createWorld(seed: number, counts: Counts, trace?: World['trace']): World {
  const random = createRandom(seed)
  const share = random.pick([0.15, 0.3, 0.6])
  return {
    random,
    clock: createClock(),
    ledger: emptyLedger(),
    leaseMs: random.pick([1000, 5000, 30_000]),
    faults: new Set((Object.keys(faultRates) as Fault[]).filter(() => random.chance(share))),
    curse: random.chance(0.06) ? random.pick(['tools kill', 'model calls kill', 'time is short'] as const) : undefined,
    processes: [],
    refs: 0,
    violations: [],
    counts,
    trace,
  }
}

/** Adds a line to the trace of a replay. */
export function note({ trace, clock }: World, text: string, data?: unknown): void {
  trace?.(`${clock.now - epoch}\t${clock.current?.name ?? ''}\t${text} ${JSON.stringify(data) ?? ''}`)
}

/** Counts something that has happened. */
export function count(world: World, what: string): void {
  world.counts[what] = (world.counts[what] ?? 0) + 1
  note(world, `(${what})`)
}

/** Records a violation unless `holds`. It does not throw, as the core would take that for a tool's failure. */
export function check(world: World, invariant: Invariant, holds: unknown, detail: string): void {
  if (holds) return
  world.violations.push({ invariant, detail })
  note(world, `VIOLATION of ${invariant}: ${detail}`)
}

/** Whether a fault strikes here. Ask only where it would take effect, since it is counted. */
export function strikes(world: World, fault: Fault): boolean {
  if (!world.faults.has(fault) || !world.random.chance(faultRates[fault])) return false
  count(world, fault)
  return true
}

/** Ends a process: its timers never fire, and whatever it still asks of the world is ignored. */
export function kill(process: Process): void {
  process.dead = true
  process.onDeath()
}

/** Perhaps aborts, stalls or kills a process at this place. Gives whether it is still alive. */
export function survives(world: World, process: Process, place: 'an append' | 'a tool' | 'a model call' | 'a hook') {
  const { clock, random, leaseMs } = world
  if (process.dead) return false
  if (!process.controller.signal.aborted && strikes(world, `abort in ${place}`)) {
    clock.after(random.between(0, 3), process, () => process.controller.abort())
  }
  if (strikes(world, `stall in ${place}`)) {
    process.delayed = true
    process.stalledUntil = clock.now + random.between(leaseMs / 2, leaseMs * 3)
  }
  if (place !== 'an append' && strikes(world, `kill in ${place}`)) kill(process)
  return !process.dead
}

/** What a dead process waits for. */
export function never(): Promise<never> {
  return new Promise(() => {})
}
