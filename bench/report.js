// Everything printed here is Markdown, the source of the figures in docs/performance.md.
import { execFileSync } from 'node:child_process'
import { availableParallelism, cpus, loadavg, machine, totalmem, type } from 'node:os'
import { median, peersNode } from './measure.js'

/** Three significant digits. */
export const short = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 })

/** The median, and the range if the values differ. */
export function spread(values) {
  const [low, high] = [short(Math.min(...values)), short(Math.max(...values))]
  return short(median(values)) + (low === high ? '' : ` (${low}..${high})`)
}

/** Prints a heading and a table. */
export function printTable(title, header, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`
  console.log([`\n### ${title}\n`, line(header), `|${'---|'.repeat(header.length)}`, ...rows.map(line)].join('\n'))
}

/** Prints what the figures were taken on, and how busy it was. */
export function printMachine() {
  const hardware = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`
  const load = `load average ${loadavg()[0].toFixed(1)} at the start`
  const beside = execFileSync(peersNode, ['--print', 'process.versions.node'], { encoding: 'utf8' }).trim()
  console.log(`Node ${beside} beside the peers, and otherwise ${process.versions.node}.`)
  console.log(`${type()} ${machine()}, ${hardware}, ${load}.`)
}
