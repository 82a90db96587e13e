import { isContent, send, user, type Item, type MessageItem } from 'pawl'
import type { Exchange } from './exchanges.ts'
import type { Identity } from './identity.ts'
import { limitRate } from './on-message.ts'
import type { ThreadRecord } from './record.ts'
import { isSameContent, isUserMessage, textOf, toItem, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

type Content = MessageItem['content']

/** A hook's refusal, with the text for the sender. */
export interface Blocked {
  blocked: string
}

/** Ends a `send` between its hooks and the store. */
const enough = Symbol('enough')

/** What the `transformInput` hooks of the agent in charge make of a user's message. It stores nothing. */
export async function screened(
  item: MessageItem,
  { agent, reader }: Visit,
  identity: Identity,
): Promise<MessageItem | Blocked> {
  let message = user('')
  async function keep(items: Item[]): Promise<never> {
    message = items.findLast(isUserMessage) ?? message
    throw enough
  }
  try {
    const { blocked = '' } = await send(reader.found, item, { agent, ...identity, '~admit': keep })
    return { blocked }
  } catch (error) {
    if (error === enough) return message
    throw error
  }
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
  const item = { ...user(textOf(question?.content ?? '')), data: [{ name: 'page', data: value }] }
  const message = await screened(item, visit, identity)
  if ('blocked' in message) return message
  const part = message.data?.find(({ name }) => name === 'page')
  return { value: part ? (part.data as Value) : value }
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
    const message = await screened(toItem(sent), visit, identity)
    return 'blocked' in message ? undefined : message.content
  }

  await limitRate(sent.id, visit)
  const now = await screen()
  if (now === undefined || isSameContent(now, sent.content)) return true
  if (isSameContent(now, stored)) return false
  // A hook that adds the time, or asks a model, gives another result each time.
  return !textOf(stored).includes(textOf(sent.content)) && isSameContent(now, (await screen()) ?? '')
}
