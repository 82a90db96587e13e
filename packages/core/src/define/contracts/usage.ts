import * as v from 'valibot'
import { finiteNumber, recordOf } from './options.ts'

/** What model calls have consumed. */
export interface Usage {
  /** Those read from the prompt cache, and those written to it, included. */
  inputTokens: number
  /** Reasoning tokens included. */
  outputTokens: number
  cachedInputTokens: number
  cacheWriteTokens: number
  reasoningTokens: number
  modelCalls: number
  /** The part of `cacheWriteTokens` that is kept for an hour, which costs more. */
  cacheWrite1hTokens?: number
  /** The calls that the provider ran itself, by the name of the tool. */
  hostedCalls?: Record<string, number>
  /** What was billed, where the provider or a `wrapRunner` hook has said so. */
  cost?: number
  /** In a sum that has a `cost`, the part which that does not cover. */
  withoutCost?: Partial<Usage>
}

/** Usage by the name of the model, or `unknown` where a runner did not say. */
export type UsageByModel = Record<string, Usage>

/** Usage in total, and by model. */
export interface Spending {
  usage: Usage
  usageByModel: UsageByModel
}

const counts = [
  'inputTokens',
  'outputTokens',
  'cachedInputTokens',
  'cacheWriteTokens',
  'reasoningTokens',
  'modelCalls',
] as const

/** Checks a usage, any of whose figures may be missing. `object` says what becomes of a field that is not known. */
export function usageSchema(object: typeof v.object | typeof v.strictObject): v.GenericSchema<unknown, Partial<Usage>> {
  const count = finiteNumber()
  const fields = {
    ...v.entriesFromList([...counts, 'cacheWrite1hTokens', 'cost'], v.optional(count)),
    hostedCalls: v.optional(recordOf(count)),
  }
  return (object as typeof v.object)({ ...fields, withoutCost: v.optional(v.object(fields)) })
}

/** The sum of two usages, in which a missing figure counts as zero. */
export function addUsage(a: Partial<Usage> = {}, b: Partial<Usage> = {}): Usage {
  return combine(a, b, 1)
}

/** The part of a usage whose cost has to be worked out from prices. */
export function withoutCost(usage: Partial<Usage>): Partial<Usage> {
  return usage.cost === undefined ? usage : (usage.withoutCost ?? {})
}

/** The sum of two usages by model. */
export function addUsageByModel(a: UsageByModel, b: Readonly<Record<string, Partial<Usage>>>): UsageByModel {
  let sum = a
  for (const [model, usage] of Object.entries(b)) {
    sum = { ...sum, [model]: addUsage(Object.hasOwn(sum, model) ? sum[model] : undefined, usage) }
  }
  return sum
}

/** Splits a step's usage by model: what the other models of its hooks did not use belongs to `model`. */
export function splitUsage(
  total: Usage,
  model: string,
  others: Readonly<Record<string, Partial<Usage>>> = {},
): UsageByModel {
  const own = Object.values(others).reduce<Usage>((rest, share) => combine(rest, share, -1), total)
  // A step that called no model of its own must not name one, for which `costOf` would want a price.
  return addUsageByModel(hasUsed(own) ? { [model]: own } : {}, others)
}

/** Whether any figure is above zero. */
export function hasUsed(usage: Partial<Usage>): boolean {
  return Object.values(usage).some(Boolean)
}

/** `a` with `b` added, or taken away. */
function combine(a: Partial<Usage>, b: Partial<Usage>, sign: 1 | -1): Usage {
  const merge = (first: number = 0, second: number = 0): number => Math.max(0, first + sign * second)
  const usage = {} as Usage
  for (const key of counts) usage[key] = merge(a[key], b[key])
  const cacheWrite1hTokens = merge(a.cacheWrite1hTokens, b.cacheWrite1hTokens)
  if (cacheWrite1hTokens) usage.cacheWrite1hTokens = cacheWrite1hTokens
  if (a.hostedCalls ?? b.hostedCalls) {
    const calls = new Map(Object.entries(a.hostedCalls ?? {}))
    for (const [name, count] of Object.entries(b.hostedCalls ?? {})) calls.set(name, merge(calls.get(name), count))
    const made = [...calls].filter(([, count]) => count > 0)
    if (made.length > 0) usage.hostedCalls = Object.fromEntries(made)
  }
  if ((a.cost ?? b.cost) !== undefined) {
    usage.cost = merge(a.cost, b.cost)
    const rest = combine(withoutCost(a), withoutCost(b), sign)
    if (hasUsed(rest)) usage.withoutCost = rest
  }
  return usage
}
