import { resume, ThreadPausedError, TurnConflictError, user, type AgentInput, type Decision } from 'pawl'
import { decisionsOf, isSentAlready } from './decisions.ts'
import { answerAgain, replace } from './edits.ts'
import { hasEnded, hasMessage, messageIdsOf, type Exchange } from './exchanges.ts'
import { isInputTooLarge, malformed } from './failures.ts'
import type { Reply, Submission } from './protocol.ts'
import type { ThreadRecord } from './record.ts'
import { isMadeUpId, isSameContent, shownMessages, type SentMessage, type ShownMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

/** What to give `run`. */
export interface Intent {
  input: AgentInput | AgentInput[]
  turnId?: string | undefined
  /** The input again, if it is made of decisions. */
  decisions?: Decision[]
  /** Whether it only carries on a turn that is under way. */
  isResume?: boolean
  /** What to try instead if `run` refuses the input. */
  recover?(error: unknown): Promise<Intent | undefined>
}

type Message = NonNullable<Submission['message']>

/** Works out from the log what a POST asks for: decisions, a new turn, an edit, or to carry a turn on. */
export async function intentOf(submission: Submission, visit: Visit): Promise<Intent> {
  const { message } = submission
  const record = await visit.reader.latest()
  const replies = meantReplies(submission, record, visit)
  // A repeat needs no right, so it must store nothing: whoever sent the decision may still withdraw it.
  const unsent = replies.filter((reply) => !isSentAlready(reply, record))
  const decisions = await decisionsOf(unsent, visit)
  if (decisions.length > 0 || unsent.length < replies.length) {
    await refuseNewMessage(message, visit)
    return decisions.length > 0 ? { input: decisions, decisions } : carryOn()
  }

  // A message with an answer is the client's history, even under an id that the log lacks, and must not run again.
  const isEmpty = record.status === 'empty'
  if (message && (!message.isAnswered || isEmpty)) return messageIntent(message, submission.action, visit)
  if (isEmpty && record.queued.length === 0) throw malformed('There is no user message, and no turn to carry on.')
  const exchange = await exchangeToCarryOn(submission, visit)
  // The answer to a background call's outcome follows no message.
  const answered = submission.turnId === undefined ? (exchange ?? record.exchanges.at(-1)) : exchange
  const regenerates = submission.action === 'regenerate' && answered && hasEnded(answered)
  return regenerates ? answerAgain(answered, visit) : carryOn(exchange)
}

/** AG-UI's client must cancel its interrupts before it can send anything else, so that is no denial. */
function meantReplies({ replies, message, action }: Submission, record: ThreadRecord, { options }: Visit): Reply[] {
  const exchange = message && exchangeWith(message.id, record)
  const isEdit = options.edits && exchange && isChanged(message, exchange.messages)
  const asksForMore = action !== undefined || (message?.isAnswered === false && (!exchange || isEdit))
  return asksForMore ? replies.filter(({ type }) => type !== 'cancel') : replies
}

async function refuseNewMessage(message: Message | undefined, { reader, options }: Visit): Promise<void> {
  // Under `refuse` such a message has been turned away, and cannot be sent until the request is decided.
  if (!message || message.isAnswered || options.whilePaused === 'refuse') return
  const isKnown = (record: ThreadRecord): boolean => knownIds(record).has(message.id)
  if (isKnown(await reader.find(isKnown))) return
  throw malformed('A new message would close the turn that is being decided. Send it afterwards.')
}

async function messageIntent(message: Message, action: Submission['action'], visit: Visit): Promise<Intent> {
  const { whilePaused } = visit.options
  const regenerates = action === 'regenerate'
  // Looking for a message among all turns would make each new one read the whole thread. `run` knows an old id anyway.
  const mustBeFound = regenerates || isMadeUpId(message.id)
  const record = await visit.reader.find((last) => !mustBeFound || exchangeWith(message.id, last))
  const exchange = exchangeWith(message.id, record)
  if (exchange) {
    // Only `run` can tell an edit from a message that a plugin changed before it was stored.
    if (isChanged(message, exchange.messages)) return begin(exchange.firstTurnId, [], message, visit)
    if (isChanged(message, exchange.steered)) return begin(message.id, [], message, visit)
    return regenerates && hasEnded(exchange) ? answerAgain(exchange, visit) : carryOn(exchange)
  }
  const queued = record.queued.find(({ turnId }) => turnId === message.id)
  if (queued) {
    const isEdit = isChanged(message, shownMessages(message.id, queued.messages))
    return isEdit ? begin(message.id, [], message, visit) : { input: queued.input, turnId: queued.turnId }
  }

  const intent = begin(message.id, await missingBefore(message, visit), message, visit)
  // `useChat` has one call for sending again and for carrying on. A turn that refuses the message has to go on first.
  if (whilePaused !== 'refuse' || action === undefined || record.reason === 'pending') return intent
  return {
    ...intent,
    recover: async (error) => (error instanceof ThreadPausedError ? carryOn() : intent.recover?.(error)),
  }
}

/** A turn for a message, and for the earlier ones that the thread lacks. */
function begin(turnId: string, earlier: SentMessage[], message: SentMessage, visit: Visit): Intent {
  return {
    input: [...earlier, message].map(({ content }) => user(content)),
    turnId,
    async recover(error) {
      if (error instanceof TurnConflictError) return afterConflict(message, visit)
      // A client keeps a message that was refused for its size, and it must not block every later one.
      if (isInputTooLarge(error) && earlier.length > 0) return begin(turnId, withoutLargest(earlier), message, visit)
      return undefined
    },
  }
}

/** The thread has the message's id with another input. Gives nothing if that is for the client to mend. */
async function afterConflict(message: SentMessage, visit: Visit): Promise<Intent | undefined> {
  visit.reader.forget()
  const exchange = exchangeWith(message.id, await visit.reader.find((last) => exchangeWith(message.id, last)))
  const stored = exchange?.messages.find(({ id }) => id === message.id)
  if (!exchange || !stored) return undefined
  if (isSameContent(stored.content, message.content)) return carryOn(exchange)
  return visit.options.edits ? replace(exchange, visit, message) : undefined
}

function carryOn(exchange?: Exchange): Intent {
  return { input: resume(), turnId: exchange?.turn.turnId, isResume: true }
}

/** The exchange whose answer the client holds. Gives nothing for the thread's last, whatever that is. */
async function exchangeToCarryOn({ message, turnId }: Submission, { reader }: Visit): Promise<Exchange | undefined> {
  const id = turnId ?? message?.id
  return id === undefined ? undefined : exchangeWith(id, await reader.find((last) => exchangeWith(id, last)))
}

/** The unanswered messages before `message`, from after the last one that the thread has. */
async function missingBefore({ earlier }: Message, { reader }: Visit): Promise<SentMessage[]> {
  const previous = earlier.at(-1)
  if (!previous) return []
  const known = knownIds(await reader.find((last) => knownIds(last).has(previous.id)))
  return earlier.slice(earlier.findLastIndex(({ id }) => known.has(id)) + 1)
}

function knownIds({ turns, exchanges, queued }: ThreadRecord): Set<string> {
  const turnIds = [...turns, ...queued].map(({ turnId }) => turnId)
  return new Set([...turnIds, ...exchanges.flatMap(messageIdsOf)])
}

/** Whether `stored` has the message's id with other content. */
function isChanged(message: SentMessage, stored: ShownMessage[]): boolean {
  return stored.some(({ id, content }) => id === message.id && !isSameContent(content, message.content))
}

function exchangeWith(messageId: string, { exchanges }: ThreadRecord): Exchange | undefined {
  return exchanges.findLast((exchange) => hasMessage(exchange, messageId))
}

/** Leaves out every message that is at least half as large as the largest, so that a few tries are always enough. */
function withoutLargest(messages: SentMessage[]): SentMessage[] {
  const sized = messages.map((message) => ({ message, size: JSON.stringify(message.content).length }))
  const largest = sized.reduce((most, { size }) => Math.max(most, size), 0)
  return sized.filter(({ size }) => size < largest / 2).map(({ message }) => message)
}
