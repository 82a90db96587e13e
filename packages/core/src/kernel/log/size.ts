import { StorageError } from '../../define/contracts/errors.ts'
import type { LogEntry } from './entries.ts'

/** How many bytes an entry takes as JSON. */
export function bytesOf(entry: LogEntry): number {
  return new TextEncoder().encode(JSON.stringify(entry)).length
}

/** Throws a `StorageError` with `tooLarge` if the store has a limit and the entry is past it. */
export function checkSize(entry: LogEntry, maxBytes: number | undefined): void {
  // A character takes three bytes at most, which settles most entries without encoding them.
  if (maxBytes === undefined || JSON.stringify(entry).length * 3 <= maxBytes) return
  const bytes = bytesOf(entry)
  if (bytes <= maxBytes) return
  throw new StorageError(
    `It is too large to store: ${bytes} bytes, where the store takes ${maxBytes}. ` +
      'Keep large values elsewhere, and put a reference to them in the thread.',
    { tooLarge: { bytes, maxBytes } },
  )
}
