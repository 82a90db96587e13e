import { callSignature } from '../../define/contracts/arguments.ts'
import type { ToolResultItem } from '../../define/contracts/items.ts'
import type { Call, Frame, PersonRequest, Step, ThreadState, Turn } from './types.ts'

/** The turn that has not ended, if there is one. */
export function unfinishedTurn({ lastTurn }: ThreadState): Turn | undefined {
  return lastTurn?.end ? undefined : lastTurn
}

/** The call that a call or a frame is beneath. */
export function parentOf(state: ThreadState, { parentId }: Call | Frame): Call | undefined {
  return parentId === undefined ? undefined : state.calls.get(parentId)
}

/** The frame of the agent that made a call. */
export function frameOf(state: ThreadState, call: Call): Frame {
  const parent = parentOf(state, call)
  return parent ? (parent.child ?? frameOf(state, parent)) : (state.turns.get(call.turnId) as Turn).root
}

/** The step that asked for a call. */
export function stepOf(state: ThreadState, call: Call): Step {
  return frameOf(state, call).steps[call.stepIndex] as Step
}

/** The calls of a frame's last step that have no result, and are not in the background. */
export function openCalls({ steps }: Frame): Call[] {
  const step = steps.at(-1)
  return step?.open ? step.calls.filter((call) => !call.result && !call.background) : []
}

/** Every call of a frame, without those of its sub-agents. */
export function callsOf({ steps }: Frame): Call[] {
  return steps.flatMap((step) => step.calls)
}

/** The calls that are directly beneath a call. */
export function callsBeneath({ child, inner }: Call): Call[] {
  return child ? callsOf(child) : (inner?.calls ?? [])
}

/** Those of them that have no result. */
export function openCallsBeneath({ child, inner }: Call): Call[] {
  return child ? openCalls(child) : (inner?.calls.filter((call) => !call.result) ?? [])
}

/** The root agent's call that a call is beneath, or the call itself if it is one. */
export function topCallOf(state: ThreadState, call: Call): Call {
  const parent = parentOf(state, call)
  return parent ? topCallOf(state, parent) : call
}

/** Whose work a call is: the caller of the turn that asked for it. */
export function callerOf(state: ThreadState, call: Call): string | undefined {
  return state.turns.get(call.turnId)?.message.caller
}

/** The calls in the background that are open, or whose results have yet to be delivered, oldest first. */
export function backgroundCalls(state: ThreadState): Call[] {
  return state.background.map((id) => state.calls.get(id) as Call)
}

/** Those of them that the last turn may move, deliver or withdraw, because they are its own caller's. */
export function ownBackgroundCalls(state: ThreadState): Call[] {
  return backgroundCalls(state).filter((call) => callerOf(state, call) === state.lastTurn?.message.caller)
}

/** Whether a run has begun a try at a background call, and has not ended it. */
export function isRunning({ background, result }: Call): boolean {
  return !result && !!background?.lastTry?.isRunning
}

/** A turn and all that came after it. */
export function turnsFrom(state: ThreadState, first: Turn): Turn[] {
  const turns = [...state.turns.values()]
  return turns.slice(turns.indexOf(first))
}

/** The last request that a call made. A tool without `execute` may ask for approval first and then for its answer. */
export function requestOf(call: Call): PersonRequest | undefined {
  return call.answer ?? call.approval
}

/** A request and its call, by the request's id. */
export function findRequest(state: ThreadState, id: string): { call: Call; request: PersonRequest } | undefined {
  const callId = state.requests.get(id)
  const call = callId === undefined ? undefined : state.calls.get(callId)
  const request = call?.approval?.id === id ? call.approval : call?.answer
  return call && request && { call, request }
}

/** The tool names from the root agent's call down to this one. */
export function namesDownTo(state: ThreadState, call: Call): string {
  const parent = parentOf(state, call)
  return parent ? `${namesDownTo(state, parent)}/${call.item.name}` : call.item.name
}

/** Equal for calls that may share an output. It names the caller, and the agents, as each may have its own tool of a name. */
export function cacheKey(state: ThreadState, call: Call): string {
  let key = `${call.agent ?? ''}:${callSignature(call.item)}`
  for (let above = parentOf(state, call); above; above = parentOf(state, above)) {
    // An inner call belongs to the same agent as its durable tool's call.
    if (above.child) key = `${above.agent ?? ''}:${above.item.name}/${key}`
  }
  return `${JSON.stringify(callerOf(state, call))} ${key}`
}

/** What a call's step has for it: its result, or the notice that it goes on in the background. */
export function resultInStep({ background, result }: Call): ToolResultItem | undefined {
  return background?.placeholder ?? result
}

/** A call, followed by all calls beneath it at any depth. */
export function withCallsBeneath(call: Call): Call[] {
  return [call, ...callsBeneath(call).flatMap(withCallsBeneath)]
}
