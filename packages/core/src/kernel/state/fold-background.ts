import { resultItem, type ToolCallItem } from '../../define/contracts/items.ts'
import type { LogEntry } from '../log/entries.ts'
import { pendingOutcome } from './background.ts'
import { backoffMs } from './due.ts'
import { expectIdle, expectOpenCall, expectTurn, fail } from './expect.ts'
import { closeInStep } from './fold-call.ts'
import { interject } from './fold-inbox.ts'
import { annotateLastResult } from './shown-history.ts'
import { maxStalls } from './status.ts'
import type { ThreadState } from './types.ts'

/** A call goes on in the background, or has been advanced there and has to wait again. */
export function moveToBackground(state: ThreadState, entry: LogEntry<'background'>): void {
  const { callId, waiting, retry, at, writer } = entry
  const call = expectOpenCall(state, callId)
  if (call.parentId !== undefined) fail('its call is not one of the root agent')
  const isNew = !call.background
  const background = (call.background ??= {
    since: state.length + 1,
    placeholder: resultItem(call.item, pendingOutcome()),
    failures: 0,
    stalls: 0,
  })
  background.failures = retry ? background.failures + 1 : 0
  // With no `afterMs` it did not fit before a deadline. Waking the thread for that again and again would not help.
  background.stalls = retry && retry.afterMs === undefined ? background.stalls + 1 : 0
  background.retry = retry && {
    at: background.stalls >= maxStalls ? undefined : at + backoffMs(background.failures, retry.afterMs),
    after: writer,
  }
  background.movableSince = waiting || retry ? undefined : at
  if (!isNew) return
  state.background = [...state.background, callId]
  closeInStep(state, call)
}

/** A background call's result is given to the agent, under a call that repeats the original. */
export function deliverResult(state: ThreadState, { callId, id }: LogEntry<'deliver'>): void {
  const turn = expectTurn(state)
  const { item, result, background } = state.calls.get(callId) ?? fail('its call is unknown')
  if (!result || !background || !state.background.includes(callId)) return fail('its call has no result to deliver')
  const { memory } = expectIdle(turn.root)
  background.deliveredIn = turn.id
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
