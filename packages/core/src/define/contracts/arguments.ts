import { messageOf } from './errors.ts'
import type { ToolCallItem } from './items.ts'
import { canonicalJson } from './json.ts'

const maxLength = 8_000_000
const maxDepth = 100

/** A JavaScript number keeps this many significant digits of any decimal. */
const reliableDigits = 15

/** A value that passed a check, or what is wrong in words that a model can act on. */
export type Validation = { ok: true; value: unknown } | { ok: false; issues: string }

/**
 * Parses JSON that a model wrote. It refuses a number that parsing would change, and text so long or so deeply nested
 * that it would overwhelm whatever walks the value next.
 */
function parseModelJson(text: string): Validation {
  if (text.length > maxLength) return refuse(`The JSON is longer than ${maxLength} characters.`)
  const { depth, alteredNumber } = scan(text)
  if (depth > maxDepth) return refuse(`The JSON is nested more than ${maxDepth} levels deep.`)
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch (error) {
    // Runners replay unparseable arguments as `{}`, so this is the model's only sight of what it wrote.
    return refuse(`Not valid JSON (${messageOf(error)}): ${text.slice(0, 500)}`.toWellFormed())
  }
  if (alteredNumber === undefined) return { ok: true, value }
  return refuse(`The number ${alteredNumber.slice(0, 100)} is too large to be read exactly. Send it as a string.`)
}

/** Parses a call's arguments. For a tool without parameters, some models write nothing and some write `null`. */
export function parseArguments(call: ToolCallItem): Validation {
  const text = call.arguments.trim()
  return text === '' || text === 'null' ? { ok: true, value: {} } : parseModelJson(text)
}

/** Parses a typed answer: JSON alone, or JSON in one Markdown code fence, with or without words around it. */
export function parseModelAnswer(text: string): Validation {
  const bare = parseModelJson(text.trim())
  // In text that opens as JSON, a fence belongs to one of its strings.
  if (bare.ok || text.length > maxLength || /^\s*[[{"]/.test(text)) return bare
  const blocks = jsonBlocksIn(text)
  // With several blocks there is no telling a draft or an example from the answer.
  if (blocks.length > 1) return refuse(`The answer has ${blocks.length} code blocks, where one JSON value is needed.`)
  return blocks[0] === undefined ? bare : parseModelJson(blocks[0])
}

/** Text that is equal for calls of one tool with equal arguments, however they are spelled. */
export function callSignature(call: ToolCallItem): string {
  const parsed = parseArguments(call)
  return `${call.name} ${parsed.ok ? canonicalJson(parsed.value) : call.arguments}`
}

function refuse(issues: string): Validation {
  return { ok: false, issues }
}

/** Finds what `JSON.parse` does not report: how deep the text goes, and the first number that it would change. */
function scan(text: string): { depth: number; alteredNumber: string | undefined } {
  // Only a number with an exponent or with many digits can be altered, so the others are not matched.
  const token = /["[\]{}]|(?<![\d.])-?(?:\d{16}|[\d.]+[eE])[\d.eE+-]*/g
  let level = 0
  let depth = 0
  let alteredNumber: string | undefined
  for (let match = token.exec(text); match && depth <= maxDepth; match = token.exec(text)) {
    const [found] = match
    if (found === '"') token.lastIndex = endOfString(text, token.lastIndex)
    else if (found === '[' || found === '{') depth = Math.max(depth, ++level)
    else if (found === ']' || found === '}') level--
    else if (isAltered(found)) alteredNumber ??= found
  }
  return { depth, alteredNumber }
}

/** The index after the quote that closes a JSON string whose content begins at `start`. */
function endOfString(text: string, start: number): number {
  let index = start
  while (index < text.length && text[index] !== '"') index += text[index] === '\\' ? 2 : 1
  return index + 1
}

/** Whether a number overflows, or is an integer that loses digits. Fractions and exponents are meant as approximate. */
function isAltered(literal: string): boolean {
  const value = Number(literal)
  if (!Number.isFinite(value)) return true
  const integer = /^-?(\d+)(?:\.0+)?$/.exec(literal)?.[1]
  if (integer === undefined || /^0*$/.test(integer.slice(reliableDigits))) return false
  // A tool may print the number or make a BigInt of it, and past 2 ** 53 the two can differ.
  const size = Math.abs(value)
  return String(size) !== integer || BigInt(size) !== BigInt(integer)
}

/** The contents of the code fences that are marked as JSON or not marked at all. The last may be left open. */
function jsonBlocksIn(text: string): string[] {
  const blocks: string[] = []
  const opening = /(`{3,}|~{3,})[ \t]*([a-z][\w+-]*)?/gi
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [, fence = '', language = 'json'] = match
    const end = endOfBlock(text, opening.lastIndex, fence)
    const content = text.slice(opening.lastIndex, end).trim()
    if (content && /^(json[c5]?|js|javascript)$/i.test(language)) blocks.push(content)
    opening.lastIndex = end + fence.length
  }
  return blocks
}

/** Where a block's closing fence begins. A fence inside a JSON string is part of the value. */
function endOfBlock(text: string, start: number, fence: string): number {
  let inString = false
  for (let index = start; index < text.length; index++) {
    const character = text[index]
    if (character === '"') inString = !inString
    // No JSON string spans lines, so a stray quote in a block of other code ends with its line.
    else if (character === '\n') inString = false
    else if (inString && character === '\\') index++
    else if (!inString && character === fence[0] && text.startsWith(fence, index)) return index
  }
  return text.length
}
