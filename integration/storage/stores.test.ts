import { createHash, randomUUID } from 'node:crypto'
import { StorageError } from 'pawl'
import { checkThread } from 'pawl/testing'
import { beforeAll, describe, expect, test } from 'vitest'
import { databaseNames, useDatabase } from './databases.ts'

const entries = (count, label = 'a') => Array.from({ length: count }, (_, index) => ({ v: 1, type: label, index }))

const checkpoint = (position) => ({ v: 2, type: 'checkpoint', position })

describe.each(databaseNames)('%s', (name) => {
  const database = useDatabase(name)
  const sql = (text) => database.sql(text)
  let store
  beforeAll(() => void (store = database.open({ index: false })))

  test('passes checkThread, and creates its table on the way', async () => {
    await checkThread(store, { safeDeletion: true })
    expect(await sql('SELECT * FROM pawl_entries')).toEqual([])
    await expect(sql('SELECT * FROM pawl_threads')).rejects.toThrow('pawl_threads')
  })

  test('passes checkThread with the index, which is left empty', async () => {
    await checkThread(database.open(), { safeDeletion: true })
    expect(await sql('SELECT thread FROM pawl_threads UNION SELECT thread FROM pawl_labels')).toEqual([])
  })

  test('rows have the documented layout', async () => {
    const long = 'x'.repeat(257)
    const hashed = `\\#${createHash('sha256').update(long).digest('hex')}`
    const keys = [
      ['', ''],
      ['user:7 é', 'user:7 é'],
      ['a"\0\ud800', 'a\\"\\u0000\\ud800'],
      [long.slice(1), long.slice(1)],
      [long, hashed],
      [hashed, `\\${hashed}`],
    ]
    for (const [id] of keys) expect(await store.thread(id).append(0, [{ v: 1, type: 'é\0' }])).toBe(true)
    const rows = await sql('SELECT * FROM pawl_entries')
    expect(new Set(rows.map((row) => ({ ...row, position: Number(row.position) })))).toEqual(
      new Set(keys.map(([, thread]) => ({ thread, position: 0, entry: '{"v":1,"type":"é\\u0000"}' }))),
    )
  })

  test('a batch past the limit on parameters is written whole or not at all', async () => {
    const thread = store.thread(randomUUID())
    const batch = entries(['better-sqlite3', 'PostgreSQL'].includes(name) ? 70_000 : 1000)
    expect(await thread.append(0, entries(90, 'first'))).toBe(true)
    for (const at of [0, 89, 91, 180]) expect(await thread.append(at, batch.slice(0, 300))).toBe(false)
    expect(await thread.append(90, batch)).toBe(true)
    expect(await thread.read()).toEqual([...entries(90, 'first'), ...batch])
  })

  test('a batch that the database rejects halfway leaves nothing', async () => {
    await sql(
      database.isPostgres
        ? "ALTER TABLE pawl_entries ADD CHECK (thread <> 'cut' OR position <> 150)"
        : "CREATE TRIGGER cut BEFORE INSERT ON pawl_entries WHEN NEW.thread = 'cut' AND NEW.position = 150 " +
            "BEGIN SELECT RAISE(ABORT, 'constraint'); END",
    )
    await expect(store.thread('cut').append(0, entries(300))).rejects.toThrow('constraint')
    expect(await sql("SELECT position FROM pawl_entries WHERE thread = 'cut'")).toEqual([])
  })

  test('an empty or impossible append only says whether the position is the end', async () => {
    const thread = store.thread(randomUUID())
    await thread.append(0, entries(2))
    expect(await Promise.all([1, 2, 3].map((at) => thread.append(at, [])))).toEqual([false, true, false])
    for (const at of [-1, 1.5, NaN, 2 ** 40]) expect(await thread.append(at, entries(1))).toBe(false)
  })

  test('an append after an entry by another writer is refused, whatever else that entry holds', async () => {
    const deep = JSON.parse('['.repeat(1500) + ']'.repeat(1500))
    for (const value of [{ writer: 'other' }, '\0 \ud800 \\u0000 \\', deep]) {
      const thread = store.thread(randomUUID())
      await thread.append(0, [{ v: 3, type: 'a', value, writer: 'one' }])
      expect(await thread.append(1, [{ v: 3, type: 'b', after: 'other' }])).toBe(false)
      expect(await thread.append(1, [{ v: 3, type: 'b', after: 'one' }])).toBe(true)
    }
  })

  test('the largest entries of D1 fit, several to a batch, and so does deep nesting', async () => {
    const thread = store.thread('語'.repeat(256))
    const largest = { v: 1, type: '"'.repeat((1_999_000 - '{"v":1,"type":"x"}'.length) / 2) + 'x' }
    const deep = { v: 1, type: 'deep', value: JSON.parse('['.repeat(1500) + ']'.repeat(1500)) }
    expect(await thread.append(0, [largest, largest, deep])).toBe(true)
    expect(JSON.stringify(await thread.read()) === JSON.stringify([largest, largest, deep])).toBe(true)
  })

  test('an entry past the limit in bytes is a StorageError, and its batch is not written', async () => {
    const thread = store.thread(randomUUID())
    const maxBytes = database.maxEntryBytes
    expect(thread.maxEntryBytes).toBe(maxBytes)
    const large = { v: 1, type: '語'.repeat(maxBytes / 3) }
    const error = await thread.append(0, [...entries(1), large]).catch((error) => error)
    expect(error).toBeInstanceOf(StorageError)
    expect(error).toMatchObject({
      position: 1,
      tooLarge: { bytes: Buffer.byteLength(JSON.stringify(large)), maxBytes },
      message: expect.stringContaining(`too large: this store takes ${maxBytes}`),
    })
    expect(await thread.read()).toEqual([])
  })

  const fillerBytes = { D1: 50_000_000, libSQL: 10_000_000, Neon: 50_000_000 }[name]
  if (fillerBytes) {
    test('a thread that is larger than a result may be is read whole, also from a checkpoint', async () => {
      const thread = store.thread(randomUUID())
      // A quote takes two bytes when it is stored, and four in a result, so this entry is the hardest to fit.
      const largest = { v: 1, type: '"'.repeat((database.maxEntryBytes - 18) / 2) }
      const filler = Array(Math.ceil(fillerBytes / 1_400_000)).fill({ v: 1, type: 'x'.repeat(1_400_000) })
      const log = [...entries(3), checkpoint(3), filler[0], largest, ...filler, ...entries(3)]
      for (const [at, entry] of log.entries()) await thread.append(at, [entry])
      const sizes = (some) => some.map((entry) => [entry.type.length, entry.index])
      expect(sizes(await thread.read())).toEqual(sizes(log))
      expect(sizes(await thread.read(0, { fromCheckpoint: true }))).toEqual(sizes(log.slice(3)))
      expect(sizes(await thread.read(2, { to: log.length - 2 }))).toEqual(sizes(log.slice(2, -2)))
    })
  }

  test('a read from the checkpoint skips what is before the last one, and still finds a later gap', async () => {
    const thread = store.thread(randomUUID())
    const read = (from) => thread.read(from, { fromCheckpoint: true })
    expect(await read(0)).toEqual([])
    await thread.append(0, [...entries(2), checkpoint(2), ...entries(9), checkpoint(12), ...entries(3, 'b')])
    expect(await read(0)).toEqual([checkpoint(12), ...entries(3, 'b')])
    expect(await read(14)).toEqual(entries(3, 'b').slice(1))
    await sql(`DELETE FROM pawl_entries WHERE thread = '${thread.id}' AND position = 14`)
    await expect(read(0)).rejects.toMatchObject({ position: 14 })
    await sql(`DELETE FROM pawl_entries WHERE thread = '${thread.id}' AND position IN (0, 2, 12)`)
    await expect(read(0)).rejects.toMatchObject({ position: 0 })
  })

  test('a read ends before the position that it is given', async () => {
    const thread = store.thread(randomUUID())
    await thread.append(0, entries(12))
    expect(await thread.read(3, { to: 10 })).toEqual(entries(12).slice(3, 10))
    expect(await thread.read(3, { to: 99 })).toEqual(entries(12).slice(3))
    expect(await thread.read(3, { to: 0 })).toEqual([])
  })

  test('a checkpoint whose row is cut short reads as an empty one', async () => {
    const thread = store.thread(randomUUID())
    await thread.append(0, [...entries(2), checkpoint(2), ...entries(3)])
    await sql(`UPDATE pawl_entries SET entry = substr(entry, 1, 30) WHERE thread = '${thread.id}' AND position = 2`)
    const tail = [{ v: 2, type: 'checkpoint' }, ...entries(3)]
    expect(await thread.read(0, { fromCheckpoint: true })).toEqual(tail)
    expect(await thread.read()).toEqual([...entries(2), ...tail])
  })

  test.each([
    ['is not JSON', "UPDATE pawl_entries SET entry = '{' WHERE"],
    ['is missing', 'DELETE FROM pawl_entries WHERE'],
  ])('a row that %s is a StorageError with its position', async (fault, damage) => {
    const thread = store.thread(randomUUID())
    await thread.append(0, entries(4))
    await sql(`${damage} thread = '${thread.id}' AND position = 2`)
    for (const from of [0, 2]) {
      const error = await thread.read(from).catch((error) => error)
      expect(error).toBeInstanceOf(StorageError)
      expect(error).toMatchObject({ position: 2, message: expect.stringContaining(`entry 2 ${fault}`) })
    }
    expect(await thread.append(2, entries(1))).toBe(false)
  })
})
