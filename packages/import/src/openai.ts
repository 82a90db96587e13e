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

/** The items for `record()` of a conversation in OpenAI's form: Chat Completions' messages, or the Responses API's items. */
export function fromOpenAI(messages: StoredMessages): Item[] {
  return importMessages('fromOpenAI()', messages, (message, conversation) => {
    const { role, type } = message
    if (role === 'tool' || role === 'function') {
      const output = outputOf(message.content, knownPart)
      conversation.answer(message.tool_call_id, { ok: true, output }, message.name ?? message.tool_name)
    } else if (role || !type) readMessage(message, conversation)
    else readResponsesItem(message, conversation)
  })
}

function readMessage(message: Stored, conversation: Conversation): void {
  const role = roleOf(message)
  requireAny(message, 'content', 'tool_calls', 'function_call', 'refusal', 'audio', 'reasoning_content', 'reasoning')
  const parts = [
    ...partsOf('Its content', message.content ?? message.refusal ?? message.audio?.transcript),
    ...listOf('Its images', message.images),
  ]
  const thought = message.reasoning_content ?? message.reasoning ?? message.thinking
  if (typeof thought === 'string') conversation.think(thought)
  const annotations = [message, ...parts].flatMap((each) => listOf('Its annotations', each.annotations))
  const sources = sourcesOf(annotations.map((each) => each.url_citation ?? each))
  const said = parts.flatMap((part) => {
    const known = knownPart(part)
    if (known || role !== 'assistant') return known ?? conversation.leaveOut(part)
    conversation.keep(part)
    return []
  })
  conversation.say(role, said, { sources, metadata: said.length > 0 ? message.metadata : undefined })
  for (const { id, function: called, custom } of listOf('Its tool_calls', message.tool_calls)) {
    conversation.call(id, (called ?? custom)?.name, custom ? { input: custom.input } : called?.arguments)
  }
  const { function_call: call } = message
  if (call) conversation.call(undefined, call.name, call.arguments)
}

function readResponsesItem(item: Stored, conversation: Conversation): void {
  // OpenAI's Agents SDK stores the same items, with some other names.
  const id = item.call_id ?? item.callId
  switch (item.type) {
    case 'function_call':
      return conversation.call(id, item.name, item.arguments)
    case 'custom_tool_call':
      return conversation.call(id, item.name, { input: item.input })
    case 'function_call_output':
    case 'custom_tool_call_output':
      return conversation.answer(id, { ok: true, output: outputOf(item.output, knownPart) })
    case 'function_call_result':
      return conversation.answer(id, { ok: true, output: outputOf(partsOf('Its output', item.output), knownPart) })
    case 'image_generation_call':
      if (!item.result) return conversation.keep(item)
      return conversation.say('assistant', [inlinePart(item.result, `image/${item.output_format ?? 'png'}`)])
    case 'reasoning': {
      const paragraphs = [...partsOf('Its summary', item.summary), ...partsOf('Its content', item.content)]
      return conversation.think(paragraphs.map((part) => text("A part's text", part.text)).join('\n\n'))
    }
    default:
      return conversation.keep(item)
  }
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
      const isPdf = !filename || /\.pdf$/i.test(filename)
      if (data) return inlinePart(data, isPdf ? 'application/pdf' : 'application/octet-stream', filename)
      return url ? mediaPart(url, undefined, filename) : undefined
    }
    default:
      return undefined
  }
}
