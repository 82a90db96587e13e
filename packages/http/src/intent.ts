import {
  DecisionError,
  record as recordOf,
  resume,
  send,
  ThreadPausedError,
  TurnConflictError,
  type AgentInput,
  type Decision,
} from 'pawl'
import { decisionsOf, isSentAlready } from './decisions.ts'
import { answerAgain, authorizeRedoing, replace } from './edits.ts'
import { hasEnded, hasMessage, messageIdsOf, type Exchange } from './exchanges.ts'
import { malformed } from './failures.ts'
import type { Identity } from './identity.ts'
import { admitting, type Admit } from './on-message.ts'
import type { Reply, Submission } from './protocol.ts'
import type { ThreadRecord } from './record.ts'
import { isEdited } from './screening.ts'
import {
  isMadeUpId,
  isSameContent,
  shownMessages,
  toItem,
  type SentMessage,
  type ShownMessage,
} from './user-message.ts'
import type { Visit } from './visit.ts'

/** What to give `run`. */
export interface Intent {
  input: AgentInput | AgentInput[]
  turnId?: string | undefined
  /** For a new or edited message, what the run does before it stores that. */
  admit?: Admit | undefined
  /** The input again, if it is made of decisions. */
  decisions?: Decision[]
  /** Whether it only carries on a turn that is under way. */
  isResume?: boolean
  /** What must reach the thread first. The client is not shown its turns. */
  earlier?: Intent[]
  /** What to try instead if `run` refuses the input. */
  recover?(error: unknown): Promise<Intent | undefined>
}

type Message = NonNullable<Submission['message']>

