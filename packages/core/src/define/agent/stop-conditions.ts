import * as v from 'valibot'
import { callSignature } from '../contracts/arguments.ts'
import type { Item } from '../contracts/items.ts'
import { checkOptions, wholeNumber } from '../contracts/options.ts'
import type { State } from '../contracts/state.ts'
import type { Progress } from './plugin.ts'

/**
 * Stops a turn after a step's tools have run, with its `type` as the result's `reason`.
 * `no_tool_calls` only spells out that a step without calls ends the turn, which it always does.
 */
export type StopCondition<Context = unknown, Shape = State> =
  | { type: string; check: (progress: Progress<Context, Shape>) => boolean | PromiseLike<boolean> }
  | { type: 'no_tool_calls'; check?: undefined }

/** Stops once the agent has made `count` model calls. */
export function stepCountIs(count: number): StopCondition {
  checkOptions('stepCountIs()', wholeNumber(1), count)
  return { type: 'step_count', check: ({ iterations }) => iterations >= count }
}

/** Stops once the model has called the tool `name`. */
export function hasToolCall(name: string): StopCondition {
  checkOptions('hasToolCall()', v.string(), name)
  return {
    type: 'has_tool_call',
    check: ({ items }) => items.some((item) => item.type === 'tool_call' && item.name === name),
  }
}

/** Stops once a call has failed: any call, or one of the tool `name`. One that waits in the background has not failed. */
export function hasToolError(name?: string): StopCondition {
  checkOptions('hasToolError()', v.optional(v.string()), name)
  return {
    type: 'has_tool_error',
    check: ({ items }) =>
      items.some(
        (item) =>
          item.type === 'tool_result' &&
          !item.ok &&
          item.code !== 'pending' &&
          item.toolName === (name ?? item.toolName),
      ),
  }
}

/** Stops once the model has made one call, with equal arguments, `times` times in the turn. */
export function repeatedCalls(times: number = 3): StopCondition {
  checkOptions('repeatedCalls()', wholeNumber(2), times)
  // A turn's items only grow, so each check carries on the tally of the last, which it finds by that one's last item.
  const tallies = new WeakMap<Item, Tally>()
  return {
    type: 'repeated_calls',
    check({ items }) {
      const counted = items.findLast((item, at) => tallies.get(item)?.length === at + 1)
      const tally = (counted && tallies.get(counted)) ?? { length: 0, most: 0, counts: new Map() }
      if (counted) tallies.delete(counted)
      for (const item of items.slice(tally.length)) addToTally(tally, item)
      if (items.length > 0) tallies.set(items.at(-1) as Item, tally)
      return tally.most >= times
    },
  }
}

/** How often each call was made among a turn's first `length` items, and the highest of those counts. */
interface Tally {
  length: number
  counts: Map<string, number>
  most: number
}

function addToTally(tally: Tally, item: Item): void {
  tally.length++
  if (item.type !== 'tool_call') return
  const signature = callSignature(item)
  const count = (tally.counts.get(signature) ?? 0) + 1
  tally.counts.set(signature, count)
  tally.most = Math.max(tally.most, count)
}
