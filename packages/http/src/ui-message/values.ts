import type { FilePart } from '../narrator.ts'
import { isWithinDepth } from '../nesting.ts'

/** A value from a model or a tool, or its JSON text if the client could not take it. */
export function readable(value: unknown): unknown {
  return isWithinDepth(value, hasSafeKeys) ? value : JSON.stringify(value)
}

/** A call's arguments as a value. Text that is not JSON, or that the client could not take, stays text. */
export function inputOf(text: string): unknown {
  try {
    const input: unknown = JSON.parse(text.trim() || '{}')
    return isWithinDepth(input, hasSafeKeys) ? input : text
  } catch {
    return text
  }
}

/** The client drops the whole stream at a key that could pollute a prototype. */
function hasSafeKeys(object: object): boolean {
  if (Object.hasOwn(object, '__proto__')) return false
  return !Object.hasOwn(object, 'constructor') || !Object.hasOwn(Object(object.constructor), 'prototype')
}

/** The protocol's files must have a type. */
export function mediaTypeOf({ type, url, mediaType }: FilePart): string {
  return mediaType ?? /^data:([^;,]+)/.exec(url)?.[1] ?? (type === 'image' ? 'image/*' : 'application/octet-stream')
}
