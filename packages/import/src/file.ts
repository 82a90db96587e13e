import { ConfigError } from 'pawl'

/** A list of messages; an object that has one, such as a request's body; or a JSON or JSON Lines file of either, as text or bytes. */
export type StoredMessages = readonly unknown[] | object | string

/** The messages of one conversation, and its system prompt if that is kept beside them. */
export function unwrap(owner: string, given: StoredMessages): { messages: readonly unknown[]; system?: unknown } {
  const file = given instanceof Uint8Array || given instanceof ArrayBuffer ? new TextDecoder().decode(given) : given
  const parsed = typeof file === 'string' ? parseFile(owner, file) : file
  const { role, messages, input, system, instructions } = Object(parsed)
  const list: unknown = Array.isArray(parsed) ? parsed : (messages ?? input ?? (role && [parsed]))
  if (!Array.isArray(list)) {
    throw new ConfigError(`${owner} takes the messages of one conversation: a list, or an object with "messages".`)
  }
  if (!list.some(isConversation)) return { messages: list, system: system ?? instructions }
  if (list.length === 1) return unwrap(owner, list[0])
  throw new ConfigError(`${owner} was given ${list.length} conversations. Import each into a thread of its own.`)
}

function isConversation(entry: unknown): boolean {
  return Array.isArray(entry) || Array.isArray(Object(entry).messages)
}

function parseFile(owner: string, file: string): unknown {
  if (!file.trim()) throw new ConfigError(`${owner}: the file is empty.`)
  try {
    // `trim` also removes a byte order mark.
    return JSON.parse(file.trim())
  } catch (cause) {
    const lines: unknown[] = []
    for (const [index, line] of file.split(/\r\n?|\n/).entries()) {
      try {
        if (line.trim()) lines.push(JSON.parse(line.trim()))
      } catch {
        const problem = lines.length > 0 ? `its line ${index + 1} is not either` : (cause as Error).message
        throw new ConfigError(`${owner}: the text is not JSON${lines.length > 0 ? ', and' : ':'} ${problem}.`, {
          cause,
        })
      }
    }
    return lines.flat()
  }
}
