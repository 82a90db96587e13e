import { ConfigError, memoryThread } from 'pawl'
import { checkThread } from 'pawl/testing'
import { expect, test } from 'vitest'

// A sound store, any part of which a test can replace.
function mapStore(parts = {}) {
  const logs = new Map()
  const {
    key = (id) => id,
    encode = JSON.stringify,
    read = async (log, from) => log.slice(from),
    append = async (log, at, entries) =>
      log.length === at && follows(log, entries) && log.push(...entries.map((entry) => encode(entry))) > 0,
    remove = (id) => logs.delete(key(id)),
  } = parts
  const logOf = (id) => logs.get(key(id)) ?? logs.set(key(id), []).get(key(id))
  return {
    logs,
    thread: (id) => ({
      id,
      read: async (from = 0, options = {}) => (await read(logOf(id), from, options)).map((text) => JSON.parse(text)),
      append: (at, entries) => append(logOf(id), at, entries),
    }),
    delete: async (id) => remove(id, logs),
  }
}

const follows = (log, [{ after }]) => after === undefined || JSON.parse(log.at(-1)).writer === after
const texts = (entries) => entries.map((entry) => JSON.stringify(entry))
const write = (log, entries) => log.push(...texts(entries)) > 0

test('a sound store passes, and is left empty', async () => {
  const store = mapStore()
  await checkThread(store)
  expect([...store.logs.keys()]).toEqual([])
})

test('a function that makes threads, a single thread and a store with no delete are checked too', async () => {
  const shapes = (store) => [async (id) => store.thread(id), store.thread('one'), { thread: store.thread }]
  for (const subject of shapes(mapStore())) await checkThread(subject)
  for (const subject of shapes(mapStore({ append: async (log, _at, entries) => write(log, entries) }))) {
    await expect(checkThread(subject)).rejects.toThrow('refuses an append before the end')
  }
})

test('memoryThread passes, wrapped or as it is', async () => {
  await checkThread(() => memoryThread())
  await checkThread(memoryThread)
})

const skippingTo = (find) => async (log, from, options) =>
  log.slice(options.fromCheckpoint ? Math.max(find(log), 0) : from)
const isCheckpoint = (text) => JSON.parse(text).type === 'checkpoint'

test('a store may skip to the last checkpoint', async () => {
  await checkThread(mapStore({ read: skippingTo((log) => log.findLastIndex(isCheckpoint)) }))
})

test.each([
  ['leaves the checkpoint out', (log) => log.findLastIndex(isCheckpoint) + 1],
  ['finds the word anywhere in an entry', (log) => log.findLastIndex((text) => text.includes('"type":"checkpoint"'))],
  ['ignores case', (log) => log.findLastIndex((text) => isCheckpoint(text.toLowerCase()))],
  ['gives nothing without a checkpoint', (log) => (log.some(isCheckpoint) ? 0 : log.length)],
])('a read from the checkpoint that %s is caught', async (_fault, find) => {
  await expect(checkThread(mapStore({ read: skippingTo(find) }))).rejects.toThrow('- skips to the last checkpoint')
})

test('a `list` is left alone unless the threads are indexed', async () => {
  await checkThread({ ...mapStore(), list: () => ['an id'] })
})

test('the order of keys need not be kept', async () => {
  await checkThread(mapStore({ encode: ({ v, ...rest }) => JSON.stringify({ ...rest, v }) }))
})

test.each([
  ['ignores `from`', { read: async (log) => log }, 'read(2) gave 12 entries, not 10'],
  ['sorts positions as text', { read: async (log, from) => log.slice(from).sort() }, '- reads entries in order'],
  ['reads only a first page', { read: async (log, from) => log.slice(from, from + 100) }, 'a reader saw 100'],
  ['allows gaps', { append: async (log, at, entries) => at >= log.length && write(log, entries) }, 'past the end'],
  [
    'gives nothing back from append',
    { append: async (log, at, entries) => void (at === log.length && write(log, entries)) },
    'gave undefined, not true',
  ],
  [
    'checks the length and writes later',
    { append: async (log, at, entries) => at === log.length && write(await log, entries) },
    '8 of 8 appends at the same position gave true',
  ],
  [
    'writes the part of a refused batch that is past the end',
    { append: async (log, at, entries) => [at === log.length, write(log, entries.slice(log.length - at))][0] },
    '- refuses an append before the end: read() gave 250',
  ],
  [
    'writes a batch a row at a time',
    {
      async append(log, at, entries) {
        if (at !== log.length) return false
        for (const entry of entries) await write(log, [entry])
        return true
      },
    },
    'a reader saw',
  ],
  [
    'has no transaction',
    { append: async (log, at, entries) => at === log.length && entries.every((entry) => write(log, [entry])) },
    '- keeps nothing of a batch that fails',
  ],
  ['loses NUL', { encode: (entry) => JSON.stringify(entry).replaceAll('a\\u0000', 'a') }, '- keeps any JSON'],
  ['normalizes text', { encode: (entry) => JSON.stringify(entry).normalize() }, '- keeps any JSON'],
  ['adds a field', { encode: (entry) => JSON.stringify({ ...entry, _id: 1 }) }, 'in place of'],
  ['ignores the case of ids', { key: (id) => id.toLowerCase() }, 'ends in "A" shares its log'],
  ['replaces lone surrogates in ids', { key: (id) => id.toWellFormed() }, 'shares its log'],
  ['cuts long ids', { key: (id) => id.slice(0, 255) }, 'shares its log'],
  ['does not delete', { remove() {} }, '- deletes one thread and no other'],
  ['deletes everything', { remove: (_id, logs) => logs.clear() }, '- deletes one thread and no other'],
])('a store that %s is caught', async (_fault, parts, message) => {
  await expect(checkThread(mapStore(parts))).rejects.toThrow(message)
})

test('a store that ignores `after` passes, unless safe deletion is asked for', async () => {
  const store = mapStore({ append: async (log, at, entries) => at === log.length && write(log, entries) })
  for (const subject of [store, store.thread]) {
    await checkThread(subject)
    await expect(checkThread(subject, { safeDeletion: true })).rejects.toThrow('whose `after`')
  }
  for (const subject of [mapStore(), memoryThread]) await checkThread(subject, { safeDeletion: true })
})

test('a store that forgets a thread with its handle is caught', async () => {
  await expect(checkThread({ thread: (id) => mapStore().thread(id) })).rejects.toThrow('gave 0 entries, not 1')
})

test('anything else is refused', async () => {
  await expect(checkThread(undefined)).rejects.toThrow(ConfigError)
})
