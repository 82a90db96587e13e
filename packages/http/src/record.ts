import { readThread, type Entry, type MessageItem, type Thread, type ThreadView } from 'pawl'
import { exchangesOf, type Exchange } from './exchanges.ts'
import { isUserMessage } from './user-message.ts'

/** Some or all of a thread, as it stood at one moment. */
export interface ThreadRecord extends ThreadView {
  exchanges: Exchange[]
  /** The messages in the inbox, without its decisions and cancels. */
  queued: (ThreadView['inbox'][number] & { turnId: string; messages: MessageItem[] })[]
}

/** Which turns to read. By default, all of them. */
export interface Page {
  last?: number | undefined
  before?: string | undefined
}

/** Reads a page of a thread. */
export async function readRecord(thread: Thread, page: Page = {}): Promise<ThreadRecord> {
  const view = await readThread(thread, { ...page, events: true })
  const queued = view.inbox.flatMap((sent) => {
    const { turnId, input } = sent
    const items = input.flatMap((each) => Object(each).items ?? each)
    const messages = items.filter(isUserMessage)
    return turnId !== undefined && messages.length > 0 ? { ...sent, turnId, messages } : []
  })
  return { ...view, exchanges: exchangesOf(view.turns), queued }
}

/** Reads the last exchange whole, which takes more than one turn if its answer was written again. */
async function readLastExchange(thread: Thread, last: number = 1): Promise<ThreadRecord> {
  const record = await readRecord(thread, { last })
  const isCut = record.turns.length === last && record.exchanges.at(-1)?.isCut
  return isCut ? readLastExchange(thread, last + 1) : record
}

/** The reads of one request. They share trips to the store with each other, and with the run. */
export interface ThreadReader {
  /** The thread as the request found it. Its reads are kept, so they can be repeated for nothing. */
  found: Thread
  /** The thread to run on. Its first read is the kept one, so the run starts from just what the client is told. */
  live: Thread
  /** The last exchange, unless more has been read already. */
  latest(): Promise<ThreadRecord>
  /** The last exchange, if that is enough for `suffices`, and otherwise every turn. */
  find(suffices: (record: ThreadRecord) => unknown): Promise<ThreadRecord>
  /** Reads as little as gives all that is stored of a turn. If `live` has only just begun it, the record lacks it. */
  findTurn(turnId: string): Promise<ThreadRecord>
  /** Whether `live` has been read since the kept reads, as it is when another run may have written. */
  hasMoved(): boolean
  /** Forgets the kept reads, so that `found` and `find` give the thread as it is now. */
  forget(): void
}

/** Makes the reader for one request. */
export function createReader(thread: Thread): ThreadReader {
  let kept: { tail?: Promise<Entry[]>; whole?: Promise<Entry[]>; last?: ThreadRecord; all?: ThreadRecord } = {}
  let isFirstLiveRead = true
  let hasMoved = false

  const readKept: Thread['read'] = async (from, hint) => {
    if (from) return thread.read(from, hint)
    if (hint?.fromCheckpoint) return kept.whole ?? (kept.tail ??= thread.read(from, hint))
    return (kept.whole ??= thread.read(from, hint))
  }

  const readLive: Thread['read'] = (from, hint) => {
    const read = isFirstLiveRead ? readKept(from, hint) : thread.read(from, hint)
    hasMoved ||= !isFirstLiveRead
    isFirstLiveRead = false
    return read
  }

  const found = withRead(thread, readKept)
  const latest = async (): Promise<ThreadRecord> => kept.all ?? (kept.last ??= await readLastExchange(found))

  async function find(suffices: (record: ThreadRecord) => unknown): Promise<ThreadRecord> {
    const record = await latest()
    // Given a number, `readThread` starts from the read that is kept, and reads more only if that lacks some turns.
    return suffices(record) ? record : (kept.all ??= await readRecord(found, { last: Number.MAX_SAFE_INTEGER }))
  }

  async function findTurn(turnId: string): Promise<ThreadRecord> {
    if (hasMoved) forget()
    else if (!kept.all && !(await readKept(0, { fromCheckpoint: true })).some((entry) => entry.turnId === turnId)) {
      return latest()
    }
    return find(({ turns }) => turns.some((turn) => turn.turnId === turnId))
  }

  function forget(): void {
    kept = {}
    hasMoved = false
  }

  return { found, live: withRead(thread, readLive), latest, find, findTurn, hasMoved: () => hasMoved, forget }
}

/** The same thread, read in another way. What a store has hung on `append` is kept, as it has the words so far. */
function withRead(thread: Thread, read: Thread['read']): Thread {
  const { id, maxEntryBytes, indexed, append } = thread
  return { ...thread, id, maxEntryBytes, indexed, read, append: Object.assign(append.bind(thread), append) }
}
