import type { Fact, LogEntry } from './entries.ts'

/** The version of the stored format. This release writes it, and reads it and every version before it. */
export const newestVersion = 3

/** A fact as an entry. */
export function stamp(fact: Fact, writer: string): LogEntry {
  return { v: newestVersion, ...fact, writer, at: Date.now() }
}
