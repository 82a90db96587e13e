import { claimCallId, type Scope } from '../scope/scope.ts'
import { backgroundCalls } from '../state/background.ts'
import { turnNamed } from '../state/inbox.ts'
import type { SentInput } from '../state/types.ts'
import type { News } from './loop.ts'
import { scopeOfMember } from '../../features/handoff/team.ts'

/** The results of background calls, and the messages that were sent to steer the run whose root scope this is. */
export function newsFor(root: Scope): News {
  const { state, info } = root
  // No tool can run in a turn that regenerates, and a message from `send` has not been through `transformInput`.
  const mayJoin = ({ steers, waiter }: SentInput): boolean =>
    steers === info.runId && !state.lastTurn?.message.regenerate && (!!waiter || !screensInput(root))
  const nextSteering = (): SentInput | undefined => state.inbox.find(mayJoin)
  // A provider that has paused its response may refuse anything that is put in the middle of it.
  const isResponsePaused = (): boolean => root.frame.steps.at(-1)?.finishReason === 'continue'
  return {
    has: () => (backgroundCalls(state).some(({ result }) => result) || !!nextSteering()) && !isResponsePaused(),
    async give(scope) {
      deliverResults(scope)
      for (let sent; (sent = nextSteering());) {
        const { turnId = '', message } = sent
        const { items = [], transformed } = message ?? {}
        // Its sender may withdraw it until the very moment that it joins.
        await scope.journal.propose(scope, { type: 'join', turnId, input: items, ...(transformed && { transformed }) })
        if (!turnNamed(state, turnId)) return false
      }
      return true
    },
  }
}

/** Gives the agent the result of each background call that has ended. */
export function deliverResults(scope: Scope): void {
  for (const { item, result } of backgroundCalls(scope.state)) {
    if (result)
      scope.journal.note(scope, { type: 'deliver', callId: item.id, id: claimCallId(scope, `${item.id}_result`) })
  }
}

function screensInput(root: Scope): boolean {
  const { plugins } = scopeOfMember(root, root.state.lastTurn?.inCharge) ?? root
  return plugins.some((plugin) => plugin.transformInput)
}
