import { isContent, type Item, type ToolResultItem } from 'pawl'
import { ownData, replayedCall, replayedInput, resultText } from 'pawl/runner-kit'
import { isBeforeGemini3 } from './models.ts'
import { toParts, type GeminiPart } from './parts.ts'
import { wireName } from './tools.ts'

/** One turn of a conversation, as Gemini takes it. */
export interface Content {
  role: 'user' | 'model'
  parts: GeminiPart[]
}

/** What the runner stores on an item, to send back. */
export interface Kept {
  /** Gemini's own id for a call. Older models give none, and Vertex AI refuses ids that it did not give. */
  id?: string
  signature?: string
  /** Signatures that came after the item's first, usually on an empty text part at the end of the stream. */
  laterSignatures?: string[]
  /** The part of a hosted tool. */
  part?: GeminiPart
  /** A typed answer as the model wrote it, which `responseBuilder` keeps. */
  written?: string
}

/** Gemini 3 refuses a step whose first call has no signature. Google documents this value for calls by other models. */
const standInSignature = 'skip_thought_signature_validator'

/** The kinds of media that Gemini 3 takes inside a function's response. */
const resultMediaTypes = /^(image\/(png|jpeg|webp)|application\/pdf)$/

/** Converts a history into turns that begin and end with the user's, as Gemini demands. */
export function toContents(items: readonly Item[], model: string, source: string): Content[] {
  const isOlder = isBeforeGemini3(model)
  const contents: Content[] = []
  const calls = new Map<string, GeminiPart['functionCall']>()
  /** The turn that holds the results of the latest calls. Gemini wants it next to them, and nothing else in it. */
  let results: Content | undefined

  function add(role: Content['role'], parts: GeminiPart[]): void {
    if (parts.length === 0) return
    const last = contents.at(-1)
    if (last?.role === role && last !== results) last.parts.push(...parts)
    else contents.push({ role, parts })
    if (role === 'model') results = undefined
  }

  function addResult(result: ToolResultItem): void {
    const { id, name = wireName(result.toolName) } = calls.get(result.toolCallId) ?? {}
    const media = isContent(result.output) ? toParts(result.output.parts.filter(({ type }) => type !== 'text')) : []
    const inside = media.filter(({ inlineData }) => !isOlder && resultMediaTypes.test(inlineData?.mimeType ?? ''))
    const outside = media.filter((part) => !inside.includes(part))

    if (!results) contents.push((results = { role: 'user', parts: [] }))
    const parts = inside.length > 0 ? inside : undefined
    results.parts.push({ functionResponse: { id, name, response: responseOf(result), parts } })
    if (outside.length > 0) add('user', [{ text: `The result of ${name} came with this:` }, ...outside])
  }

  for (const item of items) {
    if (item.type === 'tool_result') addResult(item)
    else if (item.type === 'message' && item.role !== 'assistant') add('user', toParts(item.content))
    else {
      const parts = signedParts(item, source)
      if (item.type === 'tool_call') calls.set(item.id, parts[0]!.functionCall)
      add('model', parts)
    }
  }

  for (const { parts } of isOlder ? [] : contents) {
    const firstCall = parts.find(({ functionCall }) => functionCall)
    if (firstCall) firstCall.thoughtSignature ??= standInSignature
  }
  if (contents[0]?.role !== 'user') contents.unshift({ role: 'user', parts: [{ text: 'Begin.' }] })
  if (contents.at(-1)?.role !== 'user') contents.push({ role: 'user', parts: [{ text: 'Continue.' }] })
  return contents
}

/** An output goes as text, because Gemini takes a `$ref` in a JSON response for a reference to an attachment. */
function responseOf(result: ToolResultItem): object {
  return result.ok || result.code === 'pending' ? { output: resultText(result) } : { error: result.error }
}

/** The parts for one of the model's items, with each signature in the place where it came. */
function signedParts(item: Exclude<Item, ToolResultItem>, source: string): GeminiPart[] {
  const kept: Kept = ownData(item, source)
  const { signature, laterSignatures = [] } = kept
  const parts = unsignedParts(item, kept, source)
  if (signature) parts[0] = { ...(parts[0] ?? { text: '' }), thoughtSignature: signature }
  return [...parts, ...laterSignatures.map((thoughtSignature) => ({ text: '', thoughtSignature }))]
}

function unsignedParts(item: Exclude<Item, ToolResultItem>, kept: Kept, source: string): GeminiPart[] {
  switch (item.type) {
    case 'message':
      return toParts(kept.written ?? item.content)
    case 'reasoning':
      // A thought is only a summary. The model's real reasoning is in the signatures.
      return kept.signature ? [{ text: item.text, thought: true }] : []
    case 'tool_call': {
      const call = replayedCall(item, source)
      return [{ functionCall: { id: kept.id, name: wireName(call.name), args: replayedInput(call.arguments) } }]
    }
    case 'opaque':
      return kept.part ? [kept.part] : []
  }
}
