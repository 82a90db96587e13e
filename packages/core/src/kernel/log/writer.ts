import { PawlError, StorageError, StoreUnavailableError, ThreadBusyError } from '../../define/contracts/errors.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Fact } from './entries.ts'
import { createLease } from './lease.ts'
import { createOutbox, type EntryHooks, type OutboxOptions, type Outgoing } from './outbox.ts'
import { retryStore } from './retry.ts'
import { storedError } from './stored-error.ts'

/** One `run` call's hold on a thread. */
export interface Writer {
  /** Random, and on each of its entries. */
  readonly id: string
  /** Applies a fact now, and stores it with the next flush. Throws, with nothing applied, if it is too large. */
  stage(fact: Fact, hooks?: EntryHooks): void
  /** Takes the lease, with what has been staged so far. Until then, nothing reaches the store. */
  acquire(): Promise<void>
  /** Stores all that has been staged so far. Once it has rejected, it always does. */
  flush(): Promise<void>
  /** Stores a fact that is applied only once the store has it, and is dropped if urgent input comes first. */
  propose(fact: Fact, hooks?: EntryHooks): Promise<void>
  /** Calls `work` in the very tick that finds the lease live, after renewing it if need be. */
  underLease<T>(stopper: Stopper, work: () => Promise<T>): Promise<T>
  /**
   * Stores all that is staged, also after a failed flush, and then `last`, which gives up the lease.
   * If it `yieldsToInput` and urgent input comes first, it drops `last`, keeps the lease and gives `false`.
   */
  close(last: Fact[], yieldsToInput?: boolean): Promise<boolean>
  /** Whether something besides the lease has yet to reach the store. */
  isBehind(): boolean
}

/** What a writer needs. */
export interface WriterOptions extends OutboxOptions {
  leaseMs: number
  /** Hears of any flush that fails once the lease is held, renewals included. */
  onFailure(error: Error): void
  /** Stops when the run can wait for the store no longer. */
  patience: Stopper
}

const maxRenewalsInARow = 3
const maxRetryWaitMs = 1000

/** Stages a lease, for `acquire` to store. */
export function createWriter(options: WriterOptions): Writer {
  const { leaseMs, onFailure, patience } = options
  const lease = createLease(leaseMs, renew)
  const outbox = createOutbox(options, lease)
  let queue = Promise.resolve()
  let isClosed = false

  // While the lease lives nobody else can take the thread, so an outage of the store is worth sitting out.
  const persistence = {
    extraWaitMs: () => (lease.isLive() ? Math.min(maxRetryWaitMs, leaseMs / 10) : undefined),
    stopper: patience,
  }

  function stage(fact: Fact, hooks?: EntryHooks): void {
    if (!isClosed) outbox.add(fact, hooks)
  }

  function enqueue(write: () => Promise<void>): Promise<void> {
    queue = queue.then(write)
    // A run that never got the lease has nothing to stop, and may try again.
    queue.catch((error: Error) => lease.wasAcquired() && onFailure(error))
    return queue
  }

  function flush(): Promise<void> {
    const last = outbox.last()
    // A hook that outlives its run may flush while `close` is storing the same entries.
    return isClosed || !last ? queue : enqueue(() => storeUpTo(last))
  }

  function renew(): Promise<void> {
    if (isClosed) return queue
    return enqueue(() => {
      stageRenewal(true)
      return storeUpTo(outbox.last())
    })
  }

  /** A lease is timed from the moment that it is sent, so that its wait in the queue does not use it up. */
  function stageRenewal(isForced: boolean): void {
    const until = isClosed ? undefined : lease.nextTerm(isForced)
    if (until !== undefined) stage({ type: 'lease', until })
  }

  function send(): Promise<void> {
    stageRenewal(false)
    return outbox.send()
  }

  /** Waits only for the entries up to `last`, however many more are staged meanwhile. */
  async function storeUpTo(last: Outgoing | undefined): Promise<void> {
    while (last && outbox.holds(last)) await retryStore('written', send, persistence)
  }

  function propose(fact: Fact, hooks?: EntryHooks): Promise<void> {
    if (!isClosed) outbox.addUnapplied(fact, () => true, hooks)
    return flush()
  }

  async function underLease<T>(stopper: Stopper, work: () => Promise<T>): Promise<T> {
    for (let renewals = 0; !lease.isLive(); renewals++) {
      if (renewals === maxRenewalsInARow) {
        const error = new StoreUnavailableError(
          `The store takes longer than the lease of ${leaseMs} ms. Raise leaseMs.`,
        )
        onFailure(error)
        throw error
      }
      await untilStopped(stopper, renew())
    }
    return work()
  }

  async function close(last: Fact[], yieldsToInput: boolean = false): Promise<boolean> {
    let isStored = false
    const isDroppable = (): boolean => yieldsToInput && !patience.reason
    for (const fact of last) addClosingFact(fact, isDroppable, () => (isStored = true))
    isClosed = true
    lease.stopRenewing()
    await storeTheRest(last.map(withoutPartialText).at(-1))
    if (isStored) return true
    isClosed = false
    lease.resumeRenewing()
    return false
  }

  /** Streamed text that is too large for the store is left out, or the lease could not be given up. */
  function addClosingFact(fact: Fact, isDroppable: () => boolean, onStored: () => void): void {
    const shortened = withoutPartialText(fact)
    try {
      outbox.addUnapplied(fact, isDroppable, { onStored, onRefused: () => shortened })
    } catch (error) {
      if (!(error instanceof StorageError)) throw error
      outbox.addUnapplied(shortened, isDroppable, { onStored })
    }
  }

  async function storeTheRest(release: Fact | undefined): Promise<void> {
    const failure = await queue.then(undefined, (error: Error) => error)
    if (failure instanceof ThreadBusyError) throw failure
    try {
      if (!failure) return await storeUpTo(outbox.last())
      // The store has had its retries, so what is left gets one more try.
      while (outbox.last()) await outbox.send()
    } catch (error) {
      // The store may be refusing just one entry. If it refuses the release too, the lease will lapse.
      if (release?.type === 'release' && lease.wasAcquired() && error instanceof StorageError) {
        // Without a reason, the unfinished turn would be taken for an aborted one, and never be woken.
        await outbox.sendAlone(release.error || release.deadline ? release : { ...release, error: storedError(error) })
      }
      throw error instanceof PawlError ? error : failure
    }
  }

  stageRenewal(true)
  return { id: outbox.writer, stage, acquire: flush, flush, propose, underLease, close, isBehind: outbox.isBehind }
}

function withoutPartialText(fact: Fact): Fact {
  if (fact.type !== 'release' && fact.type !== 'end') return fact
  const { partialText: _partialText, ...rest } = fact
  return rest
}
