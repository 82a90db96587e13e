import { readThread, type Entry, type Thread } from 'pawl'
import type { ThreadRecord } from './protocol.ts'
import { createNarrator } from './updates.ts'

/**
 * Reads a thread, and gives a handle on it whose first read is that same one. This saves `run` a trip to the store, and
 * has it start from just what the client is told: had another writer come between, its first append would fail.
 */
export async function readRecord(
  thread: Thread,
  exposeErrors?: boolean,
): Promise<{ record: ThreadRecord; pinned: Thread }> {
  const held: Promise<Entry[]>[] = []
  const reading = (read: Thread['read']): Thread => ({
    id: thread.id,
    read,
    append: (at, entries) => thread.append(at, entries),
  })
  const view = await readThread(reading(() => (held[0] = thread.read())))
  return {
    record: { ...view, updatesOf: (turn) => createNarrator(turn.turnId, exposeErrors).retell(turn) },
    pinned: reading((from) => held.pop() ?? thread.read(from)),
  }
}
