import type { Agent } from '../../define/agent/agent.ts'
import { ConfigError, ThreadPausedError, TurnConflictError, type PawlError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import { belongsTo, teamOf } from '../../features/handoff/team.ts'
import { decide } from '../loop/decide.ts'
import { movesAt, nextWork } from '../state/due.ts'
import { decidedCall, isCancelRequested, messageNamed, sentMessage, turnNamed } from '../state/inbox.ts'
import { hasFailedForGood, isHalted, maxFailures } from '../state/status.ts'
import { callerOf, findRequest, unfinishedTurn } from '../state/tree.ts'
import type { QueuedInput, ThreadState, Turn } from '../state/types.ts'
import { waitReason } from '../state/waits.ts'
import { mayActFor, needsContextError } from './callers.ts'
import type { Run } from './run-turn.ts'

/** The one turn that a run is for: a turn that the thread has, or one to begin. */
export type Opening = { caller: string | undefined } & (
  | {
      turn: Turn
      /** Set if the run did not ask for this very turn, and so must not carry it on after a Stop. */
      isUninvited?: boolean
    }
  | {
      turn?: undefined
      turnId: string
      /** The message that it answers. There is none if it is begun only for the background. */
      input?: QueuedInput
    }
)

/** Works out, without I/O, which turn a run is for. `own` is its input as inbox items. Throws if it is refused. */
export function planOpening(run: Run, state: ThreadState, own: readonly QueuedInput[]): Opening {
  const { input, options } = run
  if (input.decisions.length > 0) return openForDecisions(run, state)
  if (options.turnId === undefined) return openForNextWork(run, state)
  const turn = turnNamed(state, options.turnId)
  if (turn) return carryOn(turn, run.hasWaited || (options.thread.onlyIfDue && !input.message))
  const queued = sentMessage(state, options.turnId) ?? own[0]
  if (queued) return openForMessage(queued)
  throw nothingToResume()
}

/** Why a run may not take an opening, if it may not. */
export function refusalOf({ agent, options }: Run, state: ThreadState, opening: Opening): PawlError | undefined {
  const { turn } = opening
  // Reporting a turn that is over, and ending one that was cancelled, run none of the app's tools.
  if (turn?.end || (turn && isCancelRequested(state))) return undefined
  if (!mayActFor(options, opening.caller)) return needsContextError()
  if (turn) return wrongAgentError(turn, agent)
  const message = opening.input?.message
  const isRefused =
    options.whilePaused === 'refuse' &&
    message &&
    !message.recorded &&
    message.rewind === undefined &&
    canGoOn(state, agent)
  return isRefused
    ? new ThreadPausedError('The last turn is unfinished. Decide its pending requests, or resume() it, first.')
    : undefined
}

/** The first piece of work that the run may do. With none, the last turn as it is. */
function openForNextWork(run: Run, state: ThreadState): Opening {
  const turn = unfinishedTurn(state)
  // A turn that this agent cannot carry on, as after a rename, must hold up nothing else.
  const mayPassTurn = !!turn && !!wrongAgentError(turn, run.agent)
  const openings = nextWork(state, Date.now(), mayPassTurn).map((work) => {
    if ('turn' in work) return carryOn(work.turn)
    return 'message' in work ? openForMessage(work.message) : openForBackground(run, state, work.caller)
  })
  const opening = openings.find((each) => !refusalOf(run, state, each)) ?? openings[0]
  if (opening) return opening
  if (state.lastTurn) return carryOn(state.lastTurn, run.hasWaited || run.options.thread.onlyIfDue)
  throw nothingToResume()
}

function openForDecisions(run: Run, state: ThreadState): Opening {
  const openings = run.input.decisions.map((decision) => openForDecision(run, state, decision))
  // Decisions that belong to another turn than the one chosen are left in the inbox.
  const opening = openings.find(({ turn }) => turn && !turn.end) ?? openings.find(({ turn }) => !turn)
  return opening ?? (openings.at(-1) as Opening)
}

function openForDecision(run: Run, state: ThreadState, decision: Decision): Opening {
  const call = decidedCall(state, decision)
  const { decidedIn } = findRequest(state, decision.id)?.request ?? {}
  const turn = state.turns.get(decidedIn ?? call.turnId) as Turn
  const { turnId } = run.options
  if (!call.background) {
    if (turnId === undefined || turn === turnNamed(state, turnId)) return carryOn(turn, run.hasWaited)
    throw new TurnConflictError(`The decision is not for the turn "${turnId}". Leave turnId out of a decision.`)
  }
  // If the turn that applied a decision on a background call was stopped, the decision still holds, and needs a new turn.
  const wasStopped = turn.end ? turn.end.stopped === 'cancelled' : !turn.isForBackground && isHalted(state, turn)
  const hasWorkLeft = state.background.includes(call.item.id) && movesAt(state, call) <= Date.now()
  if (decidedIn === undefined || (wasStopped && hasWorkLeft))
    return openForBackground(run, state, callerOf(state, call))
  const actor = (wasStopped && state.turns.get(call.background.deliveredIn ?? '')) || turn
  return carryOn(actor, run.hasWaited || !actor.isForBackground)
}

/** Background calls move within a turn of their own caller: the unfinished one, unless carrying that on would undo a Stop. */
function openForBackground(
  { agent, options: { turnId } }: Run,
  state: ThreadState,
  caller: string | undefined,
): Opening {
  const turn = unfinishedTurn(state)
  const isUsable = turn && turn.message.caller === caller && !isHalted(state, turn) && !isCancelRequested(state)
  if (isUsable && !wrongAgentError(turn, agent)) return carryOn(turn)
  return { caller, turnId: turnId !== undefined && !messageNamed(state, turnId) ? turnId : crypto.randomUUID() }
}

function carryOn(turn: Turn, isUninvited?: boolean): Opening {
  return { turn, caller: turn.message.caller, isUninvited }
}

function openForMessage(input: QueuedInput): Opening {
  return { input, turnId: input.turnId ?? '', caller: input.message?.caller }
}

function nothingToResume(): ConfigError {
  return new ConfigError('The thread has no such turn to resume. Pass the thread that has it, or send a message.')
}

/** No agent may carry on the turn of another, since their tools may share names and differ. */
function wrongAgentError(turn: Turn, agent: Agent): ConfigError | undefined {
  if (!belongsTo(turn, agent)) {
    const given = agent.name === undefined ? 'one without a name' : `"${agent.name}"`
    const remedy = 'Carry it on with the same agent, or send a new message.'
    return new ConfigError(`The turn was begun with the agent "${turn.agent}", and this is ${given}. ${remedy}`)
  }
  const { inCharge } = turn
  if (inCharge === undefined || inCharge === agent.name || teamOf(agent)?.has(inCharge)) return undefined
  return new ConfigError(
    `The turn was handed over to "${inCharge}", which no handoff leads to now. Restore it, or send a new message.`,
  )
}

/** Whether the thread has an unfinished turn that this agent could still get further with. */
function canGoOn(state: ThreadState, agent: Agent): boolean {
  const turn = unfinishedTurn(state)
  if (!turn || isCancelRequested(state) || wrongAgentError(turn, agent)) return false
  // A decision counts as progress, so a turn with an open request always has a way on.
  if (waitReason(turn.root) === 'pending') return true
  if (hasFailedForGood(state, turn) || turn.failures >= maxFailures) return false
  // A thread from the first release does not say why a turn failed.
  const { type } = decide(turn.root, { maxToolIterations: agent['~config'].maxToolIterations })
  return type !== 'exceed_iterations' && !(type === 'read_output' && turn.root.repairedStep !== undefined)
}
