import { isSuspended, type Suspended } from '../call/executor.ts'
import type { Ending } from '../../define/contracts/result.ts'
import type { Scope } from '../scope/scope.ts'
import { advanceBackground, sendToBackground } from './background.ts'
import { takeNextAction } from './loop.ts'
import { deliverResults, newsFor } from './news.ts'
import { scopeOfMember } from '../../features/handoff/team.ts'

/** The loop of a turn's root agent. Between its rounds it acts on decisions, and looks after the background. */
export async function runRoot(root: Scope, applySentDecisions: () => Promise<void>): Promise<Ending | Suspended> {
  const { state, frame } = root
  const news = newsFor(root)
  while (true) {
    // A run learns of sent input only when it appends. After an invalid answer it must do so before it asks again.
    if (frame.owesAnswer && frame.repairedStep !== undefined) await root.journal.commit(root)
    if (state.inbox.length > 0) await applySentDecisions()
    if (state.background.length > 0 && !frame.steps.at(-1)?.open) {
      await advanceBackground(root, applySentDecisions)
      // This ignores the turn's limits. An undelivered result keeps the thread due, so it would be woken for ever.
      if (frame.steps.length === 0) deliverResults(root)
    }
    const inCharge = scopeOfMember(root, state.lastTurn?.inCharge) ?? root
    const ending = await takeNextAction(inCharge, news)
    if (!ending) continue
    if (!isSuspended(ending)) return ending
    if (sendToBackground(inCharge, ending)) continue
    await advanceBackground(root, applySentDecisions)
    return ending
  }
}
