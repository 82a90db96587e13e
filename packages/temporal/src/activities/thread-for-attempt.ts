import type { Entry, Thread } from 'pawl'

/** How one attempt of an activity differs from a plain run. */
interface Attempt {
  /** It must not undo an abort that comes while it starts. */
  onlyIfDue: boolean
  /** Its error is stored as final, so that the turn is no longer due, and the thread's other work still is. */
  isLast: boolean
}

/** The thread as an attempt uses it. */
export function threadForAttempt(thread: Thread, { onlyIfDue, isLast }: Attempt): Thread {
  if (!onlyIfDue && !isLast) return thread
  // A spread would leave out the members of a class's instance.
  const { id, maxEntryBytes, indexed } = thread
  const append: Thread['append'] = (at, entries, summary) =>
    thread.append(at, isLast ? entries.map(withFinalError) : entries, summary)
  append.live = thread.append.live
  return { id, maxEntryBytes, indexed, onlyIfDue, read: (...range) => thread.read(...range), append }
}

function withFinalError(entry: Entry): Entry {
  return entry.type === 'release' && entry.error ? { ...entry, error: { ...entry.error, retryable: false } } : entry
}
