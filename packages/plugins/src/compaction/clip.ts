import type { Item, Warning } from 'pawl'
import { boundary, take } from '../characters.ts'
import { contentsOf, withContents, type Readable } from '../item-text.ts'
import type { CountTokens } from './count-tokens.ts'
import { mediaTokens, type Meter } from './meter.ts'

/** Less of an item than this tells the model nothing. */
const leastTokens = 60

/** A character has at most three bytes, so a text that is short enough need not be counted. */
const mostTokensPerCharacter = 4

/** What the developer is told when a request has lost part of an item. */
export const clippedWarning: Warning = {
  code: 'history_clipped',
  message:
    'compaction(): a message or a result was too long for maxTokens, so the model was shown it without its middle. ' +
    'Raise maxTokens, or add largeResults().',
}

/** Whether an item came from the user, the app or a tool. The model's own are signed, and must go back unchanged. */
export function isInput(item: Item): item is Readable {
  return item.type === 'message' ? item.role !== 'assistant' : item.type === 'tool_result'
}

/** Shortens what `cut` gives until it is within `budget`, or is as short as it gets. */
function shrink(text: string, budget: number, count: CountTokens, cut: (length: number) => string): string {
  if (text.length * mostTokensPerCharacter <= budget) return text
  // Few texts have more characters to a token than this, and it spares counting megabytes.
  for (let length = Math.max(0, Math.min(text.length, Math.floor(budget * 8))); ;) {
    const shown = length === text.length ? text : cut(length)
    const size = count(shown)
    if (size <= budget || length === 0) return shown
    length = Math.floor(length * Math.min(0.98, budget / size))
  }
}

/** The start of a text, within `budget` tokens. */
export function startOf(text: string, budget: number, count: CountTokens): string {
  return shrink(text, budget, count, (length) => take(text, 0, Math.max(1, length)))
}

/** A text within `budget` tokens. Its middle goes, since a long message tends to ask its question first or last. */
export function clipText(text: string, budget: number, count: CountTokens): string {
  return shrink(text, budget, count, (length) => {
    const head = boundary(text, Math.floor(length * 0.7))
    const tail = boundary(text, text.length - Math.floor(length * 0.3), head)
    const clipped = `${text.slice(0, head)}\n[${tail - head} characters left out]\n${text.slice(tail)}`
    return clipped.length < text.length ? clipped : text
  })
}

/** An item within `budget` tokens. Its images and files go only if they leave no room for text. */
export function clipItem(item: Readable, budget: number, meter: Meter): Readable {
  if (meter.items([item]) <= budget) return item
  const { text, media } = contentsOf(item)
  const room = budget - meter.items([withContents(item, '', [])])
  const kept = mediaTokens(media) + leastTokens <= room ? media : []
  const noted = kept.length === media.length ? text : `${text}\n[${media.length} attachments left out]`
  return withContents(item, clipText(noted, room - mediaTokens(kept), meter.text), kept)
}

/** Items within `room` tokens, made so by clipping the longest inputs to one length. Nothing, if that is not enough. */
export function clipToFit(items: readonly Item[], room: number, meter: Meter): readonly Item[] | undefined {
  if (meter.items(items) <= room) return items
  const sizes = items.filter(isInput).map((item) => meter.items([item]))
  sizes.sort((a, b) => b - a)
  let left = room - meter.items(items.filter((item) => !isInput(item)))
  while (sizes.length > 1 && sizes.at(-1)! <= left / sizes.length) left -= sizes.pop()!
  const share = Math.floor(left / sizes.length)
  if (share < leastTokens) return undefined
  const clipped = items.map((item) => (isInput(item) ? clipItem(item, share, meter) : item))
  return meter.items(clipped) <= room ? clipped : undefined
}
