import { ConfigError } from './errors.ts'
import { isPlain, toJson, type Json } from './json.ts'

/** An agent's state, overlaid with what `setState` has written to the thread. */
export type State = Readonly<Record<string, unknown>>

/** Top-level keys of the state to replace, as the log holds them. */
export type StatePatch = Record<string, Json>

/**
 * A patch as JSON. A key set to `undefined` becomes `null`, since JSON would drop it and leave the old value. A list
 * shares the items that it keeps from `stored`.
 */
export function toPatch(patch: object, stored: StatePatch): StatePatch {
  // A promise or a Map has no keys, and would pass for an empty patch.
  if (Object.prototype.toString.call(patch) !== '[object Object]') {
    throw new ConfigError(
      'setState() takes an object of the keys to replace, or a synchronous function that gives one.',
    )
  }
  const convert = (value: unknown, before: Json | undefined): Json => {
    const tail = addedTo(before, value)
    return tail ? (before as Json[]).concat(toJson(tail)) : toJson(value)
  }
  return Object.fromEntries(Object.entries(patch).map(([key, value]) => [key, convert(value, stored[key])]))
}

/** A patch as an entry stores it. Each key in `appends` holds only the items that are added to the end of its list. */
export interface StoredPatch {
  patch: StatePatch
  appends?: string[] | undefined
}

/** Leaves out of a patch what its lists already hold, or one that grows would take room in the square of its length. */
export function shortenPatch(stored: StatePatch, patch: StatePatch): StoredPatch {
  const tails = Object.entries(patch).flatMap(([key, list]) => {
    const tail = addedTo(stored[key], list)
    return tail ? [[key, tail] as const] : []
  })
  if (tails.length === 0) return { patch }
  return { patch: { ...patch, ...Object.fromEntries(tails) }, appends: tails.map(([key]) => key) }
}

/** The items after those of `before`, if `list` begins with them. */
function addedTo(before: Json | undefined, list: unknown): Json[] | undefined {
  if (!Array.isArray(before) || !Array.isArray(list) || before.length === 0) return undefined
  return before.every((item, at) => isSameJson(item, list[at])) ? list.slice(before.length) : undefined
}

function isSameJson(json: any, other: any): boolean {
  if (json === other || typeof json !== 'object' || !json || !other) return json === other
  if (Object.getPrototypeOf(json) !== Object.getPrototypeOf(other)) return false
  if (Array.isArray(json)) return json.length === other.length && json.every((item, at) => isSameJson(item, other[at]))
  const keys = Object.keys(other)
  let at = 0
  for (const key in json) if (key !== keys[at++] || !isSameJson(json[key], other[key])) return false
  return at === keys.length
}

/** Copies what is known to be JSON, in a fraction of the time that `toJson` takes. */
export function copyJson<T extends Json>(json: T): T {
  if (typeof json !== 'object' || json === null) return json
  if (Array.isArray(json)) return json.map(copyJson) as T
  const copy: Record<string, Json> = { ...json }
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyJson(copy[key])
  return copy as T
}

/** The key of `declared` that differs from `key` by one slip of the fingers, if `key` is not there itself. */
export function misspeltKey(key: string, declared: State): string | undefined {
  if (key.length < 4 || key.length > 40 || key in declared) return undefined
  const variants = (word: string): string[] => [
    word,
    ...Array.from(word, (_, at) => word.slice(0, at) + word.slice(at + 1)),
  ]
  return Object.keys(declared).find((other) => variants(other).some((each) => variants(key).includes(each)))
}

/** A function that was given to `setState`. An async one is refused, as its promise would pass for an empty patch. */
export function toUpdater(given: object): (state: State) => object {
  if (Object(given)[Symbol.toStringTag] === 'AsyncFunction') {
    throw new ConfigError('The function given to setState() must be synchronous. Await what it needs beforehand.')
  }
  return given as (state: State) => object
}

/** Copies the arrays and plain objects in a value, and shares all else. */
export function copyData<T>(value: T, copies: Map<unknown, object> = new Map()): T {
  if (!Array.isArray(value) && !isPlain(value)) return value
  const known = copies.get(value)
  if (known) return known as T
  const copy = (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>
  copies.set(value, copy)
  for (const key of Array.isArray(copy) ? copy.keys() : Object.keys(copy)) copy[key] = copyData(copy[key], copies)
  return copy as T
}

/** Whether a value holds only arrays, plain objects and JSON's own values, so that a copy is as good as the original. */
export function isPlainData(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value)
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint'
  return Array.isArray(value) ? value.every(isPlainData) : isPlain(value) && Object.values(value).every(isPlainData)
}
