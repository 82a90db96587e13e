/** A value that survives being stored. */
export type Json = string | number | boolean | null | Json[] | { [key: string]: Json }

/** A JSON Schema document. */
export type JsonSchema = { readonly [keyword: string]: unknown }

/** What a `T` becomes as JSON: a `Date` or a `bigint` is a string, a `Map` a list of its entries, and `undefined` `null`. */
export type Jsonified<T> = unknown extends T
  ? T
  : T extends Json
    ? T
    : T extends bigint | RegExp | Unwritable
      ? string
      : T extends { toJSON(): infer Written }
        ? Written
        : T extends void | undefined | symbol | ((...args: never[]) => unknown)
          ? null
          : T extends readonly unknown[]
            ? { -readonly [Index in keyof T]: Jsonified<T[Index]> }
            : T extends Iterable<infer Member> & { forEach: unknown }
              ? Jsonified<Member>[]
              : { [Key in keyof T as WrittenKey<T, Key>]: JsonifiedField<T[Key]> }

type Unwritable =
  | Uint8Array
  | Uint8ClampedArray
  | ArrayBuffer
  | DataView
  | Blob
  | Response
  | ReadableStream
  | AsyncIterableIterator<unknown>
  | PromiseLike<unknown>

type WrittenKey<T, Key> = Key extends symbol ? never : [T, Key, 'cause'] extends [Error, 'stack', keyof T] ? never : Key

type JsonifiedField<T> = T extends undefined | ((...args: never[]) => unknown) ? undefined : Jsonified<T>

/** Is told of a value that JSON has no form for, in words such as "50 bytes". */
export type OnLoss = (description: string) => void

/**
 * Copies a value as JSON, and keeps the contents of what `JSON.stringify` would empty or refuse. What has no such form
 * becomes its description, once `onLoss` has been told, which by default throws. So does a cycle.
 */
export function toJson(value: unknown, onLoss: OnLoss = refuseLoss): Json {
  const ancestors: object[] = []

  function copy(given: unknown): Json | undefined {
    if (typeof given === 'string' || typeof given === 'boolean' || given === null) return given
    if (typeof given === 'number') return Number.isFinite(given) ? given + 0 : null
    if (typeof given === 'bigint') return String(given)
    if (typeof given !== 'object') return undefined
    if (ancestors.includes(given)) throw new TypeError('It has a circular reference.')
    ancestors.push(given)
    const isOrdinary =
      Object.getPrototypeOf(given) === Object.prototype && !('toJSON' in given || Symbol.asyncIterator in given)
    const copied = isOrdinary ? copyContents(given) : copyContents(contentsOf(given, onLoss), isError(given))
    ancestors.pop()
    return copied
  }

  /** HTTP clients and drivers hang their sockets on an error. Such a field must not cost the error's other fields. */
  function copyOfError(field: unknown): Json | undefined {
    const depth = ancestors.length
    try {
      return copy(field)
    } catch {
      ancestors.length = depth
      return leaveOut('a field of an error', onLoss)
    }
  }

  function copyContents(contents: unknown, isOfError?: boolean): Json | undefined {
    if (Array.isArray(contents)) return [...contents].map((member) => copy(member) ?? null)
    if (!isRecord(contents)) return copy(contents)
    const fields: Record<string, Json> = {}
    for (const key of Object.keys(contents)) {
      const field = (isOfError ? copyOfError : copy)(contents[key])
      // Assigning to this key would set the prototype.
      if (key === '__proto__' && field !== undefined)
        Object.defineProperties(fields, Object.getOwnPropertyDescriptors({ [key]: field }))
      else if (field !== undefined) fields[key] = field
    }
    return fields
  }

  return copy(value) ?? null
}

/** What to write in the place of an object. Tags, unlike `instanceof`, also tell those of another realm. */
function contentsOf(value: any, onLoss: OnLoss): unknown {
  const tag = Object.prototype.toString.call(value).slice(8, -1)
  const loss = describeLoss(value, tag)
  if (loss) return leaveOut(loss, onLoss)
  const own = typeof value.toJSON === 'function' ? value.toJSON() : value
  if (isError(value)) {
    const { name, message, cause, errors } = value
    return { name, message, cause, errors, ...(isRecord(own) && own), stack: undefined }
  }
  if (own !== value || tag === 'Object' || tag === 'Array') return own
  if (tag === 'RegExp') return String(value)
  // A Map, a Set, Headers, an array of floats and their like.
  return typeof value.forEach === 'function' && Symbol.iterator in value ? [...value] : (value.valueOf?.() ?? value)
}

function isError(value: unknown): boolean {
  return value instanceof Error || Object.prototype.toString.call(value) === '[object Error]'
}

function leaveOut(description: string, onLoss: OnLoss): string {
  onLoss(description)
  return `[${description}, left out]`
}

function describeLoss(value: any, tag: string): string | undefined {
  // A page of an API's results is often iterable too, but it holds them in an array.
  const isStream = Symbol.asyncIterator in value && (value.pipe || !Object.values(value).some(Array.isArray))
  if (isStream || tag.endsWith('Stream')) return 'a stream'
  if (tag === 'Object' || tag === 'Array') return undefined
  if (/^(Uint8|DataView|Blob|File$)|ArrayBuffer$/.test(tag)) return `${value.byteLength ?? value.size} bytes`
  if (tag === 'Response') return `a Response with the status ${value.status}`
  return /^(Promise|Request|Weak)|(Iterator|Generator)/.test(tag) ? `a ${tag}` : undefined
}

function refuseLoss(description: string): never {
  throw new TypeError(`JSON has no form for ${description}. Give text or plain data, or content() for a file.`)
}

/** A JSON copy for people to read, which spells out what JSON would drop or refuse. */
export function toReadableJson(value: unknown): Json {
  return JSON.parse(JSON.stringify(value ?? null, (_key, field: unknown) => spellOut(field)))
}

/** JSON text that is equal for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, given: unknown) => {
    const field = spellOut(given)
    return isRecord(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field
  })
}

function spellOut(field: unknown): unknown {
  if (typeof field === 'bigint') return String(field)
  return field instanceof Map || field instanceof Set ? [...field] : field
}

/** Whether a value is an object other than an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** Whether a value is an object literal, from this realm or another, and not an instance of a class. */
export function isPlain(value: unknown): value is Record<string, unknown> {
  const prototype = isRecord(value) && Object.getPrototypeOf(value)
  return prototype === null || (!!prototype && Object.getPrototypeOf(prototype) === null)
}

/** A copy without the fields that are `undefined`, which JSON lacks, and which would hide an earlier value in a spread. */
export function defined<Fields extends object>(fields: Fields): Fields {
  const copy = {} as Fields
  for (const key in fields) if (fields[key] !== undefined) copy[key] = fields[key]
  return copy
}
