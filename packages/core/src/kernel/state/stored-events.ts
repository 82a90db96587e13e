import { hostedEvents, type AgentEvent } from '../../define/contracts/events.ts'
import { assistantText, hostedCallsIn } from '../../define/contracts/items.ts'
import type { Fact } from './entries.ts'
import { eventsOf } from './events.ts'
import { expectFrame, expectTurn } from './expect.ts'
import type { ThreadState } from './types.ts'

/**
 * Every event that a reader of the log can make of a fact. Beyond those that `eventsOf` gives, these are the ones that
 * a running turn sends before the fact is stored. The fact must be the last one that was folded into `state`.
 */
export function storedEventsOf(state: ThreadState, fact: Fact): AgentEvent[] {
  if (fact.type === 'data') {
    const { type, name, id, data, callId: toolCallId } = fact
    return [
      {
        type,
        name,
        id,
        data,
        toolCallId,
        turnId: state.lastTurn?.id ?? '',
        path: state.calls.get(toolCallId)?.path ?? [],
      },
    ]
  }
  if (fact.type !== 'step') return eventsOf(state, fact)
  const { steps, path } = expectFrame(state, fact)
  const origin = { turnId: expectTurn(state).id, path }
  const reasoning = fact.items.flatMap((item) => (item.type === 'reasoning' && item.text) || []).join('\n\n')
  const text = assistantText(fact.items)
  const events: AgentEvent[] = [
    { type: 'step.start', iteration: steps.length, ...(fact.agent && { agent: fact.agent }), ...origin },
  ]
  if (reasoning) events.push({ type: 'reasoning.delta', delta: reasoning, ...origin })
  for (const event of hostedCallsIn(fact.items).flatMap(hostedEvents)) events.push({ ...event, ...origin })
  if (text) events.push({ type: 'text.delta', delta: text, ...origin })
  return [...events, ...eventsOf(state, fact)]
}
