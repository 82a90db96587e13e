import { StorageError, type Entry, type Thread } from 'pawl'
import { enter } from './ledger.ts'
import { observeEntry } from './observe-log.ts'
import { count, kill, never, note, strikes, survives, type Process, type World } from './world.ts'

/** One process's connection to the scenario's thread. It keeps the `Thread` contract, and fails in every way allowed. */
export function connect(world: World, process: Process): Thread {
  const { clock, random, ledger, leaseMs } = world
  // Like an embedded store, which answers without a turn of the event loop.
  const isInstant = random.chance(0.25)
  let downUntil = 0

  const travel = () => (isInstant && !process.stalledUntil ? undefined : clock.sleep(random.between(0, 4)))

  function fail(error = new Error('connection reset')): never {
    // The core gives up on a StorageError at once.
    process.storeErrors += error instanceof StorageError ? Infinity : 1
    throw error
  }

  function write(at: number, text: string): boolean {
    if (at !== ledger.entries.length) return false
    for (const entry of JSON.parse(text)) {
      note(world, `${process.name} stores`, entry)
      observeEntry(world, process, entry)
      enter(ledger, process, entry)
      ledger.entries.push(entry)
    }
    process.wrote = true
    for (const other of world.processes) if (other !== process) other.contended = true
    return true
  }

  function killAt(when: 'before' | 'after', entries: Entry[]): Promise<never> {
    for (const { type } of entries) count(world, `kill ${when} entry: ${type}`)
    kill(process)
    return never()
  }

  async function read(from = 0): Promise<Entry[]> {
    await travel()
    if (process.dead) return never()
    if (clock.now < downUntil || strikes(world, 'read throws')) {
      fail(process.onRead && new StorageError('The first read failed.'))
    }
    process.onRead?.()
    process.onRead = undefined
    const entries = ledger.entries.slice(from)
    await travel()
    return entries
  }

  async function append(at: number, entries: Entry[]): Promise<boolean> {
    const text = JSON.stringify(entries)
    if (process.dead) return never()
    if (strikes(world, 'kill before an append')) return killAt('before', entries)
    if (strikes(world, 'append outlasts the lease')) {
      process.delayed = true
      await clock.sleep(random.between(leaseMs, 2 * leaseMs))
    }
    await travel()
    if (process.dead) return never()
    if (strikes(world, 'store is down')) downUntil = clock.now + random.between(50, 1500)
    if (clock.now < downUntil || strikes(world, 'append throws before writing')) fail()
    if (strikes(world, 'append is refused for good')) fail(new StorageError('The entry is too large.'))
    if (strikes(world, 'append throws and lands late')) {
      const land = () => write(at, text) && count(world, 'a late append is written')
      clock.after(random.pick([0, 2, 5, 30, 700, leaseMs]), undefined, land)
      fail()
    }
    const written = write(at, text)
    if (!written && process.wrote && ledger.lease?.holder !== process) count(world, 'an old writer is fenced off')
    if (written && strikes(world, 'kill after an append')) return killAt('after', entries)
    survives(world, process, 'an append')
    await travel()
    if (written && strikes(world, 'append throws after writing')) fail()
    return written
  }

  return { id: 'thread', read, append }
}
