import { ConfigError, TurnConflictError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import type { Message, SortedInput } from '../../define/contracts/sort-input.ts'
import { backgroundCalls } from '../state/background.ts'
import { backgroundDueAt, turnDueAt } from '../state/due.ts'
import { isCancelRequested, messageNamed, placeEndsAt, sentMessage, turnNamed } from '../state/inbox.ts'
import { isBackgroundTurn, isHalted, isWaiting } from '../state/status.ts'
import { unfinishedTurn } from '../state/tree.ts'
import type { SentInput, ThreadState, Turn } from '../state/types.ts'
import { sortDecisions } from './decisions.ts'

/** What a `run` call's input means for its thread. */
export interface Opening {
  /** The turn to carry on, or to give the stored result of. */
  turn?: Turn | undefined
  /** Otherwise, the turn to begin. Its message has no items if it is begun only for the background. */
  begins?: { turnId: string; message: Message; sent?: SentInput | undefined }
  /** The decisions that the thread does not have yet. */
  decisions?: Decision[]
  /** Whether `turn` is somebody else's, so that this run must not carry it on after a Stop. */
  isGuest?: boolean
}

/** Works out, without I/O, which turn an input belongs to. Throws if it is refused. */
export function planOpening(state: ThreadState, input: SortedInput, turnId: string | undefined, now: number): Opening {
  if (input.message) return openWithMessage(state, input.message, turnId ?? crypto.randomUUID())
  if (input.decisions.length > 0) return openWithDecisions(state, input.decisions, turnId)
  const opening = turnId === undefined ? openToResume(state, now) : openNamed(state, turnId)
  if (opening) return opening
  throw new ConfigError('The thread has no such turn to resume. Pass the thread that has it, or send a message.')
}

/** Throws if a `turnId` has come with another message before. */
export function checkRepeat(state: ThreadState, message: Message, turnId: string): void {
  const earlier = messageNamed(state, turnId)
  const essence = ({ items, rewind, regenerate }: Message): string => canonicalJson([items, rewind, regenerate])
  if (!earlier || earlier.transformed || essence(earlier) === essence(message)) return
  throw new TurnConflictError(`The turn "${turnId}" began with another input. Give a new message a new turnId.`)
}

function openWithMessage(state: ThreadState, message: Message, turnId: string): Opening {
  checkRepeat(state, message, turnId)
  return openNamed(state, turnId) ?? { begins: { turnId, message } }
}

function openNamed(state: ThreadState, turnId: string): Opening | undefined {
  const turn = turnNamed(state, turnId)
  return turn ? { turn } : openSent(sentMessage(state, turnId))
}

function openSent(sent: SentInput | undefined): Opening | undefined {
  return sent?.message && sent.turnId !== undefined
    ? { begins: { turnId: sent.turnId, message: sent.message, sent } }
    : undefined
}

function openWithDecisions(state: ThreadState, given: Decision[], turnId: string | undefined): Opening {
  const { unstored: decisions, turn, areForBackground, needsBackgroundTurn } = sortDecisions(state, given)
  // Which turn acts for a background call depends on timing. A `turnId` only names the turn if one has to begin.
  if (needsBackgroundTurn) return { ...openForBackground(state, turnId), decisions }
  if (areForBackground) return { turn, isGuest: !!turn && !isBackgroundTurn(turn) }
  if (turnId === undefined || turn === turnNamed(state, turnId)) return { turn, decisions }
  throw new TurnConflictError(`The decision is not for the turn "${turnId}". Leave turnId out of a decision.`)
}

/** The unfinished turn if it can move, else the oldest message, else the background, else the last turn as it is. */
function openToResume(state: ThreadState, now: number): Opening | undefined {
  const turn = unfinishedTurn(state)
  if (turn && canMove(state, turn, now)) return { turn }
  const sent = openSent(
    state.inbox.find((input) => input.message && (!input.waiter || placeEndsAt(state, input) <= now)),
  )
  if (sent) return sent
  const hasRetry = !turn && backgroundCalls(state).some(({ background }) => background?.retry)
  if (hasRetry || backgroundDueAt(state) <= now) return openForBackground(state, undefined)
  return state.lastTurn && { turn: state.lastTurn }
}

function canMove(state: ThreadState, turn: Turn, now: number): boolean {
  const dueTime = turnDueAt(state, turn)
  // A backoff only keeps `wake` from coming too soon.
  return isWaiting(state, turn) ? dueTime <= now : dueTime < Infinity
}

/** Background calls move within a turn: the unfinished one, unless carrying that on would undo a Stop. */
function openForBackground(state: ThreadState, turnId: string | undefined): Opening {
  const turn = unfinishedTurn(state)
  if (turn && !isHalted(state, turn) && !isCancelRequested(state)) return { turn }
  const isFree = turnId !== undefined && !messageNamed(state, turnId)
  return { begins: { turnId: isFree ? turnId : crypto.randomUUID(), message: { items: [] } } }
}
