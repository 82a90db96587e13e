import { isContent, type Item, type Part, type RunnerContext, type RunnerResult } from 'pawl'
import { finishReason } from './attributes.ts'

interface Message {
  role: string
  parts: object[]
}

/** What a model was sent, in the conventions' message format. */
export function requestContent({ instructions, items, tools }: RunnerContext): Record<string, unknown> {
  return {
    'gen_ai.system_instructions': instructions ? [{ type: 'text', content: instructions }] : undefined,
    'gen_ai.input.messages': toMessages(items),
    'gen_ai.tool.definitions':
      tools.length > 0 ? tools.map((tool) => ({ type: tool.type, ...tool.function })) : undefined,
  }
}

/** What a model answered, in the conventions' message format. */
export function responseContent(result: RunnerResult): Record<string, unknown> {
  const message = { role: 'assistant', parts: result.items.flatMap(partsOf), finish_reason: finishReason(result) }
  return { 'gen_ai.output.messages': [message] }
}

function toMessages(items: readonly Item[]): Message[] {
  const messages: Message[] = []
  for (const item of items) {
    const role = item.type === 'message' ? item.role : item.type === 'tool_result' ? 'tool' : 'assistant'
    const last = messages.at(-1)
    // One response is several items.
    if (role === 'assistant' && last?.role === role) last.parts.push(...partsOf(item))
    else messages.push({ role, parts: partsOf(item) })
  }
  return messages
}

function partsOf(item: Item): object[] {
  switch (item.type) {
    case 'message':
      return typeof item.content === 'string' ? [{ type: 'text', content: item.content }] : item.content.map(toPart)
    case 'reasoning':
      return [{ type: 'reasoning', content: item.text }]
    case 'tool_call':
      return [{ type: 'tool_call', id: item.id, name: item.name, arguments: parseArguments(item.arguments) }]
    case 'tool_result':
      return [{ type: 'tool_call_response', id: item.toolCallId, response: item.error ?? shownOutput(item.output) }]
    case 'opaque':
      return []
  }
}

/** A tool's output, with any media as parts. */
export function shownOutput(output: unknown): unknown {
  return isContent(output) ? output.parts.map(toPart) : output
}

function toPart(part: Part): object {
  if (part.type === 'text') return { type: 'text', content: part.text }
  const media = { modality: part.type === 'image' ? 'image' : 'document', mime_type: part.mediaType }
  // Inline bytes would be exported again with every later model call.
  return /^data:/i.test(part.url) ? { type: 'blob', ...media, content: '' } : { type: 'uri', ...media, uri: part.url }
}

function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return text
  }
}

/** The JSON of an attribute's value. */
export function toText(value: unknown): string {
  try {
    return JSON.stringify(value)
  } catch (error) {
    // A model can write arguments that nest too deeply, and tracing must not end the turn.
    return JSON.stringify(`Not recorded: ${error}`)
  }
}
