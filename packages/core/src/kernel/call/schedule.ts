import { stop, throwIfStopped } from '../../define/contracts/stopper.ts'
import type { Tool } from '../../define/tools/types.ts'
import type { Scope } from '../scope/scope.ts'
import { untilWoken } from '../scope/wake-ups.ts'
import { cacheKey } from '../state/tree.ts'
import type { Call, ThreadState } from '../state/types.ts'
import { ownExecutor, suspended, type Suspended } from './executor.ts'
import { advanceCall, type CallSetting } from './lifecycle.ts'

/** The tools for a step's calls, and the calls that began while the model was still writing, by id. */
export interface StepTools {
  tools: ReadonlyMap<string, Tool>
  headStarts?: ReadonlyMap<string, { settlement?: CallSetting['headStart'] }> | undefined
}

/** What decides when a call may run beside others. */
export interface Queued {
  tool: Tool | undefined
  /** Calls with the same key run one at a time. */
  queueKey?: string | undefined
}

/**
 * Which of the `open` calls, in their order, may start beside those that are `running`. At most `limit` run at once, a
 * `sequential` one runs alone, and no call overtakes one that is waiting for room.
 */
export function startable<Each extends Queued>(open: Iterable<Each>, running: Iterable<Queued>, limit: number): Each[] {
  const starting: Each[] = []
  let busy: Queued[] | undefined
  let busyKeys: Set<string | undefined> | undefined
  for (const each of open) {
    busy ??= [...running]
    // A sequential call is the only one there, if it is there at all.
    if (busy[0]?.tool?.sequential || busy.length >= (each.tool?.sequential ? 1 : limit)) break
    if (each.queueKey !== undefined) {
      busyKeys ??= new Set(busy.map(({ queueKey }) => queueKey))
      if (busyKeys.has(each.queueKey)) continue
      busyKeys.add(each.queueKey)
    }
    busy.push(each)
    starting.push(each)
  }
  return starting
}

/** Whether a `sequential` call comes after one of `open` that is too. It may then ask for approval, but not start. */
export function isHeld<Each extends Queued>(call: Each, open: Iterable<Each>): boolean {
  if (!call.tool?.sequential) return false
  for (const each of open) if (each.tool?.sequential) return each !== call
  return false
}

/** A call in a scheduler's care. */
export interface Scheduled extends Queued {
  call: Call
  /** Takes the call as far as it can go. */
  advance(isHeld: boolean): Promise<Suspended | undefined>
}

/** Runs calls side by side: those of a step, or those that a durable tool makes. */
export interface Scheduler<Each extends Scheduled> {
  /** The calls that have no result, in order. Whoever owns the scheduler adds them. */
  readonly open: Set<Each>
  readonly running: ReadonlyMap<Each, Promise<void>>
  /** The calls that have had to wait, and that nothing has woken since. */
  readonly waiting: Map<Each, Suspended>
  /** Starts what the limits allow, of the calls that are neither running nor waiting and that pass `mayMove`. */
  startCalls(mayMove: (each: Each) => boolean): void
  /** Counts a call as running until `work` ends, whatever the limits. */
  start(each: Each, work: Promise<Suspended | undefined>): void
  /** Resolves when a running call ends or has to wait, when waiting calls are woken, or when `sign` resolves. */
  nextChange(sign?: Promise<unknown>): Promise<void>
}

/** A scheduler with no calls yet. */
export function createScheduler<Each extends Scheduled>(scope: Scope): Scheduler<Each> {
  const { wakeUps, stopper, clock } = scope
  const open = new Set<Each>()
  const running = new Map<Each, Promise<void>>()
  const waiting = new Map<Each, Suspended>()
  let seenWakeUps = wakeUps.count
  let reportChange = (): void => {}

  function start(each: Each, work: Promise<Suspended | undefined>): void {
    const wakeUpsBefore = wakeUps.count
    waiting.delete(each)
    function end(suspension?: Suspended): void {
      running.delete(each)
      if (each.call.result) {
        open.delete(each)
        if (each.tool?.sequential) for (const other of waiting.keys()) if (other.tool?.sequential) waiting.delete(other)
      }
      // A wake-up that came meanwhile may be the very decision that the call is about to wait for.
      else if (suspension?.error || wakeUpsBefore === wakeUps.count) waiting.set(each, suspension ?? suspended)
      reportChange()
    }
    function fail(error: Error): void {
      if (!stopper.reason) stop(clock.runStopper, error)
      end()
    }
    running.set(each, work.then(end, fail))
  }

  function* idle(mayMove: (each: Each) => boolean): Generator<Each> {
    if (running.size + waiting.size === open.size) return
    for (const each of open) if (!running.has(each) && !waiting.has(each) && mayMove(each)) yield each
  }

  function startCalls(mayMove: (each: Each) => boolean): void {
    if (seenWakeUps !== wakeUps.count) waiting.clear()
    seenWakeUps = wakeUps.count
    for (const each of startable(idle(mayMove), running.keys(), scope.agent['~config'].toolConcurrency)) {
      start(each, each.advance(isHeld(each, open)))
    }
  }

  function nextChange(sign?: Promise<unknown>): Promise<void> {
    const change = new Promise<void>((resolve) => {
      reportChange = resolve
      void sign?.then(() => resolve())
    })
    return untilWoken(wakeUps, change)
  }

  return { open, running, waiting, startCalls, start, nextChange }
}

/**
 * Takes each of a step's open calls that `mayMove` as far as it can go. The others only hold back the sequential calls
 * after them. Gives the calls that are still open, with what each waits for.
 */
export async function advanceCalls(
  scope: Scope,
  calls: readonly Call[],
  { tools, headStarts }: StepTools,
  mayMove: (call: Call) => boolean = () => true,
): Promise<Map<Call, Suspended>> {
  const { stopper, state, clock } = scope
  const { open, running, waiting, startCalls, nextChange } = createScheduler(scope)
  const headStartOf = ({ item }: Call): CallSetting['headStart'] => headStarts?.get(item.id)?.settlement
  for (const call of calls) {
    const tool = tools.get(call.item.name)
    const advance: Scheduled['advance'] = (held) =>
      advanceCall(scope, call, { tool, isHeld: held, headStart: headStartOf(call) })
    open.add({ call, tool, queueKey: queueKeyOf(state, call, tool), advance })
  }
  while (!stopper.reason) {
    // Once a call is postponed for the deadline, later ones wait too. One that started early still needs its result.
    startCalls(({ call }) => !call.result && mayMove(call) && (!clock.isOutOfTime || !!headStartOf(call)))
    if (running.size === 0) break
    await nextChange()
  }
  // Even when stopped, all calls unwind first, so that none writes to the log after its agent has ended.
  if (running.size > 0) await Promise.all(running.values())
  throwIfStopped(stopper)
  const left = [...open].filter(({ call }) => !call.result)
  return new Map(left.map((each) => [each.call, waiting.get(each) ?? suspended]))
}

/** Equal calls of a cached tool run one at a time, and so do the calls of a sub-agent that keeps its history. */
export function queueKeyOf(state: ThreadState, call: Call, tool: Tool | undefined): string | undefined {
  if (ownExecutor(tool)?.isExclusive) return call.item.name
  return tool?.cache ? cacheKey(state, call) : undefined
}
