import type { ThreadSummary } from '../../define/contracts/thread.ts'
import { decidedCall, placeEndsAt, waitersAhead } from './inbox.ts'
import { isHalted, isPaused, maxFailures, statusOf } from './status.ts'
import { backgroundCalls, callerOf, openCalls, unfinishedTurn } from './tree.ts'
import type { Background, Call, QueuedInput, ThreadState, Turn } from './types.ts'
import { firstEndOf, pendingRequests, waitsOf, waitsToRetry } from './waits.ts'

// A thread is due with its first work, once its holder and those waiting for it are gone. `resume()` uses the same list.

/** Something that a run could do, for one caller: carry on a turn, make a turn of a message, or move a background call. */
export type Work = ({ turn: Turn } | { message: QueuedInput } | { call: Call }) & {
  caller: string | undefined
  /** From when `wake` should have it done. */
  dueAt: number
}

const firstBackoffMs = 1000
/** The longest wait between two tries. */
export const maxBackoffMs = 15 * 60_000

/** How long to leave work alone after `failures` errors in a row. */
export function backoffMs(failures: number, askedMs: number = 0): number {
  return Math.max(askedMs, Math.min(firstBackoffMs * 2 ** (failures - 1), maxBackoffMs))
}

/** What `resume()` would do now, in the order of preference. A run does the first that it may. */
export function nextWork(state: ThreadState, now: number, mayPassTurn: boolean): Work[] {
  // A backoff only keeps `wake` from coming too soon.
  const possible = workOf(state, mayPassTurn).filter((work) => work.dueAt <= now || mayBeEarly(state, work))
  // Work that has been failing goes last, so that it holds up nothing else.
  const rank = (work: Work): number => (isFailing(work) ? 1 + Number(work.dueAt > now) : 0)
  return possible.sort((a, b) => rank(a) - rank(b))
}

function mayBeEarly(state: ThreadState, work: Work): boolean {
  if ('message' in work) return !work.message.waiter
  return 'turn' in work ? !isPaused(state, work.turn) || waitsToRetry(openCalls(work.turn.root)) : isFailing(work)
}

function isFailing(work: Work): boolean {
  if ('message' in work) return hasFailed(work.message)
  if ('turn' in work) return work.turn.failures > 1 || waitsToRetry(openCalls(work.turn.root))
  return !work.call.result && (work.call.background?.retryAt !== undefined || waitsToRetry([work.call]))
}

/** Each try at a message counts as a takeover when it begins, so the first says nothing yet. */
function hasFailed({ tries }: QueuedInput): boolean {
  return !!tries && (tries.failures > 0 || tries.takeovers > 1)
}

/** Where a thread stands at the time `now`. */
export function summarize(state: ThreadState, now: number): ThreadSummary {
  const { lastTurn, lease, usageByModel } = state
  const status = lastTurn ? statusOf(state, lastTurn, now) : { status: 'empty' as const }
  const keptUntil = lease ? [lease.until, ...waitersAhead(state).map((input) => placeEndsAt(state, input))] : []
  const dueAt = Math.ceil(Math.max(Math.min(...workOf(state).map((work) => work.dueAt)), ...keptUntil, 0))
  return {
    ...status,
    pending: pendingRequests(state, lastTurn),
    usageByModel,
    ...(dueAt < Infinity && { dueAt }),
    ...(status.status === 'running' && lease && { heldUntil: lease.until }),
  }
}

/** All that needs no further word from a person: the unfinished turn, then the messages, then the background. */
function workOf(state: ThreadState, mayPassTurn?: boolean): Work[] {
  const turn = unfinishedTurn(state)
  const own = turn && { turn, caller: turn.message.caller, dueAt: turnDueAt(state, turn) }
  const messages = state.inbox.flatMap((input) => (input.message ? workOnMessage(state, input) : []))
  const calls = backgroundCalls(state).map((call) => workOnCall(state, call))

  // An interrupted turn goes on before its caller's other work. Only a message passes it, once it keeps failing.
  const isBehindTurn = (work: Work): boolean => {
    if (!own || mayPassTurn || own.dueAt === Infinity || work.caller !== own.caller) return false
    return !isPaused(state, turn) && !('message' in work && turn.failures >= maxFailures)
  }
  const others = [...messages, ...calls].filter((work) => !isBehindTurn(work))
  return [...(own ? [own] : []), ...others].filter((work) => work.dueAt < Infinity)
}

/** A sent cancel or decision makes a turn due. So does the end of its lease, its backoff or its wait, unless it is halted. */
function turnDueAt(state: ThreadState, turn: Turn): number {
  const { leftBy, root } = turn
  // A decision that was sent before an abort must not undo it, nor one that met an error cut its backoff short.
  const since = leftBy?.error || isHalted(state, turn) ? (leftBy?.at ?? 0) : 0
  const inputTimes = state.inbox.flatMap(({ cancel, decision, at }) =>
    cancel || (decision && at >= since && !decidedCall(state, decision).background) ? at : [],
  )
  if (isHalted(state, turn)) return Math.min(...inputTimes)
  // If its run has died, it is due when the lease lapses.
  if (state.lease || !leftBy) return state.lease?.until ?? 0
  if (leftBy.error) return Math.min(...inputTimes, leftBy.at + backoffMs(turn.failures, leftBy.error.retryAfterMs))
  return Math.min(...inputTimes, leftBy.deadline ? leftBy.at : firstEndOf(waitsOf(openCalls(root))))
}

function workOnMessage(state: ThreadState, input: QueuedInput): Work {
  const { message, tries } = input
  const retryAt = tries && hasFailed(input) ? tries.lastAt + backoffMs(tries.failures) : 0
  return { message: input, caller: message?.caller, dueAt: Math.max(placeEndsAt(state, input), retryAt) }
}

function workOnCall(state: ThreadState, call: Call): Work {
  const caller = callerOf(state, call)
  const turn = unfinishedTurn(state)
  // A result cannot be delivered in the middle of a step, and is no reason to end its own caller's paused turn.
  const mustWait = call.result && turn && turn.message.caller === caller && isPaused(state, turn)
  return { call, caller, dueAt: mustWait ? Infinity : movesAt(state, call) }
}

/** From when a background call can move, or its result be delivered. */
export function movesAt(state: ThreadState, call: Call): number {
  const { movableSince = Infinity, retryAt } = call.background as Background
  if (call.result) return call.background?.leftBehind ? Infinity : (call.settledAt ?? 0)
  const decisionTimes = state.inbox.flatMap(({ decision, at }) =>
    decision && decidedCall(state, decision) === call ? at : [],
  )
  return retryAt ?? Math.min(movableSince, firstEndOf(waitsOf([call])), ...decisionTimes)
}
