import { PawlError, StorageError, StoreUnavailableError, ThreadBusyError } from '../../define/contracts/errors.ts'
import { nextMacrotask, stop, throwIfStopped, untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Entry, Thread } from '../../define/contracts/thread.ts'
import { announceEntries } from '../../features/live/subscribe.ts'
import { isFromSender, stamp, storedError, useEntry, type Fact, type LogEntry } from '../state/entries.ts'
import { fold, summarizeAfter } from '../state/fold.ts'
import { placeEndsAt, waitersAhead } from '../state/inbox.ts'
import { backgroundCalls } from '../state/tree.ts'
import type { ThreadState } from '../state/types.ts'
import { appendAt, deletedError, maxOutageMs, readTail, retryStore, toEntry, type Position } from './store.ts'

/** A run's hold on a thread: the lease, and the facts that are on their way to the store. */
export interface Log {
  /** Random, and on each of its entries. */
  readonly writer: string
  /** How many inputs that bear on the turn it has taken in. */
  readonly inputCount: number
  /** It has taken in all input that was stored before this time. */
  readonly checkedAt: number
  /** Folds a fact now, and stores it with the next append. Throws, with nothing folded, if it is too large. */
  note(fact: Fact, onStored?: () => void): void
  /** Takes the lease, with what has been noted so far. Until then, nothing reaches the store. */
  acquire(onInput: () => void): Promise<void>
  /** Stores all that has been noted, and takes in others' input. Once it has rejected, it always does. */
  commit(): Promise<void>
  /** Like `commit`, with facts that are folded only once they are stored. Input that comes first drops them. */
  commitUnlessInput(facts: Fact[]): Promise<boolean>
  /** Resolves once each model response that has been noted is stored, without waiting for what was noted later. */
  commitResponses(): Promise<void>
  /** Commits, and calls `work` in the very tick that finds the lease live. */
  effect<T>(stopper: Stopper, work: () => T | PromiseLike<T>): Promise<T>
  /** Like `effect`, for work that has none and may be repeated: it begins while the append is on its way. */
  goAhead<T>(stopper: Stopper, work: () => T | PromiseLike<T>): Promise<T>
  /** Reads what others have sent, and takes it in. A failure costs only time. */
  catchUp(): Promise<void>
  /**
   * Stores all that has been noted, also after a failed commit, and then `last`, which gives up the lease.
   * With `unlessInput` it is like `commitUnlessInput`, and keeps the lease if it gives `false`.
   */
  close(last: Fact[], unlessInput?: boolean): Promise<boolean>
  /** How many entries the store is known to have. */
  storedLength(): number
  /** Whether something besides the lease has yet to reach the store. */
  isBehind(): boolean
}

/** What a log needs. */
export interface LogOptions {
  thread: Thread
  /** The thread as it was read. The log folds into it. */
  state: ThreadState
  leaseMs: number
  /** The id of the message that the run is for, if any. Its lease overtakes the waiters ahead whose place has lapsed. */
  turnId: string | undefined
  /** Whether the run has waited for the thread, and so sits out an outage even before it has the lease. */
  hasWaited?: boolean | undefined
  /** Stops when nobody can wait for the store any longer. */
  hardStop: Stopper
  /** Is stopped by any append that fails once the lease is held, renewals included. */
  runStopper: Stopper
}

/** An entry on its way to the store. */
interface Outgoing {
  entry: LogEntry
  onStored?: (() => void) | undefined
  /** Unset once it has been folded. Until then, input that comes first drops it if it is `droppable`. */
  unfolded?: 'final' | 'droppable'
  /** The append that is storing it, once that has begun. */
  sending?: Promise<void>
}

const maxRenewalsInARow = 3
/** Only an append can show that a Stop has been stored, so an effect needs one that is at most this old. */
const maxQuietMs = 50

