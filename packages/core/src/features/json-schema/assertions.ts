import { canonicalJson } from '../../define/contracts/json.ts'
import { maxIssues, type Issue } from '../../define/schema/issues.ts'
import type { Keywords } from './keywords.ts'
import type { Matcher } from './pattern/matcher.ts'

// The JSON Schema keywords that look at a value directly. Those that hold other schemas are in evaluate.ts.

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

/** An issue of Pawl's own validator, which always has a path. */
type LocatedIssue = Issue & { path: (string | number)[] }

/** What came of applying one JSON Schema to one value. */
export interface Outcome {
  issues: LocatedIssue[]
  /** The keys and indexes that some keyword has checked. It is kept only if the document uses `unevaluated*`. */
  evaluated: Set<string> | undefined
}

/** Whether the value fits. */
export function passed(outcome: Outcome): boolean {
  return outcome.issues.length === 0
}

/** Whether there are already more issues than a model is told of, so that looking for others is wasted work. */
export function isFull(outcome: Outcome): boolean {
  return outcome.issues.length > maxIssues
}

/** Adds an issue, if there is room. */
export function report(outcome: Outcome, issue: LocatedIssue): void {
  if (!isFull(outcome)) outcome.issues.push(issue)
}

/** Reports an issue with the value itself, or with its field `key`. */
export function fail(outcome: Outcome, message: string, key?: string): void {
  report(outcome, { message, path: key === undefined ? [] : [key] })
}

/** Takes in the outcome of another schema that was applied to the same value. */
export function absorb(outcome: Outcome, other: Outcome): void {
  for (const issue of other.issues) report(outcome, issue)
  for (const key of other.evaluated ?? []) outcome.evaluated?.add(key)
}
