import {
  checkOptions,
  ConfigError,
  content,
  record,
  type Item,
  type Json,
  type MessageItem,
  type Part,
  type ToolOutcome,
} from 'pawl'
import * as v from 'valibot'
import { trackCalls } from './calls.ts'
import { unwrap, type StoredMessages } from './file.ts'

/** A stored message or part. Each field is checked where it is used, so that those which are not used may be anything. */
export type Stored = Readonly<Record<string, any>>

/** The items so far, and the ways to add to them. */
export interface Conversation {
  /** Adds a message, unless it is empty. The assistant's text parts are joined. */
  say(
    role: MessageItem['role'],
    parts: readonly Part[],
    extras?: Pick<MessageItem, 'sources' | 'metadata' | 'data'>,
  ): void
  think(text: string): void
  call(id: unknown, name: unknown, input: unknown): void
  /** Adds the result of the latest call with this id or, if there is none, of the tool `name`. */
  answer(id: unknown, outcome: ToolOutcome, name?: string): void
  /** Says that the calls which follow come from another response, which may use the same ids. */
  endResponse(): void
  /** Keeps what Pawl has no form for, as an item that no model is sent. */
  keep(unknown: Stored): void
  /** Like `keep`, for part of what a model was told. Gives a note to stand in its place. */
  leaveOut(unknown: Stored): Part
}

/** Reads each message with `read`, and gives items that any runner can send. An error names the message at fault. */
export function importMessages(
  owner: string,
  given: StoredMessages,
  read: (message: Stored, conversation: Conversation) => void,
): Item[] {
  const { messages, system } = unwrap(owner, given)
  const items: Item[] = []
  const conversation = conversationOf(items)
  function readOne(message: unknown, place: string): void {
    try {
      const stored = checkOptions('Its form', object, message)
      refuseOtherForms(owner, stored)
      if (stored.role) conversation.endResponse()
      read(stored, conversation)
    } catch (cause) {
      const id = typeof Object(message).id === 'string' ? ` (id "${Object(message).id}")` : ''
      throw new ConfigError(`${owner}: ${place}${id} cannot be imported. ${(cause as Error).message}`, { cause })
    }
  }
  if (system) readOne({ role: 'system', content: system }, 'the system prompt')
  messages.forEach((message, index) => readOne(message, `message ${index + 1}`))
  if (items.length > 0 && items.every(({ type }) => type === 'opaque')) {
    throw new ConfigError(
      `${owner}: message 1 cannot be imported, nor can any other. Give each a "role" and "content".`,
    )
  }
  // It puts results after their calls, and fails the calls that have none.
  return items.length > 0 ? record(items).items : []
}

/** The forms share their plain messages, so the wrong importer would work, and lose the calls or the parts. */
function refuseOtherForms(owner: string, { parts, toolInvocations, tool_calls: calls, content: said }: Stored): void {
  const hasPart = (type: string): boolean => Array.isArray(said) && said.some((part) => part?.type === type)
  const signs = {
    'fromUIMessages()': (said == null && parts) || toolInvocations?.length,
    'fromOpenAI()': calls?.length,
    'fromAnthropic()': hasPart('tool_use'),
  }
  const [other] = Object.entries(signs).find(([importer, isIts]) => isIts && importer !== owner) ?? []
  if (other) throw new Error(`It has the form that ${other} reads. Use that.`)
  if (hasPart('tool-call')) throw new Error("It is one of the AI SDK's model messages. Import the UI messages instead.")
}

function conversationOf(items: Item[]): Conversation {
  const calls = trackCalls()
  const keep = (data: Stored): void =>
    void items.push({ type: 'opaque', provider: { source: 'import', data: data as Json } })
  return {
    keep,
    endResponse: calls.endResponse,
    say(role, parts, extras) {
      const said = parts.filter((part) => part.type !== 'text' || part.text)
      const given = Object.entries(extras ?? {}).filter(([, value]) => value != null && Object(value).length !== 0)
      if (said.length === 0 && !extras?.data?.length && extras?.metadata == null) return
      const isText = said.every(({ type }) => type === 'text') && (said.length <= 1 || role === 'assistant')
      // `record` checks the message now, while an error can still name it.
      items.push(...record({ role, content: isText ? textIn(said, '') : said, ...Object.fromEntries(given) }).items)
    },
    think(thought) {
      if (thought) items.push({ type: 'reasoning', text: thought })
    },
    call(id, name, input) {
      const written = typeof input === 'string' ? input : JSON.stringify(input ?? {})
      const named = checkOptions("A call's name", v.pipe(v.string(), v.nonEmpty('must not be empty')), name)
      items.push(calls.add(String(id ?? ''), named, written))
    },
    answer(id, outcome, name) {
      const call = calls.take(String(id ?? ''), name)
      if (!call) {
        throw new Error(
          `It has a result for the call "${id ?? name ?? ''}", but no such call waits before it. Add that, or remove the result.`,
        )
      }
      items.push({ type: 'tool_result', toolCallId: call.id, toolName: call.name, durationMs: 0, ...outcome })
    },
    leaveOut(unknown) {
      keep(unknown)
      return { type: 'text', text: `[A part of the type "${unknown.type}" could not be imported.]` }
    },
  }
}

