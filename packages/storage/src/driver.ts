import { ConfigError } from 'pawl'
import type { Allowance } from './live/allowance.ts'
import type { Sql } from './sql.ts'
import type { RowWrite } from './thread-index/tables.ts'

/** A 64-bit integer from a database. Drivers differ on how they give one. */
export type Integer = number | bigint | string

/** The tables that each part of a store needs. A store does without a part until something asks for it. */
export const tablesOf = {
  entries: ['pawl_entries'],
  index: ['pawl_threads', 'pawl_labels'],
  notes: ['pawl_notes'],
  words: ['pawl_words'],
} as const

/** A part of a store. */
export type Part = keyof typeof tablesOf

/** A part that a connection cannot fully use. */
export interface Lack {
  /** Its tables could not be created. Otherwise they are there, and the connection lacks some right on them. */
  isMissing: boolean
  /** What to tell whoever needs the part. */
  message: string
}

/** What a connection lacks. */
export type Lacks = Partial<Record<Part, Lack>>

/** Entries to add to a thread, with what must be written in the same transaction. */
export interface Append {
  key: string
  at: number
  texts: string[]
  /** It includes that the thread's length is `at`. */
  condition: Sql
  row?: RowWrite | undefined
  /** Gives one more statement, which must change nothing unless `isAppended` holds. */
  alongside?: ((isAppended: Sql) => Sql) | undefined
}

/** What differs between databases. A client's own errors pass through, so that the core can try again. */
export interface Driver {
  maxEntryBytes: number
  /** Set where a query's result is capped: a read ends a page once it has `bytes`, as measured by `entrySize`. */
  page?: { bytes: number; entrySize: Sql }
  /** Set where a request may make only so many queries. */
  allowance?: Allowance
  /** The fields of a JSON object, as a table with the columns `key` and `value`. */
  fieldsOf(json: string): Sql
  /** The condition that the `entry` column holds an entry by this writer. */
  isWrittenBy(writer: string): Sql
  /** The `usageByModel` in the `details` column, for `json_each`, or null if the database cannot read it. */
  usageInDetails: Sql
  /** Creates the tables that are missing, as far as it may. Other processes may be doing the same. */
  setUp(parts: Part[]): Promise<Lacks>
  select(query: Sql): Promise<unknown[]>
  /** Runs the statements as one transaction, in one round trip, and says whether the last of them changed a row. */
  write(statements: Sql[]): Promise<boolean>
  /**
   * Runs the statements in order if `condition` holds, and says whether it did. It is one transaction and one round
   * trip, and no other `writeIf` or `append` with this key comes between the check and the commit.
   */
  writeIf(key: string, condition: Sql, statements: Sql[]): Promise<boolean>
  /** Like `writeIf`. */
  append(append: Append): Promise<boolean>
}

/** A driver that creates its tables on first use. */
export interface Database extends Omit<Driver, 'setUp'> {
  /** Whether the store was opened with the index. */
  isIndexed: boolean
  /** Call it before the first statement of an operation. It throws the remedy if the part's tables cannot be had. */
  need(part: Part): Promise<void>
  /** After any `need`: whether the connection has every right on this part. */
  has(part: Part): boolean
  /** Does without the words so far from now on, if this error is about their table, and says whether it was. */
  dropWordsAfter(error: unknown): boolean
  /** Set once the index is known to hold the threads that were there before it. */
  isIndexWhole: boolean
}

/** Throws `remedy` unless `client` has these methods. */
export function checkClient(client: unknown, methods: string[], remedy: string): void {
  if (!methods.every((method) => typeof Object(client)[method] === 'function')) throw new ConfigError(remedy)
}

/** The database behind a driver. */
export function openDatabase({ setUp, ...driver }: Driver, isIndexed: boolean): Database {
  const parts = (Object.keys(tablesOf) as Part[]).filter((part) => isIndexed || part !== 'index')
  // A value, not a shared promise: a failure is tried again, and in Workers no request waits on another's I/O.
  let lacks: Lacks | undefined
  const blocking = (part: Part): Lack | undefined => [lacks?.entries, lacks?.[part]].find((lack) => lack?.isMissing)

  return {
    ...driver,
    isIndexed,
    isIndexWhole: false,
    async need(part) {
      if (part === 'index') checkIndexed({ isIndexed })
      // Asking again lets a new grant take effect without a restart.
      if (!lacks || blocking(part)) lacks = await setUp(parts)
      const lack = blocking(part)
      if (lack) throw new ConfigError(lack.message)
    },
    has: (part) => parts.includes(part) && !lacks?.[part],
    dropWordsAfter(error) {
      if (lacks?.words || !/(table|relation|column)\W+(\S+\.)?pawl_words/.test(String(error))) return false
      lacks = { ...lacks, words: { isMissing: true, message: String(error) } }
      return true
    },
  }
}

/** Throws if the store was opened without the index. */
export function checkIndexed({ isIndexed }: Pick<Database, 'isIndexed'>): void {
  if (isIndexed) return
  throw new ConfigError('Labels, scopes, list(), usage() and wake() need the index. Remove { index: false }.')
}
