import * as v from 'valibot'
import type { Json } from './json.ts'
import { byType, once } from './options.ts'

/** A piece of a message or of a tool's output. `url` may be a `data:` URL. */
export type Part =
  { type: 'text'; text: string } | { type: 'image' | 'file'; url: string; mediaType?: string; filename?: string }

type FromProvider = {
  /** What only `source` understands, such as a reasoning signature. Only that source gets it back, unchanged. */
  provider?: { source: string; data: Json }
}

/** What an answer cites: a page, which has a `url`, or a file that the provider holds. */
export interface Source {
  url?: string
  fileId?: string
  filename?: string
  title?: string
}

/** Something for a page to show, which no model is sent. A later one with the same `name` and `id` replaces it. */
export interface DataPart {
  name: string
  id?: string | undefined
  data: unknown
}

/** Something said by the user, the model or the app. */
export interface MessageItem extends FromProvider {
  type: 'message'
  role: 'user' | 'assistant' | 'system'
  content: string | Part[]
  /** Set on the part of an answer that had been sent when its turn was stopped. */
  cutShort?: true
  /** The app's own JSON. No runner is given it, or `data`. */
  metadata?: unknown
  data?: DataPart[]
  /** What an assistant message cites, if its provider says. */
  sources?: Source[]
}

/** The model's thinking, or a summary of it. */
export interface ReasoningItem extends FromProvider {
  type: 'reasoning'
  text: string
}

/** The model's request to run a tool. */
export interface ToolCallItem extends FromProvider {
  type: 'tool_call'
  /** Unique in the thread, sub-agents included. */
  id: string
  name: string
  /** JSON text as the model wrote it, so it may not parse. */
  arguments: string
  /** Set on a call that Pawl made up, to deliver the result of the background call with this id. */
  deliversCallId?: string
}

/** Every reason for which a call can fail. */
export const toolErrorCodes = [
  'unknown_tool',
  'invalid_input',
  'invalid_output',
  'failed',
  'timeout',
  'denied',
  'expired',
  'cancelled',
  'outcome_unknown',
  'pending',
] as const

/** Why a call failed. `pending` is no failure: the call goes on in the background, and its result comes later. */
export type ToolErrorCode = (typeof toolErrorCodes)[number]

/** How a call ended: with an output, or with an error written for the model to act on. */
export type ToolOutcome<Output = unknown> =
  { ok: true; output: Output; error?: undefined; code?: undefined; effect?: undefined; reason?: undefined } | Failure

/** How a call failed. */
export type Failure = {
  ok: false
  output?: undefined
  error: string
  code: ToolErrorCode
  /** Set if the tool was reached and may have taken effect all the same, so that repeating the call is not safe. */
  effect?: 'unknown'
  /** The reason that a person gave for denying the call. */
  reason?: string
}

/** The answer to one call. Its `output` is JSON. */
export type ToolResultItem<Output = unknown> = FromProvider &
  ToolOutcome<Output> & {
    type: 'tool_result'
    toolCallId: string
    toolName: string
    durationMs: number
    /** The arguments that the call ran with, if whoever approved it changed them. */
    amendedInput?: unknown
    /** What the sub-agent that gave the result has cited. */
    sources?: Source[]
    /** What the tool, its sub-agent or a `setState` function threw, for the developer. It is not enumerable, and is never stored or sent. */
    readonly cause?: unknown
  }

/** Something that only its provider understands, such as a hosted tool's block. */
export interface OpaqueItem extends FromProvider {
  type: 'opaque'
  hosted?: HostedCall
}

/** A call that the provider runs itself. Its `arguments` and its `outcome` come together, or on two items with one `id`. */
export interface HostedCall {
  id: string
  name: string
  /** JSON text. */
  arguments?: string | undefined
  outcome?: ToolOutcome | undefined
}

/** One element of a conversation, in a form that belongs to no provider. */
export type Item = MessageItem | ReasoningItem | ToolCallItem | ToolResultItem | OpaqueItem

/** A failed outcome. */
export function failure(code: ToolErrorCode, error: string): Failure {
  return { ok: false, code, error }
}

/** A failure that came after the tool had been reached, and that does not show whether it took effect. */
export function unknownEffect(code: ToolErrorCode, error: string): Failure {
  return { ok: false, code, error, effect: 'unknown' }
}

/** The result that gives `call` its outcome. */
export function resultItem(call: ToolCallItem, outcome: ToolOutcome, durationMs: number = 0): ToolResultItem {
  return { type: 'tool_result', toolCallId: call.id, toolName: call.name, ...outcome, durationMs }
}

/** Attaches to a result the error behind it, in a way that keeps it out of JSON and of copies. */
export function withCause(result: ToolResultItem, cause: unknown): ToolResultItem {
  return cause === undefined ? result : Object.defineProperty(result, 'cause', { value: cause })
}

