import { memoryThread, StorageError, type Entry, type Thread } from 'pawl'

/** Where a process is killed: just before an append reaches the store, or just after. The first append is 1. */
export interface CrashPoint {
  when: 'before' | 'after'
  append: number
}

/** A thread as a process sees it that may be killed. */
interface DoomedThread {
  thread: Thread
  appends(): number
  isKilled(): boolean
  /** Resolves when the killed process begins a new run, which is left waiting for ever. */
  stuck: Promise<void>
  /** The thread as the next process finds it, once the lease has lapsed. */
  remains(): Promise<Thread>
}

/** A new thread whose process is killed at `point`, if it gets that far. */
export function doomedThread(point?: CrashPoint): DoomedThread {
  const log = memoryThread()
  let appends = 0
  let isKilled = false
  let reportStuck: () => void
  const stuck = new Promise<void>((resolve) => (reportStuck = resolve))

  async function append(at: number, entries: Entry[]): Promise<boolean> {
    const isLast = ++appends === point?.append
    const writing = isKilled || (isLast && point.when === 'before') ? false : log.append(at, entries)
    isKilled ||= isLast
    const written = await writing
    // The core does not retry a StorageError: it aborts its tools and model calls, and starts no more.
    if (isKilled) throw new StorageError('crashSweep has killed this process.')
    return written
  }

  // Failing here too would send a scenario that retries on errors round in circles.
  function read(from?: number): Promise<Entry[]> {
    return isKilled ? new Promise(() => reportStuck()) : log.read(from)
  }

  async function remains(): Promise<Thread> {
    const entries = (await log.read()).map((entry) => (entry.type === 'lease' ? { ...entry, until: 0 } : entry))
    // A checkpoint has its own copy of the lease, so one that follows it must say that the lease has lapsed.
    const last = entries.findLast(({ type }) => type === 'lease' || type === 'release' || type === 'checkpoint')
    if (last?.type === 'checkpoint') entries.push({ v: 1, type: 'lease', until: 0, writer: last.writer, at: last.at })
    return { ...memoryThread(entries), id: log.id }
  }

  return { thread: { id: log.id, read, append }, appends: () => appends, isKilled: () => isKilled, stuck, remains }
}
