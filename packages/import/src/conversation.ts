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

/** A list of messages; an object that has one, such as a request's body; or the text of a JSON or JSON Lines file of either. */
export type StoredMessages = readonly unknown[] | object | string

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
  /** Adds the result of the latest call with this id. */
  answer(id: unknown, outcome: ToolOutcome): void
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
      read(field('it', object, message), conversation)
    } catch (cause) {
      const id = typeof Object(message).id === 'string' ? ` (id "${Object(message).id}")` : ''
      throw new ConfigError(`${owner}: ${place}${id} cannot be imported. ${(cause as Error).message}`, { cause })
    }
  }
  if (system) readOne({ role: 'system', content: system }, 'the system prompt')
  messages.forEach((message, index) => readOne(message, `message ${index + 1}`))
  // It makes repeated ids unique, puts results after their calls, and fails the calls that have none.
  return items.length > 0 ? record(items).items : []
}

function conversationOf(items: Item[]): Conversation {
  const unanswered = new Map<string, number>()
  const keep = (data: Stored): void =>
    void items.push({ type: 'opaque', provider: { source: 'import', data: data as Json } })
  return {
    keep,
    say(role, parts, extras) {
      const said = parts.filter((part) => part.type !== 'text' || part.text)
      const given = Object.entries(extras ?? {}).filter(([, value]) => value != null && Object(value).length !== 0)
      if (said.length === 0 && !extras?.data?.length) return
      const isText = said.every(({ type }) => type === 'text') && (said.length <= 1 || role === 'assistant')
      items.push({ type: 'message', role, content: isText ? textIn(said, '') : said, ...Object.fromEntries(given) })
    },
    think(thought) {
      if (thought) items.push({ type: 'reasoning', text: thought })
    },
    call(given, name, input = {}) {
      const id = String(given ?? '')
      unanswered.set(id, (unanswered.get(id) ?? 0) + 1)
      const written = typeof input === 'string' ? input : JSON.stringify(input)
      items.push({ type: 'tool_call', id, name: text("A call's name", name), arguments: written })
    },
    answer(given, outcome) {
      const toolCallId = String(given ?? '')
      const count = unanswered.get(toolCallId)
      if (!count) {
        throw new Error(
          `It has a result for the call "${toolCallId}", but no such call waits before it. Add that, or remove the result.`,
        )
      }
      unanswered.set(toolCallId, count - 1)
      items.push({ type: 'tool_result', toolCallId, toolName: '', durationMs: 0, ...outcome })
    },
    leaveOut(unknown) {
      keep(unknown)
      return { type: 'text', text: `[A part of the type "${unknown.type}" could not be imported.]` }
    },
  }
}

function unwrap(owner: string, given: StoredMessages): { messages: readonly unknown[]; system?: unknown } {
  const parsed = typeof given === 'string' ? parseFile(owner, given) : given
  if (Array.isArray(parsed)) return { messages: parsed }
  const { role, messages, input, system, instructions } = Object(parsed)
  if (Array.isArray(messages ?? input)) return { messages: messages ?? input, system: system ?? instructions }
  if (role) return { messages: [parsed] }
  throw new ConfigError(`${owner} takes the messages of one conversation: a list, or an object with "messages".`)
}

function parseFile(owner: string, file: string): unknown {
  // `trim` also removes a byte order mark.
  const whole = parseJson(file.trim())
  if (whole !== undefined) return whole
  return file.split('\n').flatMap((line, index) => {
    const message = line.trim() ? parseJson(line.trim()) : []
    if (message !== undefined) return message
    throw new ConfigError(`${owner}: the text is not JSON, and its line ${index + 1} is not either.`)
  })
}

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json)
  } catch {
    return undefined
  }
}

const object = /* @__PURE__ */ v.custom<Stored>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'must be an object',
)

function field<Value>(name: string, schema: v.GenericSchema<unknown, Value>, value: unknown): Value {
  return checkOptions(name, schema, value)
}

/** A field that must be text. */
export function text(name: string, value: unknown): string {
  return field(name, v.string(), value)
}

/** A field that holds a list of objects, if anything. */
export function listOf(name: string, value: unknown): Stored[] {
  return field(name, v.array(object), value ?? [])
}

/** A field that holds text or a list of parts, as a list. */
export function partsOf(name: string, value: unknown): Stored[] {
  const parts = typeof value === 'string' ? [value] : value
  return listOf(
    name,
    Array.isArray(parts)
      ? parts.map((part) => (typeof part === 'string' ? { type: 'text', text: part } : part))
      : parts,
  )
}

/** A message's role. OpenAI's `developer` is Pawl's `system`. */
export function roleOf({ role }: Stored): MessageItem['role'] {
  const known = field('Its role', v.picklist(['user', 'assistant', 'system', 'developer']), role)
  return known === 'developer' ? 'system' : known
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

/** A tool's output from its parts: their text, or `content()` if there are files among them. */
export function outputOf(parts: readonly Part[]): unknown {
  return parts.every(({ type }) => type === 'text') ? textIn(parts, '\n') : content(parts)
}

/** The text among some parts. */
export function textIn(parts: readonly Part[], separator: string): string {
  return parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join(separator)
}
