import { regenerate, rewind, user, type AgentInput, type Item, type PendingRequest, type TurnView } from 'pawl'
import { authorizeClosing } from './decisions.ts'
import { editedTurnId, type Exchange } from './exchanges.ts'
import { Refusal } from './failures.ts'
import type { ThreadRecord } from './record.ts'
import { isShownMessage, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

/** The input of a turn that takes an exchange's place, and its id. */
interface Replacement {
  input: AgentInput | AgentInput[]
  turnId?: string
}

/** Only the thread's last answer can be written again in place. For any other, the thread goes back to its question. */
export async function answerAgain(exchange: Exchange, visit: Visit): Promise<Replacement> {
  const hasQuestion = exchange.messages.length > 0
  const mayGoBack = visit.options.edits && hasQuestion
  if (hasLastAnswer(exchange, await visit.reader.latest())) {
    // An answer that is written again calls no tool, and a turn that was stopped may still need to.
    const hasCalled = exchange.events.some(({ type }) => type === 'tool.call')
    const startsOver = exchange.turn.status !== 'done' && (hasCalled ? mayGoBack : hasQuestion)
    return startsOver ? replace(exchange, visit) : { input: regenerate() }
  }
  if (mayGoBack) return replace(exchange, visit)
  const unless = hasQuestion ? ', as the handler lacks "edits: true"' : ''
  throw new Refusal(409, 'turn_conflict', `Only the last answer can be written again${unless}.`)
}

/** Whether `regenerate()` would replace the exchange's answer. It passes over turns that only moved background calls on. */
function hasLastAnswer({ turn }: Exchange, { turns }: ThreadRecord): boolean {
  const isSilent = ({ status, reason }: TurnView): boolean => status === 'stopped' && reason === 'pending'
  return turn.turnId === turns.findLast((each) => !isSilent(each))?.turnId
}

/** Hides an exchange and all that follow it, and begins it again, with the edited message if there is one. */
export async function replace(exchange: Exchange, visit: Visit, edited?: SentMessage): Promise<Replacement> {
  const record = await visit.reader.find(() => false)
  await authorizeClosing(requestsFrom(exchange, record), visit)
  const input = record.turns.find(({ turnId }) => turnId === exchange.firstTurnId)?.input ?? []
  return {
    input: [rewind(exchange.firstTurnId), ...(edited ? withEdit(input, exchange, edited) : input)],
    turnId: editedTurnId(edited?.id ?? exchange.messageId, record.turns),
  }
}

/** The open requests that a rewind to the exchange would cancel: all but those beneath a call of an earlier turn. */
function requestsFrom({ firstTurnId }: Exchange, { turns, pending }: ThreadRecord): PendingRequest[] {
  const first = turns.findIndex(({ turnId }) => turnId === firstTurnId)
  const events = turns.slice(first).flatMap((turn) => turn.events ?? [])
  const hiddenCalls = new Set(events.flatMap((event) => (event.type === 'tool.call' ? event.toolCallId : [])))
  return pending.filter(({ path, toolCallId }) => hiddenCalls.has(path[0] ?? toolCallId))
}

/** The input of an exchange up to the edited message, as a client drops the later ones. System messages stay. */
function withEdit(input: Item[], { messages }: Exchange, edited: SentMessage): Item[] {
  const [original, ...later] = input.filter(isShownMessage).slice(messages.findIndex(({ id }) => id === edited.id))
  const dropped = new Set<Item>(later)
  return input.filter((item) => !dropped.has(item)).map((item) => (item === original ? user(edited.content) : item))
}
