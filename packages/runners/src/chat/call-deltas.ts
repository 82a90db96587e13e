import type { ToolDefinition } from 'pawl'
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
export function callDeltaReader(
  tracker: CallTracker,
  calls: ChatCall[],
  tools: readonly ToolDefinition[],
): (delta: Payload) => void {
  const byIndex = new Map<unknown, ChatCall>()
  const byId = new Map<unknown, ChatCall>()

  const isTool = (name: string): boolean => tools.some((tool) => tool.function.name === name)

  /** The call that a delta goes on with, unless it starts one. */
  function continued({ id, index }: Payload, name: string, text: string): ChatCall | undefined {
    const latest = index == null ? calls.at(-1) : byIndex.get(index)
    const known = id && (byId.get(`${index} ${id}`) ?? byId.get(`any ${id}`))
    const isKnown = known && (index == null || known.index == null || known.index === index)
    const entry: ChatCall | undefined = isKnown ? known : latest
    if (!entry) return undefined
    const { whole, name: named } = entry.call
    let isAnother = false
    // A new id starts another call, unless the one at its index is unfinished and there is no second name.
    if (id && !isKnown) isAnother = whole || Boolean(name && named)
    else if (name && name === named) isAnother = !id && whole && /^\s*\{/.test(text)
    else if (name && named) isAnother = whole || (isTool(name) && isTool(named))
    return isAnother ? undefined : entry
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
    // A name may be repeated, or come in pieces.
    const { call } = entry
    const isPiece = name && name !== call.name && tools.some((tool) => tool.function.name.startsWith(call.name + name))
    if (!call.name || isPiece) call.name += name
    entry.extra = delta.extra_content ?? entry.extra
    tracker.append(call, text)
  }
}
