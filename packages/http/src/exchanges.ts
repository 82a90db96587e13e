import type { AgentEvent, DataPart, Item, TurnView } from 'pawl'
import { shownMessages, writtenParts, type ShownMessage } from './user-message.ts'

/** What a chat shows as one question and its answer: a turn, and any turns that wrote its answer again. */
export interface Exchange {
  /** The id of the user's message. An edit keeps it, although it makes a new turn. */
  messageId: string
  /** All that began it, which for an import is a whole conversation. */
  input: Item[]
  /** The messages among that. There are none if the outcome of a background call did. */
  messages: ShownMessage[]
  /** The messages that joined it while it ran. */
  steered: ShownMessage[]
  firstTurnId: string
  /** The latest of its turns. */
  turn: TurnView
  events: AgentEvent[]
  /** Whether it began before the turns that were read, so that only a later answer is here. */
  isCut: boolean
}

/** The id of the turn that an edit of a message begins. The log keeps the old turn, so its id cannot be used again. */
export function editedTurnId(messageId: string, turns: TurnView[]): string {
  const versions = turns.filter(({ turnId }) => messageIdOf(turnId) === messageId)
  return `${messageId}:edit:${versions.length}`
}

/** The id of the user message that began a turn. */
export function messageIdOf(turnId: string): string {
  return turnId.replace(/:edit:\d+$/, '')
}

/** Every id by which a client may know the exchange, or one of its user messages. */
export function messageIdsOf({ messageId, firstTurnId, turn, messages, steered }: Exchange): string[] {
  return [messageId, firstTurnId, turn.turnId, ...[...messages, ...steered].map(({ id }) => id)]
}

/** Whether the user message with this id is part of the exchange. */
export function hasMessage(exchange: Exchange, id: string): boolean {
  return messageIdsOf(exchange).includes(id)
}

/** Whether nothing can carry the exchange on. */
export function hasEnded({ turn }: Exchange): boolean {
  return turn.status === 'done' || turn.status === 'stopped'
}

/** Groups turns as a chat shows them, leaving out those that were rewound. */
export function exchangesOf(turns: TurnView[]): Exchange[] {
  const exchanges: Exchange[] = []
  const makers = new Map<string, Exchange>()
  for (const turn of turns) {
    if (turn.rewound) {
      // An edit undoes no effect, so what came of an earlier turn's background call is still shown with that call.
      for (const event of turn.events ?? []) makers.get(event.path[0] ?? Object(event).toolCallId)?.events.push(event)
      continue
    }
    const events = eventsOf(turn)
    const steered = events.flatMap((event) =>
      event.type === 'input' ? shownMessages(event.id, event.items, turn.startedAt) : [],
    )
    const replaced = turn.replaces && exchanges.findLast((each) => each.turn.turnId === turn.replaces)
    if (replaced) {
      // Any turns in between moved background calls on, and gave no answer.
      const between = exchanges.splice(exchanges.indexOf(replaced) + 1).flatMap((each) => each.events)
      if (replaced.turn.recorded) {
        replaced.input = replaced.input.slice(0, replaced.input.findLastIndex((item) => !isOfAnswer(item)) + 1)
        replaced.messages = shownMessages(replaced.messageId, replaced.input, replaced.turn.startedAt)
      }
      replaced.turn = turn
      replaced.events = [...withoutAnswer(replaced.events, turn), ...between, ...events]
      replaced.steered.push(...steered)
    } else {
      const messageId = messageIdOf(turn.turnId)
      const messages = shownMessages(messageId, turn.input, turn.startedAt)
      exchanges.push({
        messageId,
        input: turn.input,
        messages,
        steered,
        firstTurnId: turn.turnId,
        turn,
        events,
        isCut: turn.replaces !== undefined,
      })
    }
    for (const event of events)
      if (event.type === 'tool.call') makers.set(event.toolCallId, exchanges.at(-1) as Exchange)
  }
  return exchanges
}

/** Whether an item at the end of a recorded turn goes when its answer is written again. */
function isOfAnswer(item: Item): boolean {
  return item.type === 'message' ? item.role === 'assistant' : item.type !== 'tool_result'
}

/** A turn that has ended will never write its cut-off response again, so that stays as its user last saw it. */
function eventsOf(turn: TurnView): AgentEvent[] {
  const { turnId, input, events = [] } = turn
  const inputs = [...input, ...events.flatMap((event) => (event.type === 'input' ? event.items : []))]
  const written = writtenParts(inputs).map((part) => dataEvent(part, turnId))
  return [...written, ...events, ...(turn.status === 'stopped' ? cutOffEvents(turn) : [])]
}

/** The event for a data part that no call wrote. */
export function dataEvent({ name, id = name, data }: DataPart, turnId: string): AgentEvent {
  return { type: 'data', name, id, data, toolCallId: '', turnId, path: [] }
}

/** The words of a turn's response that never ended, as the events that streamed them. */
export function cutOffEvents({ turnId, partialText, agent, events = [] }: TurnView): AgentEvent[] {
  if (partialText === undefined) return []
  const storedSteps = events.filter(({ type, path }) => type === 'step.start' && path.length === 0)
  return [
    { type: 'step.start', iteration: storedSteps.length + 1, ...(agent && { agent }), turnId, path: [] },
    { type: 'text.delta', delta: partialText, turnId, path: [] },
  ]
}

/** The events before the steps that a turn has replaced. */
function withoutAnswer(events: AgentEvent[], { replaces, keptSteps = 0 }: TurnView): AgentEvent[] {
  const start = events.findIndex(
    (event) =>
      event.type === 'step.start' &&
      event.turnId === replaces &&
      event.path.length === 0 &&
      event.iteration > keptSteps,
  )
  return start === -1 ? events : events.slice(0, start)
}
