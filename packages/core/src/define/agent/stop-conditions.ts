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
export type StopCondition<Context = unknown, Shape = State, Type extends string = string, ToolName = string> =
  | {
      type: Type
      check: (progress: Progress<Context, Shape>) => boolean | PromiseLike<boolean>
      /** The tool that it looks for, which the agent must be able to have. */
      toolName?: ToolName | undefined
      /** How many model calls the agent must be allowed for it to match. */
      steps?: number | undefined
    }
  | { type: 'no_tool_calls'; check?: undefined; toolName?: undefined; steps?: undefined }

/** Stops once the agent has made `count` model calls. It raises the default `maxToolIterations` to that. */
export function stepCountIs(count: number): StopCondition<unknown, State, 'step_count', never> {
  checkOptions('stepCountIs()', wholeNumber(1), count)
  return { type: 'step_count', steps: count, check: ({ iterations }) => iterations >= count }
}

/** Stops once the model has called the tool `name`. A call that was invalid or not allowed does not count, so it can be mended. */
export function hasToolCall<const Name extends string>(
  name: Name,
): StopCondition<unknown, State, 'has_tool_call', NoInfer<Name>> {
  checkOptions('hasToolCall()', v.string(), name)
  const isCall = (item: Item): boolean =>
    item.type === 'tool_result' &&
    item.toolName === name &&
    item.code !== 'invalid_input' &&
    item.code !== 'unknown_tool'
  return { type: 'has_tool_call', toolName: name, check: ({ items }) => items.some(isCall) }
}

/** Stops once a call has failed: any call, or one of the tool `name`. One that waits in the background has not failed. */
export function hasToolError<const Name extends string = never>(
  name?: Name,
): StopCondition<unknown, State, 'has_tool_error', NoInfer<Name>> {
  checkOptions('hasToolError()', v.optional(v.string()), name)
  const isFailure = (item: Item): boolean =>
    item.type === 'tool_result' && !item.ok && item.code !== 'pending' && item.toolName === (name ?? item.toolName)
  return { type: 'has_tool_error', toolName: name, check: ({ items }) => items.some(isFailure) }
}

/** Stops once the model has made one call, with equal arguments, `times` times in the turn. */
export function repeatedCalls(times: number = 3): StopCondition<unknown, State, 'repeated_calls', never> {
  checkOptions('repeatedCalls()', wholeNumber(2), times)
  // A turn's items only grow, so each check carries on the tally that it finds by the first of them.
  const tallies = new WeakMap<object, { length: number; most: number; counts: Map<string, number> }>()
  function check({ items }: Progress): boolean {
    const first = items[0] ?? items
    const tally = tallies.get(first) ?? { length: 0, most: 0, counts: new Map() }
    tallies.set(first, tally)
    for (const item of items.slice(tally.length)) {
      if (item.type !== 'tool_call') continue
      const signature = callSignature(item)
      tally.counts.set(signature, (tally.counts.get(signature) ?? 0) + 1)
      tally.most = Math.max(tally.most, tally.counts.get(signature) as number)
    }
    tally.length = items.length
    return tally.most >= times
  }
  return { type: 'repeated_calls', check }
}
