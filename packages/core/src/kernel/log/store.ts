import * as v from 'valibot'
import { messageOf, PawlError, StorageError, StoreUnavailableError } from '../../define/contracts/errors.ts'
import { once } from '../../define/contracts/options.ts'
import { sleep, type Stopper } from '../../define/contracts/stopper.ts'
import type { Entry, Thread, ThreadSummary } from '../../define/contracts/thread.ts'
import { announceEntries } from '../../features/live/subscribe.ts'
import { stamp, type Fact, type LogEntry } from '../state/entries.ts'
import type { ThreadState } from '../state/types.ts'

/** How far into a thread somebody has read or written. */
export type Position = Pick<ThreadState, 'length' | 'lastWriter'>

/** The limit for a store that declares none. */
const defaultMaxEntryBytes = 16_000_000
/** The waits between the tries that every operation gets, and then those that sit out an outage. */
const firstWaitsMs = [0, 20, 100, 400]
const laterWaitMs = 400

/** For how long a run that holds a thread, or waits for it, sits out an outage of the store. */
export const maxOutageMs = 30_000

/** Checks that a value can be used as a thread. */
export const threadSchema = once(() =>
  v.object(
    { id: v.string(), read: v.function(), append: v.function() },
    'must be a thread, such as memoryThread() or store.thread(id)',
  ),
)

/** Calls `thread.read`, and turns whatever goes wrong into a `PawlError`. */
export async function readEntries(thread: Thread, ...range: Parameters<Thread['read']>): Promise<Entry[]> {
  try {
    const entries = await thread.read(...range)
    if (!Array.isArray(entries)) throw new Error('read() must give an array of entries.')
    return entries
  } catch (cause) {
    throw cause instanceof PawlError ? cause : unavailable('read', cause)
  }
}

/** The entries after a position. Throws if they do not follow from it, as when the id was deleted and used again. */
export async function readTail(thread: Thread, { length, lastWriter }: Position): Promise<Entry[]> {
  const tail = await thread.read(length)
  if (tail[0] && tail[0].v >= 3 && lastWriter !== undefined && tail[0].after !== lastWriter) throw deletedError()
  return tail
}

/** Appends entries at a position, with a summary if the thread asks for one. */
export async function appendAt(
  thread: Thread,
  { length, lastWriter }: Position,
  entries: Entry[],
  summary?: () => ThreadSummary,
): Promise<boolean> {
  const linked = lastWriter === undefined ? entries : entries.with(0, { ...(entries[0] as Entry), after: lastWriter })
  const isStored = await (thread.indexed && summary
    ? thread.append(length, linked, summary())
    : thread.append(length, linked))
  if (isStored) announceEntries(thread.id, entries[0]?.writer)
  return isStored
}

/** The error for a writer whose thread is no longer the one that it read. */
export function deletedError(): StorageError {
  return new StorageError('The thread was deleted, or cut short, while it was in use. Nothing more was written to it.')
}

/** Tries an operation again when the store throws: a few times, and then until `outageMs` are over. Any other `PawlError` is final. */
export async function retryStore<T>(
  verb: 'read' | 'written',
  operation: () => Promise<T>,
  stopper?: Stopper,
  outageMs: number = 0,
): Promise<T> {
  const givesUpAt = Date.now() + outageMs
  for (let failures = 0; ; failures++) {
    try {
      return await operation()
    } catch (cause) {
      const isUnavailable = cause instanceof StoreUnavailableError
      if (cause instanceof PawlError && !isUnavailable) throw cause
      const waitMs = firstWaitsMs[failures] ?? (Date.now() < givesUpAt ? laterWaitMs : undefined)
      if (waitMs) await Promise.allSettled([sleep(waitMs, stopper)])
      if (waitMs === undefined || stopper?.reason) throw isUnavailable ? cause : unavailable(verb, cause)
    }
  }
}

function unavailable(verb: 'read' | 'written', cause: unknown): StorageError {
  return new StoreUnavailableError(`The thread could not be ${verb}: ${messageOf(cause)}`, { cause })
}

/** The largest entry that a thread takes, in bytes of JSON. */
export function maxEntryBytesOf(thread: Thread): number {
  return thread.maxEntryBytes ?? defaultMaxEntryBytes
}

/** A fact as an entry of a thread. Throws a `StorageError` with `tooLarge` if it is past the store's limit. */
export function toEntry(thread: Thread, fact: Fact, writer: string, mayBeFirst: boolean = true): LogEntry {
  const entry = stamp(fact, writer)
  const maxBytes = maxEntryBytesOf(thread)
  // The first entry of an append gets `after` too.
  const text = maxBytes === Infinity ? '' : JSON.stringify(mayBeFirst ? { ...entry, after: writer } : entry)
  // A character takes three bytes at most, which settles most entries without encoding them.
  const bytes = text.length * 3 <= maxBytes ? 0 : new TextEncoder().encode(text).length
  if (bytes <= maxBytes) return entry
  throw new StorageError(
    `It is too large to store: ${bytes} bytes, where the store takes ${maxBytes}. ` +
      'Keep large values elsewhere, and put a reference to them in the thread.',
    { tooLarge: { bytes, maxBytes } },
  )
}

/** Does `work`, which makes entries, and gives the error if one of them is too large. */
export function catchTooLarge(work: () => unknown): StorageError | undefined {
  try {
    return void work()
  } catch (error) {
    if (error instanceof StorageError) return error
    throw error
  }
}
