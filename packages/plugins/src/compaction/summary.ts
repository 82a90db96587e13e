import { user, type Item, type MessageItem } from 'pawl'
import { contentsOf } from '../item-text.ts'
import { clipItem, isInput } from './clip.ts'
import type { Meter } from './meter.ts'

/** What the thread's state holds in place of older history. */
export interface Summary {
  text: string
  /** How many items it stands for. */
  covered: number
  /** Identifies the last of them. */
  mark: number
}

/** The most of the room for history that each part may take after a compaction. */
export const shares = { summary: 0.2, request: 0.2, recent: 0.3 }

const heading = 'Summary of the conversation so far, with any work already done on what follows:\n\n'

// Runners cache an item's wire text by its identity.
const openings = new WeakMap<Summary, { room: number; request: Item | undefined; items: Item[] }>()

/** A summary of the first `covered` of `items`. */
export function summaryOf(text: string, items: readonly Item[], covered: number): Summary {
  return { text, covered, mark: markOf(items[covered - 1]!) }
}

/** The stored summary, if it belongs to these items. Other hooks may have moved or removed what it stands for. */
export function locate(stored: Summary | undefined, items: readonly Item[]): Summary | undefined {
  if (!stored) return undefined
  const endsAt = (end: number): boolean => canCut(items, end) && markOf(items[end - 1]!) === stored.mark
  if (endsAt(stored.covered)) return stored
  // Of several equal items, the first is the one that hides nothing which the summary lacks.
  const covered = items.findIndex((_item, at) => endsAt(at + 1)) + 1
  return covered > 0 ? { ...stored, covered } : undefined
}

/** Whether history may be parted before `at`: never within a response, nor between its calls and their results. */
export function canCut(items: readonly Item[], at: number): boolean {
  const [before, after] = [items[at - 1], items[at]]
  if (!before || !after) return !!before
  return after.type !== 'tool_result' && (isInput(before) || isInput(after))
}

/** What the model is shown: the summary, the user's message if the cut fell within its turn, and what came after. */
export function viewOf(
  items: readonly Item[],
  summary: Summary | undefined,
  room: number,
  meter: Meter,
): readonly Item[] {
  if (!summary) return items
  const recent = items.slice(summary.covered)
  const request = isFromUser(recent[0]) ? undefined : items.slice(0, summary.covered).findLast(isFromUser)
  let opening = openings.get(summary)
  if (opening?.room !== room || opening.request !== request) {
    const repeated = request ? [clipItem(request, room * shares.request, meter)] : []
    // It retells what tools and users said, so it must not have a system message's authority.
    openings.set(summary, (opening = { room, request, items: [user(heading + summary.text), ...repeated] }))
  }
  return opening.items.concat(recent)
}

/** Whether an item is a user's message. */
export function isFromUser(item: Item | undefined): item is MessageItem {
  return item?.type === 'message' && item.role === 'user'
}

/** A result goes by its id alone, since `largeResults` may show more or less of it after a deploy. */
function markOf(item: Item): number {
  const text =
    item.type === 'message'
      ? item.role + contentsOf(item).text
      : item.type === 'tool_result'
        ? item.toolCallId
        : item.type
  let hash = 0
  for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0
  return hash
}
