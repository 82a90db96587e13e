import type { ToolCallInfo } from '../../define/agent/plugin.ts'
import type { Item } from '../../define/contracts/items.ts'
import { toReadableJson } from '../../define/contracts/json.ts'
import { toPatch, toUpdater, type State, type StatePatch } from '../../define/contracts/state.ts'
import { signalOf } from '../../define/contracts/stopper.ts'
import type { Spending } from '../../define/contracts/usage.ts'
import type { Tool, ToolContext } from '../../define/tools/types.ts'
import { visibleState, warn } from '../scope/contexts.ts'
import { publish } from '../scope/listeners.ts'
import type { HookScope, Scope } from '../scope/scope.ts'
import { loadedHistory } from '../state/shown-history.ts'
import type { Call } from '../state/types.ts'
import { ownExecutor, type Job } from './executor.ts'

/** The call that a `ctx` belongs to. */
export interface LiveCall {
  scope: Scope
  job: Pick<Job, 'call' | 'draft' | 'idempotencyKey'>
}

// A symbol survives `{ ...ctx }`, and stays out of JSON.
const liveCallKey = /* @__PURE__ */ Symbol('pawl.call')

/** The `ctx` of a tool, and of the hooks around it. Most tools read little of it, so the costly parts are getters. */
export function toolContext(scope: Scope, job: LiveCall['job']): ToolContext {
  const { info, frame, stopper } = scope
  const { call, draft, idempotencyKey } = job
  const ctx: ToolContext & { [liveCallKey]: () => LiveCall } = {
    get signal() {
      return signalOf(stopper)
    },
    get state() {
      return visibleState(scope, frame.memory.state, patchOf(scope, draft))
    },
    get history() {
      return loadedHistory(frame.memory)
    },
    loadHistory: () => wholeHistory(scope),
    threadId: info.threadId,
    turnId: info.turnId,
    runId: info.runId,
    path: call.path,
    caller: info.caller,
    context: info.context,
    warn: (warning) => warn(scope, warning),
    agent: scope.agent.name,
    toolCallId: call.item.id,
    idempotencyKey,
    setState(patch) {
      const update = typeof patch === 'function' ? toUpdater(patch) : toPatch(patch)
      draft.updates = [...(draft.updates ?? []), update]
    },
    progress: (data) => reportProgress(scope, call, data),
    [liveCallKey]: () => ({ scope, job }),
  }
  return ctx
}

/** An agent's history with all that has been unloaded from it. */
export async function wholeHistory({ state, frame: { memory }, readWholeLog }: Scope): Promise<Item[]> {
  const upTo = state.older ? (memory.unloaded?.upTo ?? 0) : 0
  const keptAs = [...(state.keptMemories ?? [])].find(([, kept]) => kept === memory)?.[0]
  if (upTo === 0 || (memory !== state.memory && keptAs === undefined)) return [...memory.history]
  const whole = await readWholeLog()
  const { history } = whole.keptMemories?.get(keptAs ?? '') ?? whole.memory
  return history.slice(0, upTo).concat(memory.history.slice(upTo))
}

/** Sends a `tool.progress` event, unless the call is over. */
export function reportProgress(scope: Scope, { item, path }: Call, data: unknown): void {
  if (scope.stopper.reason || scope.state.calls.get(item.id)?.result) return
  publish(scope, {
    type: 'tool.progress',
    toolCallId: item.id,
    toolName: item.name,
    data,
    turnId: scope.info.turnId,
    path,
  })
}

/** The call that a `ctx` was made for, unless it was made by `tool.run` or by hand. */
export function liveCallOf(ctx: Partial<ToolContext> | undefined): LiveCall | undefined {
  return (ctx as { [liveCallKey]?: () => LiveCall } | undefined)?.[liveCallKey]?.()
}

/** A call as one hook sees it. */
export function callInfo({ item, path }: Call, tool: Tool, input: unknown): ToolCallInfo {
  const agent = ownExecutor(tool)?.subAgent
  return { name: item.name, input: toReadableJson(input), path, ...(agent && { subAgent: { name: agent.name } }) }
}

/** What a call has gathered to be committed beside its result. */
export interface Draft {
  /** From `ctx.setState`, in order. */
  updates?: readonly StateUpdate[] | undefined
  /** What agents that the tool ran outside the log have used. */
  spent?: Spending[]
  /** The name of the agent that is to take the conversation over. */
  handoff?: string
  /** The error behind a failure whose text for the model leaves out the details. */
  cause?: unknown
}

/** A patch, or a function that makes one from the state. */
export type StateUpdate = StatePatch | ((state: State) => object)

/** What a draft's updates come to, on the state as it is now. There is no patch if one of its functions throws. */
export function patchOf(scope: HookScope, { updates }: Draft): StatePatch | undefined {
  let patch: StatePatch | undefined
  try {
    for (const update of updates ?? []) {
      const stateSoFar = (): State => visibleState(scope, scope.frame.memory.state, patch)
      patch = { ...patch, ...(typeof update === 'function' ? toPatch(update(stateSoFar())) : update) }
    }
    return patch
  } catch {
    return undefined
  }
}
