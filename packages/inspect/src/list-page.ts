import { ConfigError } from 'pawl'
import type { Store, Labels, ThreadRow } from 'pawl/storage'
import * as v from 'valibot'
import { formatCost, formatTokens, moment, preview, statusBadge, totalTokens, type Prices } from './format.ts'
import { html, linkTo, type Child, type Html } from './html.ts'
import type { Page } from './page.ts'

const statuses = ['running', 'paused', 'interrupted', 'done', 'stopped'] as const

const labelPairSchema = v.pipe(v.string(), v.parseJson(), v.strictTuple([v.string(), v.string()]))

/** The filters, as the address holds them. */
type Filters = {
  label: string[]
  status: string | undefined
  waiting: string | undefined
  due: string | undefined
}

/** The threads that meet the filters in `query`, the most recently changed first. */
export async function listPage(
  store: Pick<Store, 'list'>,
  query: URLSearchParams,
  prices: Prices | undefined,
): Promise<Page> {
  const given = (name: string): string | undefined => query.get(name) || undefined
  const label = [...new Set(query.getAll('label'))].filter((text) => text.trim())
  const filters: Filters = { label, status: given('status'), waiting: given('waiting'), due: given('due') }
  const { threads, cursor } = await store.list({
    labels: Object.fromEntries(label.map(parseLabel)),
    status: filters.status as ThreadRow['status'] | undefined,
    pending: filters.waiting ? true : undefined,
    due: filters.due ? true : undefined,
    cursor: given('cursor'),
  })

  const body = html`<h1>Threads</h1>
    ${filterForm(filters)}
    <section class="card">${threads.length > 0 ? table(threads, filters, prices) : noThreads(filters)}</section>
    <nav class="pages" aria-label="Pages">
      ${given('cursor') && html`<a class="button" href="${linkTo(filters)}">Newest</a>`}
      ${cursor && html`<a class="button" href="${linkTo({ ...filters, cursor })}">Older</a>`}
    </nav>`
  return { title: 'Threads', body }
}

/** A thread's labels, each of which leads to the threads that share it. */
export function labelLinks(labels: Labels, filters?: Filters): Child {
  return Object.entries(labels).map(([name, value]) => {
    const others = filters?.label.filter((text) => parseLabel(text)[0] !== name) ?? []
    const link = linkTo({ ...filters, label: [...others, spellLabel(name, value)] })
    return html`<a class="chip" href="${link}"><span>${name}</span> ${preview(value, 60)}</a>`
  })
}

/** A label as a person would type it. One that would then be misread, as with a space at its end, is a JSON pair. */
function spellLabel(name: string, value: string): string {
  const isPlain = /^[\w-]+$/.test(name) && /^\S(.*\S)?$/.test(value)
  return isPlain ? `${name}=${value}` : JSON.stringify([name, value])
}

function parseLabel(text: string): [name: string, value: string] {
  const pair = v.safeParse(labelPairSchema, text)
  if (pair.success) return pair.output
  const at = text.includes('=') ? text.indexOf('=') : text.indexOf(':')
  if (at < 1) throw new ConfigError(`Write the label "${preview(text, 60)}" with its name and value, as in user=42.`)
  return [text.slice(0, at).trim(), text.slice(at + 1).trim()]
}

function filterForm(filters: Filters): Html {
  const options = statuses.map((status) => html`<option ${status === filters.status && 'selected'}>${status}</option>`)
  const checkbox = (name: 'waiting' | 'due', title: string): Html =>
    html`<label class="button"><input type="checkbox" name="${name}" ${filters[name] && 'checked'} /> ${title}</label>`
  const chosen = filters.label.map((text) => {
    const without = linkTo({ ...filters, label: filters.label.filter((other) => other !== text) })
    const shown = preview(parseLabel(text).join('='), 60)
    return html`<input type="hidden" name="label" value="${text}" />
      <a class="chip" href="${without}" aria-label="Remove the filter ${shown}">${shown} <span>×</span></a>`
  })
  return html`<form class="filters" aria-label="Filters">
    <input name="label" aria-label="Label" placeholder="Label, as in user=42" pattern=".+[=:].*" />
    <select name="status" aria-label="Status">
      <option value="">Any status</option>
      ${options}
    </select>
    ${checkbox('waiting', 'Waiting')} ${checkbox('due', 'Due')}
    <button class="primary">Filter</button>
    ${chosen}
  </form>`
}

function table(threads: readonly ThreadRow[], filters: Filters, prices: Prices | undefined): Html {
  const rows = threads.map(
    (thread) =>
      html`<tr>
        <th scope="row">
          <a class="thread" href="${linkTo({ thread: thread.id })}">${preview(thread.id, 80) || '(empty id)'}</a>
          <div class="chips">${labelLinks(thread.labels, filters)}</div>
        </th>
        <td><div class="chips">${statusBadge(thread)} ${waitBadges(thread)}</div></td>
        <td class="number">${formatTokens(totalTokens(thread.usageByModel))}</td>
        ${prices && html`<td class="number">${formatCost(thread.usageByModel, prices)}</td>`}
        <td class="number faint">${moment(thread.updatedAt)}</td>
      </tr>`,
  )
  return html`<table>
    <thead>
      <tr>
        <th>Thread</th>
        <th>Status</th>
        <th class="number">Tokens</th>
        ${prices && html`<th class="number">Cost</th>`}
        <th class="number">Changed</th>
      </tr>
    </thead>
    <tbody>
      ${rows}
    </tbody>
  </table>`
}

/** What a thread waits for, and whether `wake` would take it now. */
export function waitBadges({ pending, dueAt = Infinity }: Pick<ThreadRow, 'pending' | 'dueAt'>): Child {
  const tools = preview([...new Set(pending.map(({ toolName }) => toolName))].join(', '), 40)
  return [
    pending.length > 0 && html`<span class="badge waiting">waiting: ${tools}</span>`,
    dueAt <= Date.now() && html`<span class="badge active">due</span>`,
  ]
}

function noThreads(filters: Filters): Html {
  const isFiltered = Object.values(filters).some((value) => value?.length)
  const text = isFiltered
    ? html`No thread meets these filters. <a href="?">Clear them</a>`
    : 'There are no threads yet.'
  return html`<p class="empty">${text}</p>`
}
