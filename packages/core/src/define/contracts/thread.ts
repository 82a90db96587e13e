import type { Allowance, Live } from './live.ts'
import type { PendingRequest } from './result.ts'
import type { UsageByModel } from './usage.ts'

/** One record of a thread's log. It is plain JSON, which a store keeps whole and need not look into. */
export interface Entry {
  /** The version of the stored format. */
  v: number
  type: string
  /** On the first entry of an append: the `writer` of the entry before it, which a store should check. */
  after?: string
  [field: string]: unknown
}

/** Where a thread stands, in brief: what a store needs to keep an index over many threads. */
export interface ThreadSummary {
  /** That of the last turn. `interrupted`: an abort, an error or a crash left it unfinished. */
  status: 'empty' | 'running' | 'paused' | 'interrupted' | 'done' | 'stopped'
  /** As on a `TurnResult`. */
  reason?: string
  /** The requests that nobody has decided yet. */
  pending: PendingRequest[]
  /** The total of all turns. */
  usageByModel: UsageByModel
  /** From when `resume()` would move the thread, in epoch milliseconds. Absent while only a person can move it. */
  dueAt?: number
  /** While the status is `running`: when it becomes `interrupted`, unless the run renews its lease. */
  heldUntil?: number
}

/** A conversation, as an append-only log. */
export interface Thread {
  id: string
  /** The largest entry that the store takes, in bytes of JSON. Defaults to 16,000,000. */
  maxEntryBytes?: number | undefined
  /** Asks for a `summary` with each append. */
  indexed?: boolean | undefined
  /** Has `resume()` do only what is due, and so never carry on a turn that was aborted. `wake` sets it. */
  onlyIfDue?: boolean | undefined
  /** Set by a store whose queries are limited. */
  '~allowance'?: Allowance | undefined
  /**
   * The entries from position `from` (default 0) on, including every append that has been acknowledged.
   * With `fromCheckpoint`, a store may skip those before its last `checkpoint` entry. With `to`, it may end before that position.
   */
  read(from?: number, options?: { fromCheckpoint?: boolean; to?: number | undefined }): Promise<Entry[]>
  /**
   * Writes all of `entries` or none. Gives `false`, writing nothing, unless the log has exactly `at` entries.
   * It may throw whether or not it wrote: the core tries again and finds out. A `PawlError` is not tried again.
   * `live` hangs on this function so that a wrapper, as for encryption, loses it and no words are kept in the clear.
   */
  append: ((at: number, entries: Entry[], summary?: ThreadSummary) => Promise<boolean>) & { live?: Live }
}
