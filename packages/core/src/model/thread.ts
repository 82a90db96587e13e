/** One record of a thread's log. It is plain JSON, which a store keeps whole and need not look into. */
export interface Entry {
  /** The version of the stored format. */
  v: number
  type: string
  [field: string]: unknown
}

/** A conversation, as an append-only log. */
export interface Thread {
  id: string
  /** The entries from position `from` (default 0) on, including every append that has been acknowledged. */
  read(from?: number): Promise<Entry[]>
  /**
   * Writes all of `entries` or none. Gives `false`, writing nothing, unless the log has exactly `at` entries.
   * It may throw whether or not it wrote: the core tries again and finds out. A `StorageError` is not tried again.
   */
  append(at: number, entries: Entry[]): Promise<boolean>
}
