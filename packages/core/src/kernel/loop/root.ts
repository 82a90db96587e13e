import type { Ending } from '../../define/contracts/result.ts'
import { scopeOfMember } from '../../features/handoff/team.ts'
import { isSuspended, type Suspended } from '../call/executor.ts'
import { PauseError } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import type { Turn } from '../state/types.ts'
import { advanceBackground, sendToBackground } from './background.ts'
import { applyQueuedDecisions } from './decisions.ts'
import { takeNextAction } from './loop.ts'
import { deliverResults, newsFor } from './news.ts'

/** The loop of a turn's root agent. Between its rounds it acts on decisions, and looks after the background. */
export async function runRoot(root: Scope): Promise<Ending | Suspended> {
  const { state, frame } = root
  const turn = state.lastTurn as Turn
  const news = newsFor(root)
  while (true) {
    if (state.inbox.length > 0) await applyQueuedDecisions(root)
    if (state.background.length > 0 && !frame.steps.at(-1)?.open) {
      const hasNothingElseToDo = turn.isForBackground && frame.steps.length === 0 && !frame.owesAnswer
      await advanceBackground(root, hasNothingElseToDo ? 'waiting' : 'working')
      // This ignores the turn's limits. An undelivered result keeps the thread due, so it would be woken for ever.
      if (frame.steps.length === 0) deliverResults(root)
    }

    const inCharge = scopeOfMember(root, turn.inCharge) ?? root
    const ending = await takeNextAction(inCharge, news)
    if (!ending || (isSuspended(ending) && sendToBackground(inCharge, ending))) continue
    if (state.background.length === 0) return ending
    if (isSuspended(ending)) await advanceBackground(root, 'waiting')
    else if (ending.status === 'done' && (await advanceAfterAnswer(root))) continue
    return ending
  }
}

/** The turn has its answer, so a deadline that cuts the background short does not pause it. */
function advanceAfterAnswer(root: Scope): Promise<boolean> {
  return advanceBackground(root, 'answered').catch((error: unknown) => {
    if (!(error instanceof PauseError)) throw error
    return false
  })
}
