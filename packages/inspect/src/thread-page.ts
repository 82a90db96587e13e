import type { ThreadSummary, TurnView } from 'pawl'
import type { Store, ThreadRow } from 'pawl/storage'
import { readExcerpt, type Excerpt } from './excerpt.ts'
import { formatCost, formatCount, formatTokens, moment, preview, statusBadge, totalTokens } from './format.ts'
import type { Prices } from './format.ts'
import { html, linkTo, type Child, type Html } from './html.ts'
import { labelLinks, waitBadges } from './list-page.ts'
import { problemPage, type Page } from './page.ts'
import { rowsOf, type Row } from './rows.ts'
import { showValue } from './values.ts'
import { factList, idOf, waterfall } from './waterfall.ts'

const turnsPerPage = 20
const turnsOnAScreen = 3
const maxNotices = 5

/** The page of a thread that `query` asks for: its latest turns, or those before the turn `before`. */
export async function threadPage(
  store: Pick<Store, 'thread' | 'list'>,
  id: string,
  listed: ThreadRow | undefined,
  query: URLSearchParams,
  prices: Prices | undefined,
): Promise<Page> {
  const excerpt = await readTurns(store, id, listed, query)
  const { view, isWhole, olderAt } = excerpt
  if (view.status === 'empty' && view.inbox.length === 0 && !listed) {
    return problemPage(404, 'No such thread', `Nothing is stored under the id "${preview(id, 80)}".`)
  }

  const now = Date.now()
  const isLatest = !query.has('before')
  const summary = isWhole || !listed ? view : listed
  const turns = excerpt.turns.map((turn) => ({ turn, rows: rowsOf(turn, excerpt, summary.status === 'running', now) }))
  // If the row is out of step with the log, this keeps the next request from trusting it.
  const seen = listed && { ...listed, entryCount: excerpt.length ?? listed.entryCount }
  const older = { thread: id, before: turns[0]?.turn.turnId, at: String(olderAt), of: seen && stampOf(seen) }
  const body = html`<div class="heading">
      <h1>${preview(id, 80)}</h1>
      ${statusBadge(summary)} ${waitBadges(summary)}
      <a class="button" href="${linkTo({ thread: id, download: '' })}">Download</a>
    </div>
    <div class="chips">${labelLinks(listed?.labels ?? {})}</div>
    <section id="overview" class="card">
      ${totals(summary, isLatest ? view.agent : undefined, prices)} ${requestsElsewhere(summary, excerpt.turns)}
      ${isLatest && stateAndInbox(id, excerpt)}
    </section>
    ${notices(turns)}
    <nav class="pages" aria-label="Turns">
      ${olderAt !== undefined && html`<a class="button" href="${linkTo(older)}">Older turns</a>`}
      ${turns.length > turnsOnAScreen && html`<a class="button" href="#end">Skip to the end</a>`}
    </nav>
    ${turns.map(({ turn, rows }) => waterfall(turn, rows, prices, now))}
    <nav id="end" aria-label="Latest turns">
      ${!isLatest && html`<a class="button" href="${linkTo({ thread: id })}">Latest turns</a>`}
    </nav>`
  const refreshMs = summary.status === 'running' ? 1000 : 3000
  return { title: preview(id, 80), body, version: versionOf(seen), ...(isLatest && { refreshMs }) }
}

/** A part of the log is enough only if the thread's row in the index can be trusted for the rest. */
async function readTurns(
  store: Pick<Store, 'thread' | 'list'>,
  id: string,
  listed: ThreadRow | undefined,
  query: URLSearchParams,
): Promise<Excerpt> {
  const thread = store.thread(id)
  const whole = { count: turnsPerPage, before: query.get('before') ?? undefined, length: 0 }
  if (!listed || listed.status === 'empty' || query.has('whole')) return readExcerpt(thread, whole)

  const at = query.get('at') ?? ''
  const isPlaced = whole.before !== undefined && query.get('of') === stampOf(listed) && /^\d{1,15}$/.test(at)
  const length = listed.entryCount
  const excerpt = await readExcerpt(thread, { ...whole, length, at: isPlaced ? Math.min(Number(at), length) : length })
  const found = excerpt.length ?? length
  if (excerpt.isWhole || found === length) return excerpt
  // Either a run has just added entries, or the thread was changed without the index.
  const [relisted] = (await store.list({ id })).threads
  return found > length && relisted && relisted.entryCount >= found ? excerpt : readExcerpt(thread, whole)
}

/** Changes with every append. */
function stampOf({ entryCount, updatedAt }: ThreadRow): string {
  return `${entryCount}-${updatedAt}`
}

/** Stays the same for as long as a thread rests, so that an open page need not have it read again. */
export function versionOf(listed: ThreadRow | undefined): string | undefined {
  if (!listed || listed.status === 'running') return undefined
  const { status, dueAt = Infinity } = listed
  return [stampOf(listed), status, dueAt <= Date.now()].join('-')
}

function totals(
  { usageByModel, dueAt, status }: ThreadSummary,
  agent: string | undefined,
  prices: Prices | undefined,
): Html {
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
  return html`<dl class="figures">${shown}</dl>`
}

/** The open requests that no turn on the page shows. */
function requestsElsewhere({ pending }: ThreadSummary, turns: readonly TurnView[]): Child {
  const shown = new Set(turns.flatMap((turn) => turn.pending.map(({ id }) => id)))
  const others = pending.filter(({ id }) => !shown.has(id))
  const tools = others.map(({ toolName }) => toolName).join(', ')
  return others.length > 0 && expandable('Requests', `that wait in other turns: ${tools}`, others)
}

function stateAndInbox(id: string, { view: { state, inbox }, isWhole }: Excerpt): Child {
  const keys = Object.keys(state)
  const rest = html`<p class="rest">
    This thread is long, so only its end was read.
    <a href="${linkTo({ thread: id, whole: '' })}">Read all of it</a> for its state, and for all the input that has been
    sent and still waits.
  </p>`
  return [
    isWhole && keys.length > 0 && expandable('State', keys.join(', '), state),
    inbox.length > 0 && expandable('Inbox', `${inbox.length} sent, and not yet acted on`, inbox),
    !isWhole && rest,
  ]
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
