import { memoryThread } from 'pawl'
import { checkThread } from 'pawl/testing'
import { expect, test } from 'vitest'

// A sound store with an index, any part of which a test can replace.
function indexedStore(parts = {}) {
  const {
    isRecorded = (isWritten) => isWritten,
    relabel = (old, given) => ({ ...old, ...given }),
    sameText = (a, b) => a === b,
    statusOf = (row) => (row.heldUntil <= Date.now() ? 'interrupted' : row.status),
    cursorOf = (page) => page.at(-1).updatedAt,
    after = (rows, cursor) => rows.filter((row) => row.updatedAt < cursor),
    forget = (rows, id) => rows.delete(id),
  } = parts
  const [logs, rows] = [new Map(), new Map()]
  const logOf = (id) => logs.get(id) ?? logs.set(id, memoryThread()).get(id)
  let clock = 0
  return {
    rows,
    thread: (id, { labels } = {}) => ({
      id,
      indexed: true,
      read: (from) => logOf(id).read(from),
      async append(at, entries, summary) {
        const isWritten = await logOf(id).append(at, entries)
        if (summary && isRecorded(isWritten)) {
          rows.set(id, { id, ...summary, labels: relabel(rows.get(id)?.labels, labels), updatedAt: ++clock })
        }
        return isWritten
      },
    }),
    async list({ labels, status, pending, due, limit = 50, cursor }) {
      const matching = [...rows.values()]
        .map((row) => ({ ...row, status: statusOf(row) }))
        .filter((row) => Object.entries(labels).every(([name, value]) => sameText(row.labels[name], value)))
        .filter((row) => [undefined, row.status].includes(status))
        .filter((row) => [undefined, row.pending.length > 0].includes(pending))
        .filter((row) => [undefined, row.dueAt <= Date.now()].includes(due))
        .sort((a, b) => b.updatedAt - a.updatedAt)
      const rest = cursor === undefined ? matching : after(matching, cursor)
      const threads = rest.slice(0, limit)
      return { threads, cursor: rest.length > limit ? cursorOf(threads, cursor) : undefined }
    },
    delete: async (id) => [logs.delete(id), forget(rows, id)],
  }
}

test('a sound index passes, and is left empty', async () => {
  const store = indexedStore()
  await checkThread(store)
  expect(store.rows.size).toBe(0)
})

test("an index may replace a thread's labels with a handle's", async () => {
  await checkThread(indexedStore({ relabel: (old, given) => given ?? old ?? {} }))
})

test.each([
  ['records a refused append', { isRecorded: () => true }, '- lists what the last append said'],
  ['records the loser of a race', { isRecorded: () => true }, '- lists what the winner of a race said'],
  ['drops labels for a handle without them', { relabel: (_old, given) => given ?? {} }, '- keeps labels until'],
  ['never changes labels', { relabel: (old, given) => old ?? given ?? {} }, '- keeps labels until'],
  ['ignores case', { sameText: (a, b) => a?.toLowerCase() === b.toLowerCase() }, '- keeps labels and ids as text'],
  ['cuts at NUL', { sameText: (a, b) => a?.split('\0')[0] === b.split('\0')[0] }, '- keeps labels and ids as text'],
  ['shows a crashed turn as running', { statusOf: (row) => row.status }, '- filters by status'],
  [
    'pages by offset',
    { cursorOf: (page, offset = 0) => offset + page.length, after: (rows, offset) => rows.slice(offset) },
    '- pages without losing',
  ],
  ['keeps the row of a deleted thread', { forget() {} }, '- no longer lists a deleted thread'],
])('an index that %s is caught', async (_fault, parts, message) => {
  await expect(checkThread(indexedStore(parts))).rejects.toThrow(message)
})
