// How the time of memory's `recall` grows with an owner's notes. Usage: node bench/recall.js
import { memory } from 'pawl/plugins'
import { connect } from './load/databases.js'

const samples = 7
const mostGrowth = 15
const topics = 'tea trains jazz invoices gardens cycling parcels cheese chess holidays refunds'.split(' ')

/** The median CPU time of one recall over `count` notes, in milliseconds. */
async function timeRecall(count) {
  const store = connect({ file: ':memory:' })
  for (let at = 0; at < count; at++) {
    const text = `Asked about ${topics[at % 11]} and ${topics[at % 7]} for order A${at}, and prefers an answer by email.`
    await store.notes('owner').set(`note-${at}`, text)
  }
  const tools = await memory({ store }).extendTools()
  const recall = tools.find(({ name }) => name === 'recall')
  const times = []
  // The first samples only warm the code up.
  for (let sample = -2; sample < samples; sample++) {
    const start = process.cpuUsage()
    const { notes } = await recall.run({ query: 'the email about order A777' }, { caller: 'owner' })
    const { user, system } = process.cpuUsage(start)
    if (notes[0].id !== 'note-777') throw new Error(`Recall gave ${notes[0].id} first.`)
    if (sample >= 0) times.push((user + system) / 1000)
  }
  return times.sort((a, b) => a - b)[Math.floor(samples / 2)]
}

const many = await timeRecall(10_000)
const few = await timeRecall(1000)
console.log(`1,000 notes: ${few.toFixed(0)} ms. 10,000 notes: ${many.toFixed(0)} ms. ${(many / few).toFixed(1)}×.`)
if (many / few > mostGrowth) throw new Error(`Ten times the notes took over ${mostGrowth} times as long.`)
