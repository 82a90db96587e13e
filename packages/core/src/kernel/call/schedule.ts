import { stop, throwIfStopped } from '../../define/contracts/stopper.ts'
import type { Scope } from '../scope/scope.ts'
import { untilWoken } from '../scope/wake-ups.ts'
import { cacheKey } from '../state/tree.ts'
import type { Call, ThreadState } from '../state/types.ts'
import type { Tool } from '../../define/tools/types.ts'
import { commitSuspension } from './commit.ts'
import { ownExecutor, suspended, type Suspended } from './executor.ts'
import { advanceCall, type CallSetting } from './lifecycle.ts'

/** The tools for a step's calls, and the calls that began while the model was still writing, by id. */
export interface StepTools {
  tools: ReadonlyMap<string, Tool>
  headStarts?: ReadonlyMap<string, { settlement?: CallSetting['headStart'] }> | undefined
}

/** The calls of one step that are under way, and how those ended that had to wait. */
interface Batch extends StepTools {
  running: Map<Call, Promise<unknown>>
  suspensions: Map<Call, Suspended>
}

/** Takes each of a step's open calls as far as it can go. Gives those that are still open, with what each waits for. */
export async function advanceCalls(
  scope: Scope,
  calls: readonly Call[],
  step: StepTools,
): Promise<Map<Call, Suspended>> {
  const { wakeUps, stopper } = scope
  const batch: Batch = { ...step, running: new Map(), suspensions: new Map() }
  // A decision that arrives while other calls are still running is acted on at once.
  for (let seen = -1; seen !== wakeUps.count && !stopper.reason;) {
    seen = wakeUps.count
    await startCalls(scope, calls, batch)
    if (seen === wakeUps.count) await untilWoken(wakeUps, Promise.all(batch.running.values()))
  }
  // Even when stopped, all calls unwind first, so that none writes to the log after its agent has ended.
  if (batch.running.size > 0) await Promise.all(batch.running.values())
  throwIfStopped(stopper)
  return new Map(calls.filter((call) => !call.result).map((call) => [call, batch.suspensions.get(call) ?? suspended]))
}

/** Starts the calls that are neither over nor running, in call order and as concurrently as is allowed. */
async function startCalls(scope: Scope, calls: readonly Call[], batch: Batch): Promise<void> {
  const { clock, stopper, state } = scope
  const { toolConcurrency } = scope.agent['~config']
  const { running, suspensions } = batch
  const lastInQueue = new Map<string, Promise<unknown>>()
  let isSequenceWaiting = false

  for (const call of calls) {
    if (call.result || running.has(call)) continue
    const tool = batch.tools.get(call.item.name)
    const runsAlone = !!tool?.sequential
    while (running.size >= (runsAlone ? 1 : toolConcurrency)) await Promise.race(running.values())
    const headStart = batch.headStarts?.get(call.item.id)?.settlement
    // Once a call is postponed for the deadline, later ones wait too. One that started early still needs its result.
    if (clock.isOutOfTime && !headStart) {
      suspensions.set(call, await commitSuspension(scope, suspended).catch(() => suspended))
      continue
    }

    const setting = { tool, headStart, isHeld: runsAlone && isSequenceWaiting }
    const advance = (): Promise<Suspended | undefined> => advancePastWakeUps(scope, call, setting)
    const key = queueKeyOf(state, call, tool)
    const ahead = key && lastInQueue.get(key)
    const task = (ahead ? ahead.then(advance) : advance())
      .then(
        (suspension) => suspension && suspensions.set(call, suspension),
        (error: Error) => stopper.reason ?? stop(clock.runStopper, error),
      )
      .then(() => running.delete(call))
    running.set(call, task)
    if (key) lastInQueue.set(key, task)
    if (runsAlone) {
      await task
      isSequenceWaiting ||= !call.result
    }
  }
}

/** Advances a call, and again if a wake-up came meanwhile: that may be the very decision that it is about to wait for. */
async function advancePastWakeUps(scope: Scope, call: Call, setting: CallSetting): Promise<Suspended | undefined> {
  while (true) {
    const seen = scope.wakeUps.count
    const suspension = await advanceCall(scope, call, setting)
    if (!suspension || suspension.error || seen === scope.wakeUps.count) return suspension
  }
}

/** Calls with the same key run one at a time: equal calls of a cached tool, and calls of a sub-agent that keeps its history. */
export function queueKeyOf(state: ThreadState, call: Call, tool: Tool | undefined): string | undefined {
  if (ownExecutor(tool)?.isExclusive) return call.item.name
  return tool?.cache ? cacheKey(state, call) : undefined
}
