import type { Entry, Thread } from 'pawl'
import { ensure, show } from '../checklist.ts'
import { awkwardTexts, expectAppend, expectEntries, isEqual, numbered } from './entries.ts'

/** Checks of one thread. Each gets an empty one, and `reopen`, which gives another handle on it if the store can. */
export type LogChecks = Record<string, (thread: Thread, reopen: () => Promise<Thread>) => Promise<void>>

/** What every store must do. */
export const logChecks: LogChecks = {
  async 'starts empty'(thread) {
    ensure(typeof thread.id === 'string', 'its `id` is not a string')
    await expectEntries(thread, [])
  },

  async 'reads entries in order, from any position'(thread, reopen) {
    const other = await reopen()
    // More than ten, to catch positions that sort as text.
    const entries = numbered('a', 12)
    await expectAppend(thread, 0, entries.slice(0, 1), true)
    await expectEntries(other, entries.slice(0, 1))
    await expectAppend(thread, 1, entries.slice(1), true)
    await expectEntries(other, entries)
    for (const from of [0, 2, 11, 12, 20]) await expectEntries(thread, entries.slice(from), from)
  },

  async 'skips to the last checkpoint, or skips nothing'(thread) {
    const checkpoint = (position: number): Entry => ({ v: 2, type: 'checkpoint', position })
    const lookalikes = [
      { v: 1, type: 'check', inner: checkpoint(0), text: JSON.stringify(checkpoint(0)) },
      { v: 2, type: 'checkpoints' },
      { v: 2, type: 'CHECKPOINT' },
    ]
    const log: Entry[] = []
    for (const batch of [lookalikes, [checkpoint(3)], numbered('a', 8), [checkpoint(12), ...lookalikes]]) {
      await expectAppend(thread, log.length, batch, true)
      log.push(...batch)
      const last = log.findLastIndex(({ type }) => type === 'checkpoint')
      const entries = await thread.read(0, { fromCheckpoint: true })
      ensure(
        isEqual(entries, log) || (last >= 0 && isEqual(entries, log.slice(last))),
        `read(0, { fromCheckpoint: true }) gave ${entries.length} of ${log.length} entries, from ${show(entries[0])}`,
      )
    }
    await expectEntries(thread, log)
  },

  async 'refuses an append before the end'(thread) {
    await expectAppend(thread, 0, numbered('a', 2), true)
    await expectAppend(thread, 0, numbered('a', 2), false)
    await expectAppend(thread, 1, numbered('b', 3), false)
    await expectAppend(thread, 0, numbered('c', 250), false)
    await expectEntries(thread, numbered('a', 2))
  },

  async 'refuses an append past the end'(thread) {
    await expectAppend(thread, 1, numbered('a', 1), false)
    await expectAppend(thread, 0, numbered('b', 1), true)
    await expectAppend(thread, 2, numbered('c', 2), false)
    await expectEntries(thread, numbered('b', 1))
  },

  async 'lets one of several racing writers win'(thread, reopen) {
    const writers = await Promise.all(Array.from({ length: 8 }, reopen))
    const log: Entry[] = []
    for (let round = 0; round < 3; round++) {
      const batchOf = (writer: number): Entry[] => numbered(`round ${round}, writer ${writer}`, 1 + (writer % 3))
      const won = await Promise.all(writers.map((writer, index) => writer.append(log.length, batchOf(index))))
      const winners = won.filter(Boolean).length
      ensure(winners === 1, `${winners} of ${writers.length} appends at the same position gave true`)
      log.push(...batchOf(won.findIndex(Boolean)))
      await expectEntries(thread, log)
    }
  },

  async 'never shows part of a batch'(thread, reopen) {
    const reader = await reopen()
    const batch = numbered('a', 250)
    const lengths: number[] = []
    const watch = async (): Promise<void> => {
      while (lengths.length < 20) lengths.push((await reader.read()).length)
    }
    await Promise.all([expectAppend(thread, 0, batch, true), watch()])
    const partial = lengths.find((length) => length !== 0 && length !== batch.length)
    ensure(partial === undefined, `a reader saw ${partial} of the ${batch.length} entries of one append`)
    await expectEntries(thread, batch)
  },

  async 'keeps nothing of a batch that fails'(thread) {
    // A store that serializes as it goes trips on the BigInt after it has written the rest.
    const batch = [...numbered('a', 2), { v: 1, type: 'check', notJson: 1n }]
    const [outcome] = await Promise.allSettled([thread.append(0, batch)])
    if (outcome.status === 'rejected') await expectEntries(thread, [])
  },

  async 'keeps any JSON unchanged'(thread, reopen) {
    const values = [
      ...awkwardTexts.map((text) => ({ [text]: `a${text}b` })),
      [null, true, 0.1, 2 ** 53 - 1, 1e300, '', '007', '2030-01-01T00:00:00.000Z', [], {}],
      JSON.parse('{"__proto__":{"a":1}}'),
      'x'.repeat(100_000),
    ]
    const entries = values.map((value) => ({ v: 1, type: 'check', value }))
    await expectAppend(thread, 0, entries, true)
    await expectEntries(await reopen(), entries)
  },
}

/** What a store must also do if a thread may be deleted, and its id used again, while a run is at work on it. */
export const safeDeletionChecks: LogChecks = {
  async "refuses an append whose `after` is not the last entry's `writer`"(thread) {
    const log = [...numbered('a', 1), ...numbered('b', 1)]
    const following = (after: string): Entry[] => [{ v: 3, type: 'check', writer: 'c', after }]
    await expectAppend(thread, 0, log, true)
    await expectAppend(thread, 2, following('a'), false)
    await expectAppend(thread, 2, following('b'), true)
    await expectEntries(thread, [...log, ...following('b')])
  },
}
