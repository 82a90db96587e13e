import { sleep, untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import type { LogEntry } from '../log/entries.ts'
import { retryStore } from '../log/retry.ts'
import { foldTail } from '../state/load.ts'
import type { ThreadState } from '../state/types.ts'

const firstWaitMs = 20
const growth = 1.5

/** The longest wait between two looks at a thread. */
export const maxPollMs = 500

/** Keeps a thread's state up to date, by reading only what is new. */
export interface Poller {
  /** Waits, longer each time, and folds what has been written since. Rejects when the stopper stops. */
  poll(): Promise<void>
  /** Makes the next wait a short one. */
  hurry(): void
}

/** What a poller needs besides the thread. */
export interface PollOptions {
  stopper: Stopper
  maxWaitMs?: number
  onFolded?(entry: LogEntry): void
}

/** A poller that folds into `state`. */
export function createPoller(
  thread: Thread,
  state: ThreadState,
  { stopper, maxWaitMs = maxPollMs, onFolded }: PollOptions,
): Poller {
  let waitMs = firstWaitMs
  return {
    async poll() {
      await sleep(Math.min(waitMs, maxWaitMs), stopper)
      waitMs *= growth
      const reading = retryStore('read', () => thread.read(state.length), { extraWaitMs: () => undefined, stopper })
      const tail = await untilStopped(stopper, reading)
      await untilStopped(stopper, foldTail(thread, state, tail, onFolded))
    },
    hurry() {
      waitMs = firstWaitMs
    },
  }
}
