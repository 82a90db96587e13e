import { median } from './measure.js'
import { printTable, short } from './report.js'
import { ratio, valuesOf } from './rounds.js'

const targets = [
  { table: 'W1', what: 'whole app, gzipped', column: 'gzip KB', most: 32, unit: ' KB' },
  { table: 'W2', what: 'cold start, bundled', column: 'bundled CPU ms', most: 1.4 },
  { table: 'W3', what: 'CPU a step', column: 'µs/step', most: 3 },
  { table: 'W4', what: 'CPU a streamed delta', column: 'µs/delta, event per chunk', most: 1.5 },
  { table: 'W5a', what: 'CPU a step at 200 steps', column: 'µs/step at 200', most: 1.1 },
  { table: 'W6', what: 'heap a live turn', column: 'KB/turn', most: 3 },
  { table: 'W7', what: 'time to the second request', column: 'ms to second request', most: 0.65 },
]

const isPeer = (row) => !row.error && row.name !== 'floor' && !row.name.startsWith('pawl')
const named = (rows, name) => rows?.find((row) => row.name === name && !row.error)

/** Prints each target that was measured, as met or missed. `tables` holds the rows of each workload, by its id. */
export function printTargets(tables) {
  const rows = targets.flatMap((target) => (target.table in tables ? [judge(target, tables[target.table])] : []))
  printTable('Targets', ['Workload', 'Pawl', 'At most', 'Target', 'Best peer', 'Ahead of it'], rows)
}

function judge({ table, what, column, most, unit = '×' }, rows) {
  const [pawl, floor] = [named(rows, 'pawl'), named(rows, 'floor')]
  const relative = unit === '×'
  if (!pawl || (relative && !floor)) return [`${table} ${what}`, '', most + unit, 'not measured', '', '']
  const figure = (row) => (relative ? ratio(row, floor, column) : median(valuesOf(row, column)))
  const [best] = rows.filter(isPeer).sort((a, b) => figure(a) - figure(b))
  return [
    `${table} ${what}`,
    short(figure(pawl)) + unit,
    most + unit,
    figure(pawl) <= most ? 'met' : '**missed**',
    best ? `${short(figure(best))}${unit} (${best.name})` : 'none run',
    best ? (figure(pawl) < figure(best) ? 'yes' : '**no**') : '',
  ]
}

/** Prints every figure, with a target or not, on which a peer's median is lower than Pawl's. */
export function printPeerWins(tables) {
  const wins = Object.entries(tables).flatMap(([table, rows]) => {
    const pawl = named(rows, 'pawl')
    const columns = Object.keys(pawl?.runs[0] ?? {}).filter((column) => column !== 'growth')
    return columns.flatMap((column) => {
      const figure = (row) => median(valuesOf(row, column))
      const winners = rows.filter((row) => isPeer(row) && figure(row) < figure(pawl))
      const names = winners.map((row) => `${row.name} ${short(figure(row))}`).join(', ')
      return names ? [[`${table} ${column}`, short(figure(pawl)), names]] : []
    })
  })
  if (wins.length > 0) printTable('Where a peer wins', ['Figure', 'Pawl', 'Lower'], wins)
}