/** Notes a lease, for `acquire` to store. A conflict before that is a `ThreadBusyError`: read the thread and begin again. */
export function createLog({ thread, state, leaseMs, turnId, hasWaited, hardStop, runStopper }: LogOptions): Log {
  const writer = crypto.randomUUID()
  const allowance = thread['~allowance']
  const stored: Position = { length: state.length, lastWriter: state.lastWriter }
  // The last run may have died of work that had gone ahead, which only counts against that work once it is stored.
  const mustWaitForAll = !!state.lease
  /** How much of a lease is left when it is renewed. */
  const renewAtMs = (leaseMs * 2) / 3
  let outgoing: Outgoing[] = []
  /** Settles with the last append that has begun or is planned. All who wait for an append share its promise. */
  let queue = Promise.resolve()
  let isPlanned = false
  let storedAt = 0
  /** Unset until `acquire` is called. */
  let onInput: (() => void) | undefined
  let isClosed = false
  let askedUntil = 0
  let heldUntil = 0
  let renewalTimer: ReturnType<typeof setTimeout> | undefined
  let commitTimer: ReturnType<typeof setTimeout> | undefined

  function note(fact: Fact, onStored?: () => void): void {
    // A hook may outlive its run.
    if (isClosed) return
    const entry = toEntry(thread, fact, writer, !!onInput)
    fold(state, entry)
    outgoing.push({ entry, onStored })
    // Most facts share an append that is about to come. The timer is for those that a slow hook leaves behind.
    if (onInput) commitTimer ??= setTimeout(commitLate)
  }

  function commitLate(): void {
    commitTimer = undefined
    void commitEarly()
  }

  /** For facts that nothing waits on. With too few queries left, they share the next append that is needed. */
  function commitEarly(): Promise<void> {
    return allowance?.isRunningOut() ? queue : commit()
  }

  function commit(): Promise<void> {
    return outgoing.length > 0 && !outgoing.at(-1)?.sending ? shareAppend() : queue
  }

  function commitResponses(): Promise<void> {
    const last = outgoing.findLast(({ entry }) => entry.type === 'step' || entry.type === 'spend')
    return last ? (last.sending ?? commit()) : Promise.resolve()
  }

  function renew(): Promise<void> {
    askedUntil = 0
    return shareAppend()
  }

  function shareAppend(): Promise<void> {
    return isPlanned || isClosed || !onInput ? queue : planAppend()
  }

  function planAppend(): Promise<void> {
    isPlanned = true
    const done: Promise<void> = enqueue(async () => {
      await letOthersCatchUp()
      isPlanned = false
      noteLeaseIfDue()
      // It is done once these entries are stored, however many more are noted meanwhile.
      for (const each of outgoing) each.sending = done
      const outageMs = heldUntil > 0 || hasWaited ? Math.max(maxOutageMs, heldUntil - Date.now()) : 0
      // A background call outlives an abort, and so do the tries at storing its lease and its result.
      const ranBackground = backgroundCalls(state).some(({ background }) => background?.lastTry?.writer === writer)
      const stopper = ranBackground ? undefined : hardStop
      while (outgoing[0]?.sending === done) await retryStore('written', append, stopper, outageMs)
    })
    return done
  }

  function enqueue(operation: () => Promise<void>): Promise<void> {
    queue = queue.then(operation)
    // A run that never got the lease has nothing to stop, and may try again.
    queue.catch((error: Error) => heldUntil > 0 && stop(runStopper, error))
    return queue
  }

  function catchUp(): Promise<void> {
    if (isClosed) return queue
    return enqueue(async () => {
      const startedAt = Date.now()
      const tail = await readTail(thread, stored).catch((error: unknown) => {
        if (error instanceof PawlError) throw error
      })
      if (tail?.length) {
        takeIn(tail)
        announceEntries(thread.id, writer)
      }
      if (tail) log.checkedAt = startedAt
    })
  }

  /** Ordinary appends renew the lease too, since work that never yields to the event loop keeps timers from firing. */
  function noteLeaseIfDue(overtakes?: string[]): void {
    if (askedUntil - Date.now() >= renewAtMs) return
    askedUntil = Date.now() + leaseMs + ((heldUntil > 0 && allowance?.extraLeaseMs()) || 0)
    note({ type: 'lease', until: askedUntil, overtakes })
  }

  function planRenewal(): void {
    clearTimeout(renewalTimer)
    if (isClosed) return
    // The wait starts from the store's reply and has a floor, so renewals cannot crowd out other work on a slow store.
    const leftMs = heldUntil - Date.now()
    renewalTimer = setTimeout(renew, Math.max(leftMs / 3, leftMs - renewAtMs, leaseMs / 10))
    // A lease alone is no reason for a process to stay alive.
    Object(renewalTimer).unref?.()
  }

  /** One try at storing all that is outgoing. If the store refuses, it reads what came first, so that the next may pass. */
  async function append(): Promise<void> {
    noteLeaseIfDue()
    const entries = outgoing.map(({ entry }) => entry)
    const unfolded = outgoing.flatMap(({ entry, unfolded }) => (unfolded ? entry : []))
    const startedAt = Date.now()
    if (await appendAt(thread, stored, entries, () => summarizeAfter(state, unfolded))) acknowledge(entries.length)
    else takeIn(await readTail(thread, stored))
    log.checkedAt = startedAt
  }

  function acknowledge(count: number): void {
    if (count === 0) return
    stored.length += count
    stored.lastWriter = writer
    storedAt = Date.now()
    for (const { entry, unfolded, onStored } of outgoing.splice(0, count)) {
      if (unfolded) fold(state, entry)
      onStored?.()
      if (entry.type !== 'lease') continue
      heldUntil = entry.until
      planRenewal()
    }
  }

  /** What came first may be an earlier try whose reply was lost, input from others, or another writer's lease. */
  function takeIn(tail: Entry[]): void {
    if (tail.length === 0) throw deletedError()
    const ownCount = tail.filter((entry) => entry.writer === writer).length
    acknowledge(ownCount)
    // What others have sent since the release is for the next run, and no part of this one's result.
    if (tail[ownCount - 1]?.type === 'release') return
    for (const entry of tail.slice(ownCount)) {
      if (isFromSender(entry)) useEntry(entry, stored.length++, foldInput)
      else if (ownCount > 0) return
      else throw takenOver(tail)
      if (heldUntil === 0 && (log.inputCount > 0 || outgoing.some(isCheckpoint))) throw takenOver(tail)
    }
  }

  function foldInput(entry: LogEntry): void {
    fold(state, entry)
    stored.lastWriter = entry.writer
    // A message that does not steer only waits for a turn of its own.
    if (entry.type === 'input' && entry.message && entry.steers !== writer) return
    log.inputCount++
    if (!hardStop.reason) outgoing = outgoing.filter(({ unfolded }) => unfolded !== 'droppable')
    if (heldUntil > 0) onInput?.()
  }

  /** Adds facts that are folded only once they are stored. The function that it gives says whether they are. */
  function propose(facts: Fact[], unfolded: Outgoing['unfolded']): () => boolean {
    let isStored = false
    const onStored = (): void => void (isStored = true)
    outgoing.push(...facts.map((fact) => ({ entry: toEntry(thread, fact, writer), unfolded, onStored })))
    return () => isStored
  }

  async function effect<T>(stopper: Stopper, work: () => T | PromiseLike<T>): Promise<T> {
    await untilStopped(stopper, outgoing.length === 0 && Date.now() - storedAt > maxQuietMs ? renew() : commit())
    return underLease(stopper, work)
  }

  async function goAhead<T>(stopper: Stopper, work: () => T | PromiseLike<T>): Promise<T> {
    if (mustWaitForAll) await untilStopped(stopper, commit())
    else if (outgoing[0]?.sending) void commitEarly()
    // It waits only as long as it takes to send the append off. A store in this process has answered by then.
    else if (outgoing.length > 0) await nextMacrotask(commitEarly())
    return underLease(stopper, work)
  }

  async function underLease<T>(stopper: Stopper, work: () => T | PromiseLike<T>): Promise<T> {
    for (let renewals = 0; Date.now() >= heldUntil; renewals++) {
      const problem = `The store takes longer than the lease of ${leaseMs} ms. Raise leaseMs.`
      if (renewals === maxRenewalsInARow) stop(runStopper, new StoreUnavailableError(problem))
      throwIfStopped(stopper)
      await untilStopped(stopper, renew())
    }
    throwIfStopped(stopper)
    return work()
  }

  async function close(last: Fact[], unlessInput?: boolean): Promise<boolean> {
    const isStored = propose(last, unlessInput ? 'droppable' : 'final')
    isClosed = true
    clearTimeout(renewalTimer)
    clearTimeout(commitTimer)
    commitTimer = undefined
    await storeTheRest(last.at(-1) as Fact<'release'>)
    isClosed = isStored()
    planRenewal()
    return isClosed
  }

  async function storeTheRest(release: Fact<'release'>): Promise<void> {
    const failure = await queue.then(undefined, (error: Error) => error)
    if (failure instanceof ThreadBusyError) throw failure
    try {
      if (!failure) return await planAppend()
      // The store has had its retries, so what is left gets one more try.
      while (outgoing.length > 0) await append()
    } catch (error) {
      // The store may be refusing just one entry. If it refuses the release too, the lease will lapse.
      if (heldUntil > 0 && error instanceof StorageError) await Promise.allSettled([releaseAlone(release, error)])
      throw error instanceof PawlError ? error : failure
    }
  }

  /** It has no summary, since the state holds entries that the store lacks. */
  async function releaseAlone({ deadline, error }: Fact<'release'>, cause: StorageError): Promise<void> {
    const why = deadline ? { deadline } : { error: error ?? storedError(cause) }
    await appendAt(thread, stored, [stamp({ type: 'release', ...why }, writer)])
  }

  const log = {
    writer,
    inputCount: 0,
    checkedAt: 0,
    note,
    commit,
    commitResponses,
    effect,
    goAhead,
    catchUp,
    close,
    acquire(listener: () => void) {
      onInput = listener
      return commit()
    },
    async commitUnlessInput(facts: Fact[]) {
      const isStored = propose(facts, 'droppable')
      await commit()
      return isStored()
    },
    storedLength: () => stored.length,
    isBehind: () => outgoing.some(({ entry }) => entry.type !== 'lease' && entry.type !== 'release'),
  }
  const lapsed = waitersAhead(state, turnId).filter((other) => placeEndsAt(state, other) <= Date.now())
  noteLeaseIfDue(lapsed.length > 0 ? lapsed.map(({ id }) => id) : undefined)
  return log
}

/** Calls that start or end together do so a few promise callbacks apart. Waiting for those lets them share an append. */
async function letOthersCatchUp(): Promise<void> {
  for (let callbacks = 0; callbacks < 8; callbacks++) await undefined
}

/** A checkpoint holds its own position, so no input may be stored ahead of it. */
function isCheckpoint({ entry }: Outgoing): boolean {
  return entry.type === 'checkpoint'
}

function takenOver(tail: Entry[]): ThreadBusyError {
  const until = tail.findLast(({ type }) => type === 'lease' || type === 'release')?.until ?? 0
  return new ThreadBusyError(Math.max(1, Number(until) - Date.now()))
}
