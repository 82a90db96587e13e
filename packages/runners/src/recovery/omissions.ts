// An omission is "reasoning", "container", or the key of one file. A response that needed some records them as
// `leftOut` in its provider data, where they hold for the items before it.
import { content, type Item, type Part, type RunnerContext, type RunnerError } from 'pawl'
import { warn } from '../wire/attempts.ts'
import { digest } from '../wire/digest.ts'
import { isFromModel, ownData, partsOf } from '../wire/items.ts'
import { mediaNote, warnOfFile, type Media } from '../wire/media.ts'
import { memo } from '../wire/memo.ts'

/** What the request that gave `item` had to do without. */
export function leftOutBy(item: Item, source: string): string[] {
  const { leftOut } = ownData(item, source)
  return Array.isArray(leftOut) ? leftOut : []
}

/** `item` without the fields of its provider data that match `fields`. */
function withoutData(item: Item, fields: RegExp): Item {
  const entries = Object.entries(item.provider?.data ?? {})
  const kept = entries.filter(([name]) => !fields.test(name))
  return kept.length < entries.length
    ? { ...item, provider: { ...item.provider!, data: Object.fromEntries(kept) } }
    : item
}

/** An item that is changed keeps its new identity, so that the runners' caches still work. */
const edits = {
  // Signatures also ride on calls and messages, and OpenAI refuses a hosted `item` without the reasoning that led to it.
  reasoning: /* @__PURE__ */ memo((item: Item): Item =>
    item.type === 'reasoning'
      ? { type: 'reasoning', text: item.text }
      : withoutData(item, /signature|extra_content|reasoning|metadata|^(item|caller)$/i),
  ),
  // Claude's is named beside a response, and OpenAI's in each call and citation that used it.
  container: /* @__PURE__ */ memo((item: Item): Item => {
    const isInside = /"container_?id"/i.test(JSON.stringify(item.provider))
    return withoutData(item, isInside ? /^(container|item|part|annotations|metadata)$/ : /^container$/)
  }),
}

/** Whether a request holds any of `source`'s reasoning, or any of its containers. */
export function canOmit(kind: keyof typeof edits, { items }: RunnerContext, source: string): boolean {
  return items.some((item) => item.provider?.source === source && edits[kind](item) !== item)
}

/** The key of each part of an item. Both ends of a long `data:` URL are enough to tell it from others. */
const keysOf = /* @__PURE__ */ memo((item: Item) =>
  (partsOf(item) ?? []).map((part) => {
    const callId = item.type === 'tool_result' ? item.toolCallId : ''
    return part.type === 'text'
      ? ''
      : digest(callId + part.url.length + part.url.slice(0, 4096) + part.url.slice(-4096))
  }),
)

const variantsOf = /* @__PURE__ */ memo((_item: Item) => new Map<string, Item>())

function withNotes(context: RunnerContext, item: Item, omitted: Set<string>): Item {
  const isOut = keysOf(item).map((key) => omitted.has(key))
  if (!isOut.includes(true)) return item
  const parts = partsOf(item)!.map((part, at): Part => {
    if (!isOut[at]) return part
    warnOfFile(context, part as Media, 'the provider refused it')
    return { type: 'text', text: mediaNote(part as Media) }
  })
  const variants = variantsOf(item)
  const edited = item.type === 'message' ? { ...item, content: parts } : { ...item, output: content(parts) }
  if (!variants.has(`${isOut}`)) variants.set(`${isOut}`, edited as Item)
  return variants.get(`${isOut}`)!
}

/** The request without `omissions`, and without what earlier requests had to leave out. It warns of each. */
export function omit(context: RunnerContext, omissions: string[], source: string): RunnerContext {
  const omitted = new Set(omissions)
  const changed = new Set<string>()
  const items = context.items.toReversed().map((original) => {
    let item = omitted.size > 0 ? withNotes(context, original, omitted) : original
    for (const [kind, edit] of Object.entries(edits)) {
      if (!omitted.has(kind) || item.provider?.source !== source || edit(item) === item) continue
      item = edit(item)
      changed.add(kind)
    }
    for (const omission of leftOutBy(original, source)) omitted.add(omission)
    return item
  })
  for (const kind of changed)
    warn(context, `${kind}_left_out`, `The thread's earlier ${kind} was not sent, because the provider refused it.`)
  return { ...context, items: items.reverse() }
}

/** The sets of files to try going without, the likeliest and smallest first. The turn's own are in none. */
export function fileOmissions({ items, input }: RunnerContext, { message, status }: RunnerError): string[][] {
  const own = new Set(
    (input ?? items.filter((item) => item.type === 'message' && item.role === 'user').slice(-1)).flatMap(keysOf),
  )
  const firstNew = items.findLastIndex(isFromModel) + 1
  const files = items
    .flatMap((item, at) =>
      keysOf(item).map((key, index) => ({ key, url: (partsOf(item)![index] as Media).url, isNew: at >= firstNew })),
    )
    .filter(({ key }) => key && !own.has(key))
  const keysWhere = (fits: (file: (typeof files)[number]) => boolean): string[] =>
    files.filter(fits).map(({ key }) => key)
  const alone = (keys: string[]): string[][] =>
    keys
      .slice(-6)
      .reverse()
      .map((key) => [key])
  const [all, fresh, links] = [
    keysWhere(() => true),
    keysWhere(({ isNew }) => isNew),
    keysWhere(({ url }) => !url.startsWith('data:')),
  ]
  const quoted = keysWhere(({ url }) => !url.startsWith('data:') && message.includes(url.split('?')[0]!))

  // If the files have added up to too much, giving up the newest would refuse every later one too.
  const older = all.slice(0, fresh[0] ? -1 : undefined)
  const oldest =
    status === 413 || /too many|many.image|at most \d+|more than \d+|maximum of \d+/i.test(message)
      ? [1, 2, 4, 8, 16, 32, Infinity].map((count) => older.slice(0, count))
      : []
  const ofLinks = /download|fetch|retriev|expired|\bur[li]\b|robots|not exist/i.test(message)
    ? [...alone(links), links]
    : []
  const pairs = fresh.length > 4 ? [] : fresh.flatMap((key, at) => fresh.slice(at + 1).map((other) => [key, other]))
  const sets = [...alone(quoted), ...oldest, ...ofLinks, ...alone(fresh), ...pairs, fresh, ...alone(all)]
  // The search is bounded, and must still reach the last resort.
  const distinct = new Map(sets.filter((set) => set[0]).map((set) => [`${set}`, set]))
  distinct.delete(`${all}`)
  return all[0] ? [...[...distinct.values()].slice(0, 14), all] : []
}
