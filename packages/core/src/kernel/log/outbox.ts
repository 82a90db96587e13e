import { StorageError, ThreadBusyError } from '../../define/contracts/errors.ts'
import type { Entry, Thread, ThreadSummary } from '../../define/contracts/thread.ts'
import { isFromSender, type Fact, type LogEntry } from './entries.ts'
import type { Lease } from './lease.ts'
import { useEntry } from './read.ts'
import { bytesOf, checkSize } from './size.ts'
import { stamp } from './versions.ts'

/** The entries that a writer has yet to store, and the sending of them. */
export interface Outbox {
  readonly writer: string
  /** Adds a fact, and applies it now. */
  add(fact: Fact, hooks?: EntryHooks): void
  /** Adds a fact that is applied once it is stored. Urgent input that comes first drops it, if it `isDroppable`. */
  addUnapplied(fact: Fact, isDroppable: () => boolean, hooks?: EntryHooks): void
  last(): Outgoing | undefined
  holds(outgoing: Outgoing): boolean
  isBehind(): boolean
  /** Makes one append of all that it holds. If the store refuses, it reads what came first, so that the next may pass. */
  send(): Promise<void>
  /** Tries once to store a fact without the others, and never throws. */
  sendAlone(fact: Fact): Promise<void>
}

/** What may happen to an entry on its way to the store. */
export interface EntryHooks {
  /** The store has it. */
  onStored?: (() => void) | undefined
  /** The store refused an append in which this was the largest entry. It gives a smaller fact to store in its place. */
  onRefused?: ((error: StorageError) => Fact) | undefined
}

/** An entry on its way to the store. */
export interface Outgoing extends EntryHooks {
  entry: LogEntry
  /** Set if the entry has not been applied yet. */
  isDroppable?: () => boolean
}

/** How an outbox reaches the thread and its state. */
export interface OutboxOptions {
  thread: Thread
  /** How many entries the thread had when it was read. */
  length: number
  /** Folds one of the writer's own entries into the thread's state. */
  apply(entry: LogEntry): void
  /** Folds an input that somebody else has left in the thread, and says whether the writer must act on it. */
  takeIn(entry: LogEntry): boolean
  /** Where the thread will stand once these further entries are folded. */
  summarize(unapplied: LogEntry[]): ThreadSummary
}

/** Input that bears on a run's opening came before its lease. The run must read the thread and begin again. */
export class StaleOpeningError extends ThreadBusyError {}

/** No store refuses an entry of this size for being too large. */
const smallEntryBytes = 1000

/** An empty outbox, for a new writer. */
export function createOutbox({ thread, length, apply, takeIn, summarize }: OutboxOptions, lease: Lease): Outbox {
  const writer = crypto.randomUUID()
  let waiting: Outgoing[] = []
  let position = length
  let isStale = false

  function toEntry(fact: Fact): LogEntry {
    const entry = stamp(fact, writer)
    checkSize(entry, thread.maxEntryBytes)
    return entry
  }

  async function send(): Promise<void> {
    const batch = [...waiting]
    const entries = batch.map(({ entry }) => entry)
    const summary = (): ThreadSummary =>
      summarize(batch.flatMap(({ entry, isDroppable }) => (isDroppable ? entry : [])))
    try {
      if (await appendTo(thread, position, entries, summary)) acknowledge(batch.length)
      else catchUp(await thread.read(position))
    } catch (error) {
      if (!(error instanceof StorageError && shrinkLargest(batch, error))) throw error
    }
  }

  /** What came first may be an earlier try whose reply was lost, input from others, or another writer's lease. */
  function catchUp(tail: Entry[]): void {
    if (tail.length === 0) throw new StorageError('The thread was cut short or deleted while a turn was running.')
    const ownCount = tail.filter((entry) => entry.writer === writer).length
    acknowledge(ownCount)
    // What others have sent since the release is for the next run, and no part of this one's result.
    if (tail[ownCount - 1]?.type === 'release') return
    for (const stored of tail.slice(ownCount)) {
      if (isFromSender(stored)) useEntry(stored, position++, meetInput)
      else if (ownCount > 0) return
      else throw new ThreadBusyError(Math.max(1, leaseEnd(tail) - Date.now()))
      if (isStale) throw new StaleOpeningError(1)
    }
  }

  function meetInput(entry: LogEntry): void {
    if (!takeIn(entry)) return
    isStale = !lease.wasAcquired()
    waiting = waiting.filter(({ isDroppable }) => !isDroppable?.())
  }

  function acknowledge(count: number): void {
    position += count
    for (const { entry, isDroppable, onStored } of waiting.splice(0, count)) {
      if (entry.type === 'lease') lease.acknowledge(entry.until)
      if (isDroppable) apply(entry)
      onStored?.()
    }
  }

  /** A store that does not declare its limit may have refused the whole batch for the size of one entry. */
  function shrinkLargest(batch: Outgoing[], error: StorageError): boolean {
    const largest = batch.reduce((a, b) => (bytesOf(b.entry) > bytesOf(a.entry) ? b : a))
    if (!largest.onRefused || bytesOf(largest.entry) <= smallEntryBytes) return false
    largest.entry = stamp(largest.onRefused(error), writer)
    largest.onRefused = undefined
    return true
  }

  return {
    writer,
    send,
    add(fact, hooks) {
      const entry = toEntry(fact)
      apply(entry)
      waiting.push({ entry, onStored: hooks?.onStored, onRefused: hooks?.onRefused })
    },
    addUnapplied: (fact, isDroppable, hooks) => void waiting.push({ ...hooks, entry: toEntry(fact), isDroppable }),
    last: () => waiting.at(-1),
    holds: (outgoing) => waiting.includes(outgoing),
    isBehind: () => waiting.some(({ entry }) => entry.type !== 'lease' && entry.type !== 'release'),
    async sendAlone(fact) {
      // The state has entries that the store lacks, so no summary made from it would be true.
      await Promise.allSettled([(async () => thread.append(position, [stamp(fact, writer)]))()])
    },
  }
}

/** Appends entries, with a summary if the thread asks for one. */
export function appendTo(thread: Thread, at: number, entries: Entry[], summary: () => ThreadSummary): Promise<boolean> {
  return thread.indexed ? thread.append(at, entries, summary()) : thread.append(at, entries)
}

function leaseEnd(tail: Entry[]): number {
  return Number(tail.findLast(({ type }) => type === 'lease' || type === 'release')?.until ?? 0)
}
