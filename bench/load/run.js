// npm run bench:load -- [--only concurrent,heap,stores,scale,open] [--rounds 3]
import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startPostgres } from '../../integration/support/postgres.ts'
import { here, inChild, median } from '../measure.js'
import { readOptions, refuse } from '../options.js'
import { printMachine, printTable, short, spread } from '../report.js'
import { interleave, printRounds, rowCells, valuesOf } from '../rounds.js'

const measure = (module, options, { name = module, timeout } = {}) =>
  inChild('load/child.js', [module, name, JSON.stringify(options)], timeout)
const jobs = (cases, job) => Object.fromEntries(Object.entries(cases).map(([name, value]) => [name, () => job(value)]))

const suites = { concurrent, heap, stores, scale, open }
const { only = Object.keys(suites), rounds } = readOptions({ only: Object.keys(suites) })
const needsDatabases = only.includes('stores') || only.includes('open')
const prepared = ['../.tools/postgres/bin', '../integration/node_modules/pg'].every((path) => existsSync(here(path)))
if (needsDatabases && !prepared)
  refuse('"stores" and "open" need PostgreSQL and drivers. Run: bash integration/setup.sh')

printMachine()
console.log(`\nMedian (min..max) of ${rounds} interleaved rounds.`)
for (const name of only) await suites[name]()

async function concurrent() {
  const run = (library) => measure('concurrent', { library, turns: 1000 })
  const rows = await interleave(rounds, jobs({ floor: 'floor', pawl: 'pawl' }, run))
  printRounds('1,000 turns at once', rows)
  if (!rows.some((row) => row.error)) console.log('\nNone lost: every answer was right, and no request was repeated.')
}

async function heap() {
  // About 11 bytes a turn: less than keeping one object from each would cost.
  const mostGrowth = 1_000_000
  const job = () => measure('heap', { turns: 100_000, every: 10_000 }, { timeout: 900_000 })
  const [row] = await interleave(1, { 'heap MB': job })
  const [samples = [{}]] = row.runs
  const growth = samples.at(-1).bytes - samples[0].bytes
  const cells = rowCells(row, () => samples.map(({ bytes }) => (bytes / 1e6).toFixed(2)))
  printTable(
    'Heap over 100,000 turns, one run',
    ['After turn', ...samples.map(({ turns = 0 }) => short(turns))],
    [cells],
  )
  if (row.error) return
  const verdict = growth <= mostGrowth ? 'Flat' : '**FAILED, not flat**'
  console.log(
    `\n${verdict}: ${short(growth / 1000)} KB from the first to the last, of ${short(mostGrowth / 1000)} allowed.`,
  )
  if (growth > mostGrowth) process.exitCode = 1
}

async function stores() {
  const rows = await withDatabases((databases) =>
    interleave(
      rounds,
      jobs({ memory: {}, ...databases }, (database) => measure('stores', { database })),
    ),
  )
  const [memory] = rows
  const added = (row) => spread(row.runs.map(({ msPerStep }, round) => msPerStep - memory.runs[round].msPerStep))
  const cells = (row) => [
    ...['alone', 'together', 'msPerStep'].map((column) => spread(valuesOf(row, column))),
    row === memory || memory.error ? '' : added(row),
  ]
  const header = ['', 'turns/s, one at a time', 'turns/s, 20 at a time', 'ms/step', 'added ms/step']
  printTable(
    'Stores',
    header,
    rows.map((row) => rowCells(row, cells)),
  )
}

async function scale() {
  const cases = {
    '20 tools': { dimension: 'tools', usual: 20 },
    '10 steps': { dimension: 'steps', usual: 10 },
    '10 steps, the floor': { dimension: 'floorSteps', usual: 10 },
    '5 calls in a step': { dimension: 'calls', usual: 5 },
    '10 KB of arguments': { dimension: 'arguments', usual: 10_000 },
    '20 earlier turns': { dimension: 'thread', usual: 20 },
  }
  const rows = await interleave(
    rounds,
    jobs(cases, (options) => measure('scale', options)),
  )
  const grown = (row, column) =>
    `${spread(valuesOf(row, column))} **${short(median(row.runs.map((run) => run[column] / run.usual)))}×**`
  const cells = (row) => [spread(valuesOf(row, 'usual')), grown(row, 'tenfold'), grown(row, 'hundredfold')]
  const header = ['Usual size', 'CPU ms/turn', 'at 10 times the size', 'at 100 times']
  printTable(
    'Cost by size',
    header,
    rows.map((row) => rowCells(row, cells)),
  )
}

async function open() {
  const seedAndOpen = ({ database, entries }) =>
    measure('open', { database, ...measure('open', { database, entries }, { name: 'seed' }) })
  const rows = await withDatabases((databases) => {
    const cases = ['SQLite', 'PostgreSQL'].flatMap((name) =>
      [1000, 10_000, 100_000].map((entries) => [
        `${name}, ${short(entries)} entries`,
        { database: databases[name], entries },
      ]),
    )
    return interleave(rounds, jobs(Object.fromEntries(cases), seedAndOpen))
  })
  printRounds('Opening a thread', rows)
}

async function withDatabases(work) {
  const server = await startPostgres()
  const folder = mkdtempSync(join(tmpdir(), 'pawl-load-'))
  try {
    return await work({
      SQLite: { file: join(folder, 'default.sqlite') },
      'SQLite, WAL': { file: join(folder, 'wal.sqlite'), wal: true },
      PostgreSQL: { url: server.url },
    })
  } finally {
    rmSync(folder, { recursive: true })
    await server.stop()
  }
}
