import { isAmended } from '../../define/contracts/input.ts'
import type { ToolResultItem } from '../../define/contracts/items.ts'
import { beginFrame, emptyMemory } from './create.ts'
import type { LogEntry } from './entries.ts'
import { charge, patchState, produce } from './fold-step.ts'
import { annotateLastResult, shownHistory } from './shown-history.ts'
import {
  backgroundCalls,
  cacheKey,
  expectOpenCall,
  expectTurn,
  fail,
  findOpenRequest,
  frameOf,
  openCallsBeneath,
  parentOf,
  resultInStep,
  stepOf,
  topCallOf,
} from './tree.ts'
import type { Call, Memory, ThreadState } from './types.ts'
import { isWaitingInLog } from './waits.ts'

/** A call asks a person for approval, or for its output. */
export function addRequest(state: ThreadState, { callId, id, kind, input, expiresAt, client }: LogEntry<'ask'>): void {
  const call = expectOpenCall(state, callId)
  if (call[kind] || state.requests.has(id)) fail('its request was made before')
  call[kind] = { id, kind, input, expiresAt, client }
  state.requests.set(id, callId)
}

/** A person has decided. */
export function addDecision(state: ThreadState, { decision, sentAt, at }: LogEntry<'decision'>): void {
  const { call, request } = findOpenRequest(state, decision.id) ?? fail('its request is unknown or closed')
  request.decision = { ...decision, at: sentAt ?? at }
  request.decidedIn = expectTurn(state).id
  wakeBackground(state, call, at)
}

/** A tool is about to run. */
export function addStart(state: ThreadState, { callId, idempotent, readOnly }: LogEntry<'start'>): void {
  const call = expectOpenCall(state, callId)
  call.starts.push({ idempotent, readOnly })
  call.retryAt = undefined
}

/** The last start never reached `execute`. */
export function takeStartBack(state: ThreadState, { callId }: LogEntry<'unstart'>): void {
  if (!expectOpenCall(state, callId).starts.pop()) fail('its call has no start')
}

/** A call's sub-agent begins. */
export function beginChild(state: ThreadState, entry: LogEntry<'child'>): void {
  const { callId, input } = entry
  const call = expectOpenCall(state, callId)
  if (call.child) fail('its sub-agent has already begun')
  const place = { key: call.key, path: [...call.path, callId], parentId: callId }
  call.child = beginFrame(memoryFor(state, call, entry), input, place)
}

function memoryFor(state: ThreadState, call: Call, { keptAs, inherits }: LogEntry<'child'>): Memory {
  if (inherits) {
    const history = shownHistory(frameOf(state, call).memory, undefined, stepOf(state, call).start)
    return { ...emptyMemory(), history }
  }
  if (keptAs === undefined) return emptyMemory()
  const memory = (state.keptMemories ??= new Map()).get(keptAs) ?? emptyMemory()
  state.keptMemories.set(keptAs, memory)
  memory.usedBy = call.item.id
  return memory
}

/** A call has ended. */
export function addResult(state: ThreadState, entry: LogEntry<'result'>): void {
  const { item, cache, usageByModel, handoff, at } = entry
  const call = expectOpenCall(state, item.toolCallId)
  const frame = frameOf(state, call)
  if (openCallsBeneath(call).length > 0) fail('calls before it have no result')
  if (call.child && !item.ok) call.child.memory.hasFailed = true
  // An inherited history is a copy of the parent's. Keeping one for each call would take memory in the square of the thread.
  if (call.child?.start && !call.child.memory.usedBy) call.child.memory.history = []
  if (handoff !== undefined) (call.background ?? stepOf(state, call)).handoff = handoff
  // The decision's entry has the amended input, so a result is never too large to store because of it.
  if (isAmended(call.approval?.decision)) item.amendedInput = call.approval.decision.amendedInput
  call.result = item
  call.settledAt = at
  const patch = entry.patch && patchState(frame.memory, { patch: entry.patch, appends: entry.appends })
  if (patch && frame.memory === state.memory) {
    const turnId = state.lastTurn?.id ?? ''
    topCallOf(state, call).background?.patches.push({ patch, turnId, position: state.length })
  }
  if (usageByModel) charge(state, frame, usageByModel)
  if (cache && item.ok)
    (state.cache ??= new Map()).set(cacheKey(state, call), {
      result: item,
      at,
      historyLength: state.memory.history.length,
    })
  if (call.innerKey !== undefined) parentOf(state, call)?.inner?.settledIds.push(call.item.id)
  else if (!call.background) closeInStep(state, call)
  wakeBackground(state, call, at)
  if (call.child?.memory.usedBy === call.item.id) wakeThoseHeld(backgroundCalls(state), at)
}

/** A step has one call less to wait for. Once it has none, their results join the history in call order. */
export function closeInStep(state: ThreadState, call: Call): void {
  const frame = frameOf(state, call)
  const step = stepOf(state, call)
  if (--step.open > 0) return
  for (const each of step.calls) {
    produce(frame, resultInStep(each) as ToolResultItem)
    annotateLastResult(frame.memory)
  }
  // It holds a copy of the state, which only an open call can need.
  if (step.ownTools && step.calls.every(({ result }) => result)) step.ownTools = undefined
  if (step.handoff !== undefined) expectTurn(state).inCharge = step.handoff
}

/** Marks the background call above `call` as able to move, because a decision or a result has come beneath it. */
function wakeBackground(state: ThreadState, call: Call, at: number): void {
  if (state.background.length === 0) return
  const top = topCallOf(state, call)
  if (top.background) top.background.movableSince ??= at
  // The end of a call may free the sequential calls that came after it in its step.
  if (top.result) wakeThoseHeld(stepOf(state, top).calls, at)
}

/** A background call that waits for neither a person nor a time is held by another call, which may now have ended. */
function wakeThoseHeld(calls: readonly Call[], at: number): void {
  for (const call of calls) {
    const { background, result } = call
    if (background && !result && !isWaitingInLog(call)) background.movableSince ??= at
  }
}
