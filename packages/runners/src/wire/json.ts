import type { Json } from 'pawl'

/** An object from a provider. No field can be trusted to be there, or to have its documented type. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Payload = Record<string, any>

/** The value of JSON text, or `undefined` if it does not parse. */
export function parseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** Whether a value is an object other than an array. */
export function isPayload(value: unknown): value is Payload {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** A field that should be text. Anything else counts as none. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : ''
}

/** A field that should be a list of objects. Anything else is left out. */
export function asList(value: unknown): Payload[] {
  return Array.isArray(value) ? value.filter(isPayload) : []
}

/** A field that should be a number of tokens. Anything else counts as zero. */
export function asCount(value: unknown): number {
  return Number.isSafeInteger(value) ? Math.max(value as number, 0) : 0
}

/** JSON text without unpaired surrogates, which slicing a string leaves and many providers refuse. */
export function wireJson(value: unknown): string {
  const text = JSON.stringify(value ?? null)
  if (!text.includes('\\ud')) return text
  return text.replace(/\\(\\|ud[89a-f]..)/g, (escape, rest) => (rest === '\\' ? escape : '\ufffd'))
}

/** A request body: `fields`, which must not be empty, and `lists` whose members are JSON text already. */
export function bodyJson(fields: Payload, lists: Record<string, string[]>): string {
  let body = wireJson(fields).slice(0, -1)
  for (const [name, members] of Object.entries(lists)) {
    // Several servers refuse an empty list.
    if (members.length === 0) continue
    // Unlike `join`, adding copies nothing until the whole body is read.
    body += `,"${name}":[${members.reduce((list, member) => `${list},${member}`)}]`
  }
  return `${body}}`
}

/** `fields` without those that are undefined, which would hide a field of the same name in the `body` option. */
export function defined(fields: Payload): Payload {
  const kept: Payload = {}
  for (const name of Object.keys(fields)) if (fields[name] !== undefined) kept[name] = fields[name]
  return kept
}
