/** A value that survives being stored. */
export type Json = string | number | boolean | null | Json[] | { [key: string]: Json }

/** A JSON Schema document. */
export type JsonSchema = { readonly [keyword: string]: unknown }

/** What is left of a `T` after it has gone through JSON: a `Date` is a string, and `undefined` is `null`. */
export type Jsonified<T> = unknown extends T
  ? T
  : T extends Json
    ? T
    : T extends { toJSON(): infer Written }
      ? Written
      : T extends void | undefined | symbol | ((...args: never[]) => unknown)
        ? null
        : T extends readonly unknown[]
          ? { -readonly [Index in keyof T]: Jsonified<T[Index]> }
          : T extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
            ? Record<string, never>
            : { [Key in keyof T as Key extends symbol ? never : Key]: JsonifiedField<T[Key]> }

type JsonifiedField<T> = T extends undefined | ((...args: never[]) => unknown) ? undefined : Jsonified<T>

/** Copies a value through JSON. Throws on a cycle or a BigInt. */
export function toJson(value: unknown): Json {
  return typeof value === 'string' ? value : JSON.parse(JSON.stringify(value) ?? 'null')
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
