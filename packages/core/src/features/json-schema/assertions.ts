// The JSON Schema keywords that look at a value directly. Those that hold other schemas are in evaluate.ts.
import { canonicalJson } from '../../define/contracts/json.ts'
import type { Keywords } from './keywords.ts'
import { fail, type Outcome } from './outcome.ts'
import type { Matcher } from './pattern/matcher.ts'

/** Checks `type`. */
export function checkType(outcome: Outcome, { type }: Keywords, value: unknown): void {
  if (type === undefined) return
  const allowed = Array.isArray(type) ? type : [type]
  const actual = jsonTypeOf(value)
  if (allowed.includes(actual) || (allowed.includes('integer') && Number.isInteger(value))) return
  fail(outcome, `must be ${allowed.join(' or ')}, not ${actual}`)
}

/** Checks `enum` and `const`. */
export function checkValue(outcome: Outcome, schema: Keywords, value: unknown): void {
  if (schema.enum) checkAmong(outcome, schema.enum, value)
  if ('const' in schema) checkAmong(outcome, [schema.const], value)
}

/** Checks a number's bounds and `multipleOf`. */
export function checkNumber(outcome: Outcome, schema: Keywords, value: number): void {
  const { minimum, maximum, exclusiveMinimum: above, exclusiveMaximum: under, multipleOf } = schema
  if (!Number.isFinite(value)) fail(outcome, 'must be finite')
  if (minimum !== undefined && value < minimum) fail(outcome, `must be at least ${minimum}`)
  if (maximum !== undefined && value > maximum) fail(outcome, `must be at most ${maximum}`)
  if (above !== undefined && value <= above) fail(outcome, `must be above ${above}`)
  if (under !== undefined && value >= under) fail(outcome, `must be under ${under}`)
  if (multipleOf !== undefined && !isMultiple(value, multipleOf)) fail(outcome, `must be a multiple of ${multipleOf}`)
}

/** Checks a string's length and `pattern`. */
export function checkString(outcome: Outcome, schema: Keywords, value: string, matches: Matcher): void {
  const { minLength, maxLength, pattern } = schema
  if (minLength !== undefined || maxLength !== undefined) {
    checkSize(outcome, countCodePoints(value), 'characters', minLength, maxLength)
  }
  if (pattern && !matches(pattern, value)) fail(outcome, `must match /${pattern}/`)
}

/** Checks a count of characters, items or fields against its bounds. */
export function checkSize(outcome: Outcome, size: number, unit: string, min = 0, max = Infinity): void {
  if (size < min) fail(outcome, `must have at least ${min} ${unit}`)
  if (size > max) fail(outcome, `must have at most ${max} ${unit}`)
}

function jsonTypeOf(value: unknown): string {
  if (value === null) return 'null'
  return Array.isArray(value) ? 'array' : typeof value
}

function checkAmong(outcome: Outcome, options: unknown[], value: unknown): void {
  if (options.includes(value)) return
  const texts = options.map(canonicalJson)
  // Arrays and objects are equal by content. `undefined` and `NaN` are kept out, as their text would be `null`.
  if (value && texts.includes(canonicalJson(value))) return
  fail(outcome, `must be ${texts.join(' or ') || 'left out'}`)
}

/** Allows for rounding, because in binary 0.07 / 0.01 is not quite 7. */
function isMultiple(value: number, divisor: number): boolean {
  const times = value / divisor
  return Math.abs(times - Math.round(times)) <= Math.abs(times) * 2 * Number.EPSILON
}

/** JSON Schema counts an emoji as one character, where `length` counts two. */
function countCodePoints(text: string): number {
  let count = 0
  for (const _character of text) count++
  return count
}
