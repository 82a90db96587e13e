import type { FinishReason, Usage } from 'pawl'
import * as v from 'valibot'

const count = v.optional(v.pipe(v.number(), v.integer(), v.minValue(0)))

/** Checks a response's optional `usage`. */
export const usageSchema: v.GenericSchema<Partial<Usage> | undefined> = v.optional(
  v.strictObject({
    inputTokens: count,
    outputTokens: count,
    cachedInputTokens: count,
    reasoningTokens: count,
    modelCalls: count,
  }),
)

/** Checks a response's optional `finishReason`. */
export const finishReasonSchema: v.GenericSchema<FinishReason | undefined> = v.optional(
  v.picklist(['stop', 'length', 'filtered', 'continue']),
)
