import { assistantText, type Item } from '../../define/contracts/items.ts'
import { resultInStep } from './tree.ts'
import type { Frame } from './types.ts'

/** The results of a step that is still open, which are in neither `items` nor the history yet. */
export function earlyResults({ steps }: Frame): Item[] {
  const step = steps.at(-1)
  return step?.open ? step.calls.flatMap((call) => resultInStep(call) ?? []) : []
}

/** All that an agent has produced in the turn, with the background results that it was given, and any messages if asked. */
export function itemsOf(frame: Frame, extent?: 'with messages'): Item[] {
  const items = frame.items.concat(earlyResults(frame))
  for (const { after, items: given, turnId } of frame.interjections?.toReversed() ?? []) {
    if (extent || turnId === undefined) items.splice(after, 0, ...given)
  }
  return items
}

/** The assistant text of the frame's last step. */
export function textOf({ steps }: Frame): string {
  return assistantText(steps.at(-1)?.items ?? [])
}
