import { user } from '../../define/contracts/input.ts'
import type { Item } from '../../define/contracts/items.ts'
import type { Json } from '../../define/contracts/json.ts'
import type { StatePatch, StoredPatch } from '../../define/contracts/state.ts'
import { addUsage, addUsageByModel, splitUsage, type Usage } from '../../define/contracts/usage.ts'
import { newCall } from './create.ts'
import type { LogEntry } from './entries.ts'
import { standInFor } from './shown-history.ts'
import { expectFrame, expectIdle, expectTurn, fail, frameOf, parentOf } from './tree.ts'
import type { BeforeHooks, Call, Frame, Memory, ThreadState } from './types.ts'

/** A model has answered. */
export function addStep(state: ThreadState, entry: LogEntry<'step'>): void {
  const { items, finishReason, ownTools: names, agent, writer } = entry
  const usage = addUsage(entry.usage)
  const frame = expectIdle(expectFrame(state, entry))
  const start = frame.memory.history.length
  const ownTools = names && {
    names,
    ...beforeHooks(frame, writer),
    usage: frame.usage,
    itemCount: frame.items.length,
  }
  noteAcceptance(frame, entry)
  const calls = registerCalls(state, frame, entry)
  for (const item of items) produce(frame, item)
  frame.planning &&= undefined
  frame.steps.push({ agent, items, finishReason, usage, start, calls, open: calls.length, ownTools })
  frame.owesAnswer = false
  charge(state, frame, splitUsage(usage, entry.model ?? 'unknown', entry.otherModels))
}

/** An answer did not fit the `output` schema, and the model is told why. */
export function addRepair(state: ThreadState, entry: LogEntry<'repair'>): void {
  const frame = expectIdle(expectFrame(state, entry))
  frame.repairedStep = frame.steps.length - 1
  frame.owesAnswer = true
  frame.memory.history.push(user(entry.text))
}

/** A hook has called `setState`. */
export function applyPatch(state: ThreadState, entry: LogEntry<'state'>): void {
  const frame = expectFrame(state, entry)
  notePlanning(frame, entry.writer)
  patchState(frame.memory, entry)
}

/** Applies a patch, and gives it with its lists whole. The state is copied only if `beforeHooks` has kept it. */
export function patchState(memory: Memory, { patch, appends = [] }: StoredPatch): StatePatch {
  const whole = { ...patch }
  for (const key of Object.keys(patch)) {
    const before = Object.hasOwn(memory.state, key) ? memory.state[key] : undefined
    // A reader of only the end of a log may lack the list.
    const list = appends.includes(key) ? (before as Json[]) : undefined
    if (list) whole[key] = list.concat(patch[key] as Json[])
    memory.undo.push(list ? { key, length: list.length } : { key, before })
  }
  if (!Object.isExtensible(memory.state)) memory.state = { ...memory.state }
  // Not by assignment, which would take the key "__proto__" for the prototype.
  Object.defineProperties(memory.state, Object.getOwnPropertyDescriptors(whole))
  return whole
}

/** Remembers what `dynamicParams` saw of a memory that a hook is about to change, so that a resume can show it the same. */
export function notePlanning(frame: Frame, writer: string): void {
  if (!frame.steps.at(-1)?.open) frame.planning = { writer, ...beforeHooks(frame, writer) }
}

/** Adds an item to what an agent has produced and remembers. */
export function produce(frame: Frame, item: Item): void {
  frame.memory.history.push(item)
  frame.items.push(item)
}

/** Adds usage to a frame, to each frame above it and to the thread. What a background call uses counts in the running turn. */
export function charge(state: ThreadState, frame: Frame, byModel: Record<string, Partial<Usage>>): void {
  const parent = parentOf(state, frame)
  const charged = parent ? frame : expectTurn(state).root
  charged.usage = Object.values(byModel).reduce<Usage>(addUsage, charged.usage)
  charged.usageByModel = addUsageByModel(charged.usageByModel, byModel)
  if (parent) charge(state, frameOf(state, parent), byModel)
  else state.usageByModel = addUsageByModel(state.usageByModel, byModel)
}

function registerCalls(state: ThreadState, frame: Frame, { items, agent }: LogEntry<'step'>): Call[] {
  const turnId = parentOf(state, frame)?.turnId ?? expectTurn(state).id
  return items
    .filter((item) => item.type === 'tool_call')
    .map((item, index) => {
      if (state.calls.has(item.id)) fail('one of its call ids is taken')
      const call = newCall({ turnId, agent }, frame, item, index)
      state.calls.set(item.id, call)
      state.callIds.add(item.id)
      return call
    })
}

/** A provider that answers has accepted the history so far, except for what the request left out. */
function noteAcceptance({ memory }: Frame, { finishReason, leftOut }: LogEntry<'step'>): void {
  memory.hasFailed = finishReason === 'filtered'
  if (!memory.hasFailed) memory.accepted = memory.history.length
  for (const [from = 0, to = 0] of leftOut ?? []) {
    if (!(from < to && to <= memory.history.length)) fail('it leaves out history that the thread does not have')
    memory.substitutes = [...(memory.substitutes ?? []), standInFor(memory, from, to)]
  }
}

function beforeHooks({ planning, memory }: Frame, writer: string): BeforeHooks {
  const { state, unloaded } = planning?.writer === writer ? planning : memory
  return { state: Object.preventExtensions(state), unloaded }
}
