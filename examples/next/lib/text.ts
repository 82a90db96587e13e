import type { MessageItem } from 'pawl'

/** What a message says, without its files. */
export function textOf(content: MessageItem['content']): string {
  return typeof content === 'string' ? content : content.map((part) => (part.type === 'text' ? part.text : '')).join('')
}
