import { memoryThread, readThread, type Entry, type Thread } from 'pawl'

/** A thread in memory, with the same work waiting, on which every sleep is over and no run holds a lease. */
export async function copyOf(id: string, entries: readonly Entry[]): Promise<Thread> {
  // A queued message would go through the app's input hooks, which may call a model. Any agent can answer it.
  const { inbox } = await readThread(memoryThread(entries))
  const queued = new Set<unknown>(inbox.map(({ turnId }) => turnId))
  const kept = entries.filter((entry) => !(entry.type === 'input' && entry.message && queued.has(entry.turnId)))
  return { ...memoryThread(kept.map(withoutWait)), id }
}

function withoutWait(entry: Entry): Entry {
  // The other process's clock may be ahead of this one.
  const past = Math.min(Number(entry.at), Date.now() - 1)
  if (entry.type === 'lease') return { ...entry, until: past }
  if (entry.type === 'call' && entry.wakeAt !== undefined) return { ...entry, wakeAt: past }
  if (entry.type === 'postpone') return { ...entry, retryAt: past }
  // A checkpoint would bring the old times back.
  return entry.type === 'checkpoint' ? { v: entry.v, type: entry.type } : entry
}
