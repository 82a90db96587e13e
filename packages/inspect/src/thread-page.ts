import { readThread, type Thread, type ThreadView, type TurnView } from 'pawl'
import type { ThreadRow } from 'pawl/storage'
import { formatCost, formatCount, formatTokens, moment, preview, statusBadge, totalTokens } from './format.ts'
import type { Prices } from './format.ts'
import { html, linkTo, type Child, type Html } from './html.ts'
import { labelLinks, waitBadges } from './list-page.ts'
import { problemPage, type Page } from './page.ts'
import { rowsOf, type Row } from './rows.ts'
import { showValue } from './values.ts'
import { factList, idOf, waterfall } from './waterfall.ts'

const turnsPerPage = 20
const maxNotices = 5

/** A thread's latest turns, or those before the turn `before`. */
export async function threadPage(
  thread: Thread,
  listed: ThreadRow | undefined,
  before: string | undefined,
  prices: Prices | undefined,
): Promise<Page> {
  const { id } = thread
  // One more turn than is shown tells whether there are older ones.
  const view = await readThread(thread, { last: turnsPerPage + 1, before })
  if (view.status === 'empty' && view.inbox.length === 0 && !listed) {
    return problemPage(404, 'No such thread', `Nothing is stored under the id "${preview(id, 80)}".`)
  }

  const now = Date.now()
  const turns = view.turns.slice(-turnsPerPage).map((turn) => ({ turn, rows: rowsOf(turn, view, now) }))
  const older = view.turns.length > turnsPerPage && linkTo({ thread: id, before: turns[0]?.turn.turnId })
  const body = html`<div class="heading">
      <h1>${preview(id, 80)}</h1>
      ${statusBadge(view)} ${waitBadges(view)}
      <a class="button" href="${linkTo({ thread: id, download: '' })}">Download</a>
    </div>
    <div class="chips">${labelLinks(listed?.labels ?? {})}</div>
    ${overview(view, prices)} ${notices(turns)}
    <nav class="pages" aria-label="Older turns">
      ${older && html`<a class="button" href="${older}">Older turns</a>`}
    </nav>
    ${turns.map(({ turn, rows }) => waterfall(turn, rows, prices, now))}
    <nav class="pages" aria-label="Latest turns">
      ${before !== undefined && html`<a class="button" href="${linkTo({ thread: id })}">Latest turns</a>`}
    </nav>`
  const refreshMs = view.status === 'running' ? 1000 : 3000
  return { title: preview(id, 80), body, version: versionOf(listed), ...(before === undefined && { refreshMs }) }
}

/** Stays the same for as long as a thread rests, so that an open page need not have all of it read again. */
export function versionOf(listed: ThreadRow | undefined): string | undefined {
  if (!listed || listed.status === 'running') return undefined
  const { updatedAt, status, dueAt = Infinity } = listed
  return [updatedAt, status, dueAt <= Date.now()].join('-')
}

function overview({ usageByModel, dueAt, status, state, inbox, agent }: ThreadView, prices: Prices | undefined): Html {
  const modelCalls = Object.values(usageByModel).reduce((total, usage) => total + usage.modelCalls, 0)
  const figures: Record<string, Child> = {
    Tokens: formatTokens(totalTokens(usageByModel)),
    Cost: prices && formatCost(usageByModel, prices),
    'Model calls': formatCount(modelCalls),
    Models: preview(Object.keys(usageByModel).join(', ')),
    'In charge': agent,
    Due: status !== 'running' && dueAt !== undefined && moment(dueAt),
  }
  const shown = Object.entries(figures).map(
    ([name, value]) =>
      value &&
      html`<div>
        <dt>${name}</dt>
        <dd>${value}</dd>
      </div>`,
  )
  const keys = Object.keys(state)
  return html`<section id="overview" class="card">
    <dl class="figures">${shown}</dl>
    ${keys.length > 0 && expandable('State', keys.join(', '), state)}
    ${inbox.length > 0 && expandable('Inbox', `${inbox.length} sent, and not yet acted on`, inbox)}
  </section>`
}

function expandable(title: string, note: string, value: unknown): Html {
  return html`<details id="${title}">
    <summary>
      <span class="name"><b>${title}</b> ${preview(note)}</span>
    </summary>
    ${factList({ [title]: showValue(value) })}
  </details>`
}

/** Links to the latest failures, warnings and open requests on the page, however deep they lie. */
function notices(turns: readonly { turn: TurnView; rows: readonly Row[] }[]): Child {
  const notable = turns.flatMap(({ turn, rows }) =>
    rows.flatMap((row) => (row.isNotable ? { ...row, id: idOf(turn, row.key) } : [])),
  )
  // Failures have places of their own, so that a warning on every turn cannot crowd them out.
  const failures = notable.filter(({ tone }) => tone === 'bad').slice(-maxNotices)
  const others = notable.filter(({ tone }) => tone !== 'bad').slice(-maxNotices)
  const links = [...failures, ...others].map(
    ({ id, tone, title, note }) => html`<a class="${tone}" href="#${id}"><b>${title}</b><span>${note}</span></a>`,
  )
  return links.length > 0 && html`<nav id="notices" class="card notices" aria-label="Needs attention">${links}</nav>`
}
