import { callSignature } from '../../define/contracts/arguments.ts'
import type { ToolCallItem } from '../../define/contracts/items.ts'
import { stop, withChildStopper, type Stopper } from '../../define/contracts/stopper.ts'
import type { Tool } from '../../define/tools/types.ts'
import type { Settlement } from '../call/commit.ts'
import { ownExecutor } from '../call/executor.ts'
import { takeHeadStart } from '../call/lifecycle.ts'
import { startable, type Queued } from '../call/schedule.ts'
import type { Scope } from '../scope/scope.ts'
import { newCall } from '../state/create.ts'
import type { Call } from '../state/types.ts'
import { isChosen, type StepPlan } from './plan.ts'

/** The calls that a runner has reported whole while the model was still writing, by id. */
export type ReadyCalls = Map<string, ReadyCall>

interface ReadyCall extends Queued {
  item: ToolCallItem
  stopper?: Stopper
  settlement?: Promise<Settlement | undefined> | undefined
}

/** Starts a `readOnly` call early, within the limits that would hold for the finished response. */
export function startEarly(scope: Scope, plan: StepPlan, ready: ReadyCalls, item: ToolCallItem): void {
  const earlier = ready.get(item.id)
  if (earlier) return isSameCall(earlier.item, item) ? undefined : abandon(earlier)
  const tool = plan.toolList.byName.get(item.name)
  const entry: ReadyCall = { item, tool, queueKey: tool?.cache ? callSignature(item) : undefined }
  const mayStart = tool && mayStartEarly(scope, plan, ready, entry, tool)
  const index = ready.size
  ready.set(item.id, entry)
  if (!mayStart) return
  // It rejects only when it is stopped, which the call then finds out again in the usual way.
  entry.settlement = withChildStopper(scope.stopper, (stopper) => {
    entry.stopper = stopper
    return takeHeadStart(
      { ...scope, stopper },
      newCall({ turnId: scope.info.turnId, agent: scope.agent.name }, scope.frame, item, index),
      tool,
    )
  }).catch(() => undefined)
}

/** Aborts and drops every early start but those that match one of the finished response's `calls`. */
export function keepMatching({ toolList }: StepPlan, ready: ReadyCalls, calls: readonly Call[]): void {
  const kept = new Set<ReadyCall>()
  const queued = calls.map(({ item, result }) => ({ item, result, tool: toolList.byName.get(item.name) }))
  for (const { item, result } of startable(queued, [], Infinity)) {
    const entry = ready.get(item.id)
    if (entry && !result && isSameCall(entry.item, item)) kept.add(entry)
  }
  for (const entry of ready.values()) if (!kept.has(entry)) abandon(entry)
}

function mayStartEarly({ agent }: Scope, plan: StepPlan, before: ReadyCalls, call: ReadyCall, tool: Tool): boolean {
  if (!tool.readOnly || tool.sequential || ownExecutor(tool)) return false
  if (!isChosen(plan.params.toolChoice, tool.name)) return false
  return startable([...before.values(), call], [], agent['~config'].toolConcurrency).includes(call)
}

function abandon(entry: ReadyCall): void {
  if (entry.stopper) stop(entry.stopper, new Error('The response that asked for this call failed or changed.'))
  entry.settlement = undefined
}

function isSameCall(a: ToolCallItem, b: ToolCallItem): boolean {
  return a.name === b.name && a.arguments.trim() === b.arguments.trim()
}
