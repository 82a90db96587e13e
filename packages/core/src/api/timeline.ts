import type { Decision } from '../define/contracts/input.ts'
import type { Item, ToolCallItem, ToolResultItem } from '../define/contracts/items.ts'
import { defined, type Json } from '../define/contracts/json.ts'
import type { FinishReason } from '../define/contracts/runner.ts'
import type { State, StoredPatch } from '../define/contracts/state.ts'
import type { Usage } from '../define/contracts/usage.ts'
import type { LogEntry } from '../kernel/state/entries.ts'
import { expectFrame, requestOf } from '../kernel/state/tree.ts'
import type { Call, Frame, ThreadState } from '../kernel/state/types.ts'

/** What a call, or the hooks of a step, did to the state. */
type StateChanges = {
  /** The keys that were set, with their values. */
  state?: State | undefined
  /** The keys of the lists that only grew, with their new items. */
  addedToState?: Record<string, Json[]> | undefined
}

/** One model call. It is taken to have begun when its agent last had all that it was waiting for. */
export interface StepView extends StateChanges {
  path: readonly string[]
  iteration: number
  agent?: string | undefined
  model?: string | undefined
  startedAt: number
  endedAt: number
  items: Item[]
  finishReason: FinishReason
  usage: Usage
  calls: CallView[]
}

/** One call, with all that has become of it, in any turn. */
export interface CallView extends StateChanges {
  toolCallId: string
  call: ToolCallItem
  /** When a model or a durable tool made it. */
  createdAt: number
  askedAt?: number | undefined
  decision?: (Decision & { at: number }) | undefined
  /** Absent if it never ran, and for a `readOnly` call that began early. */
  startedAt?: number | undefined
  /** When a sleep ends. */
  wakeAt?: number | undefined
  background?: true | undefined
  endedAt?: number | undefined
  result?: ToolResultItem | undefined
}

/** What the entries say of each turn, step and call that the fold has no use for, and so does not keep. */
export type Timeline = Map<object | undefined, any>

/** Gives a function that adds each entry to `timeline`, once `state` has folded it. */
export function recordTimes(timeline: Timeline, state: ThreadState): (entry: LogEntry) => void {
  const add = (part: object | undefined, fields: object): void =>
    void timeline.set(part, Object.assign(timeline.get(part) ?? {}, fields))
  // By the id of the call that a frame serves.
  const readyAt = new Map<string | undefined, number>()
  const patches = new Map<Frame, StoredPatch[]>()
  // The run that wrote a checkpoint took its lease before it.
  let run = { writer: state.lease?.writer, at: 0 }

  return (entry) => {
    const { type, at } = entry
    const call = state.calls.get(type === 'result' ? entry.item.toolCallId : 'callId' in entry ? entry.callId : '')
    if (call) readyAt.set(call.parentId, at)
    if (type === 'turn' || type === 'child') readyAt.set(call?.item.id, at)
    if (type === 'lease' && entry.writer !== run.writer) run = entry
    if (type === 'turn' || type === 'end') add(state.lastTurn, type === 'turn' ? { startedAt: at } : { endedAt: at })
    if (type === 'start' || type === 'child' || type === 'durable') add(call, { startedAt: at })
    if (type === 'unstart') add(call, { startedAt: undefined })
    if (type === 'ask') add(call, { askedAt: at })
    if (type === 'call') add(state.calls.get(entry.id), { createdAt: at })
    if (type === 'result' && entry.patch) add(call, describeChanges([entry as StoredPatch]))
    if (type !== 'state' && type !== 'step') return

    const frame = expectFrame(state, entry)
    const frameChanges = patches.get(frame) ?? []
    if (type === 'state') {
      frameChanges.push(entry)
      return void patches.set(frame, frameChanges)
    }
    const { parent, model } = entry
    const step = frame.steps.at(-1)
    add(step, { model, startedAt: Math.max(readyAt.get(parent) ?? 0, run.at), endedAt: at })
    if (frameChanges.length > 0) add(step, describeChanges(frameChanges))
    for (const made of step?.calls ?? []) add(made, { createdAt: at })
    readyAt.set(parent, at)
    patches.delete(frame)
  }
}

function describeChanges(patches: readonly StoredPatch[]): StateChanges {
  const [set, added] = [new Map<string, Json>(), new Map<string, Json>()]
  for (const { patch, appends } of patches) {
    for (const [key, value] of Object.entries(patch)) {
      const isTail = appends?.includes(key)
      const changes = isTail && !set.has(key) ? added : set
      changes.set(key, isTail ? ((changes.get(key) ?? []) as Json[]).concat(value) : value)
      if (!isTail) added.delete(key)
    }
  }
  const [state, addedToState] = [set, added].map((each) => (each.size > 0 ? Object.fromEntries(each) : undefined))
  return defined({ state, addedToState }) as StateChanges
}

/** The model calls of one agent's part in a turn. */
export function describeSteps(timeline: Timeline, { path, steps }: Frame): StepView[] {
  return steps.map((step, index) => {
    const { agent, items, finishReason, usage } = step
    const calls = step.calls.map((call) => describeCall(timeline, call))
    return { path, iteration: index + 1, agent, ...timeline.get(step), items, finishReason, usage, calls }
  })
}

/** A call of a model's or of a durable tool's. */
export function describeCall(timeline: Timeline, call: Call): CallView {
  const { item, result, wakeAt, settledAt: endedAt, background } = call
  const { decision } = requestOf(call) ?? {}
  const known = { wakeAt, decision, background: background && true, endedAt, result }
  return { toolCallId: item.id, call: item, ...timeline.get(call), ...known }
}
