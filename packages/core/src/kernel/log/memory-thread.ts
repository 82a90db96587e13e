import { ConfigError } from '../../define/contracts/errors.ts'
import type { Entry, Thread } from '../../define/contracts/thread.ts'

/** A thread in this process's memory. To restore one, pass what its `read()` gave. */
export function memoryThread(entries: readonly Entry[] = []): Thread {
  if (!Array.isArray(entries)) throw new ConfigError('memoryThread() takes an array: what thread.read() gave, parsed.')
  // Kept as text, like any other store, so that nobody's later change to an object can rewrite the log.
  const rows: string[] = []
  let lastCheckpoint = 0
  let lastWriter: unknown

  function add(added: readonly Entry[]): void {
    const texts = added.map((entry) => JSON.stringify(entry))
    added.forEach((entry, index) => {
      if (entry?.type === 'checkpoint' && entry.position === rows.length) lastCheckpoint = rows.length
      rows.push(texts[index] as string)
      lastWriter = entry?.writer
    })
  }

  add(entries)
  return {
    // Node builds a UUID as a rope of twenty strings, ten times its size, until something like `trim` reads it whole.
    id: crypto.randomUUID().trim(),
    maxEntryBytes: Infinity,
    read: async (from = 0, { fromCheckpoint } = {}) =>
      rows.slice(fromCheckpoint ? Math.max(from, lastCheckpoint) : from).map((row) => JSON.parse(row)),
    async append(at, added) {
      const after = added[0]?.after
      if (at !== rows.length || (at > 0 && typeof after === 'string' && after !== lastWriter)) return false
      add(added)
      return true
    },
  }
}
