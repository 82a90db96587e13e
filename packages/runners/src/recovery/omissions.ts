// An omission is "reasoning", "container", or the key of one file. A response that needed some records them as
// `leftOut` in its provider data, where they hold for the items before it.
import { content, type Item, type Part, type RunnerContext, type RunnerError } from 'pawl'
import { warn } from '../wire/attempts.ts'
import { digest } from '../wire/digest.ts'
import { isFromModel, ownData, partsOf } from '../wire/items.ts'
import { mediaNote, warnOfFile } from '../wire/media.ts'
import { memo } from '../wire/memo.ts'

/** What the request that gave `item` had to do without. */
export function leftOutBy(item: Item, source: string): string[] {
  return [ownData(item, source).leftOut ?? []].flat()
}

/** `item` without the fields of its provider data that match `fields`. */
function withoutData(item: Item, fields: RegExp): Item {
  const entries = Object.entries(item.provider?.data ?? {})
  const data = Object.fromEntries(entries.filter(([name]) => !fields.test(name)))
  return Object.keys(data).length < entries.length ? { ...item, provider: { ...item.provider!, data } } : item
}

/** An item that is changed keeps its new identity, so that the runners' caches still work. */
const edits = {
  // Signatures also ride on calls and messages, and OpenAI refuses a hosted `item` without the reasoning before it.
  reasoning: /* @__PURE__ */ memo((item: Item): Item => {
    if (item.type === 'reasoning') return { type: 'reasoning', text: item.text }
    return withoutData(item, /signature|extra_content|reasoning|metadata|^(item|caller)$/i)
  }),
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

/** An item's files, each with its key. Both ends of a long `data:` URL are enough to tell it from others. */
const filesOf = /* @__PURE__ */ memo((item: Item) => {
  const callId = item.type === 'tool_result' ? item.toolCallId : ''
  const keyOf = (url: string): string => digest(callId + url.length + url.slice(0, 4096) + url.slice(-4096))
  return (partsOf(item) ?? []).flatMap((part) => (part.type === 'text' ? [] : { part, key: keyOf(part.url) }))
})

function withNotes(context: RunnerContext, item: Item, omitted: Set<string>): Item {
  const refused = filesOf(item).flatMap(({ key, part }) => (omitted.has(key) ? part : []))
  if (refused.length === 0) return item
  for (const part of refused) warnOfFile(context, part, 'the provider refused it')
  const notes = new Map<Part, Part>(refused.map((part) => [part, { type: 'text', text: mediaNote(part) }]))
  const parts = partsOf(item)!.map((part) => notes.get(part) ?? part)
  return (item.type === 'message' ? { ...item, content: parts } : { ...item, output: content(parts) }) as Item
}

/** The request without `omissions`, and without what earlier requests had to leave out. It warns of each. */
export function omit(context: RunnerContext, omissions: string[], source: string): RunnerContext {
  const omitted = new Set(omissions)
  const items = context.items.toReversed().map((original) => {
    let item = withNotes(context, original, omitted)
    for (const [kind, edit] of Object.entries(edits)) {
      if (!omitted.has(kind) || item.provider?.source !== source || edit(item) === item) continue
      item = edit(item)
      warn(context, `${kind}_left_out`, `The thread's earlier ${kind} was not sent, because the provider refused it.`)
    }
    for (const omission of leftOutBy(original, source)) omitted.add(omission)
    return item
  })
  return { ...context, items: items.reverse() }
}

const addsUp =
  /too m(any|uch)|many.image|(at most|more than|maximum of) \d+ (image|file|document|pdf)|number of (image|file|document|page)|(payload|request|total \w+) size/i

/** The sets of files to try going without, the likeliest and smallest first. The turn's own are in none. */
export function fileOmissions({ items, input }: RunnerContext, { message, status }: RunnerError): string[][] {
  const asked = input ?? items.filter((item) => item.type === 'message' && item.role === 'user').slice(-1)
  const own = new Set(asked.flatMap(filesOf).map(({ key }) => key))
  const keysIn = (some: readonly Item[], fits = (_url: string): boolean => true): string[] =>
    some.flatMap(filesOf).flatMap(({ key, part }) => (!own.has(key) && fits(part.url) ? key : []))
  const alone = (keys: string[]): string[][] => keys.slice(-6).reduce<string[][]>((sets, key) => [[key], ...sets], [])
  const all = keysIn(items)
  const fresh = keysIn(items.slice(items.findLastIndex(isFromModel) + 1))
  const links = keysIn(items, (url) => !url.startsWith('data:'))

  const sets = alone(keysIn(items, (url) => !url.startsWith('data:') && message.includes(url.split('?')[0]!)))
  // If the files have added up to too much, giving up the newest would refuse every later one too.
  if (status === 413 || addsUp.test(message)) {
    for (let count = 1; count < all.length * 2; count *= 2) sets.push(all.slice(0, Math.min(count, all.length - 1)))
  }
  if (/download|fetch|retriev|expired|\bur[li]\b|robots|not exist/i.test(message)) sets.push(...alone(links), links)
  // Other words may mean the same, so the oldest make room for the newest before any of those is given up.
  sets.push(all.slice(0, 1), all.slice(0, Math.min(fresh.length, all.length - fresh.length)))
  const pairs = fresh.length > 4 ? [] : fresh.flatMap((key, at) => fresh.slice(at + 1).map((other) => [key, other]))
  sets.push(...alone(fresh), ...pairs, fresh, ...alone(all))
  const partial = new Map(sets.filter((set) => set[0] && set.length < all.length).map((set) => [`${set}`, set]))
  // The search is bounded, and must still reach the last resort.
  return all[0] ? [...[...partial.values()].slice(0, 14), all] : []
}
