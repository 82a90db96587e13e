import type { Ending } from '../../define/contracts/result.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { withFreeCallIds } from '../../features/checkpoints/checkpoint.ts'
import { scopeOfMember, screensLeft } from '../../features/handoff/team.ts'
import { isSuspended, type Suspended } from '../call/executor.ts'
import { ignorePause } from '../scope/clock.ts'
import { warn } from '../scope/contexts.ts'
import { note } from '../scope/facts.ts'
import { publish } from '../scope/listeners.ts'
import { claimCallId, type Scope } from '../scope/scope.ts'
import type { Fact } from '../state/entries.ts'
import { eventsOf } from '../state/events.ts'
import { ownBackgroundCalls } from '../state/tree.ts'
import type { QueuedInput, Turn } from '../state/types.ts'
import { advanceBackground, sendToBackground } from './background.ts'
import { applyQueuedDecisions } from './decisions.ts'
import { takeNextAction, type Arrivals } from './loop.ts'

/** The loop of a turn's root agent. Between its rounds it acts on decisions, and looks after the background. */
export async function runRoot(root: Scope): Promise<Ending | Suspended> {
  const { state, frame } = root
  const turn = state.lastTurn as Turn
  const arrivals = arrivalsFor(root)
  while (true) {
    if (state.inbox.length > 0) await applyQueuedDecisions(root)
    if (state.background.length > 0 && !frame.steps.at(-1)?.open) {
      const hasNothingElseToDo = turn.isForBackground && frame.steps.length === 0 && !frame.owesAnswer
      await advanceBackground(root, hasNothingElseToDo ? 'waiting' : 'working')
      // This ignores the turn's limits. An undelivered result keeps the thread due, so it would be woken for ever.
      if (frame.steps.length === 0) deliverResults(root)
    }

    const inCharge = scopeOfMember(root, turn.inCharge) ?? root
    const ending = await takeNextAction(inCharge, arrivals)
    if (!ending || (isSuspended(ending) && sendToBackground(inCharge, ending))) continue
    if (state.background.length === 0) return ending
    if (isSuspended(ending)) await advanceBackground(root, 'waiting')
    // The turn has its answer, so a deadline that cuts the background short does not pause it.
    else if (ending.status === 'done' && (await advanceBackground(root, 'answered').catch(ignorePause))) continue
    return ending
  }
}

/** The results of background calls, and the messages that were sent to steer the run whose root scope this is. */
function arrivalsFor(root: Scope): Arrivals {
  const { state, info, log } = root
  const turn = state.lastTurn as Turn
  const mayJoin = ({ steers, message }: QueuedInput): boolean => {
    // No tool can run in a turn that regenerates.
    if (steers !== info.runId || !message || turn.message.regenerate) return false
    const inCharge = (scopeOfMember(root, turn.inCharge) ?? root).agent
    const isScreened = screensLeft(message, root.agent, inCharge).length === 0
    return !!info.mayBeSteered && message.caller === info.caller && isScreened
  }
  // A provider that has paused its response may refuse anything that is put in the middle of it.
  const isResponsePaused = (): boolean => root.frame.steps.at(-1)?.finishReason === 'continue'
  return {
    has: () =>
      (ownBackgroundCalls(state).some(({ result }) => result) || state.inbox.some(mayJoin)) && !isResponsePaused(),
    isSteered: () => state.inbox.some(mayJoin) && !isResponsePaused(),
    async give(scope) {
      deliverResults(scope)
      for (let queued; (queued = state.inbox.find(mayJoin));) {
        const { items, transformed, warnings = [] } = queued.message as Message
        const join: Fact = { type: 'join', turnId: queued.turnId ?? '', transformed, ...withFreeCallIds(state, items) }
        // Its sender may withdraw it until the very moment that it joins.
        if (!(await untilStopped(scope.stopper, log.commitUnlessInput([join])))) return
        for (const event of eventsOf(state, join)) publish(scope, event)
        for (const warning of warnings) warn(scope, warning)
      }
    },
  }
}

/** Gives the agent the result of each of its caller's background calls that has ended. */
function deliverResults(scope: Scope): void {
  for (const { item, result } of ownBackgroundCalls(scope.state)) {
    if (result) note(scope, { type: 'deliver', callId: item.id, id: claimCallId(scope, `${item.id}_result`) })
  }
}
