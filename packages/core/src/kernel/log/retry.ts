import { messageOf, StorageError, StoreUnavailableError, ThreadBusyError } from '../../define/contracts/errors.ts'
import { sleep, type Stopper } from '../../define/contracts/stopper.ts'

/** The waits between the tries that every append gets. */
const firstWaitsMs = [0, 20, 100, 400]

/** How long to go on trying after those. */
export interface Persistence {
  /** The wait before a further try, or `undefined` to give up. */
  extraWaitMs(): number | undefined
  /** Ends the tries at once. */
  stopper?: Stopper
}

/** Tries an operation again when the store throws. Its own `StorageError`, and a lost lease, are final. */
export async function retryStore<T>(
  verb: 'read' | 'written',
  operation: () => Promise<T>,
  persistence?: Persistence,
): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await operation()
    } catch (cause) {
      if (cause instanceof StorageError || cause instanceof ThreadBusyError) throw cause
      const waitMs = firstWaitsMs[failures] ?? persistence?.extraWaitMs()
      if (waitMs) await Promise.allSettled([sleep(waitMs, persistence?.stopper)])
      if (waitMs === undefined || persistence?.stopper?.reason) {
        throw new StoreUnavailableError(`The thread could not be ${verb}: ${messageOf(cause)}`, { cause })
      }
    }
  }
}
