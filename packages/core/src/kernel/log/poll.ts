import type { Subscriber, Words } from '../../define/contracts/live.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import type { Subscription } from '../../features/live/subscribe.ts'
import type { LogEntry } from '../state/entries.ts'
import { heldForMs } from '../state/inbox.ts'
import type { ThreadState } from '../state/types.ts'
import { foldTail } from './load.ts'
import { deletedError, maxOutageMs, readTail, retryStore } from './store.ts'

/** Somebody who follows a thread that they do not hold. `onFolded` sees each entry. */
export interface Follower {
  thread: Thread
  state: ThreadState
  subscription: Subscription
  stopper: Stopper
  onFolded(entry: LogEntry): void
}

/** A follower as a subscriber. Its state is `undefined` until it has read the thread. */
export function asSubscriber(role: Subscriber['role'], stateOf: () => ThreadState | undefined): Subscriber {
  function holder(): string | undefined {
    const state = stateOf()
    return state && heldForMs(state, Date.now()) > 0 ? state.lease?.writer : undefined
  }
  return { role, holder, length: () => stateOf()?.length ?? 0 }
}

/** Waits for a hint, but no more than `limitMs`, and folds what has been written. Gives any words that the store has told of. */
export async function poll(
  { thread, state, subscription, stopper, onFolded }: Follower,
  limitMs: number,
): Promise<Words | undefined> {
  const { hasEntries, hasShrunk, words } = await untilStopped(stopper, subscription.next(limitMs))
  if (hasShrunk) throw deletedError()
  if (hasEntries) {
    const reading = retryStore('read', () => readTail(thread, state), stopper, maxOutageMs)
    await untilStopped(stopper, foldTail(thread, state, await untilStopped(stopper, reading), onFolded))
  }
  return words
}
