import { argumentsText, type CallTracker, type OpenCall } from '../wire/calls.ts'
import { asText, type Payload } from '../wire/json.ts'

/** A call with what its deltas said beside its arguments. */
export interface ChatCall {
  call: OpenCall
  index: unknown
  /** Gemini's thought signature. */
  extra?: unknown
}

/** Sorts deltas into `calls`. Servers leave out, repeat or reuse each of `id`, `index` and `name`. */
export function callDeltaReader(tracker: CallTracker, calls: ChatCall[]): (delta: Payload) => void {
  const byIndex = new Map<unknown, ChatCall>()
  const byId = new Map<unknown, ChatCall>()

  function continued({ id, index }: Payload, name: string, text: string): ChatCall | undefined {
    const latest = index == null ? calls.at(-1) : byIndex.get(index)
    if (!id) {
      const startsAnother = name && latest?.call.whole && (name !== latest.call.name || /^\s*\{/.test(text))
      return startsAnother && latest.call.name ? undefined : latest
    }
    const known = byId.get(`${index} ${id}`) ?? byId.get(`any ${id}`)
    if (known && (index == null || known.index == null || known.index === index)) return known
    // A new id with no name, in the middle of a call's arguments, cannot be the start of another.
    return !name && latest?.call.text && !latest.call.whole ? latest : undefined
  }

  return (delta) => {
    const name = asText(delta.function?.name)
    const text = argumentsText(delta.function?.arguments)
    let entry = continued(delta, name, text)
    if (!entry) {
      calls.push((entry = { call: tracker.open(delta.id, name), index: delta.index }))
      byIndex.set(delta.index, entry)
      byId.set(`${delta.index} ${delta.id}`, entry).set(`any ${delta.id}`, entry)
    }
    entry.call.name ||= name
    entry.extra = delta.extra_content ?? entry.extra
    tracker.append(entry.call, text)
  }
}
