import { median } from './measure.js'
import { printTable, short } from './report.js'
import { ratio, valuesOf } from './rounds.js'

/** The most gzipped KB of the app in `adapters/pawl.js`. */
const sizeTargets = { atStart: 65, inAll: 80 }
/** The most that ten times the size may cost. */
export const mostGrowth = 15

const release = ['pawl-0.2']
const durablePeers = ['langgraph', 'langgraph-sync', 'langgraph-delta', 'mastra-durable', 'dbos']

// A target with `against` bounds the ratio to the best of those rows. Any other bounds the figure itself.
const targets = [
  { suite: 'store-time', column: 'ms a turn', against: ['langgraph-sync'], most: 0.6 },
  { suite: 'store-time', column: 'ms a turn', row: 'pawl-readonly', against: ['langgraph'], most: 1 },
  { suite: 'store-cpu', column: 'CPU ms a turn', against: durablePeers, most: 0.3 },
  { suite: 'loop', column: 'CPU ms for 100 turns', against: ['xsai'], most: 1.15 },
  { suite: 'features', column: 'worst growth', most: mostGrowth },
  { suite: 'size', column: 'gzip KB at start', most: sizeTargets.atStart },
  { suite: 'size', column: 'gzip KB', most: sizeTargets.inAll },
  { suite: 'deltas', column: 'µs a delta', against: release, most: 1 },
  { suite: 'heap', column: 'KB a turn', against: release, most: 1 },
  { suite: 'cold', column: 'bundled CPU ms', against: release, most: 1 },
  { suite: 'cold', column: 'unbundled CPU ms', against: release, most: 1 },
]

/** Prints each target whose suite was run, as met or missed. `tables` holds the rows of each suite. */
export function printTargets(tables) {
  const rows = targets.filter(({ suite }) => tables[suite]).map((target) => judge(target, tables[target.suite]))
  if (rows.length > 0) printTable('Targets', ['Suite', 'Figure', 'Pawl', 'At most', ''], rows)
}

function judge({ suite, column, row = 'pawl', against, most }, rows) {
  const figureOf = (each) => median(valuesOf(each, column))
  const measured = rows.filter(({ error }) => !error)
  const pawl = measured.find(({ name }) => name === row)
  const [best] = measured.filter(({ name }) => against?.includes(name)).sort((a, b) => figureOf(a) - figureOf(b))
  const label = [`\`${suite}\``, `${row}: ${column}`]
  if (!pawl || (against && !best)) return [...label, '', most, 'not measured']
  const figure = best ? ratio(pawl, best, column) : figureOf(pawl)
  return [...label, short(figure) + (best ? `× ${best.name}` : ''), most, figure <= most ? 'met' : '**missed**']
}
