import type { AgentEvent } from '../../define/contracts/events.ts'
import { filesIn, sourcesIn, type ToolResultItem } from '../../define/contracts/items.ts'
import type { Fact } from './entries.ts'
import { expectFrame } from './expect.ts'
import { frameOf, stepOf } from './tree.ts'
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

function toolResult({ item, path }: Call, result: ToolResultItem, turnId: string): AgentEvent {
  const event: AgentEvent = { type: 'tool.result', toolCallId: item.id, toolName: item.name, result, turnId, path }
  // An error may hold a request with its keys, so it stays out of the JSON of an event that an app sends on.
  return result.cause === undefined ? event : Object.defineProperty(event, 'error', { value: result.cause })
}

function stepEnd(
  { agent, items, finishReason, usage }: Step,
  iteration: number,
  turnId: string,
  path: string[],
): AgentEvent {
  const sources = sourcesIn(items)
  const files = filesIn(items)
  return {
    type: 'step.end',
    iteration,
    finishReason,
    usage: { ...usage },
    ...(sources && { sources }),
    ...(files[0] && { files }),
    ...(agent && { agent }),
    turnId,
    path,
  }
}
