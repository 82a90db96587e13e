import { DecisionError } from '../../define/contracts/errors.ts'
import { isAmended, type Decision } from '../../define/contracts/input.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import { isForBackground } from '../state/due.ts'
import { isCancelRequested, sentDecision } from '../state/inbox.ts'
import { isBackgroundTurn, isHalted } from '../state/status.ts'
import { findRequest, topCallOf } from '../state/tree.ts'
import type { Call, PersonRequest, ThreadState, Turn } from '../state/types.ts'

/** Decisions, as held against the thread. */
export interface SortedDecisions {
  /** Those that the thread does not have yet. The others are repeats. */
  unstored: Decision[]
  /** The latest turn that has acted on any of them, or is to. */
  turn: Turn | undefined
  /** Whether all of them are for calls in the background. */
  areForBackground: boolean
  /** Whether some are still to be acted on, and all of those are for background calls. */
  needsBackgroundTurn: boolean
}

/** Tells new decisions from repeats. Throws a `DecisionError` for one that fits no open request. */
export function sortDecisions(state: ThreadState, decisions: readonly Decision[]): SortedDecisions {
  const unstored = new Map<string, Decision>()
  const outstanding: Decision[] = []
  let turn: Turn | undefined
  for (const decision of decisions) {
    const found = findRequest(state, decision.id)
    if (!found) {
      throw new DecisionError(
        'The thread has no request with that id. Pass the thread that paused, and an id from its "pending".',
      )
    }
    const { call, request } = found
    const earlier = request.decision ?? sentDecision(state, request.id) ?? unstored.get(request.id)
    const problem = earlier ? contradiction(earlier, decision) : mismatch(state, call, request, decision)
    if (problem) throw new DecisionError(`The request for "${call.item.name}" ${problem}.`)
    if (!earlier) unstored.set(request.id, decision)
    const actor = request.decision ? turnThatActed(state, call, request) : undefined
    if (!actor) outstanding.push(decision)
    if (turn !== state.lastTurn) turn = actor ?? state.turns.get(call.turnId)
  }
  const isBackground = (decision: Decision): boolean => isForBackground(state, decision)
  return {
    unstored: [...unstored.values()],
    turn,
    areForBackground: decisions.every(isBackground),
    needsBackgroundTurn: outstanding.length > 0 && outstanding.every(isBackground),
  }
}

/** A decision on a background call outlives a Stop of the turn that happened to meet it, and then needs another turn. */
function turnThatActed(state: ThreadState, call: Call, { decidedIn }: PersonRequest): Turn | undefined {
  const turn = state.turns.get(decidedIn ?? call.turnId)
  const { background, item } = topCallOf(state, call)
  if (!turn || !background || isBackgroundTurn(turn)) return turn
  const wasStopped = turn.end ? turn.end.stopped === 'cancelled' : isHalted(state, turn)
  if (!wasStopped) return turn
  if (state.background.includes(item.id) && background.movableSince !== undefined) return undefined
  return state.turns.get(background.deliveredIn ?? turn.id) ?? turn
}

function contradiction(earlier: Decision, decision: Decision): string | undefined {
  const essence = (each: Decision): string =>
    canonicalJson([each.type, each.type === 'answer' && each.output, isAmended(each) && [each.amendedInput]])
  return essence(earlier) === essence(decision) ? undefined : `was already decided otherwise (${earlier.type})`
}

function mismatch(state: ThreadState, call: Call, { kind }: PersonRequest, decision: Decision): string | undefined {
  if (call.result) return `is closed (${call.result.code}), and nothing was run for it`
  if (isCancelRequested(state) && !isForBackground(state, decision)) return 'is closed, as its turn has been cancelled'
  if (isAmended(decision) && call.innerKey !== undefined)
    return "is a durable tool's, and cannot be amended. Approve or deny it as it is"
  const fitting = kind === 'approval' ? 'approve' : 'answer'
  const { type } = decision
  return type === fitting || type === 'deny' ? undefined : `takes ${fitting}() or deny(), not ${type}()`
}
