import type { Suspended } from '../call/executor.ts'
import { advanceCalls } from '../call/schedule.ts'
import type { Scope } from '../scope/scope.ts'
import { backgroundCalls, toBackground } from '../state/background.ts'
import { movesAt } from '../state/due.ts'
import { frameOf, isWaitingInLog, openCalls, stepOf } from '../state/tree.ts'
import type { Call } from '../state/types.ts'
import { toolsOfStoredStep } from '../step/stored-step.ts'
import type { Tool } from '../../define/tools/types.ts'
import { belongsTo, scopeOfMember } from '../../features/handoff/team.ts'

/** Takes each background call that can move as far as it can go, within the running turn's usage and budget. */
export async function advanceBackground(root: Scope, applySentDecisions: () => Promise<void>): Promise<void> {
  const { state, info, journal } = root
  // After a retryable error, a call gets one more try in each run, however long its backoff.
  const canMove = (call: Call): boolean =>
    !call.result &&
    belongsTo(state.turns.get(call.turnId), root.agent) &&
    (movesAt(call) <= Date.now() || (call.background?.retry?.after ?? info.runId) !== info.runId)
  while (backgroundCalls(state).some(canMove)) {
    // An append brings in what was sent meanwhile, so that a request which was decided in time does not expire.
    await journal.commit(root)
    await applySentDecisions()
    const call = backgroundCalls(state).find(canMove)
    if (call) await advanceStepOf(root, call, canMove)
  }
}

/** Moves the waiting calls of tools with `background: true` to the background. Gives whether there were any. */
export function sendToBackground(scope: Scope, { error }: Suspended): boolean {
  const { state, frame, journal, memo, clock } = scope
  if (clock.isOutOfTime) return false
  let isSequenceInBackground = frame.steps
    .at(-1)
    ?.calls.some((call) => isOpenInBackground(call) && toolOf(call)?.sequential)
  const calls = openCalls(frame).filter((call) => {
    const { background, sequential } = toolOf(call) ?? {}
    // A sequential call that is held up by one in the background follows it there, to keep their order.
    const moves = !!background || !!(sequential && isSequenceInBackground)
    if (moves && sequential) isSequenceInBackground = true
    return moves
  })
  const isWaiting = !error && calls.every(isWaitingInLog)
  for (const fact of toBackground(state, calls, isWaiting)) journal.note(scope, fact)
  return calls.length > 0

  function toolOf({ item }: Call): Tool | undefined {
    return memo.stepTools?.tools.get(item.name)
  }
}

async function advanceStepOf(root: Scope, first: Call, canMove: (call: Call) => boolean): Promise<void> {
  const { state, journal, wakeUps } = root
  // A cancel leaves these calls alone, and one that does not fit before the deadline must not hold the turn up.
  const maker = scopeOfMember(root, first.agent)
  const scope: Scope = {
    ...(maker ?? root),
    stopper: root.clock.runStopper,
    clock: { ...root.clock, isOutOfTime: false },
  }
  // If a deploy has removed the agent that made the call, no other agent's tool may stand in for its own.
  const tools = maker ? await toolsOfStoredStep(scope, frameOf(state, first), first.stepIndex) : new Map<string, Tool>()
  // A sequential call that cannot move is still needed, to hold back those after it.
  const isNeeded = (call: Call): boolean => call === first || canMove(call) || !!tools.get(call.item.name)?.sequential
  const calls = stepOf(state, first).calls.filter((call) => isOpenInBackground(call) && isNeeded(call))
  const seen = wakeUps.count
  const suspensions = await advanceCalls(scope, calls, { tools })
  // A decision that came at the last moment must not be taken for one that has been acted on.
  if (seen !== wakeUps.count) return
  for (const [{ item }, { error }] of suspensions) {
    const retry = (error || scope.clock.isOutOfTime) && { retry: error ? { afterMs: error.retryAfterMs || 0 } : {} }
    journal.note(root, { type: 'background', callId: item.id, ...(retry || { waiting: true }) })
  }
}

function isOpenInBackground({ background, result }: Call): boolean {
  return !!background && !result
}
