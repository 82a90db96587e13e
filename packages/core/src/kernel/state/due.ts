import type { Decision } from '../../define/contracts/input.ts'
import { backgroundCalls } from './background.ts'
import { placeEndsAt } from './inbox.ts'
import { isBackgroundTurn, isHalted, isWaiting } from './status.ts'
import { findRequest, openCalls, openCallsBeneath, requestOf, topCallOf, unfinishedTurn } from './tree.ts'
import type { Call, ThreadState, Turn } from './types.ts'

// When a `resume()` would move a thread. The index of a store and the opening of a run both go by these.

const firstBackoffMs = 1000
const maxBackoffMs = 15 * 60_000

/** How long to leave a thread alone after `failures` retryable errors in a row. */
export function backoffMs(failures: number, askedMs: number = 0): number {
  return Math.max(askedMs, Math.min(firstBackoffMs * 2 ** (failures - 1), maxBackoffMs))
}

/** From when `resume()` would move the thread. It is `Infinity` while only a person can. */
export function dueAt(state: ThreadState): number {
  const turn = unfinishedTurn(state)
  const ownTime = turn ? turnDueAt(state, turn) : Infinity
  // A run carries on an interrupted turn before it looks at anything else, so nothing else can be due sooner.
  if (turn && ownTime < Infinity && !isWaiting(state, turn)) return Math.max(ownTime, state.lease?.until ?? 0)
  const messageTimes = state.inbox.flatMap((input) => (input.message ? placeEndsAt(state, input) : []))
  return Math.max(Math.min(ownTime, backgroundDueAt(state), ...messageTimes), state.lease?.until ?? 0)
}

/** From when the unfinished turn itself can move. */
export function turnDueAt(state: ThreadState, turn: Turn): number {
  const { leftBy, root } = turn
  // A decision that was sent before an abort must not undo it.
  const since = isHalted(state, turn) ? (leftBy?.at ?? 0) : 0
  const inputTimes = state.inbox.flatMap((input) =>
    input.cancel || (input.decision && input.at >= since && !isForBackground(state, input.decision)) ? input.at : [],
  )
  const inputTime = Math.min(...inputTimes)
  if (isHalted(state, turn)) return inputTime
  if (state.lease || !leftBy) return state.lease?.until ?? 0
  if (leftBy.error) return Math.min(inputTime, leftBy.at + backoffMs(turn.failures, leftBy.error.retryAfterMs))
  return Math.min(inputTime, leftBy.deadline ? leftBy.at : Math.min(...openCalls(root).map(waitEndsAt)))
}

/** From when a call in the background can move, or has a result to deliver. */
export function backgroundDueAt(state: ThreadState): number {
  const turn = unfinishedTurn(state)
  // A turn with no message was begun for the background, so what could already move when it was halted stays halted.
  const isBackgroundHalted = turn && isBackgroundTurn(turn) && isHalted(state, turn)
  const since = isBackgroundHalted ? (turn.leftBy?.at ?? state.lease?.until ?? 0) : -Infinity
  const decisionTimes = state.inbox.flatMap(({ decision, at }) =>
    decision && isForBackground(state, decision) && at >= since ? at : [],
  )
  // A result cannot be delivered while the turn's own step is open.
  const isStepOpen = turn && isWaiting(state, turn)
  const callTimes = backgroundCalls(state).flatMap((call) => (isStepOpen && call.result ? [] : movesAt(call)))
  return Math.min(...decisionTimes, ...callTimes.filter((time) => time > since))
}

/** From when a background call can move, or be delivered. */
export function movesAt(call: Call): number {
  const { movableSince = Infinity, retry } = call.background ?? {}
  return call.result
    ? Math.min(movableSince, call.settledAt ?? 0)
    : Math.min(movableSince, retry?.at ?? waitEndsAt(call))
}

/** When time alone will end a wait in or beneath a call. */
function waitEndsAt(call: Call): number {
  const request = requestOf(call)
  if (request && !request.decision) return request.expiresAt ?? Infinity
  return call.wakeAt ?? Math.min(...openCallsBeneath(call).map(waitEndsAt))
}

/** Whether a decision is on a request of a call in the background. */
export function isForBackground(state: ThreadState, { id }: Decision): boolean {
  const call = findRequest(state, id)?.call
  return !!call && !!topCallOf(state, call).background
}
