import { isContent, type Item, type MessageItem, type Part, type Source, type ToolResultItem } from 'pawl'
import { tooLarge } from './failures.ts'
import { scanOf } from './json-scan.ts'
import { asText, isPayload, wireJson, type Payload } from './json.ts'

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

/** Whether a message has nothing for a model, as when it holds only data for a page. */
export function isBlank(content: MessageItem['content']): boolean {
  return typeof content === 'string'
    ? !content.trim()
    : content.every((part) => part.type === 'text' && !part.text.trim())
}

/** Stands in for a blank message. Many servers refuse one, and others a history whose roles do not alternate. */
export const noText = '(no text)'

/** A result's parts, if its output came from `content()`. */
export function resultParts({ output }: ToolResultItem): Part[] | undefined {
  return isContent(output) && output.parts.length > 0 ? output.parts : undefined
}

/** Whether a result reports a failure. A call that goes on in the background has not failed. */
export function isFailure({ ok, code }: ToolResultItem): boolean {
  return !ok && code !== 'pending'
}

/** A result as text for the model: its error, its string, its JSON, or the text parts of its `content()`. */
export function resultText(result: ToolResultItem): string {
  const { ok, error, output } = result
  if (!ok) return isFailure(result) ? `Error: ${error}` : error
  if (typeof output === 'string') return output
  return isContent(output) ? textOf(output.parts) : wireJson(output)
}

/** The parts of a message or a result, if it has any. */
export function partsOf(item: Item): Part[] | undefined {
  if (item.type === 'tool_result') return resultParts(item)
  return item.type === 'message' && typeof item.content !== 'string' ? item.content : undefined
}

/** Apps show sources as links, so one that would run code in the page is left out. */
function isLink(url: unknown): boolean {
  return asText(url) !== '' && !/^(javascript|vbscript|data):/i.test(asText(url).replace(/[^!-~]/g, ''))
}

/** Gives the last message among new `items` the sources among a provider's `citations`, each once. */
export function cite(items: Item[], citations: Payload[]): void {
  const message = citations.length > 0 && items.findLast((item) => item.type === 'message')
  if (!message) return
  const known = new Map<string, Source>()
  for (const { url, title, fileId, filename } of [...(message.sources ?? []), ...citations] as Payload[]) {
    const fields = Object.entries({ url: isLink(url) && url, title, fileId, filename }).filter(([, text]) =>
      asText(text),
    )
    const source: Source = Object.fromEntries(fields)
    const key = source.url ?? source.fileId ?? source.filename
    if (key && !known.get(key)?.title) known.set(key, source)
  }
  if (known.size > 0) message.sources = [...known.values()]
}

/** The container in which `source` last ran hosted code. It holds that code's files, and any program that waits. */
export function lastContainer(items: readonly Item[], source: string): string | undefined {
  return ownData(
    items.findLast((item) => ownData(item, source).container),
    source,
  ).container
}
