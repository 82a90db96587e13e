// Pawl alone, over many turns and many threads.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { startPostgres } from '../../integration/support/postgres.ts'
import { inChild, median } from '../measure.js'
import { printTable, short, spread } from '../report.js'
import { interleave, rowCells, valuesOf } from '../rounds.js'
import { inspect } from './inspect.js'

const measure = (module, options, name = module) => inChild(`load/${module}`, name, options)
const jobs = (cases, job) => Object.fromEntries(Object.entries(cases).map(([name, value]) => [name, () => job(value)]))

export const loadSuites = { leak, threads, appends, live, unload, inspect }

async function leak() {
  // About 11 bytes a turn: less than keeping one object from each would cost.
  const mostGrowth = 1_000_000
  const job = () => measure('leak', { turns: 100_000, every: 10_000 })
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

async function threads({ rounds }) {
  for (const name of ['SQLite, WAL', 'PostgreSQL']) {
    const times = await withDatabases((small) =>
      withDatabases((large) => measure('threads', { databases: [small[name], large[name]], rounds })),
    )
    const rows = Object.entries(times).map(([query, [small, large]]) => [
      query,
      spread(small),
      spread(large),
      compared(large, small, 2),
    ])
    printTable(`Many threads: ${name}`, ['ms', '10,000 threads', '100,000 threads', 'ratio'], rows)
  }
}

async function appends({ rounds }) {
  const rows = await withDatabases((databases) =>
    withDatabases(
      ({ PostgreSQL }) =>
        interleave(
          rounds,
          jobs({ ...databases, 'PostgreSQL, fsync': PostgreSQL }, (database) => measure('appends', { database })),
        ),
      { fsync: true },
    ),
  )
  printComparison('An append and the index', rows, ['ms without', 'ms with'], 1.3)
}

async function live({ rounds }) {
  const cpuColumns = ['CPU ms, off', 'CPU ms, on']
  await withDatabases(async ({ SQLite: _withoutWal, ...databases }) => {
    // The machine's speed drifts by more than Live costs. So two processes run side by side, one with Live while the other is without.
    async function streaming(database) {
      const [one, other] = await Promise.all(
        [true, false].map((isOnFirst) => measure('live', { database, rounds, isOnFirst }, 'streaming')),
      )
      const mean = (round, column) => [column, (one[round][column] + other[round][column]) / 2]
      return one.map((_, round) => Object.fromEntries(cpuColumns.map((column) => mean(round, column))))
    }
    const following = (database) => measure('live', { database }, 'following')
    async function rowsOf(job) {
      const rows = await interleave(1, jobs(databases, job))
      return rows.map((row) => ({ ...row, runs: row.runs.flat() }))
    }
    printComparison('Live: 100 turns streaming', await rowsOf(streaming), cpuColumns, 1.1)
    printComparison('Live: queries in six seconds', await rowsOf(following), ['10 threads', '1,000 threads'], 1)
  })
}

async function unload({ rounds }) {
  const rows = await withDatabases(({ 'SQLite, WAL': database }) => {
    const seed = (turns) => measure('unload', { database, turns }, 'seed')
    const run = async (turns) => measure('unload', { database, ...(await seed(turns)) })
    return interleave(rounds, jobs({ '100 turns': 100, '10,000 turns': 10_000 }, run))
  })
  if (rows.some((row) => row.error)) return
  const [early, late] = rows
  const cells = Object.keys(early.runs[0]).map((column) => {
    const [before, after] = [valuesOf(early, column), valuesOf(late, column)]
    return [column, spread(before), spread(after), compared(after, before, 2)]
  })
  printTable('One more message with `unload`, at worst', ['', early.name, late.name, 'ratio'], cells)
}

/** The median of each round's ratio, and whether it is within its target. */
function compared(values, bases, most) {
  const ratio = median(values.map((value, round) => value / bases[round]))
  return `**${short(ratio)}×**, ${ratio <= most ? 'within' : '**over**'} ${most}×`
}

/** Prints each row's columns, and the ratio of the second to the first. */
function printComparison(title, rows, columns, most) {
  const cells = (row) => [
    ...columns.map((column) => spread(valuesOf(row, column))),
    compared(valuesOf(row, columns[1]), valuesOf(row, columns[0]), most),
  ]
  printTable(
    title,
    ['', ...columns, 'ratio'],
    rows.map((row) => rowCells(row, cells)),
  )
}

async function withDatabases(work, serverOptions) {
  const server = await startPostgres(serverOptions)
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
