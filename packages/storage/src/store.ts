import { checkOptions, ConfigError, type Entry, type Thread } from 'pawl'
import * as v from 'valibot'
import { decodeRow, encodeEntry, type Row } from './rows.ts'
import { deleteRows, keyOf, selectLength, selectRows } from './table.ts'

/** The threads in one database. */
export interface Store {
  /** The thread with this id, which may be any string. One that was never written to is empty. */
  thread(id: string): Thread
  /** Deletes a thread's entries, if it has any. Do not delete a thread while a turn runs on it. */
  delete(id: string): Promise<void>
}

/** A value for a statement's `?`. */
export type Parameter = string | number

/** What differs between databases. A driver's own errors pass through, so that the core can try again. */
export interface Driver {
  maxEntryBytes: number
  /** Creates the table if it is missing. Other processes may be doing the same. */
  setUp(): Promise<unknown>
  select(sql: string, parameters: Parameter[]): Promise<unknown[]>
  execute(sql: string, parameters: Parameter[]): Promise<unknown>
  /** Writes one or more entries from position `at` on, if that is the thread's length: all of them or none. */
  insert(key: string, at: number, texts: string[]): Promise<boolean>
}

/** Throws `remedy` unless `client` has these methods. */
export function checkClient(client: unknown, methods: string[], remedy: string): void {
  if (!methods.every((method) => typeof Object(client)[method] === 'function')) throw new ConfigError(remedy)
}

/** The store on top of a driver. */
export function createStore(driver: Driver): Store {
  // A flag, not a shared promise: a failure is tried again, and in Workers no request waits on another's I/O.
  let isSetUp = false
  async function open(id: string): Promise<string> {
    if (!isSetUp) await driver.setUp()
    isSetUp = true
    return keyOf(id)
  }

  async function read(id: string, from: number): Promise<Entry[]> {
    if (!isPosition(from)) throw new ConfigError(`read(): "from" must be a whole number of at least 0, not ${from}.`)
    const rows = (await driver.select(selectRows, [await open(id), from])) as Row[]
    return rows.map((row, index) => decodeRow(row, from + index))
  }

  async function append(id: string, at: number, entries: Entry[]): Promise<boolean> {
    if (!isPosition(at)) return false
    const texts = entries.map((entry, index) => encodeEntry(entry, at + index, driver.maxEntryBytes))
    const key = await open(id)
    if (texts.length > 0) return driver.insert(key, at, texts)
    const [row] = (await driver.select(selectLength, [key])) as { length: unknown }[]
    return Number(row?.length) === at
  }

  return {
    thread: (id) => ({
      id: checkId('thread()', id),
      read: (from = 0) => read(id, from),
      append: (at, entries) => append(id, at, entries),
    }),
    async delete(id) {
      await driver.execute(deleteRows, [await open(checkId('delete()', id))])
    },
  }
}

function checkId(owner: string, id: string): string {
  return checkOptions(owner, v.object({ id: v.string() }), { id }).id
}

function isPosition(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0
}