/** Whether an item is one that a model writes, as opposed to one that it is given. */
export function isFromModel(item: Item): boolean {
  return item.type === 'message' ? item.role === 'assistant' : item.type !== 'tool_result'
}

/** Whether an item is a message from the user. */
export function isUserMessage(item: Item | undefined): boolean {
  return item?.type === 'message' && item.role === 'user'
}

/** All that the assistant says among `items`, with a blank line between two messages. */
export function assistantText(items: readonly Item[]): string {
  return assistantTexts(items).filter(Boolean).join('\n\n')
}

/** The text of each assistant message among `items`. */
export function assistantTexts(items: readonly Item[]): string[] {
  return items.flatMap((item) => {
    if (item.type !== 'message' || item.role !== 'assistant') return []
    if (typeof item.content === 'string') return item.content
    return item.content.map((part) => (part.type === 'text' ? part.text : '')).join('')
  })
}

/** What the messages among `items` cite, each page once, if they cite anything. */
export function sourcesIn(items: readonly Item[]): Source[] | undefined {
  const sources = items.flatMap((item) => ('sources' in item && item.sources) || [])
  return sources.length > 0
    ? [...new Map(sources.map((source) => [source.url ?? source.fileId ?? source.filename, source])).values()]
    : undefined
}

/** The calls among `items` that the provider ran. */
export function hostedCallsIn(items: readonly Item[]): HostedCall[] {
  return items.flatMap((item) => (item.type === 'opaque' && item.hosted) || [])
}

/** The images and files in the messages among `items`. */
export function filesIn(items: readonly Item[]): Exclude<Part, { type: 'text' }>[] {
  const parts = items.flatMap((item) => (item.type === 'message' && Array.isArray(item.content) ? item.content : []))
  return parts.filter((part) => part.type !== 'text')
}

const providerSchema = once(() => {
  const data = v.optional(v.unknown(), null) as v.GenericSchema<unknown, Json>
  return v.optional(v.object({ source: v.string(), data }))
})

/** Checks a list of parts. */
export const partsSchema = once((): v.GenericSchema<unknown, Part[]> => {
  const text = v.object({ type: v.literal('text'), text: v.string() })
  const media = v.object({
    type: v.picklist(['image', 'file']),
    url: v.string(),
    mediaType: v.optional(v.string()),
    filename: v.optional(v.string()),
  })
  return v.array(byType({ text, image: media, file: media }))
})

const sourcesSchema = once(() =>
  v.optional(v.array(v.object(v.entriesFromList(['url', 'fileId', 'filename', 'title'], v.optional(v.string()))))),
)

/** The fields of a `DataPart`. */
export const dataPartFields = once(() => ({
  name: v.string(),
  id: v.optional(v.string()),
  data: v.optional(v.unknown(), null),
}))

/** Checks a tool result. */
export const toolResultSchema = once((): v.GenericSchema<unknown, ToolResultItem> => {
  const common = {
    type: v.literal('tool_result'),
    toolCallId: v.string(),
    toolName: v.string(),
    durationMs: v.optional(v.number(), 0),
    amendedInput: v.optional(v.unknown()),
    sources: sourcesSchema(),
    provider: providerSchema(),
  }
  const succeeded = v.object({ ...common, ok: v.literal(true), output: v.optional(v.unknown(), null) })
  const failed = v.object({
    ...common,
    ok: v.literal(false, 'must be true or false'),
    error: v.string(),
    code: v.optional(v.picklist(toolErrorCodes), 'failed'),
    effect: v.optional(v.literal('unknown')),
    reason: v.optional(v.string()),
  })
  return v.lazy((item) => (Object(item).ok === true ? succeeded : failed))
})

/** Checks an item that comes from a caller, a runner or a store. */
export const itemSchema = once((): v.GenericSchema<unknown, Item> => {
  const text = v.string()
  const provider = providerSchema()
  const outcome = v.optional(
    v.custom<ToolOutcome>((given) => typeof Object(given).ok === 'boolean', 'needs ok: true or false'),
  )
  const hosted = v.object({ id: text, name: text, arguments: v.optional(text), outcome })
  const plainContent = v.string('must be a string or a list of parts')
  return byType({
    message: v.object({
      type: v.literal('message'),
      role: v.picklist(['user', 'assistant', 'system']),
      content: v.lazy((content) => (Array.isArray(content) ? partsSchema() : plainContent)),
      metadata: v.optional(v.unknown()),
      data: v.optional(v.array(v.object(dataPartFields()))),
      cutShort: v.optional(v.literal(true)),
      sources: sourcesSchema(),
      provider,
    }),
    tool_call: v.object({ type: v.literal('tool_call'), id: text, name: text, arguments: text, provider }),
    reasoning: v.object({ type: v.literal('reasoning'), text, provider }),
    opaque: v.object({ type: v.literal('opaque'), hosted: v.optional(hosted), provider }),
    tool_result: toolResultSchema(),
  })
})
