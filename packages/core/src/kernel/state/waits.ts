import { defined } from '../../define/contracts/json.ts'
import type { PendingRequest } from '../../define/contracts/result.ts'
import { isCancelRequested, sentDecision } from './inbox.ts'
import {
  backgroundCalls,
  callerOf,
  isOpenInBackground,
  openCalls,
  openCallsBeneath,
  requestOf,
  topCallOf,
} from './tree.ts'
import type { Call, Frame, PersonRequest, ThreadState, Turn } from './types.ts'

/** Why an open call, with no open call beneath it, is not running. */
export type Wait =
  | { for: 'person'; call: Call; request: PersonRequest }
  | { for: 'time'; at: number; isRetry?: true }
  /** Nothing in the log holds it. It needs a run, or the end of a call that goes before it. */
  | { for: 'run' }

/** What some open calls wait for, at any depth and in call order. A thread's status and due time all come from this. */
export function waitsOf(calls: readonly Call[]): Wait[] {
  return calls.flatMap((call): Wait | Wait[] => {
    const request = requestOf(call)
    if (request && !request.decision) return { for: 'person', call, request }
    if (call.wakeAt !== undefined) return { for: 'time', at: call.wakeAt }
    const beneath = openCallsBeneath(call)
    if (beneath.length > 0) return waitsOf(beneath)
    const isRetry = call.retryAt !== undefined && !call.child && !call.inner
    return isRetry ? { for: 'time', at: call.retryAt!, isRetry } : { for: 'run' }
  })
}

/** Whether one of these calls waits for an unavailable tool. Any run may try it before its time. */
export function waitsToRetry(calls: readonly Call[]): boolean {
  return waitsOf(calls).some((wait) => 'isRetry' in wait)
}

/** Whether a call, or everything beneath it, waits for a person or for a time. */
export function isWaitingInLog(call: Call): boolean {
  return waitsOf([call]).every((wait) => wait.for !== 'run')
}

/** When time alone will end one of these waits: a sleep is over, or a request expires. */
export function firstEndOf(waits: readonly Wait[]): number {
  const endOf = (wait: Wait): number | undefined =>
    wait.for === 'person' ? wait.request.expiresAt : wait.for === 'time' ? wait.at : undefined
  return waits.reduce((first, wait) => Math.min(first, endOf(wait) ?? Infinity), Infinity)
}

/** What an agent that cannot go on is waiting for, as the reason of its pause. */
export function waitReason(frame: Frame): 'pending' | 'sleep' | undefined {
  const waits = waitsOf(openCalls(frame))
  if (waits.some((wait) => wait.for === 'person')) return 'pending'
  return waits.some((wait) => wait.for === 'time') ? 'sleep' : undefined
}

/** The name of a turn's agent in charge, and when its first sleep ends, where it has them. */
export function agentAndWakeTime({ inCharge, root }: Turn): { agent?: string; wakeAt?: number } {
  const wakeAt = firstEndOf(waitsOf(openCalls(root)).filter((wait) => wait.for === 'time'))
  return { ...(inCharge !== undefined && { agent: inCharge }), ...(wakeAt < Infinity && { wakeAt }) }
}

/** The requests that wait for a person: those of the background, then a turn's. One whose decision has been sent does not. */
export function pendingRequests(state: ThreadState, turn: Turn | undefined): PendingRequest[] {
  // An index asks at every append, and most threads have never made a request.
  if (state.requests.size === 0) return []
  const inBackground = backgroundCalls(state).filter(isOpenInBackground)
  const inTurn = turn && !isCancelRequested(state) ? openCalls(turn.root) : []
  return waitsOf([...inBackground, ...inTurn]).flatMap((wait) => {
    if (wait.for !== 'person' || sentDecision(state, wait.request.id)) return []
    const { background } = topCallOf(state, wait.call)
    return { ...describeRequest(state, wait), ...(background && { background: true as const }) }
  })
}

/** A request as callers see it. */
export function describeRequest(
  state: ThreadState,
  { call, request }: { call: Call; request: PersonRequest },
): PendingRequest {
  const { item, path, agent } = call
  const { id, kind, input, expiresAt, client } = request
  const asked = { id, kind, toolName: item.name, toolCallId: item.id, input, path: [...path] }
  return defined({ ...asked, agent, caller: callerOf(state, call), expiresAt, client })
}
