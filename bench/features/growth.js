import assert from 'node:assert/strict'
import { sqlite } from 'pawl/storage'
import { requireDriver } from '../load/databases.js'
import { cpuNow } from '../measure.js'
import { features, lastWord } from './features.js'
import { readers, runners, threadId } from './interfaces.js'

const Database = requireDriver('better-sqlite3')

/** A sample repeats its work for this much CPU, so that garbage collection falls on both sizes alike. */
const sampleMicros = 15_000
/** Growth above this is sampled further, since it may be noise. */
const doubtfulGrowth = 12
const mostSamples = 8

/** A store on SQLite in memory, which has made sure of its tables. */
async function open(bytes) {
  const db = new Database(bytes)
  const store = sqlite(db)
  await store.list()
  return { db, store }
}

/** For each interface, a function that uses it once on the feature at this size, and gives the CPU microseconds. */
async function timersFor({ agent, seed }, size) {
  const finished = await open()
  await seed?.(size, finished.store.thread(threadId))
  const seeded = finished.db.serialize()
  await runners.run(agent(size), finished.store)

  async function time(use, ...args) {
    const start = cpuNow()
    const text = await use(...args)
    const micros = cpuNow() - start
    assert.ok(text?.includes(lastWord), `${use.name} did not give the answer`)
    return micros
  }
  async function timeOnCopy(use) {
    const { db, store } = await open(seeded)
    return time(use, agent(size), store).finally(() => db.close())
  }
  const idle = agent(size)
  return Object.fromEntries([
    ...Object.entries(runners).map(([name, use]) => [name, () => timeOnCopy(use)]),
    ...Object.entries(readers).map(([name, use]) => [name, () => time(use, idle, finished.store)]),
  ])
}

async function sample(timer) {
  let [micros, count] = [0, 0]
  for (; micros < sampleMicros; count++) micros += await timer()
  return micros / count
}

/** For each interface, the CPU milliseconds of a feature at its usual size, and how much more ten times that costs. */
export async function growth({ name, samples }) {
  const feature = features[name]
  const [usual, tenfold] = [await timersFor(feature, feature.usual), await timersFor(feature, feature.usual * 10)]
  const figures = {}
  for (const way of Object.keys(usual)) {
    // Compiling and a busy machine only ever add time, so each size's least sample counts.
    let [small, large] = [Infinity, Infinity]
    for (let taken = 0; taken < samples || (taken < mostSamples && large / small > doubtfulGrowth); taken++) {
      // The large size goes first, so that the cost of warming up cannot make the growth look small.
      large = Math.min(large, await sample(tenfold[way]))
      small = Math.min(small, await sample(usual[way]))
    }
    figures[way] = { ms: small / 1000, growth: large / small }
  }
  return figures
}
