import { isPlain } from '../../contracts/json.ts'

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
