import type { AgentEvent } from 'pawl'
import { growingJson } from './growing-json.ts'

/** A value of which any part, at any depth, may be still to come. */
export type PartialOutput<Output> = Output extends readonly (infer Element)[]
  ? PartialOutput<Element>[]
  : Output extends object
    ? { [Key in keyof Output]?: PartialOutput<Output[Key]> }
    : Output extends string
      ? string
      : Output

/** Each value is parsed afresh, so a long answer is yielded only when it has grown by this share. Time stays linear. */
const leastGrowth = 1 / 100
const shortAnswerLength = 2000

/**
 * Yields the root agent's typed answer as it grows, from the events of `stream` or `watch`. Each value is a fresh object,
 * and is not validated. The answer starts anew when the model does.
 */
export function partialOutput<Output = unknown>(
  events: AsyncIterable<AgentEvent<Output>>,
): AsyncIterableIterator<PartialOutput<Output>>
export async function* partialOutput(events: AsyncIterable<AgentEvent>): AsyncIterableIterator<unknown> {
  let json = growingJson()
  let length = 0
  let unseen = 0
  let shown = ''

  function* valueIfChanged(): Iterable<unknown> {
    unseen = 0
    const closed = json.closed()
    if (closed === shown) return
    const value = parse(closed)
    if (value === undefined) return
    shown = closed
    yield value
  }

  for await (const event of events) {
    if (event.path.length > 0) continue
    if (event.type === 'step.start') {
      json = growingJson()
      length = unseen = 0
    } else if (event.type === 'text.delta') {
      json.add(event.delta)
      length += event.delta.length
      unseen += event.delta.length
      if (length <= shortAnswerLength || unseen >= length * leastGrowth) yield* valueIfChanged()
    } else if (unseen > 0) yield* valueIfChanged()
  }
  yield* valueIfChanged()
}

/** A model may write text that is not JSON, before a call or by mistake. */
function parse(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
