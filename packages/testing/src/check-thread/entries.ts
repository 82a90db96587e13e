import type { Entry, Thread } from 'pawl'
import { ensure, show } from '../checklist.ts'

/** Text that databases refuse, cut, replace or take for syntax. */
export const awkwardTexts = [
  '\0',
  '\ud800',
  '\udc00',
  '\ufffd',
  '😀',
  '\u00e9',
  'e\u0301',
  '\\u0000',
  `'"; --`,
  '%',
  '\r\n',
]

/** An id that no thread in use has. */
export function newId(): string {
  return `pawl-check-${crypto.randomUUID()}`
}

/** Entries that differ from each other, and from those with another label. */
export function numbered(label: string, count: number): Entry[] {
  return Array.from({ length: count }, (_entry, index) => ({ v: 1, type: 'check', label, index, writer: label }))
}

/** Fails unless the append gives `expected`. */
export async function expectAppend(thread: Thread, at: number, entries: Entry[], expected: boolean): Promise<void> {
  const given = await thread.append(at, entries)
  ensure(given === expected, `append(${at}, ${entries.length} entries) gave ${show(given)}, not ${expected}`)
}

/** Fails unless the thread holds exactly `expected` from position `from` on. */
export async function expectEntries(thread: Thread, expected: Entry[], from?: number): Promise<void> {
  const entries = await thread.read(from)
  const call = `read(${from ?? ''})`
  ensure(Array.isArray(entries), `${call} gave ${show(entries)}, not an array`)
  ensure(entries.length === expected.length, `${call} gave ${entries.length} entries, not ${expected.length}`)
  for (const [index, entry] of expected.entries()) {
    ensure(isEqual(entries[index], entry), `${call} gave ${show(entries[index])} in place of ${show(entry)}`)
  }
}

/** Whether two JSON values are equal, whatever the order of their keys. */
export function isEqual(a: unknown, b: unknown): boolean {
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return a === b
  const fields = new Map(Object.entries(a))
  return (
    Array.isArray(a) === Array.isArray(b) &&
    fields.size === Object.keys(b).length &&
    Object.entries(b).every(([key, value]) => isEqual(fields.get(key), value))
  )
}
