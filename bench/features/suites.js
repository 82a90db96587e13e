import { inChild } from '../measure.js'
import { printTable, short } from '../report.js'
import { interleave, rowCells } from '../rounds.js'
import { mostGrowth } from '../targets.js'
import { features } from './features.js'
import { readers, runners } from './interfaces.js'

const ways = Object.keys({ ...runners, ...readers })

function cellOf({ ms, growth }) {
  const text = `${Number(ms.toPrecision(2))}, ${growth.toFixed(1)}×`
  return growth > mostGrowth ? `**${text}**` : text
}

async function timeFeatures({ features: chosen, quick, rounds }) {
  const jobOf = (name) => () => inChild('features/growth', 'growth', { name, samples: quick ? 1 : rounds })
  const labelOf = (name) => `\`${name}\`, ${short(features[name].usual)}`
  const rows = await interleave(1, Object.fromEntries(chosen.map((name) => [labelOf(name), jobOf(name)])))
  printTable(
    'CPU ms of each feature at its usual size, and the growth at ten times that',
    ['', ...ways],
    rows.map((row) => rowCells(row, ({ runs }) => ways.map((way) => cellOf(runs[0][way])))),
  )
  const growths = rows.flatMap(({ runs }) => Object.values(runs[0] ?? {}).map(({ growth }) => growth))
  return [{ name: 'pawl', error: rows.find(({ error }) => error), runs: [{ 'worst growth': Math.max(...growths) }] }]
}

export const featureSuites = { features: timeFeatures }
