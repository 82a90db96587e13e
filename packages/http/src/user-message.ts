import { dataPart, user, type DataPart, type Item, type MessageItem, type Part } from 'pawl'
import * as v from 'valibot'
import { checkSent, malformed } from './failures.ts'
import { isWithinDepth, maxDepth } from './nesting.ts'

/** A user message that a client sent. */
export type SentMessage = Pick<MessageItem, 'content' | 'metadata' | 'data'> & { id: string }

/** A stored message, with the id that clients know it by. */
export type ShownMessage = MessageItem & { id: string; createdAt?: number | undefined }

/** A protocol's schema for a user message. */
export type MessageSchema = v.GenericSchema<unknown, { id: string; parts: Part[]; metadata?: any; data?: DataPart[] }>

/** Each unanswered message is stored by itself, so one request may bring only so many. */
const maxEarlierMessages = 20

/** Begins the id of a part that `onMessage` wrote. It is stored with the user's message, and shown in the answer. */
const writtenPrefix = 'pawl:written:'

/** Checks a value that a client attached to its message. */
export const attachedSchema: v.GenericSchema<unknown, any> = v.custom(
  (value) => isWithinDepth(value),
  `must be nested at most ${maxDepth} levels deep`,
)

/** Checks an id that a client chose. */
export const idSchema: v.GenericSchema<unknown, string> = v.pipe(
  v.string(),
  v.check((id) => id.length > 0 && id.length <= 256, 'must have 1 to 256 characters'),
)

/** Checks the address of a file that a client attached. */
export const fileUrlSchema: v.GenericSchema<unknown, string> = v.pipe(
  v.string(),
  v.regex(/^(data|https?):/i, 'must be a data:, https: or http: URL'),
)

/** Reads the last user message of a client's list, and those that lead up to it with no answer in between. */
export function readUserMessages(
  messages: { role: string }[],
  schema: MessageSchema,
): (SentMessage & { earlier: SentMessage[] }) | undefined {
  const end = messages.findLastIndex(({ role }) => role === 'user')
  if (end === -1) return undefined
  const last = toSentMessage(checkSent('The user message', schema, messages[end]))

  const before = messages.slice(0, end).filter(({ role }) => role !== 'system' && role !== 'developer')
  const unanswered = before.slice(before.findLastIndex(({ role }) => role !== 'user') + 1)
  // A client keeps a message that was refused as malformed. Refusing it again would block every later one.
  const earlier = unanswered.slice(-maxEarlierMessages).flatMap((message) => {
    try {
      return toSentMessage(checkSent('A user message', schema, message))
    } catch {
      return []
    }
  })
  return { ...last, earlier }
}

/** Text on its own is stored as a string. */
function toSentMessage({ id, parts, metadata, data = [] }: v.InferOutput<MessageSchema>): SentMessage {
  const kept = parts.filter((part) => part.type !== 'text' || part.text !== '')
  const [first] = kept
  if (!first) throw malformed('The user message is empty.')
  const content = kept.length === 1 && first.type === 'text' ? first.text : kept
  return { id, content, ...(metadata != null && { metadata }), ...(data.length > 0 && { data: data.map(checkData) }) }
}

function checkData(part: DataPart): DataPart {
  if (isWritten(part)) throw malformed(`The id of a data part must not begin with "${writtenPrefix}".`)
  try {
    return dataPart(part)
  } catch (error) {
    throw malformed((error as Error).message)
  }
}

/** The item to store for a message. */
export function toItem({ content, metadata, data }: SentMessage): MessageItem {
  return { ...user(content), ...(metadata !== undefined && { metadata }), ...(data && { data }) }
}

/** A message with the parts that `onMessage` wrote for its answer. */
export function withWritten(message: MessageItem, written: DataPart[]): MessageItem {
  if (written.length === 0) return message
  const marked = written.map((part) => ({ ...part, id: writtenPrefix + part.id }))
  return { ...message, data: [...(message.data ?? []), ...marked] }
}

/** The parts that `onMessage` wrote for the answer to an input. */
export function writtenParts(input: readonly Item[]): Required<DataPart>[] {
  const parts = input.flatMap((item) => (item.type === 'message' && item.data) || []).filter(isWritten)
  return parts.map((part) => ({ ...part, id: String(part.id).slice(writtenPrefix.length) }))
}

function isWritten({ id }: DataPart): boolean {
  return id?.startsWith(writtenPrefix) ?? false
}

/** The messages of an input, without system messages. The user's last one has the input's id. */
export function shownMessages(id: string, input: readonly Item[], createdAt?: number): ShownMessage[] {
  const messages = input.filter(isShownMessage)
  const own = messages.findLastIndex(({ role }) => role === 'user')
  return messages.map((message, index) => ({
    ...message,
    id: index === own ? id : `${id}:input:${index}`,
    data: message.data?.filter((part) => !isWritten(part)),
    createdAt,
  }))
}

/** A message's `metadata` as a client gets it. Metadata that is no object has no room for the time. */
export function metadataOf({ metadata = {}, createdAt }: Pick<ShownMessage, 'metadata' | 'createdAt'>): unknown {
  return typeof metadata === 'object' && !Array.isArray(metadata) ? { createdAt, ...metadata } : metadata
}

/** Whether a client is shown this item of an input. */
export function isShownMessage(item: Item): item is MessageItem {
  return item.type === 'message' && item.role !== 'system'
}

/** Whether an item is one of the user's messages. */
export function isUserMessage(item: Item | undefined): item is MessageItem {
  return item?.type === 'message' && item.role === 'user'
}

/** Where a message is among the items that hooks have made of it. They may have changed it, or added others. */
export function indexOfSent({ content }: Pick<MessageItem, 'content'>, items: Item[]): number {
  const unchanged = items.findLastIndex((item) => isUserMessage(item) && isSameContent(item.content, content))
  return unchanged === -1 ? items.findLastIndex(isUserMessage) : unchanged
}

/** Whether `shownMessages` made this id up, for a message that the app gave to a turn together with a later one. */
export function isMadeUpId(id: string): boolean {
  return /:input:\d+$/.test(id)
}

/** What a message says, without its files. */
export function textOf(content: MessageItem['content']): string {
  return typeof content === 'string'
    ? content
    : content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n')
}

/** Whether two messages have the same texts and files. A trip through a client may change their other fields. */
export function isSameContent(a: MessageItem['content'], b: MessageItem['content']): boolean {
  return essenceOf(a) === essenceOf(b)
}

function essenceOf(content: MessageItem['content']): string {
  const parts: Part[] = typeof content === 'string' ? [{ type: 'text', text: content }] : content
  return JSON.stringify(parts.map((part) => (part.type === 'text' ? part.text : part.url)).filter(Boolean))
}
