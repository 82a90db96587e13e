import * as v from 'valibot'
import { messageOf, StorageError, StoreUnavailableError } from '../../define/contracts/errors.ts'
import { describeMismatch, once } from '../../define/contracts/options.ts'
import type { Entry, Thread } from '../../define/contracts/thread.ts'
import { entrySchema, type LogEntry } from './entries.ts'
import { newestVersion } from './versions.ts'

/** Checks that a value can be used as a thread. */
export const threadSchema = once(() =>
  v.object(
    { id: v.string(), read: v.function(), append: v.function() },
    'must be a thread, such as memoryThread() or store.thread(id)',
  ),
)

/** Calls `thread.read`, and turns whatever goes wrong into a `StorageError`. */
export async function readEntries(thread: Thread, ...range: Parameters<Thread['read']>): Promise<Entry[]> {
  try {
    const entries = await thread.read(...range)
    if (!Array.isArray(entries)) throw new Error('read() must give an array of entries.')
    return entries
  } catch (cause) {
    if (cause instanceof StorageError) throw cause
    throw new StoreUnavailableError(`The thread could not be read: ${messageOf(cause)}`, { cause })
  }
}

/** Checks a stored entry and gives it to `use`. If either refuses it, the error says which entry is damaged. */
export function useEntry(stored: Entry, position: number, use: (entry: LogEntry) => void): void {
  if (stored?.v > newestVersion) {
    const message = `Entry ${position} of the thread has format version ${stored.v}, from a newer Pawl. Upgrade Pawl.`
    throw new StorageError(message, { position })
  }
  try {
    const parsed = v.safeParse(entrySchema(), stored, { abortEarly: true })
    if (!parsed.success) throw new Error(describeMismatch(parsed.issues))
    use(upgrade(parsed.output))
  } catch (cause) {
    const message = `Entry ${position} of the thread is damaged: ${messageOf(cause)}. Restore it from a backup.`
    throw new StorageError(message, { position, cause })
  }
}

/** Before version 3, a failed result said some things only in its text. This gives it the fields that now hold them. */
function upgrade(entry: LogEntry): LogEntry {
  if (entry.v >= 3 || entry.type !== 'result' || entry.item.ok) return entry
  const { item } = entry
  const { code, error } = item
  if (code === 'timeout' || code === 'outcome_unknown' || error.endsWith('The call may still have taken effect.')) {
    item.effect = 'unknown'
  }
  const reason = code === 'denied' && /^The call was denied and did not run\. Reason: (.*)$/s.exec(error)?.[1]
  if (reason) item.reason = reason
  return entry
}
