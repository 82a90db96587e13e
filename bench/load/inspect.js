// How the time to open the inspector's pages grows with the store and with the thread.
import assert from 'node:assert/strict'
import { approve, createAgent, memoryThread, readThread, run, tool } from 'pawl'
import { inspector } from 'pawl/inspect'
import { compaction } from 'pawl/plugins'
import { median } from '../measure.js'
import { printTable, short } from '../report.js'
import { connect } from './databases.js'

const samples = 21
const newStore = () => connect({ file: ':memory:' })
const say = (content) => ({ items: [{ type: 'message', role: 'assistant', content }] })
const words = 'and so on '.repeat(10)

/** Copies of one real turn, since running each would read all of those before it. */
async function copiedTurns(count) {
  const { thread } = await run(createAgent({ runner: async () => say(words) }), words, { turnId: 'turn-NUMBER' })
  const template = JSON.stringify(await thread.read())
  return Array.from({ length: count }, (_, n) => JSON.parse(template.replace('NUMBER', n))).flat()
}

async function manyThreads(count) {
  const store = newStore()
  const entries = await copiedTurns(1)
  const { status, pending, usageByModel } = await readThread(memoryThread(entries))
  for (let n = 0; n < count; n++) {
    const thread = store.scope({ user: `user-${n % 1000}` }).thread(`thread-${n}`)
    assert.ok(await thread.append(0, entries, { status, pending, usageByModel }))
  }
  return store
}

/** Real turns under `compaction()`, without which no model could take a thread of this length. */
async function compactedThread(turns) {
  const store = newStore()
  const plugins = [compaction({ runner: async () => say(words), maxTokens: 8000 })]
  const agent = createAgent({ runner: async () => say(words), plugins })
  const thread = memoryThread()
  for (let turn = 0; turn < turns; turn++) await run(agent, words, { thread })
  assert.ok(await store.thread('long').append(0, await thread.read()))
  return store
}

async function plainThread(turns) {
  const store = newStore()
  assert.ok(await store.thread('long').append(0, await copiedTurns(turns)))
  return store
}

/** The first turn asks for an approval, which is given only after the last. */
async function lateApproval(turns) {
  const store = newStore()
  const thread = store.thread('long')
  const call = { type: 'tool_call', id: 'first', name: 'refund', arguments: '{}' }
  const runner = async ({ items }) => (items.length === 1 ? { items: [call] } : say(words))
  const agent = createAgent({ runner, tools: [tool({ name: 'refund', approval: true, execute: () => 'Paid.' })] })
  const { pending } = await run(agent, words, { thread })
  await run(agent, words, { thread })
  assert.ok(await thread.append((await thread.read()).length, await copiedTurns(turns)))
  assert.equal((await run(agent, approve(pending[0].id), { thread })).status, 'done')
  return store
}

async function open(handler, query) {
  return (await handler(new Request(`http://localhost/${query}`))).text()
}

/** Follows the link to older turns to the middle of the thread. */
async function halfWayBack(handler, turns) {
  let query = '?thread=long'
  for (let passed = 0; passed < turns / 2; passed += 20) {
    query = /href="([^"]*)">Older turns/.exec(await open(handler, query))[1].replaceAll('&#38;', '&')
  }
  return query
}

const threadPage = { size: 10_000, query: '?thread=long', mark: '<h2>', marks: 20 }
const cases = [
  { name: 'The list, 100,000 threads', seed: manyThreads, size: 100_000, query: '', mark: 'class="thread"', marks: 50 },
  { name: '10,000 turns, compacted', seed: compactedThread, ...threadPage },
  { name: '10,000 turns, never compacted', seed: plainThread, ...threadPage },
  { name: 'The same, half way back', seed: plainThread, ...threadPage, query: halfWayBack },
  { name: 'The same, its first call just approved', seed: lateApproval, ...threadPage },
]

/** The median time from a request to its whole page, on SQLite in memory. */
export async function inspect() {
  const rows = []
  for (const { name, size, ...page } of cases) {
    const [small, large] = await timePages([size / 10, size], page)
    rows.push([name, short(small), short(large), short(large / small)])
  }
  printTable("The inspector's pages", ['ms', 'a tenth the size', 'full size', 'ratio'], rows)
}

async function timePages(sizes, { seed, query, mark, marks }) {
  const pages = []
  for (const size of sizes) {
    const handler = inspector(await seed(size), { authorize: () => true })
    pages.push({ handler, query: typeof query === 'string' ? query : await query(handler, size), times: [] })
  }
  // The stores take turns, so that a busy machine slows both alike.
  for (let sample = 0; sample < samples; sample++) {
    for (const { handler, query, times } of pages) {
      const start = performance.now()
      const page = await open(handler, query)
      times.push(performance.now() - start)
      assert.equal(page.split(mark).length - 1, marks)
    }
  }
  return pages.map(({ times }) => median(times))
}
