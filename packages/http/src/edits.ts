import { regenerate, rewind, type AgentInput, type Item, type MessageItem } from 'pawl'
import { authorizeClosing } from './decisions.ts'
import { editedTurnId, type Exchange } from './exchanges.ts'
import { Refusal } from './failures.ts'
import { admitRegenerating } from './on-message.ts'
import { isShownMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

/** The input of a turn that takes an exchange's place, and its id. */
interface Replacement {
  input: AgentInput | AgentInput[]
  turnId?: string
}

/** The message to put in the place of the one with `id`. */
interface Edit {
  id: string
  item: MessageItem
}

/** The new turn would be the sender's, so another caller's words would run with the sender's rights. */
export async function authorizeRedoing({ turn }: Exchange, visit: Visit): Promise<void> {
  if (turn.caller === undefined || turn.caller === (await visit.caller())) return
  throw new Refusal(403, 'forbidden', 'Only the sender of a message may edit it, or have its answer written again.')
}

/** Has an exchange's answer written again, if the client may and `onMessage` agrees. */
export async function answerAgain(exchange: Exchange, visit: Visit): Promise<Replacement> {
  await authorizeRedoing(exchange, visit)
  const replacement = await anotherAnswer(exchange, visit)
  await admitRegenerating(exchange, visit)
  return replacement
}

/** Only the thread's last answer can be written again in place. For any other, the thread goes back to its question. */
async function anotherAnswer(exchange: Exchange, visit: Visit): Promise<Replacement> {
  const hasQuestion = exchange.messages.at(-1)?.role === 'user'
  const mayGoBack = visit.options.edits && hasQuestion
  if (exchange.turn.turnId === (await visit.reader.latest()).lastAnswerTurnId) {
    // An answer that is written again calls no tool, and a turn that was stopped may still need to.
    const hasCalled = exchange.events.some(({ type }) => type === 'tool.call')
    const startsOver = exchange.turn.status !== 'done' && (hasCalled ? mayGoBack : hasQuestion)
    return startsOver ? replace(exchange, visit) : { input: regenerate() }
  }
  if (mayGoBack) return replace(exchange, visit)
  const unless = hasQuestion ? ', as the handler lacks "edits: true"' : ''
  throw new Refusal(409, 'turn_conflict', `Only the last answer can be written again${unless}.`)
}

/** Hides an exchange and all that follow it, and begins it again, with the edited message if there is one. */
export async function replace(exchange: Exchange, visit: Visit, edit?: Edit): Promise<Replacement> {
  const { firstTurnId, messageId, input } = exchange
  const { turns } = await visit.reader.find(() => false)
  const hidden = turns.slice(turns.findIndex(({ turnId }) => turnId === firstTurnId))
  await authorizeClosing(
    hidden.flatMap(({ pending = [] }) => pending),
    visit,
  )
  return {
    input: [rewind(firstTurnId), ...(edit ? withEdit(exchange, edit) : input)],
    turnId: editedTurnId(edit?.id ?? messageId, turns),
  }
}

/** The input of an exchange up to the edited message, as a client drops the later ones. System messages stay. */
function withEdit({ input, messages }: Exchange, { id, item }: Edit): Item[] {
  const original = input.filter(isShownMessage)[messages.findIndex((message) => message.id === id)]
  const at = input.indexOf(original as Item)
  const laterSystem = input.slice(at).filter((each) => each.type === 'message' && each.role === 'system')
  return [...input.slice(0, at), item, ...laterSystem]
}
