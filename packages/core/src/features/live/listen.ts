import type { News, Waiter, Words } from '../../define/contracts/live.ts'
import type { Thread } from '../../define/contracts/thread.ts'

// Within a process, news of a thread goes straight to those who listen. From other processes it comes through the
// store's `live`, or else by reading the tail now and then. All of it is only a hint to read the log.

/** A run or a watch that listens for news of a thread. */
export interface Listener {
  /** Resolves with the next news. After `limitMs` without any, it says to read the tail all the same. */
  next(limitMs?: number): Promise<News>
  /** Leaves no timer or memory behind. A `next` that is waiting resolves with no news. */
  close(): void
}

/** A listener, as those who have news see it. `wake` only resolves a promise: on Workers, a timer or I/O belongs to one request. */
interface Ear {
  waiter: Waiter
  hasEntries: boolean
  hasWords: boolean
  wake?: () => void
}

const heldIntervalMs = 400
const idleIntervalMs = 2000
const lookIntervalMs = 50

/** By thread id. Another store may use the same id, which costs a needless read: words are matched by their writer. */
const ears = new Map<string, Set<Ear>>()

/** Tells this process's listeners that `writer` has appended to a thread. */
export function announceEntries(threadId: string, writer: unknown): void {
  for (const ear of ears.get(threadId) ?? []) {
    if (!isRunOf(ear, writer)) wake(ear, 'hasEntries')
  }
}

/** Tells this process's watches that a run has more words. */
export function announceWords(threadId: string, writer: string): void {
  for (const ear of ears.get(threadId) ?? []) {
    if (ear.waiter.role !== 'run' && ear.waiter.holder() === writer) wake(ear, 'hasWords')
  }
}

/** The words so far of the run with this id, if it is in this process. */
export function wordsHere(threadId: string, writer: string | undefined): Words | undefined {
  return runHere(threadId, writer)?.words?.()
}

/** Begins to listen. Do so before reading the thread, so that nothing in between is missed. */
export function listen(thread: Thread, waiter: Waiter): Listener {
  const { id } = thread
  const ear: Ear = { waiter, hasEntries: false, hasWords: false }
  const ofThread = (ears.get(id) ?? new Set()).add(ear)
  ears.set(id, ofThread)
  return {
    async next(limitMs = Infinity) {
      const news = ear.hasEntries || ear.hasWords ? undefined : await waitForNews(thread, ear, limitMs)
      const hasEntries = ear.hasEntries || !!news?.hasEntries
      ear.hasEntries = ear.hasWords = false
      return { ...news, hasEntries }
    },
    close() {
      if (ofThread.delete(ear) && ofThread.size === 0) ears.delete(id)
      ear.wake?.()
    },
  }
}

async function waitForNews({ id, append: { live } }: Thread, ear: Ear, limitMs: number): Promise<News | undefined> {
  const { waiter } = ear
  const woken = new Promise<undefined>((resolve) => (ear.wake = () => resolve(undefined)))
  const holder = waiter.holder()
  // A holder in this process listens for all, and passes on what it hears.
  const mustPoll = !live && (waiter.words ?? !runHere(id, holder))
  const waitMs = mustPoll ? Math.min(limitMs, holder ? heldIntervalMs : idleIntervalMs) : limitMs
  const timer = waitMs < 2 ** 31 ? setTimeout(() => wake(ear, 'hasEntries'), waitMs) : undefined
  const look = (): unknown => (ear.hasEntries || ear.hasWords) && ear.wake?.()
  const looking = mayWakeOthers() ? undefined : setInterval(look, lookIntervalMs)
  // Like its lease, a holder's listening is no reason for a process to stay alive.
  if (waiter.words) Object(timer).unref?.()
  try {
    return await (live?.wait(waiter, woken) ?? woken)
  } finally {
    clearTimeout(timer)
    if (looking) clearInterval(looking)
  }
}

function wake(ear: Ear, news: 'hasEntries' | 'hasWords'): void {
  ear[news] = true
  if (mayWakeOthers()) ear.wake?.()
}

/** A Worker that is dated before 2024-10-14 hangs a request whose promise another resolves. Its listeners must look. */
function mayWakeOthers(): boolean {
  return Object(globalThis).Cloudflare?.compatibilityFlags?.handle_cross_request_promise_resolution !== false
}

function isRunOf({ waiter }: Ear, writer: unknown): boolean {
  return !!waiter.words && waiter.holder() === writer
}

function runHere(threadId: string, writer: string | undefined): Waiter | undefined {
  return [...(ears.get(threadId) ?? [])].find((ear) => isRunOf(ear, writer))?.waiter
}
