import type { Update } from '../narrator.ts'
import { isWithinDepth } from '../nesting.ts'
import type { Setting } from '../protocol.ts'
import { messagesOf } from './messages.ts'
import type { HeldMessage } from './request.ts'

/**
 * The messages that a client should hold once it has been told `updates` of the current turn. The client deletes any
 * that a snapshot lacks, which is the protocol's only way to take text back.
 */
export async function snapshotOf(setting: Setting, updates: Update[], held: HeldMessage[]): Promise<HeldMessage[]> {
  const { transcripts, queued, before } = await setting.history()
  const told = transcripts.map((each) => (each.exchange.messageId === setting.messageId ? { ...each, updates } : each))
  const messages = messagesOf({ transcripts: told, queued })
  if (before === undefined) return messages

  // What the client holds from before this page is given back to it, or it would lose that too.
  const ids = new Set<unknown>(messages.map(({ id }) => id))
  const overlap = held.findIndex(({ id }) => ids.has(id))
  return [...held.slice(0, Math.max(overlap, 0)).filter((message) => isWithinDepth(message)), ...messages]
}

/** A client keeps its reasoning when a snapshot has none at all. An empty message in place of each takes it back. */
export function withReasoningCleared(messages: HeldMessage[], ids: string[]): HeldMessage[] {
  if (messages.some(({ role }) => role === 'reasoning')) return messages
  return [...messages, ...ids.map((id) => ({ id, role: 'reasoning', content: '' }))]
}
