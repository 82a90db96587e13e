import * as v from 'valibot'
import { ConfigError } from '../define/contracts/errors.ts'
import { anyObject, checkOptions } from '../define/contracts/options.ts'
import type { UsageByModel } from '../define/contracts/usage.ts'

/** What a model costs for each million tokens, in any one currency. */
export interface Price {
  input: number
  output: number
  /** For input that is read from the prompt cache. Defaults to `input`. */
  cachedInput?: number | undefined
  /** For input that is written to the prompt cache. Defaults to `input`. */
  cacheWrite?: number | undefined
}

const tokensPerPrice = 1_000_000

/** What some usage cost, at your prices. A model without a price is a `ConfigError`, so that none goes unbilled. */
export function costOf(usageByModel: UsageByModel, prices: Readonly<Record<string, Price>>): number {
  const amount = v.custom<number>(
    (value) => Number.isFinite(value) && Number(value) >= 0,
    'must be a number of at least 0',
  )
  const priceSchema = v.strictObject({
    input: amount,
    output: amount,
    cachedInput: v.optional(amount),
    cacheWrite: v.optional(amount),
  })
  const counts = {
    inputTokens: amount,
    outputTokens: amount,
    cachedInputTokens: v.optional(amount, 0),
    cacheWriteTokens: v.optional(amount, 0),
  }
  const usageSchema = v.object(counts, 'must be the usage of one model: pass usageByModel, not usage')
  checkOptions('costOf(): the prices', anyObject(), prices)

  let total = 0
  for (const [model, given] of Object.entries(checkOptions('costOf(): the usage', anyObject(), usageByModel))) {
    const usage = checkOptions(`costOf(): the usage of "${model}"`, usageSchema, given)
    if (!Object.hasOwn(prices, model)) {
      throw new ConfigError(`costOf(): the model "${model}" has no price. Add it to the prices, under that exact name.`)
    }
    const price = checkOptions(`costOf(): the price of "${model}"`, priceSchema, prices[model])
    const { input, output, cachedInput = input, cacheWrite = input } = price
    const plainTokens = Math.max(0, usage.inputTokens - usage.cachedInputTokens - usage.cacheWriteTokens)
    total += plainTokens * input + usage.cachedInputTokens * cachedInput + usage.cacheWriteTokens * cacheWrite
    total += usage.outputTokens * output
  }
  return total / tokensPerPrice
}
