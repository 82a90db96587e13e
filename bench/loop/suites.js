// Pawl beside other agent loops, none with a store. Each runs the same agent, through its file in `adapters`.
import { copyFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { breakdown, bundle, requireShim, schemaLibraries, sizeAtStart } from '../bundle.js'
import { here, inChild, peersNode } from '../measure.js'
import { printTable, short } from '../report.js'
import { compare } from '../rounds.js'

/** `floor` is a bare loop over `fetch`. */
export const libraries = ['floor', 'pawl', 'pawl-0.2', 'xsai', 'ai-sdk', 'openai-agents']

// It is installed with the peers, after this file has loaded.
const build = async (options) => (await import('esbuild')).build(options)
const measure = (workload, adapter) => inChild('loop/workloads', workload, { adapter }, peersNode)

/** For each chosen library, a call of `job` with the path of its adapter. */
function jobsOf({ peers, releaseFolder }, job) {
  const released = join(releaseFolder, 'adapter.js')
  copyFileSync(here('adapters/pawl.js'), released)
  const pathOf = (name) => (name === 'pawl-0.2' ? released : here(`adapters/${name}.js`))
  const chosen = libraries.filter((name) => peers.includes(name))
  return Object.fromEntries(chosen.map((name) => [name, () => job(pathOf(name), name)]))
}

const suiteOf = (title, workload) => (options) =>
  compare(
    title,
    options.rounds,
    jobsOf(options, (adapter) => measure(workload, adapter)),
  )

async function size(options) {
  const sizesOf = async (adapter) => ({
    'gzip KB at start': await sizeAtStart(build, adapter),
    'gzip KB': (await bundle(build, adapter)).gzip,
    'gzip KB without the schema library': (await bundle(build, adapter, { external: schemaLibraries })).gzip,
  })
  const rows = await compare('Bundle', 1, jobsOf(options, sizesOf))
  const parts = (await breakdown(build, here('adapters/pawl.js'))).map(([part, kb]) => [`\`${part}\``, short(kb)])
  printTable("What Pawl's bundle holds", ['Package or folder', 'minified KB'], parts)
  return rows
}

function cold(options) {
  const bundles = new Map()
  async function coldStart(adapter, name) {
    if (!bundles.has(name)) {
      bundles.set(name, join(options.releaseFolder, `${name}.mjs`))
      writeFileSync(bundles.get(name), (await bundle(build, adapter, { banner: requireShim })).code)
    }
    return {
      'bundled CPU ms': await measure('cold', bundles.get(name)),
      'unbundled CPU ms': await measure('cold', adapter),
    }
  }
  return compare('Cold start, with three times the rounds', options.rounds * 3, jobsOf(options, coldStart))
}

export const loopSuites = {
  size,
  cold,
  loop: suiteOf('Turns 1 to 100 over loopback HTTP', 'loop'),
  deltas: suiteOf('Streaming', 'deltas'),
  heap: suiteOf('Heap of a live turn', 'heap'),
  concurrent: suiteOf('1,000 turns at once', 'concurrent'),
}
