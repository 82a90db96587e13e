import { createClock, epoch, type Clock, type Owner } from './clock.ts'
import type { Delivery } from './deliver.ts'
import { faultRates, flaws, type Fault } from './faults.ts'
import type { Words } from './hints.ts'
import { emptyLedger, type Ledger, type ModelCall } from './ledger.ts'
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
  | 'state'
  | 'remembers'
  | 'ends'
  | 'answers'
  | 'input-once'
  | 'context'
  | 'delivered-once'
  | 'stop-stands'
  | 'wake-up'
  | 'summary'
  | 'in-charge'
  | 'stored-first'
  | 'events'
  | 'guarded'
  | 'fails-alone'
  | 'deleted'

/** A broken invariant. */
export interface Violation {
  invariant: Invariant
  detail: string
}

/** One call of `run`, `send` or a handler, in a process of its own. */
export interface Process extends Owner {
  name: string
  release: Release
  delivery: Delivery
  startedAt: number
  settledAt?: number
  deadline?: number
  controller: AbortController
  /** It was stalled, so nothing can be asked of its timing. */
  stalled?: boolean
  /** Its store was slow, or did not answer. */
  slowStore?: boolean
  /** How many of its reads and appends threw an error that may pass. */
  storeErrors: number
  /** When the first of those came that the store has not recovered from. */
  failingSince?: number
  /** The store has told it that its lease or its input is written. */
  hasStored?: boolean
  /** Its last append was a brief one outside any turn, for which nobody sits out an outage. */
  isTidying?: boolean
  hookThrew?: boolean
  /** A hint for it was lost or late. */
  missedHint?: boolean
  /** What it calls the thread. The core passes news between the handles of one id, as it may within a process. */
  threadId: string
  /** The store refused it something that it cannot do without. */
  storeRefused?: boolean

  modelFailed?: boolean
  modelRefused?: boolean
  /** The model refuses all its requests, as for a wrong model name. */
  misconfigured?: boolean
  /** It asked to be refused by an unfinished turn, but that turn may be unable to go on. */
  mayBeLetIn?: boolean
  /** When it took the lease, an abort or a lasting error had ended the run before it. */
  foundHalted?: boolean
  /** It took the lease from a run that had not let go. */
  tookOver?: boolean
  /** The model calls that have answered it, by the text of each response. */
  responses: Map<string, ModelCall>
  /** It has held the lease. */
  wrote?: boolean
  /** Another process held the lease when it read, or wrote before it did. */
  contended?: boolean
  /** Called when it first reads the thread. */
  onRead?: () => void
  /** Called when it is killed. */
  onDeath(): void
}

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
  /** A fault that strikes every time, until just before the last message. */
  curse?: 'tools kill' | 'model calls kill' | 'time is short'
  /** A fault that outlasts even that. */
  flaw?: (typeof flaws)[number]
  /** The name of the agent whose hook has begun to throw. */
  brokenAgent?: string
  /** The caller for whom `contextFor` has begun to throw. */
  lockedOut?: string
  /** How the app gives its runs a context. */
  contexts: 'none' | 'contextFor' | 'plain' | 'plain, without callers'
  /** Who wrote each message, by its text. */
  authors: Map<string, { caller?: string }>
  /** The protocol of the page through which people write, if they use one. */
  page?: 'ui' | 'agui'
  /** Set once the thread is deleted: the world of the new thread that has its id. */
  successor?: World
  /** The faults are over, and the model answers at once. */
  healed?: boolean
  /** Whether people talk while the agent works: they send, wait, steer, cancel and go back. */
  talks: boolean
  /** If they talk, whether they write again within moments, and mostly steer or wait. */
  interjects: boolean
  /** Whether the thread asks for a summary with each append. */
  indexed: boolean

  /** Whether the store gives hints. Without them, processes read its tail now and then. */
  givesHints: boolean
  hintListeners: Set<(author: Process) => void>
  /** The words so far that the store last took. */
  words?: Words
  /** When the store has worked off its queue. */
  queueEndsAt: number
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
  const flaw = random.chance(0.12) ? random.pick(flaws) : undefined
  const page = random.chance(0.1) ? random.pick(['ui', 'agui'] as const) : undefined
  // A handler takes no plain context without a caller.
  const contexts = random.pick(['none', 'contextFor', 'plain', page ? 'plain' : 'plain, without callers'] as const)
  return {
    random,
    clock: createClock(),
    ledger: emptyLedger(),
    leaseMs: random.pick([1000, 5000, 30_000]),
    faults: new Set((Object.keys(faultRates) as Fault[]).filter(() => random.chance(share))),
    curse: random.chance(0.06) ? random.pick(['tools kill', 'model calls kill', 'time is short'] as const) : undefined,
    talks: random.chance(0.4) || seed % 5 === 0 || !!page || !!flaw?.includes('throws'),
    interjects: seed % 5 === 0,
    indexed: random.chance(0.7),
    flaw,
    page,
    contexts: flaw === 'contextFor throws for one caller' ? 'contextFor' : contexts,
    authors: new Map(),
    givesHints: random.chance(0.8),
    hintListeners: new Set(),
    queueEndsAt: 0,
    processes: [],
    refs: 0,
    violations: [],
    counts,
    trace,
  }
}

/** Deletes the thread. The processes that knew it stay in the old world, whose ledger no longer changes. */
export function deleteThread(world: World): World {
  for (const process of world.processes) process.storeRefused = true
  return (world.successor = {
    ...world,
    ledger: emptyLedger(),
    processes: [],
    words: undefined,
    brokenAgent: undefined,
    lockedOut: undefined,
  })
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
export function strikes(world: World, fault: Fault, rate: number = faultRates[fault]): boolean {
  if (!world.faults.has(fault) || !world.random.chance(rate)) return false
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
    process.stalled = true
    process.stalledUntil = clock.now + random.between(leaseMs / 2, leaseMs * 3)
  }
  if (place !== 'an append' && strikes(world, `kill in ${place}`)) kill(process)
  return !process.dead
}

/** What a dead process waits for. */
export function never(): Promise<never> {
  return new Promise(() => {})
}

/** Never settles, and sees to it that the process has a reason to stop waiting: its deadline, an abort or a kill. */
export function hang({ clock, random, leaseMs }: World, process: Process): Promise<never> {
  const end = () => (process.delivery.page ? kill(process) : process.controller.abort())
  if (!process.deadline || process.delivery.page) clock.after(random.between(0, 2 * leaseMs), process, end)
  return never()
}
