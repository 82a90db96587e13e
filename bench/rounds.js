import { median } from './measure.js'
import { printTable, short, spread } from './report.js'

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

/** Prints each row's medians, with their ratios to the row named `floor` if there is one. */
export function printRounds(title, rows) {
  const passed = rows.filter((row) => !row.error)
  const floor = passed.find((row) => row.name === 'floor')
  const columns = Object.keys(passed[0]?.runs[0] ?? { result: 0 })
  const cell = (row, column) => {
    const figure = spread(valuesOf(row, column))
    const compared = floor && row !== floor && column !== 'growth'
    return compared ? `${figure} **${short(ratio(row, floor, column))}×**` : figure
  }
  const cells = (row) => columns.map((column) => cell(row, column))
  printTable(
    title,
    ['', ...columns],
    rows.map((row) => rowCells(row, cells)),
  )
}
