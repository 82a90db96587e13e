import { dataPart, storable } from './content.ts'
import { ConfigError } from './errors.ts'
import { matchResults, wellFormed } from './history.ts'
import {
  decisionSchema,
  rewind,
  user,
  type AgentInput,
  type Command,
  type Decision,
  type MessageInput,
} from './input.ts'
import { itemSchema, type Item } from './items.ts'
import { isRecord, toJson } from './json.ts'
import { checkOptions } from './options.ts'
import type { Warning } from './result.ts'

/** Something that begins a turn. */
export interface Message {
  items: Item[]
  /** The turn to go back to first. */
  rewind?: string | undefined
  regenerate?: true | undefined
  /** Set if it came from `record()`, and so is not to be answered. */
  recorded?: true | undefined
  /** Set if `items` are not as the sender gave them. */
  transformed?: true | undefined
  /** Who sent it. */
  caller?: string | undefined
  /** Set once `transformInput` hooks have seen it: the name of the agent that was then in charge, or `''`. */
  screenedFor?: string | undefined
  /** What those hooks warned of. */
  warnings?: Warning[] | undefined
}

/** An input, checked. It is a message, decisions or a cancel, or none of them when it only resumes. */
export interface SortedInput {
  message?: Message
  decisions: Decision[]
  cancel?: true
}

/** Checks the input of `run` or `send`, and copies it as JSON. */
export function sortInput(given: AgentInput | readonly AgentInput[]): SortedInput {
  const inputs = [given].flat().map((input, index) => checkInput(`Input ${index + 1}`, input))
  const [first, ...rest] = inputs
  if (!first) throw new ConfigError('The input is empty. Pass a message, a decision or resume().')
  const loner = inputs.find(({ type }) => type === 'cancel' || type === 'regenerate' || type === 'record')
  if (loner && rest.length > 0)
    throw new ConfigError(`${loner.type}() takes no other input with it. Send them one by one.`)
  if (first.type === 'cancel') return { decisions: [], cancel: true }
  if (first.type === 'regenerate') return { decisions: [], message: { items: [], regenerate: true } }
  if (first.type === 'record') return { decisions: [], message: { items: first.items, recorded: true } }
  if (rest.some(({ type }) => type === 'rewind') || (first.type === 'rewind' && !rest.some(isItem))) {
    throw new ConfigError('rewind() comes first, and the new message after it: [rewind(turnId), user(text)].')
  }
  if (first.type === 'rewind') return { decisions: [], message: { items: itemsAmong(rest), rewind: first.turnId } }
  return inputs.some(isItem)
    ? { decisions: [], message: { items: itemsAmong(inputs) } }
    : { decisions: inputs.filter(isDecision) }
}

/**
 * Adds items to the conversation as a finished turn, such as an operator's reply or an import. It calls no model and
 * cancels no request. Its calls never run, and one with no result is given a failed one.
 */
export function record(given: MessageInput | Item | readonly (MessageInput | Item)[]): {
  type: 'record'
  items: Item[]
} {
  const items = [given].flat().map((item, index) => checkInput(`Item ${index + 1} of record()`, item))
  if (items.length === 0 || !items.every(isItem)) throw new ConfigError('record() takes one or more messages or items.')
  return { type: 'record', items: wellFormed(itemsAmong(items)) }
}

type CheckedInput = Item | Decision | Command

function isDecision(input: { type?: unknown }): input is Decision {
  return input.type === 'approve' || input.type === 'deny' || input.type === 'answer'
}

function isCommand(input: { type?: unknown }): input is Command {
  return ['resume', 'cancel', 'regenerate', 'rewind', 'record'].includes(input.type as string)
}

function isItem(input: CheckedInput): input is Item {
  return !isDecision(input) && !isCommand(input)
}

function itemsAmong(inputs: CheckedInput[]): Item[] {
  if (!inputs.every(isItem)) {
    throw new ConfigError('A message closes the turn that a decision or resume() carries on. Send them in two runs.')
  }
  const [stray] = matchResults(inputs).stray
  if (stray) throw new ConfigError(`The input has a result for "${stray.toolCallId}" but no such call before it.`)
  return inputs
}

function checkCommand(owner: string, command: Command): Command {
  if (command.type === 'record') return record(command.items)
  if (command.type === 'rewind') return rewind(command.turnId)
  if (command.type === 'resume' || !('turnId' in command)) return command
  throw new ConfigError(`${owner}: ${command.type}() has no "turnId". That is an option of run() and send().`)
}

function checkInput(owner: string, raw: unknown): CheckedInput {
  const data = isRecord(raw) && Array.isArray(raw.data) && { data: raw.data.map(dataPart) }
  const input = storable(owner, toJson, raw)
  if (typeof input === 'string') return user(input)
  if (!isRecord(input) || !(input.type ?? input.role)) {
    const word = isRecord(input) && ['message', 'messages', 'prompt', 'input', 'text'].find((key) => key in input)
    const hint = word ? ` In place of { ${word} }, pass its value: a string, user(text), or an array of them.` : ''
    throw new ConfigError(`${owner} must be a string, { role, content }, an item, a decision or resume().${hint}`)
  }
  if (isDecision(input)) return checkOptions(owner, decisionSchema(), input)
  if (isCommand(input)) return checkCommand(owner, input)
  if (input.tool_calls) throw new ConfigError(`${owner}: give "tool_calls" as tool_call items.`)
  return checkOptions(owner, itemSchema(), { type: 'message', ...input, ...data })
}
