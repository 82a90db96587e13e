import { memoryThread, readThread, send, type MessageItem } from 'pawl'
import type { Identity } from './identity.ts'
import { isSameContent, toItem, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

type Content = MessageItem['content']

/** What the agent's `transformInput` hooks make of a user's message, or nothing if they block it. It stores nothing. */
export async function screened(
  item: MessageItem,
  { agent, thread }: Visit,
  identity: Identity,
): Promise<Content | undefined> {
  const scratch = { ...memoryThread(), id: thread.id }
  await send(scratch, item, { agent, ...identity })
  const input = (await readThread(scratch)).inbox.flatMap((sent) => sent.input)
  return input.findLast((each): each is MessageItem => Object(each).role === 'user')?.content
}

/**
 * Whether a message that differs from the stored one has been edited. It may instead be a repeat of one that a hook
 * changed, whose original is not kept. If in doubt it is a repeat, because an edit may call a tool again.
 */
export async function isEdited(sent: SentMessage, stored: Content, visit: Visit, identity: Identity): Promise<boolean> {
  const screen = (): Promise<Content | undefined> => screened(toItem(sent), visit, identity)
  const now = await screen()
  if (now === undefined || isSameContent(now, sent.content)) return true
  if (isSameContent(now, stored)) return false
  // A hook that adds the time, or asks a model, gives another result each time.
  return !textOf(stored).includes(textOf(sent.content)) && isSameContent(now, (await screen()) ?? '')
}

function textOf(content: Content): string {
  return typeof content === 'string' ? content : content.map((part) => (part.type === 'text' ? part.text : '')).join('')
}
