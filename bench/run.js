// npm run bench -- [--quick] [--only loop,features] [--peers pawl,xsai] [--features steps] [--rounds 3]
import { readFileSync } from 'node:fs'
import { buildReleased } from '../integration/support/released.ts'
import { contenders, durableSuites } from './durable/suites.js'
import { features } from './features/features.js'
import { featureSuites } from './features/suites.js'
import { prepare } from './install.js'
import { loadSuites } from './load/suites.js'
import { libraries, loopSuites } from './loop/suites.js'
import { here } from './measure.js'
import { readOptions } from './options.js'
import { printMachine } from './report.js'
import { printTargets } from './targets.js'

// A suite prints its tables, and gives the rows that targets are read from.
const suites = { ...loopSuites, ...durableSuites, ...featureSuites, ...loadSuites }
const everything = {
  only: Object.keys(suites),
  peers: [...new Set([...libraries, ...Object.keys(contenders)])],
  features: Object.keys(features),
}

/** Just what the targets need. */
const quick = {
  only: ['size', 'cold', 'loop', 'deltas', 'heap', 'store-time', 'store-cpu', 'features'],
  peers: ['pawl', 'pawl-0.2', 'pawl-readonly', 'xsai', 'langgraph', 'langgraph-sync', 'dbos'],
  rounds: 3,
}

const given = readOptions(everything)
const options = { ...everything, rounds: 5, ...(given.quick && quick), ...given }
prepare()
const release = await buildReleased('0.2')
process.on('exit', release.remove)

printMachine()
const { dependencies } = JSON.parse(readFileSync(here('package.json'), 'utf8'))
const versions = Object.entries(dependencies).map(([name, version]) => `\`${name}\` ${version}`)
console.log(`\nVersions: ${versions.join(', ')}.\n\nMedian (min..max) of ${options.rounds} interleaved rounds.`)

const tables = {}
for (const name of options.only) tables[name] = await suites[name]({ ...options, releaseFolder: release.folder })
printTargets(tables)
