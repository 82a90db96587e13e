import type { Item, MessageItem, Part, ToolDefinition, ToolResultItem } from 'pawl'
import { replayedCall } from '../wire/calls.ts'
import { isCommonImage, isImage, mediaNote, readMedia, type Media } from '../wire/media.ts'
import { digest, wireId } from '../wire/digest.ts'
import { isFailure, ownData, resultParts, resultText, textOf } from '../wire/items.ts'
import type { Payload } from '../wire/json.ts'

const callId = /^[\w-]{1,64}$/

/** An image or a file as the API takes it, if it does. */
export function mediaBlock(part: Media, maxImageSize: number): Payload | undefined {
  const { mediaType: media_type, base64: data, text } = readMedia(part)
  const title = part.filename
  if (text) return { type: 'document', source: { type: 'text', media_type: 'text/plain', data: text }, title }
  const source = data === undefined ? { type: 'url', url: part.url } : { type: 'base64', media_type, data }
  if (media_type === undefined) return { type: isImage(part) ? 'image' : 'document', source }
  if (media_type === 'application/pdf') return { type: 'document', source, title }
  return isCommonImage(media_type) && (data?.length ?? 0) <= maxImageSize ? { type: 'image', source } : undefined
}

/** A blank text block is a 400. */
export function textBlocks(text: string): Payload[] {
  return text.trim() ? [{ type: 'text', text }] : []
}

function partBlocks(part: Part, maxImageSize: number): Payload[] {
  if (part.type === 'text') return textBlocks(part.text)
  const block = mediaBlock(part, maxImageSize)
  return block ? [block] : textBlocks(mediaNote(part))
}

function messageBlocks({ role, content }: MessageItem, data: Payload, maxImageSize: number): Payload[] {
  if (role === 'user' && typeof content !== 'string') return content.flatMap((part) => partBlocks(part, maxImageSize))
  const text = textOf(content)
  // The blocks that a message was joined from go back as they came, unless a plugin has since changed its text.
  if (data.blocks && data.joined === digest(data.written ?? text))
    return data.blocks.filter((block: Payload) => block.text?.trim() !== '')
  return textBlocks(data.written ?? text)
}

/** The content blocks that stand for an item. Another provider's reasoning and hosted blocks have none. */
export function blocksOf(item: Item, source: string, maxImageSize: number): Payload[] {
  const data = ownData(item, source)
  switch (item.type) {
    case 'message':
      return messageBlocks(item, data, maxImageSize)
    case 'tool_call': {
      const { name, arguments: input } = replayedCall(item, source)
      return [{ type: 'tool_use', id: wireId(item.id, callId), name, input: JSON.parse(input), ...data.fields }]
    }
    case 'tool_result': {
      const text = item.ok ? resultText(item) : item.error || item.code
      const blocks = resultParts(item)?.flatMap((part) => partBlocks(part, maxImageSize))
      const content = blocks?.length ? blocks : text.trim() ? text : undefined
      return [
        {
          type: 'tool_result',
          tool_use_id: wireId(item.toolCallId, callId),
          content,
          is_error: isFailure(item) || undefined,
        },
      ]
    }
    default:
      return data.block ? [data.block] : []
  }
}

/** A result that loads deferred tools. Any text beside the references is a 400. */
export function referenceBlock({ toolCallId }: ToolResultItem, tools: readonly ToolDefinition[]): Payload {
  const content = tools.map((tool) => ({ type: 'tool_reference', tool_name: tool.function.name }))
  return { type: 'tool_result', tool_use_id: wireId(toolCallId, callId), content }
}
