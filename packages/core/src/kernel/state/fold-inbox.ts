import { wellFormed } from '../../define/contracts/history.ts'
import type { Item } from '../../define/contracts/items.ts'
import { noSetbacks } from './create.ts'
import type { LogEntry } from './entries.ts'
import { expectIdle, expectTurn, fail } from './expect.ts'
import { turnNamed } from './inbox.ts'
import { findRequest, unfinishedTurn } from './tree.ts'
import type { Frame, QueuedInput, ThreadState } from './types.ts'

// Anyone may write these entries, so the holder of the lease may fold one later than a reader does: after facts of its
// own that the store puts behind it. Both orders give the same state, since an input is dropped when its purpose is
// met, whether that happens before it is recorded or after.

/** Somebody has left an input in the thread. */
export function recordInput(state: ThreadState, entry: LogEntry<'input'>): void {
  const { id, turnId, message, decision, cancel, waiter, steers, at } = entry
  const input: QueuedInput = { id, turnId, message, decision, cancel, waiter, steers, at }
  if (isStillWanted(state, input)) state.inbox = [...state.inbox, input]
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
  if (state.inbox.length > 0) state.inbox = state.inbox.filter((input) => isStillWanted(state, input))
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
  if (!decision) return unfinishedTurn(state)?.id === turnId
  const found = findRequest(state, decision.id)
  return !!found && !found.request.decision && !found.call.result
}
