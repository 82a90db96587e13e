import { ConfigError } from 'pawl'
import * as v from 'valibot'
import { listSql, sql, type Sql } from '../sql.ts'
import { keyOf } from '../table.ts'
import type { Labels } from '../types.ts'
import type { LabelValues } from './tables.ts'

/** Labels to set, and as `null` those to remove. */
export type LabelChanges = Record<string, string | null>

/** A filter spends three of D1's 100 parameters on each label. */
export const maxLabels = 25
const maxLabelsLength = 32_000
const limits = 'at most 25 names, and 32000 characters as JSON'

/** Checks labels and copies them. `v.record` would drop a name such as "constructor", and so widen a filter. */
export function labelsSchema(): v.GenericSchema<unknown, Labels> {
  return v.pipe(
    objectOf<string>('strings', (value) => typeof value === 'string'),
    v.check(isWithinLimits, `must have ${limits}`),
  )
}

/** Checks changes to labels and copies them. */
export function labelChangesSchema(): v.GenericSchema<unknown, LabelChanges> {
  return objectOf('strings and nulls', (value) => value === null || typeof value === 'string')
}

function objectOf<Value>(
  kind: string,
  fits: (value: unknown) => boolean,
): v.GenericSchema<unknown, Record<string, Value>> {
  const misfit = (object: Record<string, Value>): string | undefined =>
    Object.keys(object).find((name) => !fits(object[name]))
  return v.pipe(
    v.custom<Record<string, Value>>(isPlainObject, `must be a plain object of ${kind}, such as { tenant: "acme" }`),
    v.check(
      (object) => misfit(object) === undefined,
      ({ input }) => `must hold only ${kind}, and "${misfit(input)}" is not one`,
    ),
    v.transform((object) => ({ ...object })),
  )
}

/** Inherited labels, such as a class's getters, would not be seen, and a filter without them lists every tenant. */
function isPlainObject(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false
  const prototype = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** What the `label` column holds for each of these labels. */
export function labelKeysOf(labels: Labels): Promise<string[]> {
  // The name's length says where it ends, whatever characters it has.
  return Promise.all(Object.entries(labels).map(([name, value]) => keyOf(`${name.length}:${name}=${value}`)))
}

/** The labels that a thread has after these changes, as JSON. `labels` is the JSON of those that it had. */
export function mergeLabels(labels: string, changes: LabelChanges): string {
  const kept = Object.entries<string | null>({ ...JSON.parse(labels), ...changes }).filter(
    ([, value]) => value !== null,
  )
  const merged = Object.fromEntries(kept) as Labels
  if (isWithinLimits(merged)) return JSON.stringify(merged)
  throw new ConfigError(`A thread's labels must have ${limits}. Remove some with setLabels(id, { name: null }).`)
}

function isWithinLimits(labels: Labels): boolean {
  return Object.keys(labels).length <= maxLabels && JSON.stringify(labels).length <= maxLabelsLength
}

/** The values to store for labels, which are given as JSON. */
export async function toLabelValues(labels: string): Promise<LabelValues> {
  return { labels, label_keys: JSON.stringify(await labelKeysOf(JSON.parse(labels))) }
}

/** Gives the labels, as JSON, of a thread that has `length` entries. One that was deleted without the index has none. */
export function selectLabels(key: string, length: number | Sql): Sql {
  const isCurrent = sql`(entry_count = 0 OR CAST(${length} AS bigint) > 0)`
  return sql`coalesce((SELECT labels FROM pawl_threads WHERE thread = ${key} AND ${isCurrent}), '{}')`
}

/** The condition that a thread has all the labels with these keys. */
export function hasLabels(key: string | Sql, labelKeys: string[]): Sql {
  return sql`(SELECT count(*) FROM pawl_labels WHERE thread = ${key} AND label IN (${listSql(labelKeys)})) = ${labelKeys.length}`
}
