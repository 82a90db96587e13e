import type { AgentEvent, Item, MessageItem } from 'pawl'
import type { Audience } from './audience.ts'
import { dataEvent, type Exchange } from './exchanges.ts'
import { createNarrator, type Update } from './narrator.ts'
import { isUserMessage, type ShownMessage } from './user-message.ts'

/** An answer that no model gave in this thread: an imported one, or an operator's reply. */
export interface GivenAnswer extends Pick<ShownMessage, 'metadata' | 'createdAt'> {
  /** Stands for the id of a turn, in the ids of its messages. */
  turnId: string
  updates: Update[]
}

/** What began an exchange, as a chat shows it: the user's messages, and the answers between them. */
export function openingOf(
  { messageId, input, messages, turn }: Exchange,
  audience: Audience,
): (ShownMessage | GivenAnswer)[] {
  const questions = messages.filter(({ role }) => role === 'user').values()
  const createdAt = messages[0]?.createdAt ?? turn.startedAt
  return splitAtQuestions(input).map((items, index) => {
    if (isUserMessage(items[0])) return questions.next().value as ShownMessage
    const turnId = `${messageId}:given:${index}`
    const { metadata } = items.findLast((item): item is MessageItem => 'metadata' in item) ?? {}
    return { turnId, metadata, createdAt, updates: createNarrator(audience).retell(eventsOf(items, turnId)) }
  })
}

/** Each of the user's messages by itself, and the items between two of them together. */
function splitAtQuestions(input: Item[]): Item[][] {
  const groups: Item[][] = []
  for (const item of input) {
    if (item.type === 'opaque' || (item.type === 'message' && item.role === 'system')) continue
    const last = groups.at(-1)
    if (last && !isUserMessage(item) && !isUserMessage(last[0])) last.push(item)
    else groups.push([item])
  }
  return groups
}

/** The events that would have streamed an answer. Each message begins a step, unless it follows its own reasoning. */
function eventsOf(items: Item[], turnId: string): AgentEvent[] {
  const steps: Item[][] = []
  for (const item of items) {
    const step = steps.at(-1)
    const previous = step?.at(-1)?.type
    const joins =
      item.type === 'tool_result' ||
      previous === 'reasoning' ||
      (item.type === 'tool_call' && previous !== 'tool_result')
    if (step && joins) step.push(item)
    else steps.push([item])
  }
  return steps.flatMap((step, index) => stepEvents(step, index + 1, turnId))
}

function stepEvents(items: Item[], iteration: number, turnId: string): AgentEvent[] {
  const origin = { turnId, path: [] }
  const { content = [], sources, data = [] } = items.find((item) => item.type === 'message') ?? {}
  const parts = typeof content === 'string' ? [{ type: 'text' as const, text: content }] : content
  const text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
  const files = parts.filter((part) => part.type !== 'text')

  function eventOf(item: Item): AgentEvent | [] {
    if (item.type === 'reasoning') return { type: 'reasoning.delta', delta: item.text, ...origin }
    if (item.type === 'message') return { type: 'text.delta', delta: text, ...origin }
    if (item.type === 'tool_call')
      return { type: 'tool.call', toolCallId: item.id, toolName: item.name, arguments: item.arguments, ...origin }
    if (item.type === 'opaque') return []
    return { type: 'tool.result', toolCallId: item.toolCallId, toolName: item.toolName, result: item, ...origin }
  }

  const usage = {
    inputTokens: 0,
    cachedInputTokens: 0,
    cacheWriteTokens: 0,
    outputTokens: 0,
    reasoningTokens: 0,
    modelCalls: 0,
  }
  return [
    { type: 'step.start', iteration, ...origin },
    ...items.flatMap(eventOf),
    ...data.map((part, index) => dataEvent({ id: `${iteration}:${index}`, ...part }, turnId)),
    { type: 'step.end', iteration, finishReason: 'stop', usage, sources, files, ...origin },
  ]
}
