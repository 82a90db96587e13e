import type { RunnerContext, ToolCallItem } from 'pawl'
import { tooLarge } from './failures.ts'
import { keep, ownData } from './items.ts'
import { advance, scanOf, startScan, withinLimits, type Scan } from './json-scan.ts'
import { asText, isPayload, parseJson, wireJson } from './json.ts'

/** Well past what the core accepts, and as much as one event can hold. */
const maxArgumentCharacters = 2 ** 24

/** A call that is still arriving. */
export interface OpenCall {
  id: string
  name: string
  /** The arguments so far, as the model writes them. */
  text: string
  whole: boolean
  scan: Scan
}

/** Collects the calls of one response, and reports their deltas and when each is whole. */
export interface CallTracker {
  open(id: unknown, name: unknown): OpenCall
  append(call: OpenCall, delta: string): void
  /** Marks a call as whole, with `text` as its arguments unless that is empty. */
  close(call: OpenCall, text: string): void
  item(call: OpenCall): ToolCallItem
}

/** Maps arguments from the schema that the provider was given back to the tool's own. */
export type Restore = (toolName: string, text: string) => string

/** Arguments as text, though some servers send an object. */
export function argumentsText(value: unknown): string {
  return isPayload(value) ? JSON.stringify(value) : asText(value)
}

/** Starts tracking the calls of a response from `source`. */
export function trackCalls(emit: RunnerContext['emit'], restore: Restore, source: string): CallTracker {
  const calls: OpenCall[] = []
  const ids = new Set<string>()
  let announced = 0

  function argumentsOf({ name, text, scan }: OpenCall): string {
    return withinLimits(text, scan) ? restore(name, text.trim() ? text : '{}') : text
  }

  function announce(): void {
    for (let call; (call = calls[announced])?.whole && call.name; announced++) {
      emit({ type: 'tool.ready', toolCallId: call.id, toolName: call.name, arguments: argumentsOf(call) })
    }
  }

  function append(call: OpenCall, delta: string): void {
    // Trailing white space would make the arguments differ from those that were announced.
    if (call.whole ? delta.trim() : delta) {
      call.text += delta
      if (call.text.length > maxArgumentCharacters)
        throw tooLarge(`A call has more than ${maxArgumentCharacters} characters`)
      call.whole = advance(call.scan, delta)
      emit({ type: 'tool.delta', toolCallId: call.id, toolName: call.name, delta })
    }
    announce()
  }

  return {
    open(wireId, name) {
      // Events tell calls apart by id, so one that is missing or repeated cannot wait for the core to replace it.
      let id = asText(wireId) || 'call'
      while (id === 'call' || ids.has(id)) id += `_${calls.length}`
      ids.add(id)
      const call = { id, name: asText(name), text: '', whole: false, scan: startScan() }
      calls.push(call)
      return call
    },
    append,
    close(call, text) {
      if (text.startsWith(call.text)) append(call, text.slice(call.text.length))
      else if (text) Object.assign(call, { text, scan: scanOf(text) })
      call.whole = true
      announce()
    },
    item(call) {
      const item: ToolCallItem = { type: 'tool_call', id: call.id, name: call.name, arguments: argumentsOf(call) }
      if (call.text.trim() && item.arguments !== call.text) keep(item, source, { written: call.text })
      return item
    },
  }
}

/** A call as it should be sent back. Its `arguments` are always the JSON text of an object. */
export function replayedCall(call: ToolCallItem, source: string): { name: string; arguments: string } {
  const written = asText(ownData(call, source).written) || call.arguments
  // Arguments that do not parse would make the provider refuse every later request.
  const isObject = withinLimits(written) && isPayload(parseJson(written))
  return { name: replayedName(call.name), arguments: isObject ? wellFormedJson(written) : '{}' }
}

/** A string or a number in JSON text. */
const jsonToken = /"[^"\\]*(?:\\.[^"\\]*)*"|[\d.eE+-]+/g

/** A model can write half of a surrogate pair as an escape, which a server that parses the arguments then refuses. */
function wellFormedJson(json: string): string {
  if (!/\\ud[89a-f]/i.test(json)) return json
  return json.replace(jsonToken, (token) => {
    const text: string = token[0] === '"' ? JSON.parse(token) : ''
    return text.isWellFormed() ? token : wireJson(text)
  })
}

/** Replayed arguments for an API that takes an object. An integer that would be rounded keeps its digits, as a string. */
export function replayedInput(json: string): unknown {
  const isRounded = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))
  return JSON.parse(
    /\d{16}/.test(json) ? json.replace(jsonToken, (token) => (isRounded(token) ? `"${token}"` : token)) : json,
  )
}

/** The name to replay. A model can invent one that its own provider would then refuse. */
export function replayedName(name: string): string {
  return name.replace(/[^\w-]/g, '_').slice(0, 64) || '_'
}
