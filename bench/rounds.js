import { median } from './measure.js'
import { printTable, spread } from './report.js'

/** Runs every job once a round, interleaved. A job that fails is kept with its `error`, and is never timed. */
export async function interleave(rounds, jobs) {
  const rows = Object.entries(jobs).map(([name, job]) => ({ name, job, runs: [] }))
  for (let round = 0; round < rounds; round++) {
    for (const row of rows.filter((row) => !row.error)) {
      try {
        row.runs.push(await row.job())
      } catch (error) {
        const details = String(error.stderr || error.message)
        console.error(`${row.name} failed:\n${details.slice(-2000)}`)
        row.error = details.match(/^\w*Error\b[^\n]*:.*/m)?.[0] ?? error.message.split('\n')[0]
        process.exitCode = 1
      }
    }
  }
  return rows
}

/** One column of a row, round by round. */
export const valuesOf = (row, column) => row.runs.map((run) => run[column])

/** The median of each round's ratio, so that a slow spell of the machine falls on both sides. */
export const ratio = (row, base, column) => median(row.runs.map((run, round) => run[column] / base.runs[round][column]))

/** A row's name, then its `cells`, or why it failed. */
export const rowCells = (row, cells) => [row.name, ...(row.error ? [`FAILED: ${row.error}`] : cells(row))]

/** Runs the jobs in interleaved rounds, prints each one's medians, and gives their rows. */
export async function compare(title, rounds, jobs) {
  const rows = await interleave(rounds, jobs)
  const columns = Object.keys(rows.find((row) => !row.error)?.runs[0] ?? { result: 0 })
  const cells = (row) => columns.map((column) => spread(valuesOf(row, column)))
  printTable(
    title,
    ['', ...columns],
    rows.map((row) => rowCells(row, cells)),
  )
  return rows
}
