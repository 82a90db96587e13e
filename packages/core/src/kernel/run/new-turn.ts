import type { Agent } from '../../define/agent/agent.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { withFreeCallIds } from '../../features/checkpoints/checkpoint.ts'
import { nextInCharge } from '../../features/handoff/team.ts'
import { goingBackTo } from '../../features/rewind/going-back.ts'
import { decide } from '../loop/decide.ts'
import { toBackground } from '../state/background.ts'
import { cancellationOf, cancellingFacts, endingFact } from '../state/closing.ts'
import type { Fact, StoredError } from '../state/entries.ts'
import { isCancelRequested, sentDecision, turnNamed } from '../state/inbox.ts'
import { isHalted, isPaused } from '../state/status.ts'
import { backgroundCalls, callerOf, openCalls, unfinishedTurn } from '../state/tree.ts'
import type { Call, QueuedInput, ThreadState, Turn } from '../state/types.ts'
import { isWaitingInLog, waitsOf } from '../state/waits.ts'
import type { RunOptions } from './options.ts'

/** A turn that is about to begin. With no message, it is begun only for the background. */
export interface NewTurn {
  turnId: string
  caller: string | undefined
  message?: Message | undefined
  /** What the model is told before the message. */
  note?: string
}

/**
 * The facts that begin a turn, after those that close the unfinished one. By default that turn's open calls go on in the
 * background, so that a message cancels no request.
 */
export function beginningFacts(
  agent: Agent,
  state: ThreadState,
  { turnId, caller, message, note }: NewTurn,
  whilePaused?: RunOptions['whilePaused'],
): Fact[] {
  const { items = [], rewind, regenerate, recorded, transformed } = message ?? {}
  const inCharge = nextInCharge(state, { items, rewind }, agent)
  const begin: Fact<'turn'> = {
    type: 'turn',
    turnId,
    caller,
    regenerate,
    recorded,
    transformed,
    ...withFreeCallIds(state, items),
    background: !message || undefined,
    note,
    agent: agent.name,
    inCharge: inCharge === agent ? undefined : inCharge.name,
  }

  const target = rewind === undefined ? undefined : turnNamed(state, rewind)
  const keepsCalls = !message || !!recorded || whilePaused !== 'cancel'
  if (!target) return [...closingFacts(state, keepsCalls, message), begin]
  const { cancellations, fields } = goingBackTo(state, target, message as Message)
  return [...cancellations, ...closingFacts(state, false), { ...begin, ...fields }]
}

/** Ends the unfinished turn. Each of its open calls moves to the background, or is cancelled. */
function closingFacts(state: ThreadState, keepsCalls: boolean, message?: Message): Fact[] {
  const turn = unfinishedTurn(state)
  const cancel = (call: Call): Fact[] => cancellationOf(call, 'a new message came')
  const isOutdated = (call: Call): boolean => !!message && !call.result && isOutdatedBy(state, message, call)
  const outdated = backgroundCalls(state).filter(isOutdated).flatMap(cancel)
  if (!turn) return outdated
  if (isCancelRequested(state)) return [...outdated, ...cancellingFacts(turn)]
  // After an abort or a permanent error, its calls must not go on behind the user's back.
  const isOver = isHalted(state, turn)
  if (!keepsCalls || (isOver && !message?.recorded))
    return [...outdated, ...cancellingFacts(turn, 'a new message came')]
  // `record()` cancels no request, even then.
  const isKept = (call: Call): boolean => (isOver ? isWaitingInLog(call) : !isOutdated(call))
  // A call that is not waiting was cut short, and goes on once the model has read the message.
  const isWaiting = (call: Call): boolean => isPaused(state, turn) || isWaitingInLog(call)
  const open = openCalls(turn.root)
  return [
    ...outdated,
    ...open.filter((call) => !isKept(call)).flatMap(cancel),
    ...toBackground(state, open.filter(isKept), isWaiting),
    hasAnswered(state, turn) ? { type: 'end' } : endingFact(turn, 'superseded', isOver && !state.lease),
  ]
}

/** Whether a turn is unfinished only because a background call, which was tried after its answer, killed its process. */
function hasAnswered(state: ThreadState, { id, root }: Turn): boolean {
  const isAfterLastStep = ({ background }: Call): boolean =>
    background?.lastTry?.turnId === id && background.lastTry.stepCount === root.steps.length
  return (
    decide(root, { maxToolIterations: Infinity }).type === 'read_output' && backgroundCalls(state).some(isAfterLastStep)
  )
}

/** Whether a call waits only for the page of a user who has written again, and so will not answer it. */
function isOutdatedBy(state: ThreadState, { recorded, caller }: Message, call: Call): boolean {
  if (recorded || callerOf(state, call) !== caller) return false
  return waitsOf([call]).every(
    (wait) => wait.for === 'person' && wait.request.client && !sentDecision(state, wait.request.id),
  )
}

/** The facts of a turn that stands for a stored message which cannot be read, so that its sender and the agent are told. */
export function unreadableMessageFacts(
  agent: Agent,
  state: ThreadState,
  { turnId = '', message }: QueuedInput,
  error: StoredError,
): Fact[] {
  const note = 'The user sent a message here that could not be read. Ask them to send it again.'
  const standIn: Message = { items: [], transformed: true }
  return [
    ...beginningFacts(agent, state, { turnId, caller: message?.caller, message: standIn, note }),
    { type: 'warning', path: [], code: 'message_dropped', message: `The message was dropped. ${error.message}` },
    { type: 'end', stopped: error.code },
  ]
}
