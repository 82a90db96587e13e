import { callSignature } from '../../define/contracts/arguments.ts'
import { assistantText, type Item, type ToolResultItem } from '../../define/contracts/items.ts'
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

/** Whether a call is in the background, and has no result yet. */
export function isOpenInBackground({ background, result }: Call): boolean {
  return !!background && !result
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

/** The results of a step that is still open, which are in neither `items` nor the history yet. */
export function earlyResults({ steps }: Frame): Item[] {
  const step = steps.at(-1)
  return step?.open ? step.calls.flatMap((call) => resultInStep(call) ?? []) : []
}

/** All that an agent has produced in the turn, with the background results that it was given, and any messages if asked. */
export function itemsOf(frame: Frame, extent?: 'with messages'): Item[] {
  const items = frame.items.concat(earlyResults(frame))
  for (const { after, items: given, turnId } of frame.interjections?.toReversed() ?? []) {
    if (extent || turnId === undefined) items.splice(after, 0, ...given)
  }
  return items
}

/** The assistant text of the frame's last step. */
export function textOf({ steps }: Frame): string {
  return assistantText(steps.at(-1)?.items ?? [])
}

// What the fold looks up for an entry. Each throws if the entry cannot follow those before it, which means damage.

/** Refuses the entry that is being folded. */
export function fail(problem: string): never {
  throw new Error(problem)
}

/** The unfinished turn. A background call that was running when its turn was stopped still counts in that turn. */
export function expectTurn(state: ThreadState): Turn {
  return (
    unfinishedTurn(state) ??
    (backgroundCalls(state).some(isRunning) ? state.lastTurn : undefined) ??
    fail('no turn is open')
  )
}

/** The frame that an entry belongs to. */
export function expectFrame(state: ThreadState, { parent }: { parent?: string | undefined }): Frame {
  if (parent === undefined) return expectTurn(state).root
  return expectOpenCall(state, parent).child ?? fail('its sub-agent has not begun')
}

/** A frame whose calls all have their results. */
export function expectIdle(frame: Frame): Frame {
  return frame.steps.at(-1)?.open ? fail('calls before it have no result') : frame
}

/** A call that has no result. */
export function expectOpenCall(state: ThreadState, id: string): Call {
  const call = state.calls.get(id)
  return call && !call.result ? call : fail('its call is unknown or already has a result')
}

/** A request and its call, if the request is still to be decided. */
export function findOpenRequest(state: ThreadState, id: string): ReturnType<typeof findRequest> {
  const found = findRequest(state, id)
  return found?.request.decision || found?.call.result ? undefined : found
}
