import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { createAgent, run, watch } from 'pawl'
import { chat } from 'pawl/chat'
import { baseURL } from '../loop/model.js'
import { cpuNow, range } from '../measure.js'
import { connect, requireDriver } from './databases.js'

const [turns, words, wordEveryMs] = [100, 150, 20]
const followMs = 6000

/** A provider that streams an answer at the pace of a real one. */
function fetch() {
  const event = (delta, finish_reason = null) =>
    new TextEncoder().encode(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`)
  let sent = 0
  async function pull(controller) {
    await sleep(wordEveryMs)
    if (sent++ < words) return controller.enqueue(event({ content: 'word ' }))
    controller.enqueue(event({}, 'stop'))
    controller.close()
  }
  return new Response(new ReadableStream({ pull }), { headers: { 'content-type': 'text/event-stream' } })
}

/** Runs a statement behind the store's back. */
async function execute({ url, file }, text) {
  if (!url) return void new (requireDriver('better-sqlite3'))(file).exec(text).close()
  const pool = new (requireDriver('pg').Pool)({ connectionString: url })
  await pool.query(text).finally(() => pool.end())
}

/** A new database beside this one, with its tables, and a store on it. */
async function newDatabase(beside, name) {
  const { url, file, wal } = beside
  if (url) await execute(beside, `CREATE DATABASE ${name}`)
  const database = url ? { url: new URL(name, url).href } : { file: `${file}.${name}`, wal }
  const store = connect(database)
  await store.thread('set up').read()
  return { database, store }
}

/** The same thread with no ticks, and no looking for a Stop in their place. */
function withoutTicks(thread) {
  thread.append.live.wait = (subscriber, until) => {
    subscriber.checkedAt = Infinity
    return until
  }
  return thread
}

/** This process's CPU for 100 turns that stream at once, without and with Live, for each round. */
export async function streaming({ database, rounds, isOnFirst }) {
  const [off, on] = [await newDatabase(database, `off_${isOnFirst}`), await newDatabase(database, `on_${isOnFirst}`)]
  // Each turn's row of words is a part of Live's cost. A store does without, once it finds their table gone.
  await execute(off.database, 'DROP TABLE pawl_words')
  await run(createAgent({ runner: async () => ({ items: [] }) }), 'Hi', { thread: off.store.thread('set up') })
  const agent = createAgent({ runner: chat({ fetch, baseURL, apiKey: 'fake', model: 'fake' }) })
  async function cpuMs(open) {
    const start = cpuNow()
    const results = await Promise.all(range(turns, () => run(agent, 'Talk', { thread: open(crypto.randomUUID()) })))
    for (const { text } of results) assert.equal(text, 'word '.repeat(words))
    return (cpuNow() - start) / 1000
  }
  const modes = [
    ['CPU ms, off', (id) => withoutTicks(off.store.thread(id))],
    ['CPU ms, on', (id) => on.store.thread(id)],
  ]
  if (isOnFirst) modes.reverse()
  const runs = range(1 + rounds, () => ({}))
  for (const run of runs) for (const [column, open] of modes) run[column] = await cpuMs(open)
  // The first round is mostly the compiler's work.
  return runs.slice(1)
}

/** The queries that 10 and 1,000 followed threads cost a store in six seconds, once each has been read. */
export async function following({ database }) {
  await connect(database).thread('set up').read()
  async function queriesFor(count) {
    let queries = 0
    const store = connect(database, {}, () => queries++)
    const controller = new AbortController()
    const ids = range(count, () => crypto.randomUUID())
    const followers = ids.map((id) => watch(store.thread(id), { follow: true, signal: controller.signal }).next())
    await sleep(3000)
    queries = 0
    await sleep(followMs)
    controller.abort()
    await Promise.all(followers)
    return queries
  }
  const [few, many] = await Promise.all([queriesFor(10), queriesFor(1000)])
  return { '10 threads': few, '1,000 threads': many }
}
