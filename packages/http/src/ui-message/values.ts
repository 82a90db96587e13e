const maxDepth = 100

/** A value from a model or a tool, or its JSON text if the client could not take it. */
export function readable(value: unknown): unknown {
  return isReadable(value, maxDepth) ? value : JSON.stringify(value)
}

/** A call's arguments as a value. Text that is not JSON, or that the client could not take, stays text. */
export function inputOf(text: string): unknown {
  try {
    const input: unknown = JSON.parse(text.trim() || '{}')
    return isReadable(input, maxDepth) ? input : text
  } catch {
    return text
  }
}

/** The client drops the whole stream at a key that could pollute a prototype, and deep nesting overflows a stack. */
function isReadable(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return true
  const isForbidden = ([key, field]: [string, unknown]): boolean =>
    key === '__proto__' || (key === 'constructor' && Object.hasOwn(Object(field), 'prototype'))
  return levels > 0 && Object.entries(value).every((entry) => !isForbidden(entry) && isReadable(entry[1], levels - 1))
}
