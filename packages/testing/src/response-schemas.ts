import type { FinishReason, Usage } from 'pawl'
import * as v from 'valibot'

const count = v.optional(v.pipe(v.number(), v.integer(), v.minValue(0)))

/** Checks a response's optional `usage`. */
export const usageSchema: v.GenericSchema<Partial<Usage> | undefined> = v.optional(
  v.strictObject({
    inputTokens: count,
    outputTokens: count,
    cachedInputTokens: count,
    cacheWriteTokens: count,
    cacheWrite1hTokens: count,
    reasoningTokens: count,
    modelCalls: count,
    hostedCalls: v.optional(v.record(v.string(), v.number())),
    cost: v.optional(v.pipe(v.number(), v.minValue(0))),
  }),
)

/** Checks a response's optional `finishReason`. */
export const finishReasonSchema: v.GenericSchema<FinishReason | undefined> = v.optional(
  v.picklist(['stop', 'length', 'filtered', 'continue']),
)
