import * as v from 'valibot'
import { ConfigError } from './errors.ts'
import { isRecord } from './json.ts'

/** Says where a value departs from one of Pawl's own schemas. It names a wrong text's field, never the text. */
export function describeMismatch([issue]: readonly [v.BaseIssue<unknown>, ...v.BaseIssue<unknown>[]]): string {
  const path = v.getDotPath(issue)
  if (issue.expected === 'never') return `"${path}" is not an option. Check its spelling, or remove it`
  const subject = path ? `"${path}"` : 'the value'
  if (!issue.message.startsWith('Invalid')) return `${subject} ${issue.message}`
  if (issue.input === undefined) return `${subject} is missing`
  const received = typeof issue.input === 'string' ? 'the string given' : issue.received
  return `${subject} must be ${issue.expected}, not ${received}`
}

/** Checks a definition or options with Valibot, and throws a `ConfigError` that begins with `owner`. */
export function checkOptions<Output>(owner: string, schema: v.GenericSchema<unknown, Output>, value: unknown): Output {
  const parsed = v.safeParse(schema, value, { abortEarly: true })
  if (parsed.success) return parsed.output
  throw new ConfigError(`${owner}: ${describeMismatch(parsed.issues)}.`)
}

/** A whole number of at least `least`. */
export function wholeNumber(least: number): v.GenericSchema<unknown, number> {
  const fits = (value: unknown): boolean => (Number.isInteger(value) || value === Infinity) && Number(value) >= least
  return v.custom<number>(fits, `must be a whole number of at least ${least}`)
}

/** A finite number. */
export function finiteNumber(): v.GenericSchema<unknown, number> {
  return v.custom<number>(Number.isFinite, 'must be a finite number')
}

/** Milliseconds that a timer can count: past 2^31 - 1 it would fire at once. */
export function timerMs(): v.GenericSchema<unknown, number> {
  const fits = (value: unknown): boolean => typeof value === 'number' && value > 0 && value < 2 ** 31
  return v.custom<number>(fits, 'must be a number of milliseconds above 0 and under 2^31')
}

/** Milliseconds that are only compared with the clock. */
export function spanMs(): v.GenericSchema<unknown, number> {
  const fits = (value: unknown): boolean => Number.isFinite(value) && Number(value) > 0
  return v.custom<number>(fits, 'must be a finite number of milliseconds above 0')
}

/** An object with any keys. */
export function anyObject(): v.GenericSchema<unknown, Record<string, unknown>> {
  return v.custom<Record<string, unknown>>(isRecord, 'must be an object')
}

/** An object whose values all fit `schema`. `v.record` would drop a key such as "constructor". */
export function recordOf<Value>(
  schema: v.GenericSchema<unknown, Value>,
): v.GenericSchema<unknown, Record<string, Value>> {
  return v.pipe(
    anyObject(),
    v.transform((record) => new Map(Object.entries(record))),
    v.map(v.string(), schema),
    v.transform((map) => Object.fromEntries(map)),
  )
}

/** An optional name or id. */
export function optionalName(): v.GenericSchema<unknown, string | undefined> {
  return v.optional(
    v.pipe(
      v.string(),
      v.check((text) => text !== '', 'must not be empty'),
    ),
  )
}

/** An optional function. */
export function callback(): v.GenericSchema<unknown, unknown> {
  return v.optional(v.function())
}

/** An optional boolean. */
export function flag(): v.GenericSchema<unknown, boolean | undefined> {
  return v.optional(v.boolean())
}

/** An object checked by the schema that its `type` names. `v.variant` would try each in turn, on every entry of a log. */
export function byType<Schemas extends Record<string, v.GenericSchema>>(
  schemas: Schemas,
): v.GenericSchema<unknown, v.InferOutput<Schemas[keyof Schemas]>> {
  const known = new Map<unknown, v.GenericSchema>(Object.entries(schemas))
  const unknownType = v.object({ type: v.picklist(Object.keys(schemas)) })
  return v.lazy((value) => known.get(Object(value).type) ?? unknownType)
}

/** Pawl's name for options that other libraries call something else. */
export type Synonyms = Readonly<Record<string, string>>

/** Throws a `ConfigError` that gives Pawl's word if `options` use another library's. */
export function refuseSynonyms(owner: string, options: unknown, synonyms: Synonyms): void {
  for (const key of Object.keys(Object(options))) {
    if (!Object.hasOwn(synonyms, key)) continue
    throw new ConfigError(`${owner}: "${key}" is not an option. Pawl calls it "${synonyms[key]}".`)
  }
}

/**
 * Puts off making a value until it is first asked for, so that importing Pawl does no work and a bundler can drop
 * whatever an app never uses.
 *
 * @__NO_SIDE_EFFECTS__
 */
export function once<T extends object>(make: () => T): () => T {
  let made: T | undefined
  return () => (made ??= make())
}
