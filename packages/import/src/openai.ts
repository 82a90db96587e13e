import type { Item, Part } from 'pawl'
import {
  importMessages,
  inlinePart,
  listOf,
  mediaPart,
  outputOf,
  partsOf,
  roleOf,
  sourcesOf,
  text,
  textPart,
  type Conversation,
  type Stored,
  type StoredMessages,
} from './conversation.ts'

/** The items for `record()` of a conversation in OpenAI's form: Chat Completions' messages, or the Responses API's items. */
export function fromOpenAI(messages: StoredMessages): Item[] {
  return importMessages('fromOpenAI()', messages, (message, conversation) => {
    const { role, type } = message
    // The oldest form of a call has no id, so its function's name stands for one.
    if (role === 'tool' || role === 'function')
      readResult(message.tool_call_id ?? message.name, message.content, conversation)
    else if (role || !type) readMessage(message, conversation)
    else readResponsesItem(message, conversation)
  })
}

function readMessage(message: Stored, conversation: Conversation): void {
  const role = roleOf(message)
  const parts = partsOf('Its content', message.content ?? message.refusal ?? message.audio?.transcript)
  const thought = message.reasoning_content ?? message.reasoning
  if (typeof thought === 'string') conversation.think(thought)
  const annotations = [message, ...parts].flatMap((each) => listOf('Its annotations', each.annotations))
  const sources = sourcesOf(annotations.map((each) => each.url_citation ?? each))
  const said = parts.flatMap((part) => {
    const known = knownPart(part)
    if (known || role !== 'assistant') return known ?? conversation.leaveOut(part)
    conversation.keep(part)
    return []
  })
  conversation.say(role, said, { sources })
  for (const { id, function: called, custom } of listOf('Its tool_calls', message.tool_calls)) {
    conversation.call(id, (called ?? custom)?.name, custom ? { input: custom.input } : called?.arguments)
  }
  const { function_call: call } = message
  if (call) conversation.call(call.name, call.name, call.arguments)
}

function readResponsesItem(item: Stored, conversation: Conversation): void {
  switch (item.type) {
    case 'function_call':
      return conversation.call(item.call_id, item.name, item.arguments)
    case 'custom_tool_call':
      return conversation.call(item.call_id, item.name, { input: item.input })
    case 'function_call_output':
    case 'custom_tool_call_output':
      return readResult(item.call_id, item.output, conversation)
    case 'reasoning': {
      const paragraphs = [...partsOf('Its summary', item.summary), ...partsOf('Its content', item.content)]
      return conversation.think(paragraphs.map((part) => text("A part's text", part.text)).join('\n\n'))
    }
    default:
      return conversation.keep(item)
  }
}

/** Apps often store what their tool returned, and not the text that the API takes. That is kept as it is. */
function readResult(id: unknown, output: unknown, conversation: Conversation): void {
  const parts = Array.isArray(output) ? output.map((part) => knownPart(Object(part))) : []
  const isParts = parts.length > 0 && parts.every(Boolean)
  conversation.answer(id, { ok: true, output: isParts ? outputOf(parts as Part[]) : (output ?? null) })
}

/** A file that is given by its id is not known, as only its provider's account can read it. */
function knownPart(part: Stored): Part | undefined {
  switch (part.type) {
    case 'text':
    case 'input_text':
    case 'output_text':
      return textPart(part.text?.value ?? part.text)
    case 'refusal':
      return textPart(part.refusal)
    case 'image_url':
    case 'input_image':
      return part.image_url
        ? { type: 'image', url: text("An image's URL", part.image_url.url ?? part.image_url) }
        : undefined
    case 'input_audio':
      return inlinePart(part.input_audio?.data, part.input_audio?.format === 'mp3' ? 'audio/mpeg' : 'audio/wav')
    case 'file':
    case 'input_file': {
      const { file_data: data, file_url: url, filename } = part.file ?? part
      if (data) return inlinePart(data, 'application/pdf', filename)
      return url ? mediaPart(url, undefined, filename) : undefined
    }
    default:
      return undefined
  }
}
