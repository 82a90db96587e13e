import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Verdict } from '../issues.ts'
import { isPlain } from '../../contracts/json.ts'

/** Up to this many values, a list of every issue is sure to be of a harmless size. */
const maxSmallSize = 5000

/** Checks a value against a Standard Schema. */
export function validateStandard(schema: StandardSchemaV1, value: unknown): Verdict | Promise<Verdict> {
  if (countValues(value, maxSmallSize) <= maxSmallSize) return schema['~standard'].validate(value)
  return import('./large-values.ts').then(({ validateLarge }) => validateLarge(schema, value))
}

/** An array or a plain object. */
export type Collection = unknown[] | Record<string, unknown>

/** Whether a value has items or fields, as JSON has. Instances of classes count as single values. */
export function isCollection(value: unknown): value is Collection {
  return Array.isArray(value) || isPlain(value)
}

/** How many values a value is made of, itself included. Counting stops soon after `limit`, so a cycle is harmless. */
export function countValues(value: unknown, limit: number): number {
  const found = [value]
  for (const one of found) {
    if (!isCollection(one)) continue
    const children = Array.isArray(one) ? one : Object.values(one)
    if (found.length + children.length > limit) return limit + 1
    found.push(...children)
  }
  return found.length
}
