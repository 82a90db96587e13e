import type { AgentEvent, Item, TurnView } from 'pawl'
import { withoutDetail } from './tool-failures.ts'

type Kind = 'text' | 'reasoning'
type ToolEvent = Extract<AgentEvent, { type: `tool.${string}` }>

/** An event as both protocols want it: text comes in blocks that open and close, and each step has an id. */
export type Update = { path: readonly string[]; stepId: string } & (
  { type: 'open' | 'close'; kind: Kind } | { type: 'delta'; kind: Kind; delta: string } | ToolEvent
)

/** Turns one turn's events into updates. */
export interface Narrator {
  tell(event: AgentEvent): Update[]
  /** Tells what the log holds. Its ids are those that the live events had, and later events carry on from it. */
  retell(turn: TurnView): Update[]
  /** Closes every open block. */
  close(): Update[]
}

interface Speaker {
  path: readonly string[]
  results: number
  open?: Kind
}

/** A narrator for one response. It keeps each agent's block apart, since parallel sub-agents interleave. */
export function createNarrator(turnId: string, exposeErrors: boolean = false): Narrator {
  const speakers = new Map<string | undefined, Speaker>()

  // Stored items do not mark steps, but the number of results before a step is the same live and in the log.
  const placeOf = ({ path, results }: Speaker): Pick<Update, 'path' | 'stepId'> => ({
    path,
    stepId: [turnId, ...path.slice(-1), results].join(':'),
  })

  function switchTo(speaker: Speaker, kind?: Kind): Update[] {
    const { open } = speaker
    if (open === kind) return []
    speaker.open = kind
    const updates: Update[] = open ? [{ ...placeOf(speaker), type: 'close', kind: open }] : []
    return kind ? [...updates, { ...placeOf(speaker), type: 'open', kind }] : updates
  }

  function tell(event: AgentEvent): Update[] {
    const { path } = event
    const speaker = speakers.get(path.at(-1)) ?? { path, results: 0 }
    speakers.set(path.at(-1), speaker)
    const place = placeOf(speaker)
    switch (event.type) {
      case 'text.delta':
      case 'reasoning.delta': {
        const kind = event.type === 'text.delta' ? 'text' : 'reasoning'
        return event.delta ? [...switchTo(speaker, kind), { ...place, type: 'delta', kind, delta: event.delta }] : []
      }
      case 'tool.delta':
      case 'tool.call':
        return [...switchTo(speaker), { ...event, ...place }]
      case 'tool.progress':
        return [{ ...event, ...place }]
      case 'tool.result': {
        speaker.results++
        // A sub-agent that failed or timed out may have been cut off in mid-sentence.
        const child = speakers.get(event.toolCallId)
        const result = exposeErrors ? event.result : withoutDetail(event.result)
        return [...(child ? switchTo(child) : []), { ...event, ...place, result }]
      }
      default:
        return event.type === 'step.end' ? switchTo(speaker) : []
    }
  }

  const close = (): Update[] => [...speakers.values()].flatMap((speaker) => switchTo(speaker))
  return { tell, close, retell: (turn) => [...storedEvents(turn).flatMap(tell), ...close()] }
}

function storedEvents({ turnId, items, subAgents }: TurnView): AgentEvent[] {
  const children = new Map(subAgents.map((child) => [child.path.at(-1), child]))

  function eventsOf(item: Item, path: readonly string[]): AgentEvent[] {
    const origin = { turnId, path }
    switch (item.type) {
      case 'reasoning':
        return [{ ...origin, type: 'reasoning.delta', delta: item.text }]
      case 'message': {
        const parts = typeof item.content === 'string' ? [{ text: item.content }] : item.content
        const delta = parts.map((part) => ('text' in part ? part.text : '')).join('')
        return item.role === 'assistant' ? [{ ...origin, type: 'text.delta', delta }] : []
      }
      case 'tool_call': {
        const child = children.get(item.id)
        return [
          { ...origin, type: 'tool.call', toolCallId: item.id, toolName: item.name, arguments: item.arguments },
          ...(child?.items.flatMap((each) => eventsOf(each, child.path)) ?? []),
        ]
      }
      case 'tool_result':
        return [{ ...origin, type: 'tool.result', toolCallId: item.toolCallId, toolName: item.toolName, result: item }]
      default:
        return []
    }
  }

  return items.flatMap((item) => eventsOf(item, []))
}
