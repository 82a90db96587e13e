import type { Item, Part } from 'pawl'
import {
  importMessages,
  inlinePart,
  listOf,
  mediaPart,
  outputOf,
  partsOf,
  requireAny,
  roleOf,
  sourcesOf,
  text,
  textPart,
  type Conversation,
  type Stored,
} from './conversation.ts'
import type { StoredMessages } from './file.ts'

/** The items for `record()` of a conversation in the form of Anthropic's Messages API, with its `system` if it is given whole. */
export function fromAnthropic(messages: StoredMessages): Item[] {
  return importMessages('fromAnthropic()', messages, readMessage)
}

function readMessage(message: Stored, conversation: Conversation): void {
  const role = roleOf(message)
  requireAny(message, 'content')
  const parts: Part[] = []
  const citations: Stored[] = []
  const sayPartsSoFar = (): void => conversation.say(role, parts.splice(0), { sources: sourcesOf(citations.splice(0)) })

  for (const block of partsOf('Its content', message.content)) {
    const known = knownParts(block, conversation)
    if (known) {
      parts.push(...known)
      if (block.type === 'text') citations.push(...listOf('Its citations', block.citations))
    } else if (block.type === 'tool_result') readResult(block, conversation)
    else if (role !== 'assistant') parts.push(conversation.leaveOut(block))
    else {
      sayPartsSoFar()
      if (block.type === 'tool_use') conversation.call(block.id, block.name, block.input)
      else if (block.type === 'thinking') conversation.think(text('Its thinking', block.thinking))
      else conversation.keep(block)
    }
  }
  sayPartsSoFar()
}

function readResult({ tool_use_id: id, content, is_error: isError }: Stored, conversation: Conversation): void {
  const output = outputOf(content ?? '', (block) => knownParts(block, conversation))
  const error = typeof output === 'string' ? output || 'The tool failed.' : JSON.stringify(output)
  conversation.answer(id, isError ? { ok: false, code: 'failed', error } : { ok: true, output })
}

/** A file that is given by its id is not known, as only its provider's account can read it. */
function knownParts(block: Stored, conversation: Conversation): Part[] | undefined {
  const { type, source, title } = block
  if (type === 'text') return [textPart(block.text)]
  if (type !== 'image' && type !== 'document') return undefined
  switch (source?.type) {
    case 'base64':
      return [inlinePart(source.data, text("A file's media_type", source.media_type), title)]
    case 'url':
      return [
        type === 'image'
          ? { type, url: text("An image's URL", source.url) }
          : mediaPart(source.url, 'application/pdf', title),
      ]
    case 'text':
      return [textPart(source.data)]
    case 'content':
      return partsOf("A document's content", source.content).flatMap(
        (each) => knownParts(each, conversation) ?? conversation.leaveOut(each),
      )
    default:
      return undefined
  }
}
