import { ConfigError, StorageError } from 'pawl'
import { d1, postgres, sqlite } from 'pawl/storage'
import { expect, test, vi } from 'vitest'

// What does not depend on a database. The real ones are in integration/storage.
const emptyPool = () => ({ query: vi.fn(async () => ({ rows: [] })) })

test.each([sqlite, d1, postgres])('%o refuses what is not its client', (open) => {
  for (const client of [undefined, 'file.db', {}]) expect(() => open(client)).toThrow(ConfigError)
})

test('an id that is not a string, or a position that is not one, is refused before any query', async () => {
  const pool = emptyPool()
  const store = postgres(pool)
  expect(() => store.thread(undefined)).toThrow('thread(): "id" is missing')
  await expect(store.delete(7)).rejects.toThrow('delete(): "id" must be string')
  await expect(store.thread('a').read(-1)).rejects.toThrow(ConfigError)
  expect(pool.query).not.toHaveBeenCalled()
})

test("the driver's error passes through, and the table is created until that succeeds", async () => {
  const pool = emptyPool()
  const reset = new Error('ECONNRESET')
  pool.query.mockRejectedValueOnce(reset)
  const thread = postgres(pool).thread('a')
  await expect(thread.read()).rejects.toBe(reset)
  await thread.read()
  pool.query.mockRejectedValueOnce(reset)
  await expect(thread.append(0, [{ v: 1, type: 'a' }])).rejects.toBe(reset)
  expect(pool.query.mock.calls.map(([sql]) => sql.includes('CREATE TABLE'))).toEqual([true, true, false, false])
})

test('an entry that is not JSON is a StorageError with its position', async () => {
  const appended = postgres(emptyPool())
    .thread('a')
    .append(3, [{ v: 1, type: 'a', count: 1n }])
  await expect(appended).rejects.toThrow(StorageError)
  await expect(appended).rejects.toMatchObject({ position: 3 })
})
