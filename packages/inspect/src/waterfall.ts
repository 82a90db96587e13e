import type { TurnView } from 'pawl'
import { formatCost, formatDuration, formatTokens, moment, statusBadge, type Prices } from './format.ts'
import { html, trusted, type Child, type Html } from './html.ts'
import type { Row } from './rows.ts'
import { scaleOf, type Scale, type Span } from './scale.ts'

/** The narrowest bar, in percent, so that a call of no time still shows. */
const minWidth = 0.5

/** The id of a row's element. Ids from models and users are encoded, so that any can be the target of a link. */
export function idOf({ turnId }: TurnView, key: string): string {
  return `${turnId}/${key}`.replace(/[^a-z0-9/-]/gi, (character) => `_${character.charCodeAt(0).toString(16)}_`)
}

/** One turn: a heading, and a row with a bar in time for each of its parts. */
export function waterfall(turn: TurnView, rows: readonly Row[], prices: Prices | undefined, now: number): Html {
  const { startedAt, endedAt = turn.status === 'running' ? now : undefined } = turn
  const spans = rows.flatMap(({ span }) => (span ? { ...ordered(span), isWork: span.kind === 'work' } : []))
  const scale = scaleOf([{ start: startedAt, end: startedAt, isWork: false }, ...spans])
  const figures = [
    endedAt !== undefined && formatDuration(endedAt - startedAt),
    formatTokens(turn.usage),
    prices && formatCost(turn.usageByModel, prices),
  ]
  return html`<section id="${idOf(turn, '')}" class="card ${turn.rewound && 'rewound'}">
    <header>
      <h2>${moment(startedAt)}</h2>
      ${statusBadge(turn)} ${turn.rewound && html`<span class="badge">rewound</span>`}
      ${turn.replaces !== undefined && html`<span class="badge">regenerated</span>`}
      <p>${figures.filter(Boolean).join(' · ')}</p>
    </header>
    ${rows.map((row) => showRow(idOf(turn, row.key), row, scale, turn.turnId))}
  </section>`
}

/** Entries come from several machines, whose clocks may disagree. */
function ordered({ start, end }: Span): Span {
  return { start, end: Math.max(start, end) }
}

function showRow(id: string, { depth, tone, title, note, span, facts }: Row, scale: Scale, turnId: string): Html {
  const timing = span && html`<span class="number">${formatDuration(span.end - span.start)}</span>${bar(span, scale)}`
  return html`<details id="${id}" class="${tone}">
    <summary>
      <span class="name">${trusted('<i></i>'.repeat(depth))}<b>${title}</b> ${note}</span>
      ${timing}
    </summary>
    ${factList({ ...facts, Began: span && moment(span.start), 'Turn id': depth === 0 && turnId })}
  </details>`
}

function bar(span: NonNullable<Row['span']>, percentAt: Scale): Html {
  const { start, end } = ordered(span)
  const x = Math.min(percentAt(start), 100 - minWidth)
  const width = Math.max(percentAt(end) - x, minWidth)
  return html`<svg aria-hidden="true">
    <rect class="${span.kind}" x="${x.toFixed(2)}%" y="32%" width="${width.toFixed(2)}%" height="36%" rx="3" />
  </svg>`
}

/** Names and their values, without those that have none. */
export function factList(facts: Record<string, Child>): Html {
  const given = Object.entries(facts).filter(([, value]) => value)
  const pairs = given.map(
    ([name, value]) =>
      html`<dt>${name}</dt>
        <dd>${value}</dd>`,
  )
  return html`<dl class="facts">${pairs}</dl>`
}
