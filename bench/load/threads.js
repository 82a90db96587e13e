import assert from 'node:assert/strict'
import { wake } from 'pawl/storage'
import { median, range } from '../measure.js'
import { connect } from './databases.js'

const sizes = [10_000, 100_000]
const [pageSize, dueThreads, samples] = [50, 100, 41]
const entry = { v: 1, type: 'filler' }
const tokens = { inputTokens: 9000, outputTokens: 400, cachedInputTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 }
const done = { status: 'done', pending: [], usageByModel: { model: { ...tokens, modelCalls: 5 } } }
const request = { id: 'r', kind: 'approval', toolName: 'refund', toolCallId: 'c', input: { amount: 40 }, path: [] }
const waiting = { ...done, status: 'paused', reason: 'pending', pending: [request], dueAt: Date.now() + 86_400_000 }
const due = { ...done, status: 'paused', reason: 'deadline', dueAt: 1 }

/**
 * The oldest threads are the hardest to find: the 50 approvals of a small tenant, and the 100 threads that are due.
 * Ten large tenants share the rest, of which a tenth wait for an approval that expires tomorrow.
 */
function describeThread(n) {
  if (n < pageSize) return { labels: { tenant: 'small', user: 'one' }, summary: waiting }
  const labels = { tenant: `large-${n % 10}`, user: n < 1000 ? `early-${n % 10}` : `user-${n % 1000}` }
  if (n < pageSize + dueThreads) return { labels, summary: due }
  return { labels, summary: Math.floor(n / 10) % 10 === 0 ? waiting : done }
}

async function seed(database, size) {
  const store = connect(database, { index: true })
  let next = 0
  async function worker() {
    while (next < size) {
      const { labels, summary } = describeThread(next)
      assert.ok(await store.thread(`thread-${next++}`, { labels }).append(0, [entry], summary))
    }
  }
  await Promise.all(range(4, worker))
  const log = [...range(size, () => entry), { v: 2, type: 'checkpoint' }, ...range(pageSize - 1, () => entry)]
  assert.ok(await connect(database).thread('long').append(0, log))
  return store
}

const page = (options) => async (store) => (await store.list({ ...options, limit: pageSize })).threads.length

// Each gives how many it found.
const queries = {
  "A large tenant's approvals": page({ labels: { tenant: 'large-3' }, pending: true }),
  "A small tenant's approvals": page({ labels: { tenant: 'small' }, pending: true }),
  "A user's threads, by tenant and user": page({ labels: { tenant: 'large-3', user: 'early-3' } }),
  'The due threads': page({ due: true }),
  '`wake`, claims included': async (store) => (await wake(store, () => {}, { limit: pageSize })).woken,
  'A read from the checkpoint, after as many entries': async (store) =>
    (await store.thread('long').read(0, { fromCheckpoint: true })).length,
}

async function makeDueAgain(store) {
  for (let n = pageSize; n < pageSize * 2; n++) {
    const thread = store.thread(`thread-${n}`)
    await thread.append((await thread.read()).length, [entry], { ...due, dueAt: 0 })
  }
}

/** For each query and each size, the median milliseconds of each round. The sizes take turns. */
export async function threads({ databases, rounds }) {
  const stores = [await seed(databases[0], sizes[0]), await seed(databases[1], sizes[1])]
  async function time(name, store) {
    if (name.includes('wake')) await makeDueAgain(store)
    const start = performance.now()
    const found = await queries[name](store)
    const ms = performance.now() - start
    assert.equal(found, pageSize, name)
    return ms
  }

  const medians = {}
  for (const name of Object.keys(queries)) {
    medians[name] = [[], []]
    for (let round = 0; round < rounds; round++) {
      const times = [[], []]
      for (let sample = 0; sample < samples; sample++) {
        for (const [size, store] of stores.entries()) times[size].push(await time(name, store))
      }
      times.forEach((ofSize, size) => medians[name][size].push(median(ofSize)))
    }
  }
  return medians
}
