import type { Decision } from '../../define/contracts/input.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { findRequest, topCallOf } from './tree.ts'
import type { Call, QueuedInput, ThreadState, Turn } from './types.ts'

/** The turn that began with this id, or that a message with this id joined. */
export function turnNamed(state: ThreadState, turnId: string): Turn | undefined {
  return state.turns.get(state.joined?.get(turnId)?.hostId ?? turnId)
}

/** The message that came with this id, wherever it is by now. */
export function messageNamed(state: ThreadState, turnId: string): Message | undefined {
  return state.turns.get(turnId)?.message ?? state.joined?.get(turnId)?.message ?? sentMessage(state, turnId)?.message
}

/** The message with this id that is waiting in the inbox. */
export function sentMessage({ inbox }: ThreadState, turnId: string | undefined): QueuedInput | undefined {
  return inbox.find((input) => input.message && input.turnId === turnId)
}

/** The decision on a request that has been sent, and that no run has acted on yet. */
export function sentDecision({ inbox }: ThreadState, requestId: string): Decision | undefined {
  return inbox.find(({ decision }) => decision?.id === requestId)?.decision
}

/** Whether somebody has asked to end the unfinished turn. */
export function isCancelRequested({ inbox }: ThreadState): boolean {
  return inbox.some(({ cancel }) => cancel)
}

/** For how much longer a run holds the thread. It is zero if none does. */
export function heldForMs({ lease }: ThreadState, now: number): number {
  return Math.max(0, (lease?.until ?? 0) - now)
}

/** From when any run may take a message. Until then it is kept for the run that sent it and is waiting to run it. */
export function placeEndsAt({ lease, releasedAt }: ThreadState, { waiter, at }: QueuedInput): number {
  if (!waiter) return at
  const freeSince = Math.max(lease?.until ?? releasedAt, at)
  // A waiter knows when a lease will lapse, so one that has not come soon after has died too.
  return Math.min(freeSince + (lease ? waiter.leaseMs / 5 : waiter.leaseMs), waiter.until ?? Infinity)
}

/** The root agent's call that a decision's request is on, or beneath. The thread must have that request. */
export function decidedCall(state: ThreadState, { id }: Decision): Call {
  return topCallOf(state, findRequest(state, id)?.call as Call)
}

/** The messages that runs are waiting to run, ahead of the one with this id or, if the inbox lacks that, all of them. */
export function waitersAhead(state: ThreadState, turnId: string | undefined): QueuedInput[] {
  const own = sentMessage(state, turnId)
  return state.inbox.slice(0, own && state.inbox.indexOf(own)).filter(({ waiter }) => waiter)
}
