/** What model calls have consumed. */
export interface Usage {
  /** Cached tokens included. */
  inputTokens: number
  /** Reasoning tokens included. */
  outputTokens: number
  cachedInputTokens: number
  reasoningTokens: number
  modelCalls: number
}

/** What the calls to one model have consumed. */
export interface ModelUsage extends Usage {
  /** The part of `inputTokens` that was written to the provider's prompt cache. */
  cacheWriteTokens: number
}

/** Usage by the name of the model, or `unknown` where a runner did not say. */
export type UsageByModel = Record<string, ModelUsage>

/** Usage in total, and by model. */
export interface Spending {
  usage: Usage
  usageByModel: UsageByModel
}

/** The keys of a `Usage`. */
export const usageKeys = ['inputTokens', 'outputTokens', 'cachedInputTokens', 'reasoningTokens', 'modelCalls'] as const

/** The sum of two usages, in which a missing figure counts as zero. */
export function addUsage(a: Partial<Usage> = {}, b: Partial<Usage> = {}): Usage {
  const sum = (key: keyof Usage): number => (a[key] ?? 0) + (b[key] ?? 0)
  return {
    inputTokens: sum('inputTokens'),
    outputTokens: sum('outputTokens'),
    cachedInputTokens: sum('cachedInputTokens'),
    reasoningTokens: sum('reasoningTokens'),
    modelCalls: sum('modelCalls'),
  }
}

/** The sum of two usages by model. */
export function addUsageByModel(a: UsageByModel, b: Readonly<Record<string, Partial<ModelUsage>>>): UsageByModel {
  let sum = a
  for (const [model, usage] of Object.entries(b)) {
    const before = Object.hasOwn(sum, model) ? sum[model] : undefined
    const cacheWriteTokens = (before?.cacheWriteTokens ?? 0) + (usage.cacheWriteTokens ?? 0)
    sum = { ...sum, [model]: { ...addUsage(before, usage), cacheWriteTokens } }
  }
  return sum
}

/** Splits a step's usage by model: what the other models of its hooks did not use belongs to `model`. */
export function splitUsage(
  total: ModelUsage,
  model: string,
  others: Readonly<Record<string, Partial<ModelUsage>>> = {},
): UsageByModel {
  const own = { ...total }
  for (const usage of Object.values(others)) {
    for (const key of Object.keys(own) as (keyof ModelUsage)[]) own[key] = Math.max(0, own[key] - (usage[key] ?? 0))
  }
  // A step that called no model of its own must not name one, for which `costOf` would want a price.
  return addUsageByModel(Object.values(own).some(Boolean) ? { [model]: own } : {}, others)
}
