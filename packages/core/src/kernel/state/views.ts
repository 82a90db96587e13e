import { assistantText, type Item } from '../../define/contracts/items.ts'
import type { PendingRequest } from '../../define/contracts/result.ts'
import { backgroundCalls } from './background.ts'
import { isCancelRequested, sentDecision } from './inbox.ts'
import { openCalls, openCallsBeneath, requestOf, resultInStep } from './tree.ts'
import type { Call, Frame, PersonRequest, ThreadState, Turn } from './types.ts'

/** The requests in and beneath a frame that have no decision, in call order. */
export function pendingIn(frame: Frame): PendingRequest[] {
  return openCalls(frame).flatMap(pendingBeneath)
}

/** The requests that wait for a person: those of the background, then a turn's. One whose decision has been sent does not. */
export function pendingRequests(state: ThreadState, turn: Turn | undefined): PendingRequest[] {
  const inBackground = backgroundCalls(state).flatMap((call) => (call.result ? [] : pendingBeneath(call)))
  const inTurn = turn && !isCancelRequested(state) ? pendingIn(turn.root) : []
  const all = [...inBackground.map((request) => ({ ...request, background: true as const })), ...inTurn]
  return all.filter(({ id }) => !sentDecision(state, id))
}

function pendingBeneath(call: Call): PendingRequest[] {
  const request = requestOf(call)
  return request && !request.decision
    ? [describeRequest(call, request)]
    : openCallsBeneath(call).flatMap(pendingBeneath)
}

/** When the first sleep in or beneath a frame ends, if there is one. */
export function wakeTimeIn(frame: Frame): number | undefined {
  const wakeTime = (call: Call): number => call.wakeAt ?? Math.min(...openCallsBeneath(call).map(wakeTime))
  const time = Math.min(...openCalls(frame).map(wakeTime))
  return time < Infinity ? time : undefined
}

/** What an agent that cannot go on is waiting for, as the reason of its pause. */
export function waitReason(frame: Frame): 'pending' | 'sleep' | undefined {
  if (pendingIn(frame).length > 0) return 'pending'
  return wakeTimeIn(frame) === undefined ? undefined : 'sleep'
}

/** A request as callers see it. */
export function describeRequest(
  { item, path, agent }: Call,
  { id, kind, input, expiresAt }: PersonRequest,
): PendingRequest {
  return {
    id,
    kind,
    toolName: item.name,
    toolCallId: item.id,
    input,
    path: [...path],
    ...(agent && { agent }),
    ...(expiresAt && { expiresAt }),
  }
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

/** The name of a turn's agent in charge, and when its first sleep ends, where it has them. */
export function whoAndWhen({ inCharge, root }: Turn): { agent?: string; wakeAt?: number } {
  const wakeAt = wakeTimeIn(root)
  return { ...(inCharge !== undefined && { agent: inCharge }), ...(wakeAt !== undefined && { wakeAt }) }
}
