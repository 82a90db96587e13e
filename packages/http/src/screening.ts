import { isContent, send, user, type Item, type MessageItem } from 'pawl'
import type { Exchange } from './exchanges.ts'
import type { Identity } from './identity.ts'
import type { ThreadRecord } from './record.ts'
import { indexOfSent, isSameContent, isUserMessage, textOf, toItem, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

type Content = MessageItem['content']

/** A hook's refusal, with the text for the sender. */
export interface Blocked {
  blocked: string
}

/** Ends a `send` between its hooks and the store. */
const enough = Symbol('enough')

/** What the `transformInput` hooks of the agent in charge make of a user's message. It stores nothing. */
async function screenedMessages(
  item: MessageItem,
  { agent, reader }: Visit,
  identity: Identity,
): Promise<MessageItem[] | Blocked> {
  let messages: MessageItem[] = []
  async function keep(items: Item[]): Promise<never> {
    messages = items.filter(isUserMessage)
    throw enough
  }
  try {
    const { blocked = '' } = await send(reader.found, item, { agent, ...identity, '~admit': keep })
    return { blocked }
  } catch (error) {
    if (error === enough) return messages
    throw error
  }
}

/** A user's message as the hooks leave it, without any that they add. */
export async function screened(item: MessageItem, visit: Visit, identity: Identity): Promise<MessageItem | Blocked> {
  const messages = await screenedMessages(item, visit, identity)
  return 'blocked' in messages ? messages : (messages[indexOfSent(item, messages)] ?? user(''))
}

/**
 * What the hooks make of a value from a page that is no message. They get it as a data part of the user's last message,
 * so that a check of the topic has something to go by, and a hook that adds to messages leaves it alone.
 */
export async function screenedValue<Value>(
  value: Value,
  visit: Visit,
  identity: Identity,
  history?: readonly Item[],
): Promise<{ value: Value } | Blocked> {
  const question = (history ?? (await lastQuestions(visit))).findLast(isUserMessage)
  const text = textOf(question?.content ?? '')
  const messages = await screenedMessages({ ...user(text), data: [{ name: 'page', data: value }] }, visit, identity)
  if ('blocked' in messages) return messages
  const part = messages.flatMap(({ data = [] }) => data).find(({ name }) => name === 'page')
  if (part) return { value: part.data as Value }

  // A hook has made the message anew, without the part. As text, the value can still be cleared, though not changed.
  const strings = stringsIn(value).join('\n').trim()
  if (strings === '') return { value }
  const asText = await screenedMessages(user(`${text}\n${strings}`), visit, identity)
  if ('blocked' in asText) return asText
  const isCleared = asText.some(({ content }) => textOf(content).includes(strings))
  return isCleared ? { value } : { blocked: 'A check of the input would change this, so it was not taken.' }
}

/** The strings among a JSON value's contents. */
export function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value]
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(stringsIn) : []
}

/** The messages of the last exchange that has any. One that the outcome of a background call began has none. */
async function lastQuestions({ reader }: Visit): Promise<MessageItem[]> {
  const lastIn = ({ exchanges }: ThreadRecord): Exchange | undefined =>
    exchanges.findLast(({ messages }) => messages.length > 0)
  return lastIn(await reader.find(lastIn))?.messages ?? []
}

/** Like `screenedValue`, for a tool's output. Of one with files, the hooks get only the texts and the files' names, as in a message. */
export async function screenedOutput(
  output: unknown,
  visit: Visit,
  identity: Identity,
): Promise<{ value: unknown } | Blocked> {
  if (!isContent(output)) return screenedValue(output, visit, identity)
  const words = output.parts.map((part) => (part.type === 'text' ? { text: part.text } : { filename: part.filename }))
  const checked = await screenedValue(words, visit, identity)
  if ('blocked' in checked) return checked
  return { value: { ...output, parts: output.parts.map((part, at) => ({ ...part, ...checked.value[at] })) } }
}

/**
 * Whether a message that differs from the stored one has been edited. It may instead be a repeat of one that a hook
 * changed, whose original is not kept. If in doubt it is a repeat, because an edit may call a tool again.
 */
export async function isEdited(sent: SentMessage, stored: Content, visit: Visit, identity: Identity): Promise<boolean> {
  async function screen(): Promise<Content | undefined> {
    const messages = await screenedMessages(toItem(sent), visit, identity)
    // The last of them is the one that is stored under the message's id.
    return 'blocked' in messages ? undefined : (messages.at(-1)?.content ?? '')
  }

  const now = await screen()
  if (now === undefined || isSameContent(now, sent.content)) return true
  if (isSameContent(now, stored)) return false
  // A hook that adds the time, or asks a model, gives another result each time.
  return !textOf(stored).includes(textOf(sent.content)) && isSameContent(now, (await screen()) ?? '')
}
