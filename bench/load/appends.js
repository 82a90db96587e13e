import assert from 'node:assert/strict'
import { median } from '../measure.js'
import { connect } from './databases.js'
import { echoAgent } from './echo-agent.js'

const [steps, warmTurns, turns] = [5, 20, 100]

/** The time of an append in a five-step turn on a new thread. Turns without and with the index alternate. */
export async function appends({ database }) {
  const { turn } = echoAgent(steps)
  const [plain, indexed] = [connect(database, { index: false }), connect(database)]
  // The index is made before any thread, so that it needs no `reindex`.
  await indexed.thread('set up').read()

  async function meanAppendMs(thread) {
    const times = []
    async function append(...values) {
      const start = performance.now()
      const isWritten = await thread.append(...values)
      times.push(performance.now() - start)
      return isWritten
    }
    await turn(thread.id, { thread: { ...thread, append } })
    return times.reduce((sum, ms) => sum + ms) / times.length
  }

  const labels = { tenant: crypto.randomUUID(), user: 'u1' }
  const [without, withIndex] = [[], []]
  for (let i = 0; i < warmTurns + turns; i++) {
    without.push(await meanAppendMs(plain.thread(crypto.randomUUID())))
    withIndex.push(await meanAppendMs(indexed.thread(crypto.randomUUID(), { labels })))
  }
  assert.equal((await indexed.list({ labels, status: 'done', limit: 1000 })).threads.length, warmTurns + turns)
  return { 'ms without': median(without.slice(warmTurns)), 'ms with': median(withIndex.slice(warmTurns)) }
}
