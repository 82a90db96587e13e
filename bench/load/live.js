import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { createAgent, run, watch } from 'pawl'
import { chat } from 'pawl/chat'
import { baseURL } from '../loop/model.js'
import { cpuNow, median, range } from '../measure.js'
import { connect } from './databases.js'

const [turns, words, wordEveryMs] = [100, 150, 20]
const followMs = 10_000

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

/** The same thread with no ticks, and no reading of its tail in their place. */
function withoutLive(thread) {
  const live = { wait: (_waiter, until) => until, readWords: async () => undefined }
  return { ...thread, append: Object.assign((...values) => thread.append(...values), { live }) }
}

/** This process's CPU for 100 turns that stream at once. Batches without and with Live alternate. */
export async function streaming({ database }) {
  const store = connect(database)
  const agent = createAgent({ runner: chat({ fetch, baseURL, apiKey: 'fake', model: 'fake' }) })
  async function cpuMs(open) {
    const start = cpuNow()
    const results = await Promise.all(
      range(turns, () => run(agent, 'Talk', { thread: open(store.thread(crypto.randomUUID())) })),
    )
    for (const { text } of results) assert.equal(text, 'word '.repeat(words))
    return (cpuNow() - start) / 1000
  }
  const [off, on] = [[], []]
  for (let batch = 0; batch < 4; batch++) {
    off.push(await cpuMs(withoutLive))
    on.push(await cpuMs((thread) => thread))
  }
  return { 'CPU ms, off': median(off.slice(1)), 'CPU ms, on': median(on.slice(1)) }
}

/** The queries that 10 and then 1,000 followed threads cost in ten seconds, once each has been read. */
export async function following({ database }) {
  let queries = 0
  const store = connect(database, {}, () => queries++)
  await store.thread('set up').read()
  async function queriesFor(count) {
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
  return { '10 threads': await queriesFor(10), '1,000 threads': await queriesFor(1000) }
}