/** Works out from the log what a POST asks for: decisions, a new turn, an edit, or to carry a turn on. */
export async function intentOf(submission: Submission, visit: Visit, identity: Identity): Promise<Intent> {
  const { message } = submission
  const record = await visit.reader.latest()
  const replies = meantReplies(submission, record, visit)
  // A repeat needs no right, so it must store nothing: whoever sent the decision may still withdraw it.
  const unsent = replies.filter((reply) => !isSentAlready(reply, record))
  const decisions = await decisionsOf(unsent, visit, identity)
  if (decisions.length > 0 || unsent.length < replies.length) {
    if (!message || !(await isNewMessage(message, visit))) {
      return decisions.length > 0 ? decide(decisions, unsent, visit, identity) : carryOn()
    }
    await sendClientOutputs(decisions, record, visit)
  }

  // A message with an answer is the client's history, even under an id that the log lacks, and must not run again.
  const isEmpty = record.status === 'empty'
  if (message && (!message.isAnswered || isEmpty)) return messageIntent(message, submission.action, visit, identity)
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

async function isNewMessage(message: Message, { reader, options }: Visit): Promise<boolean> {
  // Under `refuse` such a message has been turned away, and cannot be sent until the request is decided.
  if (message.isAnswered || options.whilePaused === 'refuse') return false
  const isKnown = (record: ThreadRecord): boolean => knownIds(record).has(message.id)
  return !isKnown(await reader.find(isKnown))
}

/** A client may keep a client tool's output until its user writes again. No other decision can come with a message. */
async function sendClientOutputs(decisions: Decision[], { pending }: ThreadRecord, visit: Visit): Promise<void> {
  const isForClientTool = ({ id }: Decision): boolean => pending.some((request) => request.id === id && request.client)
  if (!decisions.every(isForClientTool)) throw malformed('A decision cannot come with a new message. Send it first.')
  if (decisions.length === 0) return
  await send(visit.thread, decisions, { caller: await visit.caller() })
  visit.reader.forget()
}

/** An output that came as text and reads as JSON may be the text all the same, such as the postcode 10115. */
function decide(decisions: Decision[], replies: Reply[], visit: Visit, identity: Identity): Intent {
  const asText = (reply: Reply): Reply => ('text' in reply ? { ...reply, output: reply.text } : reply)
  return {
    input: decisions,
    decisions,
    async recover(error) {
      if (!(error instanceof DecisionError) || !replies.some((reply) => 'text' in reply)) return undefined
      const again = await decisionsOf(replies.map(asText), visit, identity)
      return { input: again, decisions: again }
    },
  }
}

async function messageIntent(
  message: Message,
  action: Submission['action'],
  visit: Visit,
  identity: Identity,
): Promise<Intent> {
  const { reader, options } = visit
  const regenerates = action === 'regenerate'
  // Looking for a message among all turns would make each new one read the whole thread. `run` knows an old id anyway.
  const mustBeFound = regenerates || isMadeUpId(message.id)
  const record = await (mustBeFound
    ? reader.find((last) => exchangeWith(message.id, last))
    : reader.findTurn(message.id))
  const exchange = exchangeWith(message.id, record)
  if (exchange) {
    const stored = exchange.messages.find(({ id }) => id === message.id)
    if (stored && isChanged(message, [stored])) {
      // `run` refuses other content, unless a plugin changed the message before it was stored.
      const asksRun = !options.edits && !regenerates
      const isEdit = !asksRun && (await isEdited(message, stored.content, visit, identity))
      const edit = isEdit && (await afterConflict(message, visit))
      if (edit) return edit
      if (asksRun || isEdit) return begin(exchange.firstTurnId, message, visit)
    }
    if (!regenerates && isChanged(message, exchange.steered)) return begin(message.id, message, visit)
    if (regenerates && hasEnded(exchange)) return answerAgain(exchange, visit)
    return carryOn(exchange)
  }
  const queued = record.queued.find(({ turnId }) => turnId === message.id)
  if (queued && isChanged(message, shownMessages(message.id, queued.messages))) return begin(message.id, message, visit)
  if (queued) return { input: resume(), turnId: queued.turnId, isResume: true }

  const intent = await newMessageIntent(message, record, visit)
  // `useChat` has one call for sending again and for carrying on. A turn that refuses the message has to go on first.
  if (options.whilePaused !== 'refuse' || action === undefined || record.reason === 'pending') return intent
  return {
    ...intent,
    recover: async (error) => (error instanceof ThreadPausedError ? carryOn() : intent.recover?.(error)),
  }
}

/**
 * A turn for a new message, after the client's earlier ones that nobody is answering. Each of those is stored under its
 * own id, so that a request which is still on its way with the same message cannot store it again.
 */
async function newMessageIntent(message: Message, record: ThreadRecord, visit: Visit): Promise<Intent> {
  const earlierIds = new Set(message.earlier.map(({ id }) => id))
  const orphanIds = new Set(message.after)
  const abandoned = record.queued.filter(
    ({ turnId, awaited }) => orphanIds.has(turnId) || (earlierIds.has(turnId) && !awaited),
  )
  // Whatever killed their requests may have cut the turn before them short as well.
  const mayBeCut = record.status === 'running' || record.error?.code === 'crashed'
  const cut = mayBeCut && abandoned.some(({ turnId }) => orphanIds.has(turnId)) ? record.turns.slice(-1) : []
  const earlier: Intent[] = [...cut, ...abandoned].map(({ turnId }) => ({ input: resume(), turnId }))
  const thread = { isEmpty: record.turns.length + record.queued.length === 0 }
  for (const missing of await missingBefore(message, visit)) {
    earlier.push({ input: recordOf(toItem(missing)), turnId: missing.id, admit: admitting(missing, visit, thread) })
  }
  return { ...begin(message.id, message, visit), admit: admitting(message, visit, thread), earlier }
}

function begin(turnId: string, message: SentMessage, visit: Visit): Intent {
  return {
    input: toItem(message),
    turnId,
    recover: async (error) => (error instanceof TurnConflictError ? afterConflict(message, visit) : undefined),
  }
}

/** The thread has the message's id with another input. Gives nothing if that is for the client to mend. */
async function afterConflict(message: SentMessage, visit: Visit): Promise<Intent | undefined> {
  visit.reader.forget()
  const exchange = exchangeWith(message.id, await visit.reader.find((last) => exchangeWith(message.id, last)))
  const stored = exchange?.messages.find(({ id }) => id === message.id)
  if (!exchange || !stored) return undefined
  if (isSameContent(stored.content, message.content)) return carryOn(exchange)
  if (!visit.options.edits) return undefined
  await authorizeRedoing(exchange, visit)
  const replacement = await replace(exchange, visit, { id: message.id, item: toItem(message) })
  return { ...replacement, admit: admitting(message, visit) }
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
