import type { Message } from '../../define/contracts/sort-input.ts'
import { nextInCharge } from '../../features/handoff/team.ts'
import { goingBackTo } from '../../features/rewind/going-back.ts'
import { toBackground } from '../state/background.ts'
import { cancellingFacts } from '../state/closing.ts'
import type { Fact, StoredError } from '../state/entries.ts'
import { isCancelRequested, turnNamed } from '../state/inbox.ts'
import { isHalted, isPaused } from '../state/status.ts'
import { openCalls, unfinishedTurn } from '../state/tree.ts'
import type { Call, QueuedInput, ThreadState } from '../state/types.ts'
import { isWaitingInLog } from '../state/waits.ts'
import type { Run } from './run-turn.ts'

/** A turn that is about to begin. With no message, it is begun only for the background. */
export interface NewTurn {
  turnId: string
  caller: string | undefined
  message?: Message | undefined
}

/**
 * The facts that begin a turn, after those that close the unfinished one. By default that turn's open calls go on in the
 * background, so that a message cancels no request.
 */
export function beginningFacts(
  { agent, options }: Run,
  state: ThreadState,
  { turnId, caller, message }: NewTurn,
): Fact[] {
  const { items: input = [], rewind, regenerate, transformed } = message ?? {}
  const inCharge = nextInCharge(state, { items: input, rewind }, agent)
  const begin: Fact<'turn'> = { type: 'turn', turnId, input }
  if (!message) begin.background = true
  if (regenerate) begin.regenerate = true
  if (transformed) begin.transformed = true
  if (caller !== undefined) begin.caller = caller
  if (agent.name !== undefined) begin.agent = agent.name
  if (inCharge !== agent) begin.inCharge = inCharge.name

  const target = rewind === undefined ? undefined : turnNamed(state, rewind)
  if (!target) return [...closingFacts(state, !message || options.whilePaused !== 'cancel'), begin]
  const { cancellations, fields } = goingBackTo(state, target, message as Message)
  return [...cancellations, ...closingFacts(state, false), { ...begin, ...fields }]
}

function closingFacts(state: ThreadState, keepsCalls: boolean): Fact[] {
  const turn = unfinishedTurn(state)
  if (!turn) return []
  if (isCancelRequested(state)) return cancellingFacts(turn)
  // After an abort or a permanent error, its calls must not go on behind the user's back.
  if (!keepsCalls || isHalted(state, turn)) return cancellingFacts(turn, 'a new message came')
  const isWaiting = (call: Call): boolean => isPaused(state, turn) || isWaitingInLog(call)
  return [...toBackground(state, openCalls(turn.root), isWaiting), { type: 'end', stopped: 'superseded' }]
}

/** The facts of a turn that stands for a stored message which cannot be read, so that its sender and the agent are told. */
export function unreadableMessageFacts(run: Run, state: ThreadState, input: QueuedInput, error: StoredError): Fact[] {
  const keeping = { ...run, options: { ...run.options, whilePaused: 'keep' as const } }
  const turn = {
    turnId: input.turnId ?? '',
    caller: input.message?.caller,
    message: { items: [], transformed: true as const },
  }
  const facts = beginningFacts(keeping, state, turn)
  const note = 'The user sent a message here that could not be read. Ask them to send it again.'
  return [
    ...facts.with(-1, { ...(facts.at(-1) as Fact<'turn'>), note }),
    { type: 'warning', path: [], code: 'message_dropped', message: `The message was dropped. ${error.message}` },
    { type: 'end', stopped: error.code },
  ]
}
