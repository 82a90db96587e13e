import { StorageError, type Entry, type Thread, type ThreadSummary } from 'pawl'
import { enter } from './enter.ts'
import { maxEntryBytes, oversized } from './faults.ts'
import { announce, hints } from './hints.ts'
import { observeConversation } from './observe-inbox.ts'
import { observeEntry } from './observe-log.ts'
import { observeResponse } from './observe-model.ts'
import { reopen } from './observe-thread.ts'
import { check, count, hang, kill, never, note, strikes, survives, type Process, type World } from './world.ts'

/** One process's connection to the scenario's thread. It keeps the `Thread` contract, and fails in every way allowed. */
export function connect(world: World, process: Process): Thread {
  const { clock, random, ledger, leaseMs } = world
  // Like an embedded store, which answers without a turn of the event loop.
  const isInstant = random.chance(0.25)
  const slowMs = strikes(world, 'store is slow') ? (leaseMs * random.between(5, 40)) / 100 : 0
  const isQueued = strikes(world, 'store has a queue')
  let downUntil = 0
  process.slowStore = slowMs > 0 || isQueued

  /** What the store has under the thread's id. */
  function stored(): Entry[] {
    let newest = world
    while (newest.successor) newest = newest.successor
    return newest.ledger.entries
  }

  function fits(at: number, { after }: Entry): boolean {
    return at === stored().length && (typeof after !== 'string' || after === stored().at(-1)?.writer)
  }

  /** One way of a round trip. */
  function travel(): Promise<void> | undefined {
    if (slowMs) return clock.sleep(slowMs)
    if (!isQueued) return isInstant && !process.stalledUntil ? undefined : clock.sleep(random.between(0, 4))
    world.queueEndsAt = Math.max(world.queueEndsAt, clock.now) + random.between(0, leaseMs / 4)
    return clock.sleep(world.queueEndsAt - clock.now)
  }

  function fail(): never {
    process.storeErrors++
    process.failingSince ??= clock.now
    throw new Error('simulated reset of the connection')
  }

  function refuse(reason: string): never {
    process.storeRefused = true
    throw new StorageError(`simulated refusal: ${reason}`)
  }

  function checkSize(text: string): void {
    if (!text.includes(oversized)) return
    check(world, 'errors', false, `${process.name} sends an entry over the limit that it was told`)
    throw new StorageError(`simulated refusal: an entry is over the limit of ${maxEntryBytes} bytes`)
  }

  function mayGoDown(): void {
    if (strikes(world, 'store is down briefly')) downUntil = clock.now + random.between(50, leaseMs / 3)
    if (strikes(world, 'store is down for longer than the lease')) downUntil = clock.now + 2 * leaseMs
  }

  function write(at: number, text: string, isFirst: boolean): boolean {
    const { entries, summary } = JSON.parse(text)
    if (!fits(at, entries[0])) return false
    if (world.successor) {
      // Nothing can tell the first write to a deleted thread from the first to a new one, so that one is not judged.
      check(world, 'deleted', at === 0 && isFirst, `${process.name} writes after its thread was deleted`)
      kill(process)
      return false
    }
    for (const entry of entries) if (entry.type === 'step') observeResponse(world, process, entry)
    for (const entry of entries) {
      note(world, `${process.name} stores`, entry)
      observeEntry(world, process, entry)
      observeConversation(world, process, entry)
      enter(ledger, process, entry)
    }
    ledger.appends.push({ at, entries, summary, time: clock.now })
    // Comparing every summary would take too long. One that follows a refusal is the likeliest to be wrong.
    if (summary && (random.chance(0.02) || process.storeRefused)) void reopen(world)
    process.wrote ||= ledger.lastHolder === process
    for (const other of world.processes) if (other !== process) other.contended = true
    announce(world, process)
    return true
  }

  function killAt(when: 'before' | 'after', entries: Entry[]): Promise<never> {
    for (const { type } of entries) count(world, `kill ${when} entry: ${type}`)
    kill(process)
    return never()
  }

  async function read(from = 0, { fromCheckpoint = false } = {}): Promise<Entry[]> {
    await travel()
    if (process.dead) return never()
    if (process.hasStored && clock.now >= downUntil && random.chance(0.2)) mayGoDown()
    if (clock.now < downUntil || strikes(world, 'read throws')) {
      // Only a run that holds the thread, or has left input for its holder, must try a read again.
      if (!process.hasStored || process.delivery.cancel || process.isTidying) refuse('a read failed')
      fail()
    }
    // One that has begun no work and now reads all of the new thread is like a request that came late, and is not judged.
    if (world.successor && from === 0 && (!process.wrote || !process.hasStored || process.isTidying)) kill(process)
    if (process.dead) return never()
    process.onRead?.()
    process.onRead = undefined
    const checkpoint = fromCheckpoint ? stored().findLastIndex(({ type }) => type === 'checkpoint') : -1
    if (checkpoint > from) count(world, 'a thread is read from a checkpoint')
    const entries = stored().slice(Math.max(from, checkpoint))
    await travel()
    return entries
  }

  async function append(at: number, entries: Entry[], summary?: ThreadSummary): Promise<boolean> {
    const text = JSON.stringify({ entries, summary })
    const isFirst = !process.hasStored
    const has = (type: string) => entries.some((entry) => entry.type === type)
    process.isTidying = has('try') || has('withdraw') || (has('lease') && has('release') && !process.wrote)
    if (process.dead) return never()
    // A start is so seldom taken back that at the usual rate few scenarios would be killed there.
    const killRate = has('unstart') ? 0.4 : undefined
    if (strikes(world, 'kill before an append', killRate)) return killAt('before', entries)
    if (strikes(world, 'append outlasts the lease')) {
      process.slowStore = true
      await clock.sleep(random.between(leaseMs, 2 * leaseMs))
    }
    if (strikes(world, 'append is never answered')) {
      process.slowStore = true
      if (random.chance(0.5) && !text.includes(oversized)) write(at, text, isFirst)
      return hang(world, process)
    }
    await travel()
    if (process.dead) return never()
    checkSize(text)
    mayGoDown()
    if (clock.now < downUntil || strikes(world, 'append throws before writing')) fail()
    if (strikes(world, 'append is refused for good')) refuse('the disk is full')
    if (strikes(world, 'append throws and lands late')) {
      const land = () => write(at, text, isFirst) && count(world, 'a late append is written')
      clock.after(random.pick([0, 2, 5, 30, 700, leaseMs]), undefined, land)
      fail()
    }
    const written = write(at, text, isFirst)
    if (process.dead) return never()
    if (!written && process.wrote && ledger.lease?.holder !== process) count(world, 'an old writer is fenced off')
    if (written && strikes(world, 'kill after an append', killRate)) return killAt('after', entries)
    survives(world, process, 'an append')
    await travel()
    if (written && strikes(world, 'append throws after writing')) fail()
    if (written && !process.isTidying) Object.assign(process, { hasStored: true, failingSince: undefined })
    return written
  }

  if (world.givesHints) Object.assign(append, { live: hints(world, process, () => stored().length) })
  return {
    id: process.threadId,
    read,
    append,
    indexed: world.indexed,
    onlyIfDue: process.delivery.isWakeUp,
    maxEntryBytes,
  }
}