const object = /* @__PURE__ */ v.custom<Stored>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'must be an object',
)

/** A field that must be text. */
export function text(name: string, value: unknown): string {
  return checkOptions(name, v.string(), value)
}

/** A field that holds a list of objects, if anything. From a database's text column it may still be JSON. */
export function listOf(name: string, value: unknown): Stored[] {
  const isJson = typeof value === 'string' && /^\s*(\[|null\s*$)/.test(value)
  return checkOptions(name, v.array(object, 'must be a list'), (isJson ? JSON.parse(value) : value) ?? [])
}

/** A field that holds text, a part or a list of parts, as a list. */
export function partsOf(name: string, value: unknown): Stored[] {
  const parts = [value ?? []].flat().map((part) => (typeof part === 'string' ? { type: 'text', text: part } : part))
  for (const { type } of listOf(name, parts)) text("A part's type", type)
  return parts as Stored[]
}

/** A message's role. OpenAI's `developer` is Pawl's `system`. */
export function roleOf({ role }: Stored): MessageItem['role'] {
  const known = text('Its role', role).toLowerCase()
  if (known === 'user' || known === 'assistant' || known === 'system') return known
  if (known === 'developer') return 'system'
  throw new Error(`Its role is "${known.slice(0, 40)}". Make it "user", "assistant" or "system".`)
}

/** Throws if a message has none of the fields that hold what it says, since that must be in one that is not read. */
export function requireAny(message: Stored, ...fields: string[]): void {
  if (fields.some((field) => message[field] !== undefined)) return
  throw new Error(`It has no "${fields[0]}", only ${Object.keys(message).slice(0, 10).join(', ')}.`)
}

/** A text part. */
export function textPart(value: unknown): Part {
  return { type: 'text', text: text("A part's text", value) }
}

/** An image or a file, by its media type. */
export function mediaPart(url: unknown, mediaType?: string, filename?: string | null): Part {
  const address = text("A file's URL or data", url)
  const type = (mediaType ?? address.slice('data:'.length)).startsWith('image/') ? 'image' : 'file'
  return { type, url: address, ...(mediaType && { mediaType }), ...(filename && { filename }) }
}

/** A file that is given as base64, or as a `data:` URL already. */
export function inlinePart(data: unknown, mediaType: string, filename?: string | null): Part {
  const encoded = text("A file's data", data)
  if (encoded.startsWith('data:')) return mediaPart(encoded, undefined, filename)
  return mediaPart(`data:${mediaType};base64,${encoded}`, mediaType, filename)
}

/** The pages among some citations. */
export function sourcesOf(citations: readonly Stored[]): MessageItem['sources'] {
  return citations.flatMap(({ url, title }) =>
    typeof url === 'string' ? { url, ...(typeof title === 'string' && { title }) } : [],
  )
}

/**
 * A tool's output: the text of its parts, or `content()` if there are files among them. Apps often store what their
 * tool returned, and not the parts that the API takes. That is kept as it is.
 */
export function outputOf(stored: unknown, read: (part: Stored) => Part[] | Part | undefined): unknown {
  const known = Array.isArray(stored) ? stored.map((part) => read(Object(part))) : []
  if (!known.some(Boolean)) return stored ?? null
  const parts = known.flatMap((part, at) => part ?? textPart(JSON.stringify((stored as unknown[])[at])))
  return parts.every(({ type }) => type === 'text') ? textIn(parts, '\n') : content(parts)
}

/** The text among some parts. */
function textIn(parts: readonly Part[], separator: string): string {
  return parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join(separator)
}
