import { resultItem, type ToolCallItem } from '../../define/contracts/items.ts'
import { placeholderOutcome } from './background.ts'
import { cancellationOf } from './closing.ts'
import { noSetbacks } from './create.ts'
import { backoffMs } from './due.ts'
import type { LogEntry } from './entries.ts'
import { addResult, closeInStep } from './fold-call.ts'
import { interject } from './inbox.ts'
import { annotateLastResult } from './shown-history.ts'
import { backgroundCalls, expectIdle, expectOpenCall, expectTurn, fail } from './tree.ts'
import type { Background, Call, ThreadState } from './types.ts'

/** A call leaves its step for the background. Or a try at it begins there, or ends in a wait or a setback. */
export function moveToBackground(state: ThreadState, entry: LogEntry<'background'>): void {
  const { callId, begins, waiting, retry, at, writer } = entry
  const call = expectOpenCall(state, callId)
  if (call.parentId !== undefined) fail('its call is not one of the root agent')
  const background = call.background ?? leaveStep(state, call)
  background.movableSince = waiting ? undefined : at
  background.retryAt = undefined
  if (begins) {
    const { id: turnId, root } = expectTurn(state)
    background.lastTry = { writer, turnId, stepCount: root.steps.length, isRunning: true }
    background.hasProgressed = false
    return
  }
  if (background.lastTry) background.lastTry.isRunning = false
  background.wasCut = !waiting
  if (waiting) Object.assign(background, noSetbacks())
  else if (retry?.afterMs !== undefined) background.retryAt = at + backoffMs(++background.failures, retry.afterMs)
  else if (retry && !background.hasProgressed) background.stalls++
}

/** The call takes its turn's setbacks along, since it may well have been their cause. */
function leaveStep(state: ThreadState, call: Call): Background {
  const { stalls, takeovers, failures, hasProgressed } = expectTurn(state)
  const placeholder = resultItem(call.item, placeholderOutcome())
  call.background = { since: state.length + 1, placeholder, patches: [], stalls, takeovers, failures, hasProgressed }
  state.background = [...state.background, call.item.id]
  closeInStep(state, call)
  return call.background
}

/** A background call's result is given to the agent, under a call that repeats the original. */
export function deliverResult(state: ThreadState, { callId, id }: LogEntry<'deliver'>): void {
  const turn = expectTurn(state)
  const { item, result, background } = state.calls.get(callId) ?? fail('its call is unknown')
  if (!result || !background || !state.background.includes(callId)) return fail('its call has no result to deliver')
  const { memory } = expectIdle(turn.root)
  background.deliveredIn = turn.id
  turn.inCharge = background.handoff ?? turn.inCharge
  state.background = state.background.filter((each) => each !== callId)
  state.callIds.add(id)
  const repeated: ToolCallItem = {
    type: 'tool_call',
    id,
    name: item.name,
    arguments: item.arguments,
    deliversCallId: callId,
  }
  interject(turn.root, [repeated, { ...result, toolCallId: id }])
  annotateLastResult(memory)
}

/** The thread is a copy. Calls in the background go on only in the original, and the next turn is told so. */
export function leaveBackgroundBehind(state: ThreadState, entry: LogEntry<'fork'>): void {
  for (const call of backgroundCalls(state)) {
    const results = call.result ? [] : cancellationOf(call, 'this is a copy of the conversation')
    for (const result of results) addResult(state, { ...entry, ...result })
    ;(call.background as Background).leftBehind = results.map(({ item }) => item)
  }
}
