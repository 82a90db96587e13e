import { content, isContent, type MessageItem, type Part, type ToolResultItem } from 'pawl'

/** An image or a file. */
export type Media = Exclude<Part, { type: 'text' }>

/** An item whose text may be shortened for the model. */
export type Readable = MessageItem | ToolResultItem

function partsOf(item: Readable): Part[] {
  const value = item.type === 'message' ? item.content : item.ok ? item.output : item.error
  if (item.type === 'message' && Array.isArray(value)) return value
  if (isContent(value)) return value.parts
  return [{ type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value ?? null) }]
}

/** What the model reads in an item: its text, its error or its JSON, and apart from that its images and files. */
export function contentsOf(item: Readable): { text: string; media: Media[] } {
  const parts = partsOf(item)
  return {
    text: parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n'),
    media: parts.filter((part) => part.type !== 'text'),
  }
}

/** A copy of an item with other contents. */
export function withContents(item: Readable, text: string, media: Media[]): Readable {
  const parts: Part[] | undefined = media.length > 0 ? [{ type: 'text', text }, ...media] : undefined
  if (item.type === 'message') return { ...item, content: parts ?? text }
  return item.ok ? { ...item, output: parts ? content(parts) : text } : { ...item, error: text }
}
