import * as v from 'valibot'

/** Checks an option that counts something. */
export function atLeast(least: number): v.GenericSchema<unknown, number> {
  return v.custom<number>(
    (value) => Number.isInteger(value) && Number(value) >= least,
    `must be a whole number of at least ${least}`,
  )
}
