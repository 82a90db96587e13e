import type { Hint, Subscriber, Words } from '../../define/contracts/live.ts'
import type { Thread } from '../../define/contracts/thread.ts'

// A run or a watch subscribes to its thread, to learn when to read it. Changes in this process reach it at once. Those
// of other processes come through the store's `live`, or else it is told to read the tail now and then.

/** Where a run or a watch gets its hints. */
export interface Subscription {
  /** Resolves with the next hint. After `limitMs` without any, it says to read the tail all the same. */
  next(limitMs?: number): Promise<Hint>
  /** Leaves no timer or memory behind. A `next` that is waiting resolves with an empty hint. */
  close(): void
}

/** What a subscriber has yet to be told. `wake` only resolves a promise: on Workers, a timer or I/O belongs to one request. */
interface Registration {
  subscriber: Subscriber
  hasEntries: boolean
  hasWords: boolean
  wake?: () => void
}

const heldIntervalMs = 400
const idleIntervalMs = 2000
const lookIntervalMs = 50

/** By thread id. Another store may use the same id, which costs a needless read: words are matched by their writer. */
const registrations = new Map<string, Set<Registration>>()

/** Tells this process's subscribers that `writer` has appended to a thread. */
export function announceEntries(threadId: string, writer: unknown): void {
  for (const registration of registrations.get(threadId) ?? []) {
    if (!isRunOf(registration, writer)) wake(registration, 'hasEntries')
  }
}

/** Tells this process's watches that a run has more words. */
export function announceWords(threadId: string, writer: string): void {
  for (const registration of registrations.get(threadId) ?? []) {
    if (registration.subscriber.role !== 'run' && registration.subscriber.holder() === writer)
      wake(registration, 'hasWords')
  }
}

/** The words so far of the run with this id, if it is in this process. */
export function wordsHere(threadId: string, writer: string | undefined): Words | undefined {
  return runHere(threadId, writer)?.words?.()
}

/** Subscribes to a thread. Do so before reading the thread, so that nothing in between is missed. */
export function subscribe(thread: Thread, subscriber: Subscriber): Subscription {
  const { id } = thread
  const registration: Registration = { subscriber, hasEntries: false, hasWords: false }
  const ofThread = (registrations.get(id) ?? new Set()).add(registration)
  registrations.set(id, ofThread)
  return {
    async next(limitMs = Infinity) {
      const hint = registration.hasEntries ? undefined : await waitForHint(thread, registration, limitMs)
      const hasEntries = registration.hasEntries || !!hint?.hasEntries
      registration.hasEntries = registration.hasWords = false
      return { ...hint, hasEntries }
    },
    close() {
      if (ofThread.delete(registration) && ofThread.size === 0) registrations.delete(id)
      registration.wake?.()
    },
  }
}

async function waitForHint(
  { id, append: { live } }: Thread,
  registration: Registration,
  limitMs: number,
): Promise<Hint | undefined> {
  const { subscriber } = registration
  const woken = new Promise<undefined>((resolve) => (registration.wake = () => resolve(undefined)))
  // The store is asked even if there are words already, since the thread may have left the subscriber's scope.
  if (registration.hasWords) registration.wake?.()
  const holder = subscriber.holder()
  // A holder in this process reads the tail for all, and announces what it finds.
  const mustPoll = !live && (subscriber.words ?? !runHere(id, holder))
  const waitMs = mustPoll ? Math.min(limitMs, holder ? heldIntervalMs : idleIntervalMs) : limitMs
  const timer = waitMs < 2 ** 31 ? setTimeout(() => wake(registration, 'hasEntries'), waitMs) : undefined
  const look = (): unknown => (registration.hasEntries || registration.hasWords) && registration.wake?.()
  const looking = mayWakeOthers() ? undefined : setInterval(look, lookIntervalMs)
  // Like its lease, a holder's subscription is no reason for a process to stay alive.
  if (subscriber.words) Object(timer).unref?.()
  try {
    return await (live?.wait(subscriber, woken) ?? woken)
  } finally {
    clearTimeout(timer)
    if (looking) clearInterval(looking)
  }
}

function wake(registration: Registration, kind: 'hasEntries' | 'hasWords'): void {
  registration[kind] = true
  if (mayWakeOthers()) registration.wake?.()
}

/** A Worker that is dated before 2024-10-14 hangs a request whose promise another resolves. Each must look for itself. */
function mayWakeOthers(): boolean {
  return Object(globalThis).Cloudflare?.compatibilityFlags?.handle_cross_request_promise_resolution !== false
}

function isRunOf({ subscriber }: Registration, writer: unknown): boolean {
  return !!subscriber.words && subscriber.holder() === writer
}

function runHere(threadId: string, writer: string | undefined): Subscriber | undefined {
  return [...(registrations.get(threadId) ?? [])].find((registration) => isRunOf(registration, writer))?.subscriber
}
