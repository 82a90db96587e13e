// The workflow uses this file too, so it takes only types from Pawl, and must not throw on a malformed input.
import type { Delivery } from './protocol.ts'

/** What an input is. `going_back` is `regenerate()` or `rewind()`. Only `run` checks it, so junk counts as a message. */
export function kindOf({ input }: Delivery): 'message' | 'going_back' | 'decision' | 'cancel' | 'resume' {
  const types = [input].flat().map((each) => Object(each).type)
  if (types.includes('cancel')) return 'cancel'
  if (types.includes('regenerate') || types.includes('rewind')) return 'going_back'
  if (types.every((type) => type === 'resume')) return 'resume'
  return types.every((type) => ['approve', 'deny', 'answer', 'resume'].includes(type)) ? 'decision' : 'message'
}

/** As little of an input as `kindOf` needs. */
export function outlineOf(input: Delivery['input']): Delivery['input'] {
  const types = new Set([input].flat().map((each) => Object(each).type))
  return [...types].map((type) => ({ type }))
}

/** The id of the turn that an input begins, if it begins one. Without an id, a second attempt would begin another. */
export function newTurnIdOf(delivery: Delivery): string | undefined {
  const kind = kindOf(delivery)
  return kind === 'message' || kind === 'going_back' ? (delivery.turnId ?? delivery.id) : undefined
}
