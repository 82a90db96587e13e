import { wellFormed } from '../../define/contracts/history.ts'
import type { Decision } from '../../define/contracts/input.ts'
import type { Item } from '../../define/contracts/items.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { noSetbacks } from './create.ts'
import type { LogEntry } from './entries.ts'
import { expectIdle, expectTurn, fail, findOpenRequest, findRequest, topCallOf, unfinishedTurn } from './tree.ts'
import type { Call, Frame, QueuedInput, ThreadState, Turn } from './types.ts'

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
export function waitersAhead(state: ThreadState, turnId?: string): QueuedInput[] {
  const own = sentMessage(state, turnId)
  return state.inbox.slice(0, own && state.inbox.indexOf(own)).filter(({ waiter, message }) => waiter && message)
}

// Anyone may write these entries, so the holder of the lease may fold one later than a reader does: after facts of its
// own that the store puts behind it. Both orders give the same state, since an input is dropped when its purpose is
// met, whether that happens before it is recorded or after.

/** Somebody has left an input in the thread, or has sent one again that a waiting run had left. */
export function recordInput(state: ThreadState, entry: LogEntry<'input'>): void {
  const { id, turnId, message, decision, cancel, waiter, steers, at } = entry
  const input: QueuedInput = { id, turnId, message, decision, cancel, waiter, steers, at, mayBeWithdrawn: !!waiter }
  if (isStillWanted(state, input)) state.inbox = [...state.inbox, input]
  else state.inbox = state.inbox.map((each) => (each.id === id ? { ...each, mayBeWithdrawn: false } : each))
}

/** An input is taken back by its sender, or dropped by the holder because it cannot be used. */
export function withdrawInput(state: ThreadState, { id }: LogEntry<'withdraw'>): void {
  state.inbox = state.inbox.filter((input) => input.id !== id)
}

/** A run begins to make a turn of a message, or has failed to. Until it says which, it may have died trying. */
export function recordTry(state: ThreadState, { id, error, at }: LogEntry<'try'>): void {
  state.inbox = state.inbox.map((input) => {
    if (input.id !== id) return input
    const tries = { ...noSetbacks(), ...input.tries, lastAt: at, error }
    tries[error ? 'failures' : 'takeovers']++
    return { ...input, tries }
  })
}

/** Drops the inputs whose purpose has been met. */
export function pruneInbox(state: ThreadState): void {
  state.inbox = state.inbox.filter((input) => isStillWanted(state, input))
}

/** A message from the inbox joins the running turn. */
export function joinTurn(state: ThreadState, { turnId, input, transformed }: LogEntry<'join'>): void {
  const turn = expectTurn(state)
  if (turnNamed(state, turnId)) fail('its turn id is taken')
  ;(state.joined ??= new Map()).set(turnId, {
    hostId: turn.id,
    message: { items: input, transformed, caller: turn.message.caller },
  })
  interject(expectIdle(turn.root), wellFormed(input, state.callIds), turnId)
}

/** Gives an agent, between two steps, something that it did not produce and must answer. */
export function interject(frame: Frame, items: Item[], turnId?: string): void {
  for (const item of items) frame.memory.history.push(item)
  ;(frame.interjections ??= []).push({ after: frame.items.length, items, turnId })
  frame.owesAnswer = true
}

/** The runs that waited for these messages have let their place lapse, so from now on any run may take them. */
export function dropWaiters(state: ThreadState, ids: readonly string[]): void {
  state.inbox = state.inbox.map((input) => (ids.includes(input.id) ? { ...input, waiter: undefined } : input))
}

function isStillWanted(state: ThreadState, { turnId = '', message, decision }: QueuedInput): boolean {
  if (message) return !turnNamed(state, turnId)
  return decision ? !!findOpenRequest(state, decision.id) : unfinishedTurn(state)?.id === turnId
}
