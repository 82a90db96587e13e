import { subAgentOf } from '../agent/sub-agent.ts'
import { newCall, type Call } from '../log/state.ts'
import type { ToolCallItem } from '../model/items.ts'
import { beneath, stop, type Stopper } from '../model/stopper.ts'
import type { Tool } from '../tools/types.ts'
import { admit } from './admit.ts'
import { execute } from './execute.ts'
import { isChosen, type StepPlan } from './plan-step.ts'
import type { Settlement } from './record.ts'
import type { Scope } from './scope.ts'
import { invoke } from './wrap-tool.ts'

/** The `readOnly` calls of a response that start while the model is still writing it. They log no start. */
export interface EarlyStarts {
  /** Tells of a call whose arguments are whole. */
  offer(item: ToolCallItem): void
  /** Aborts and drops every start but those that match one of the finished response's `calls`. */
  keep(calls: readonly Call[]): void
  /** How the call's early start ends. It has no settlement if the call turned out to need the usual way. */
  settlementOf(call: Call): Promise<Settlement | undefined> | undefined
}

interface EarlyStart {
  item: ToolCallItem
  stopper?: Stopper
  settlement?: Promise<Settlement | undefined>
}

/** Starts what may start early, within the limits that would hold for the finished response. */
export function earlyStarts(scope: Scope, { toolList, params }: StepPlan): EarlyStarts {
  const offered = new Map<string, EarlyStart>()
  const isSequential = (item: ToolCallItem): boolean => !!toolList.byName.get(item.name)?.sequential
  let slots = scope.agent['~config'].toolConcurrency

  function offer(item: ToolCallItem): void {
    const earlier = offered.get(item.id)
    if (earlier) return isSame(earlier.item, item) ? undefined : drop(earlier)
    const start: EarlyStart = { item }
    const call = newCall(scope.frame, item, offered.size)
    offered.set(item.id, start)
    const tool = toolList.byName.get(item.name)
    // What follows a sequential call must see its effect.
    if (isSequential(item)) slots = 0
    if (slots-- <= 0 || !tool?.readOnly || subAgentOf(tool) || !isChosen(params.toolChoice, item.name)) return
    // It rejects only when paused or stopped, which the usual way then finds out for itself.
    start.settlement = beneath(scope.stopper, (stopper) => {
      start.stopper = stopper
      return runEarly({ ...scope, stopper }, call, tool)
    }).catch(() => undefined)
  }

  function keep(calls: readonly Call[]): void {
    const kept = new Set<EarlyStart>()
    for (const { item, result } of calls) {
      if (isSequential(item)) break
      const start = offered.get(item.id)
      if (start && !result && isSame(start.item, item)) kept.add(start)
    }
    for (const start of offered.values()) if (!kept.has(start)) drop(start)
  }

  return { offer, keep, settlementOf: (call) => offered.get(call.item.id)?.settlement }
}

async function runEarly(scope: Scope, call: Call, tool: Tool): Promise<Settlement | undefined> {
  const draft = {}
  const admission = await admit(scope, call, tool, draft)
  return admission.type === 'run' ? invoke(scope, { ...admission, draft }, execute) : undefined
}

function drop(start: EarlyStart): void {
  if (start.stopper) stop(start.stopper, new Error('The response that asked for this call failed or changed.'))
  start.settlement = undefined
}

function isSame(a: ToolCallItem, b: ToolCallItem): boolean {
  return a.name === b.name && a.arguments.trim() === b.arguments.trim()
}
