// npm run bench:profile: where the main thread's time goes in the workloads whose target is about CPU.
import { Session } from 'node:inspector/promises'
import { forbidNetwork, inChild, median } from './measure.js'
import { printMachine, printTable } from './report.js'

const workloads = { W3: 'loop', W4: 'streaming', W5a: 'history' }
const rounds = 5

// The first that matches a frame's file or name.
const owners = {
  'Pawl core': /packages\/core\//,
  'Pawl runners': /packages\/runners\//,
  ky: /node_modules\/ky\//,
  Valibot: /node_modules\/@?valibot\//,
  'eventsource-parser': /node_modules\/eventsource-parser\//,
  'The fake model and the checks': /\/bench\//,
  'Garbage collection': /^\(garbage collector\)$/,
}
const unowned = 'Node, with none of these on the stack'

const [workload] = process.argv.slice(2)
if (workload) {
  const result = JSON.stringify(shares(await record(workload)))
  process.stdout.write(result, () => process.exit())
} else {
  const columns = Object.values(workloads).map((name) =>
    Array.from({ length: rounds }, () => inChild('profile.js', [name])),
  )
  const percent = (runs, owner) => `${Math.round(100 * median(runs.map((run) => run[owner] ?? 0)))}%`
  const rows = [...Object.keys(owners), unowned].map((owner) => [owner, ...columns.map((runs) => percent(runs, owner))])
  printMachine()
  printTable(`Share of samples, median of ${rounds} runs`, ['', ...Object.keys(workloads)], rows)
}

async function record(name) {
  forbidNetwork()
  const [all, adapter] = await Promise.all([import('./workloads.js'), import('./adapters/pawl.js')])
  const session = new Session()
  session.connect()
  await session.post('Profiler.enable')
  await session.post('Profiler.setSamplingInterval', { interval: 200 })
  await session.post('Profiler.start')
  await all[name](adapter)
  return (await session.post('Profiler.stop')).profile
}

/** Time in Node's own code, such as `Request`, goes to the nearest caller that has an owner. */
function shares({ nodes, samples }) {
  const ownerOf = new Map()
  // A profile lists each node before its children.
  for (const { id, callFrame, children = [] } of nodes) {
    const own = Object.keys(owners).find((owner) => owners[owner].test(callFrame.url || callFrame.functionName))
    if (own) ownerOf.set(id, own)
    for (const child of children) ownerOf.set(child, ownerOf.get(id))
  }
  const total = {}
  for (const id of samples) {
    const owner = ownerOf.get(id) ?? unowned
    total[owner] = (total[owner] ?? 0) + 1 / samples.length
  }
  return total
}
