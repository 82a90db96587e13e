import type { Waiter, Words } from '../../define/contracts/live.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import type { Listener } from '../../features/live/listen.ts'
import type { LogEntry } from '../state/entries.ts'
import { heldForMs } from '../state/inbox.ts'
import type { ThreadState } from '../state/types.ts'
import { foldTail } from './load.ts'
import { deletedError, maxOutageMs, readTail, retryStore } from './store.ts'

/** Somebody who follows a thread that they do not hold. `onFolded` sees each entry. */
export interface Follower {
  thread: Thread
  state: ThreadState
  listener: Listener
  stopper: Stopper
  onFolded(entry: LogEntry): void
}

/** How a follower looks to those who have news for it. */
export function asWaiter(role: Waiter['role'], stateOf: () => ThreadState | undefined): Waiter {
  function holder(): string | undefined {
    const state = stateOf()
    return state && heldForMs(state, Date.now()) > 0 ? state.lease?.writer : undefined
  }
  return { role, holder, length: () => stateOf()?.length ?? 0 }
}

/** Waits for news, but no more than `limitMs`, and folds what has been written. Gives any words that the store has told of. */
export async function poll(
  { thread, state, listener, stopper, onFolded }: Follower,
  limitMs: number,
): Promise<Words | undefined> {
  const { hasEntries, isCutShort, words } = await untilStopped(stopper, listener.next(limitMs))
  if (isCutShort) throw deletedError()
  if (hasEntries) {
    const reading = retryStore('read', () => readTail(thread, state), stopper, maxOutageMs)
    await untilStopped(stopper, foldTail(thread, state, await untilStopped(stopper, reading), onFolded))
  }
  return words
}
