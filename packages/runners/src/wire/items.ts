import { isContent, type Item, type MessageItem, type Part, type ToolResultItem } from 'pawl'
import { tooLarge } from '../runner-kit/failures.ts'
import { scanOf } from './json-scan.ts'
import { isPayload, wireJson, type Payload } from './json.ts'

/** An image or a file. */
export type Media = Exclude<Part, { type: 'text' }>

/** Whether the model produced an item. */
export function isFromModel(item: Item): boolean {
  return item.type === 'message' ? item.role === 'assistant' : item.type !== 'tool_result'
}

/** What `source` stored on an item. Another source's data is not for it to see. */
export function ownData(item: Item | undefined, source: string): Payload {
  return item?.provider?.source === source && isPayload(item.provider.data) ? item.provider.data : {}
}

/** Deeper data could overflow the stack of whatever stores the thread. */
const maxDataDepth = 256

/** Adds to what `source` stores on an item that it is still making. Undefined fields are left out. */
export function keep(item: Item | undefined, source: string, fields: Payload): void {
  for (const [key, value] of Object.entries(fields)) {
    if (!item || value === undefined) continue
    if (typeof value === 'object' && scanOf(JSON.stringify(value)).deepest > maxDataDepth) {
      throw tooLarge(`An item is nested more than ${maxDataDepth} deep`)
    }
    item.provider = { source, data: { ...ownData(item, source), [key]: value } }
  }
}

/** The text of a message's content, without its media. */
export function textOf(content: MessageItem['content']): string {
  return typeof content === 'string'
    ? content
    : content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n')
}

/** A result's parts, if its output came from `content()`. */
export function resultParts({ output }: ToolResultItem): Part[] | undefined {
  return isContent(output) && output.parts.length > 0 ? output.parts : undefined
}

/** A result as text for the model: its error, its string, its JSON, or the text parts of its `content()`. */
export function resultText({ ok, error, output }: ToolResultItem): string {
  if (!ok) return `Error: ${error}`
  if (typeof output === 'string') return output
  return isContent(output) ? textOf(output.parts) : wireJson(output)
}

/** Whether a part is an image, whichever type it was given. */
export function isImage({ type, mediaType, url }: Media): boolean {
  return type === 'image' || /^(data:)?image\//.test(mediaType ?? url)
}

/** Stands in for media that an API has no form for. Refusing it would block its thread for good. */
export function mediaNote({ url, filename = 'A file' }: Media): string {
  return `[${filename} could not be attached${url.startsWith('data:') ? '' : `. It is at ${url}`}]`
}
