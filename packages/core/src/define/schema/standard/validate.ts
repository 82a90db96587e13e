import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Verdict } from '../issues.ts'
import { countValues } from './size.ts'

/** Up to this many values, a list of every issue is sure to be of a harmless size. */
const maxSmallSize = 5000

/** Checks a value against a Standard Schema. */
export function validateStandard(schema: StandardSchemaV1, value: unknown): Verdict | Promise<Verdict> {
  if (countValues(value, maxSmallSize) <= maxSmallSize) return schema['~standard'].validate(value)
  return import('./large-values.ts').then(({ validateLarge }) => validateLarge(schema, value))
}
