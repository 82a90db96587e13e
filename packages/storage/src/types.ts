import type { Thread, ThreadSummary, UsageByModel } from 'pawl'

/** The threads in one database, or those of them that a scope reaches. */
export interface Store {
  /**
   * The thread with this id, which may be any string. One that was never written to is empty.
   * `labels` are merged into the thread's own, once, with the handle's first append.
   */
  thread(id: string, options?: { labels?: Labels | undefined }): Thread
  /**
   * A store that reaches only the threads with all of these labels, and gives them to new ones.
   * To read, write, label or delete any other is a `PawlError` with the code `forbidden`.
   */
  scope(labels: Labels): Store
  /** Changes a thread's labels at once, even before its first message. `null` removes a label. */
  setLabels(id: string, changes: Record<string, string | null>): Promise<void>
  /**
   * Copies a conversation, with its state and labels, to an id that is not in use. The copy has no open request, nothing
   * due, none of the original's usage, and idempotency keys of its own.
   */
  fork(id: string, newId: string, options?: ForkOptions): Promise<void>
  /** A page of the threads that meet every condition given, the most recently changed first. */
  list(options?: ListOptions): Promise<ThreadPage>
  /** What all threads have used, or those that have all of these labels. The database adds it up. */
  usage(options?: { labels?: Labels | undefined }): Promise<UsageByModel>
  /** One owner's notes. Each scope has notes of its own, apart from those of wider and narrower scopes. */
  notes(owner: string): Notes
  /** Deletes a thread with its labels. A run that is at work on it starts nothing further, and rejects. */
  delete(id: string): Promise<void>
  /** Takes in what was written or deleted without the index. It is safe while turns run. */
  reindex(options?: ReindexOptions): Promise<{ indexed: number; failed: ThreadFailure[] }>
}

/** Another name for `Store`. */
export type IndexedStore = Store

/** The options of every store. */
export interface StoreOptions {
  /** With `false`, no row is kept about each thread, so there are no labels, scopes, `list`, `usage` or `wake`. */
  index?: boolean | undefined
}

/** Short texts that outlive any one thread. An owner may have 10,000, each of up to 2,000 characters. */
export interface Notes {
  /** All of them, in the order in which they were first set. */
  list(): Promise<{ id: string; text: string }[]>
  /** Adds a note, or replaces the text of the one with this id. */
  set(id: string, text: string): Promise<void>
  /** Deletes the note with this id, if there is one. */
  delete(id: string): Promise<void>
  /** Deletes all of them. */
  clear(): Promise<void>
}

/** Your own facts about a thread, such as its tenant and its user. */
export type Labels = Record<string, string>

/** What the index holds about one thread. After `wake` has claimed a thread, `dueAt` is when it may try again. */
export interface ThreadRow extends Omit<ThreadSummary, 'heldUntil'> {
  id: string
  labels: Labels
  /** When it was last appended to, in epoch milliseconds. While a turn runs, it moves only as the lease is renewed. */
  updatedAt: number
  /** How many of the thread's entries the row accounts for. */
  entryCount: number
}

/** Which threads to list. */
export interface ListOptions {
  /** Only the thread with this id. */
  id?: string | undefined
  /** Threads that have all of these labels. */
  labels?: Labels | undefined
  /** Threads that have this status, or one of these. */
  status?: ThreadRow['status'] | readonly ThreadRow['status'][] | undefined
  /** Threads with an open request, or with `false` those without. */
  pending?: boolean | undefined
  /** Threads that `resume()` would move now, or with `false` the others. */
  due?: boolean | undefined
  /** Threads whose `updatedAt` is before this time, which is a `Date` or epoch milliseconds. */
  updatedBefore?: number | Date | undefined
  /** From 1 to 1,000. Default: 50. */
  limit?: number | undefined
  /** The `cursor` of the page before. */
  cursor?: string | null | undefined
}

/** A page of threads. Only the last page has no `cursor`. */
export type ThreadPage = {
  threads: ThreadRow[]
  cursor?: string
}

/** The options of `fork`. */
export interface ForkOptions {
  /** Copies only the turns before the one with this id. */
  before?: string | undefined
}

/** The options of `reindex`. */
export interface ReindexOptions {
  /** Gives the labels of a thread that has none. */
  labels?: ((id: string) => Labels | undefined | Promise<Labels | undefined>) | undefined
  /** Takes in only these threads. An id of over 256 characters is stored as a hash, and is found in no other way. */
  ids?: readonly string[] | undefined
}

/** A thread that `wake` or `reindex` went on without. */
export type ThreadFailure = {
  id: string
  error: unknown
}
