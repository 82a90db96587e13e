import type { MessageItem, Part, TurnView } from 'pawl'
import * as v from 'valibot'
import { malformed } from './failures.ts'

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

/** The content of a user message with these parts. Text on its own is stored as a string. */
export function toContent(parts: Part[]): MessageItem['content'] {
  const kept = parts.filter((part) => part.type !== 'text' || part.text !== '')
  const [first] = kept
  if (!first) throw malformed('The user message is empty.')
  return kept.length === 1 && first.type === 'text' ? first.text : kept
}

/** The messages that began a turn, without system messages. The user's last one has the turn's id. */
export function inputMessages({ turnId, input }: TurnView): (MessageItem & { id: string })[] {
  const messages = input.filter((item) => item.type === 'message').filter(({ role }) => role !== 'system')
  const own = messages.findLastIndex(({ role }) => role === 'user')
  return messages.map((message, index) => ({ ...message, id: index === own ? turnId : `${turnId}:input:${index}` }))
}
