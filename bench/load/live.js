import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { createAgent, run, watch } from 'pawl'
import { chat } from 'pawl/chat'
import { baseURL } from '../loop/model.js'
import { cpuNow, range } from '../measure.js'
import { connect } from './databases.js'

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

/** The same thread with no ticks, and no looking for a Stop in their place. */
function withoutLive(thread) {
  function wait(subscriber, until) {
    subscriber.checkedAt = Infinity
    return until
  }
  const live = { wait, readWords: async () => undefined }
  return { ...thread, append: Object.assign((...values) => thread.append(...values), { live }) }
}

/** This process's CPU for 100 turns that stream at once, without and with Live, for each round. */
export async function streaming({ database, rounds, isOnFirst }) {
  const store = connect({ ...database, file: `${database.file}.${isOnFirst}` })
  const agent = createAgent({ runner: chat({ fetch, baseURL, apiKey: 'fake', model: 'fake' }) })
  async function cpuMs(open) {
    const start = cpuNow()
    const results = await Promise.all(
      range(turns, () => run(agent, 'Talk', { thread: open(store.thread(crypto.randomUUID())) })),
    )
    for (const { text } of results) assert.equal(text, 'word '.repeat(words))
    return (cpuNow() - start) / 1000
  }
  const modes = [
    ['CPU ms, off', withoutLive],
    ['CPU ms, on', (thread) => thread],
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
