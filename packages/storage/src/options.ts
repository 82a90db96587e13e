import { checkOptions } from 'pawl'
import * as v from 'valibot'
import type { StoreOptions } from './types.ts'

/** Checks the options of the function `owner`: those of every store, and its `own`. */
export function checkStoreOptions<Own extends v.ObjectEntries = Record<never, never>>(
  owner: string,
  options: StoreOptions = {},
  own?: Own,
): { index: boolean } & v.InferOutput<v.ObjectSchema<Own, undefined>> {
  return checkOptions(owner, v.strictObject({ index: v.optional(v.boolean(), true), ...own }), options) as never
}

/** Checks a count, which may be `Infinity`. */
export function countSchema(): v.GenericSchema<unknown, number> {
  const isCount = (value: unknown): boolean => (Number.isInteger(value) || value === Infinity) && Number(value) > 0
  return v.custom<number>(isCount, 'must be a whole number of at least 1')
}

/** Checks a point in time. A span of time given by mistake would be in 1970, and would silently match nothing. */
export function epochMs(example: string): v.GenericSchema<unknown, number> {
  const isTime = (value: unknown): boolean =>
    (typeof value === 'number' || value instanceof Date) && Number(value) >= 1e10
  return v.pipe(v.custom(isTime, `must be a time in epoch milliseconds, such as ${example}`), v.transform(Number))
}
