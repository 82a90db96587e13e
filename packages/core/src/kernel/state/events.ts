import { hostedEvents, type AgentEvent } from '../../define/contracts/events.ts'
import { assistantText, filesIn, hostedCallsIn, sourcesIn, type ToolResultItem } from '../../define/contracts/items.ts'
import { defined } from '../../define/contracts/json.ts'
import type { Fact } from './entries.ts'
import { backgroundCalls, expectFrame, expectTurn, frameOf, stepOf } from './tree.ts'
import type { Background, Call, Frame, Step, ThreadState } from './types.ts'

/** The events that report a fact. It must be the last one that was folded into `state`. */
export function eventsOf(state: ThreadState, fact: Fact): AgentEvent[] {
  const turnId = state.lastTurn?.id ?? ''
  switch (fact.type) {
    case 'step':
      return stepEvents(expectFrame(state, fact), turnId)
    case 'call':
      return [toolCall(state.calls.get(fact.id) as Call, turnId)]
    case 'warning':
      return [{ type: 'warning', code: fact.code, message: fact.message, turnId, path: fact.path }]
    case 'join':
      return [{ type: 'input', id: fact.turnId, items: fact.input, turnId, path: [] }]
    case 'result': {
      const call = state.calls.get(fact.item.toolCallId) as Call
      // An inner call is in no step, and a background call has left its own.
      return call.background || call.innerKey !== undefined
        ? [toolResult(call, fact.item, turnId)]
        : closingEvents(state, call, fact.item, turnId)
    }
    case 'background': {
      const call = state.calls.get(fact.callId) as Call
      const { placeholder, since } = call.background as Background
      return since === state.length ? closingEvents(state, call, placeholder, turnId) : []
    }
    case 'fork':
      return backgroundCalls(state)
        .flatMap(({ background }) => background?.leftBehind ?? [])
        .map((result) => toolResult(state.calls.get(result.toolCallId) as Call, result, turnId))
    default:
      return []
  }
}

function stepEvents(frame: Frame, turnId: string): AgentEvent[] {
  const step = frame.steps.at(-1) as Step
  if (step.calls.length === 0) return [stepEnd(step, frame.steps.length, turnId, frame.path)]
  return step.calls.map((call) => toolCall(call, turnId))
}

function toolCall({ item, path }: Call, turnId: string): AgentEvent {
  return { type: 'tool.call', toolCallId: item.id, toolName: item.name, arguments: item.arguments, turnId, path }
}

function closingEvents(state: ThreadState, call: Call, result: ToolResultItem, turnId: string): AgentEvent[] {
  const events = [toolResult(call, result, turnId)]
  const step = stepOf(state, call)
  if (step.open === 0) events.push(stepEnd(step, call.stepIndex + 1, turnId, frameOf(state, call).path))
  return events
}

function toolResult({ item, path, background }: Call, result: ToolResultItem, turnId: string): AgentEvent {
  const event: AgentEvent = { type: 'tool.result', toolCallId: item.id, toolName: item.name, result, turnId, path }
  if (result.code === 'pending' && !background) event.repeated = true
  // An error may hold a request with its keys, so it stays out of the JSON of an event that an app sends on.
  return result.cause === undefined ? event : Object.defineProperty(event, 'error', { value: result.cause })
}

function stepEnd(step: Step, iteration: number, turnId: string, path: string[]): AgentEvent {
  const { agent, items, finishReason, usage } = step
  const files = filesIn(items)
  const extras = defined({ sources: sourcesIn(items), files: files[0] && files, agent })
  return { type: 'step.end', iteration, finishReason, usage: { ...usage }, ...extras, turnId, path }
}

/**
 * Every event that a reader of the log can make of a fact. Beyond those that `eventsOf` gives, these are the ones that
 * a running turn sends before the fact is stored. The fact must be the last one that was folded into `state`.
 */
export function storedEventsOf(state: ThreadState, fact: Fact): AgentEvent[] {
  if (fact.type === 'data') {
    const { type, name, id, data, callId: toolCallId } = fact
    const path = state.calls.get(toolCallId)?.path ?? []
    return [{ type, name, id, data, toolCallId, turnId: state.lastTurn?.id ?? '', path }]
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
