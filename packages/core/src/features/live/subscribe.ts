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

/** What a subscriber has yet to be told. */
interface Registration {
  subscriber: Subscriber
  hasEntries?: boolean
  hasWords?: boolean
  wake?: (hint?: undefined) => void
  /** On Workers: when its subscriber last gave a sign of life. */
  lookedAt: number
}

const heldIntervalMs = 400
const idleIntervalMs = 2000
/** On Workers, a subscriber looks at its registration this many times in such an interval. */
const looksPerInterval = 8
const lostAfterMs = 30_000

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
    const { role, holder } = registration.subscriber
    if (role !== 'run' && holder() === writer) wake(registration, 'hasWords')
  }
}

/** The words so far of the run with this id, if it is in this process. */
export function wordsHere(threadId: string, writer: string | undefined): Words | undefined {
  return runHere(threadId, writer)?.subscriber.words?.()
}

/** Subscribes to a thread. Do so before reading the thread, so that nothing in between is missed. */
export function subscribe(thread: Thread, subscriber: Subscriber): Subscription {
  const { id } = thread
  const registration: Registration = { subscriber, lookedAt: Date.now() }
  if (isOnWorkers()) forgetLost()
  registrations.set(id, (registrations.get(id) ?? new Set()).add(registration))
  return {
    async next(limitMs = Infinity) {
      const hint = registration.hasEntries ? undefined : await waitForHint(thread, registration, limitMs)
      const hasEntries = registration.hasEntries || !!hint?.hasEntries
      registration.hasEntries = registration.hasWords = false
      return { ...hint, hasEntries }
    },
    close() {
      forget(id, registration)
      registration.wake?.()
    },
  }
}

async function waitForHint(
  { id, append: { live }, '~allowance': allowance }: Thread,
  registration: Registration,
  limitMs: number,
): Promise<Hint | undefined> {
  const { subscriber } = registration
  const woken = new Promise<undefined>((resolve) => (registration.wake = resolve))
  const holder = subscriber.holder()
  // A holder in this process reads the tail for all, and announces what it finds.
  const mustPoll = !live && (subscriber.words ?? !runHere(id, holder))
  const intervalMs = holder ? heldIntervalMs : idleIntervalMs
  const waitMs = mustPoll ? Math.min(limitMs, intervalMs * (allowance?.slowdown(subscriber) ?? 1)) : limitMs
  const timer = waitMs < 2 ** 31 ? setTimeout(() => wake(registration, 'hasEntries'), waitMs) : undefined
  function look(): void {
    registration.lookedAt = Date.now()
    if (registration.hasEntries || registration.hasWords) registration.wake?.()
  }
  // The store is asked even if there are words already, since the thread may have left the subscriber's scope.
  look()
  const looking = isOnWorkers() ? setInterval(look, intervalMs / looksPerInterval) : undefined
  // Like its lease, a holder's subscription is no reason for a process to stay alive.
  if (subscriber.words) Object(timer).unref?.()
  try {
    return await (live?.wait(subscriber, woken) ?? woken)
  } finally {
    clearTimeout(timer)
    clearInterval(looking)
  }
}

function wake(registration: Registration, kind: 'hasEntries' | 'hasWords'): void {
  registration[kind] = true
  if (!isOnWorkers()) registration.wake?.()
}

/** A Worker's request vanishes with its connection, and no other may then resolve its promises. So each looks for itself. */
function isOnWorkers(): boolean {
  return 'Cloudflare' in globalThis
}

/** A request that has vanished never closes its subscription. One that was only slow still has the store's hints. */
function forgetLost(): void {
  for (const [id, ofThread] of registrations) {
    for (const each of ofThread) if (Date.now() - each.lookedAt > lostAfterMs) forget(id, each)
  }
}

function forget(threadId: string, registration: Registration): void {
  const ofThread = registrations.get(threadId)
  if (ofThread?.delete(registration) && ofThread.size === 0) registrations.delete(threadId)
}

function isRunOf({ subscriber }: Registration, writer: unknown): boolean {
  return !!subscriber.words && subscriber.holder() === writer
}

function runHere(threadId: string, writer: string | undefined): Registration | undefined {
  return [...(registrations.get(threadId) ?? [])].find((registration) => isRunOf(registration, writer))
}
