import { sleep, untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import type { LogEntry } from '../state/entries.ts'
import type { ThreadState } from '../state/types.ts'
import { foldTail } from './load.ts'
import { maxOutageMs, readTail, retryStore } from './store.ts'

const firstWaitMs = 20
const growth = 1.5
const maxWaitMs = 500

/** Keeps a thread's state up to date, by reading only what is new. */
export interface Poller {
  /** Waits, longer each time but never more than `limitMs`, and folds what has been written since. */
  poll(limitMs?: number): Promise<void>
  /** Makes the next wait a short one. */
  hurry(): void
}

/** A poller that folds into `state`. It rejects when the stopper stops. `onFolded` sees each entry. */
export function createPoller(
  thread: Thread,
  state: ThreadState,
  stopper: Stopper,
  onFolded: (entry: LogEntry) => void,
): Poller {
  let waitMs = firstWaitMs
  return {
    async poll(limitMs = maxWaitMs) {
      await sleep(Math.min(waitMs, limitMs, maxWaitMs), stopper)
      waitMs *= growth
      const tail = await untilStopped(
        stopper,
        retryStore('read', () => readTail(thread, state), stopper, maxOutageMs),
      )
      await untilStopped(stopper, foldTail(thread, state, tail, onFolded))
    },
    hurry() {
      waitMs = firstWaitMs
    },
  }
}
