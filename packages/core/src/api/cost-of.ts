import * as v from 'valibot'
import { ConfigError } from '../define/contracts/errors.ts'
import { anyObject, checkOptions, recordOf } from '../define/contracts/options.ts'
import { addUsage, hasUsed, withoutCost, type Usage, type UsageByModel } from '../define/contracts/usage.ts'

/** What a model costs for each million tokens, in US dollars like the costs that providers report. */
export type Price = {
  input: number
  output: number
  /** For input that is read from the prompt cache. Defaults to `input`. */
  cachedInput?: number | undefined
  /** For input that is written to the prompt cache. Defaults to `input`. */
  cacheWrite?: number | undefined
  /** For input that is written to the prompt cache for an hour. Defaults to `cacheWrite`. */
  cacheWrite1h?: number | undefined
  /** The fee for one call of a tool that the provider runs, by the tool's name. If given, it must list all that were used. */
  hostedCalls?: Record<string, number> | undefined
}

const tokensPerPrice = 1_000_000

/**
 * What some usage cost: what was billed where that is known, and the rest at your prices. A model that needs a price
 * and has none is a `ConfigError`, so that none goes unbilled.
 */
export function costOf(usageByModel: UsageByModel, prices: Readonly<Record<string, Price>>): number {
  const amount = v.custom<number>(
    (value) => Number.isFinite(value) && Number(value) >= 0,
    'must be a number of at least 0',
  )
  const optional = <Key extends string>(...keys: Key[]) => v.entriesFromList(keys, v.optional(amount))
  const hostedCalls = v.optional(recordOf(amount))
  const priceSchema = v.strictObject({
    input: amount,
    output: amount,
    ...optional('cachedInput', 'cacheWrite', 'cacheWrite1h'),
    hostedCalls,
  })
  const counts = {
    inputTokens: amount,
    outputTokens: amount,
    ...optional('cachedInputTokens', 'cacheWriteTokens', 'cacheWrite1hTokens', 'cost'),
    hostedCalls,
  }
  const usageSchema = v.looseObject(counts, 'must be the usage of one model: pass usageByModel, not usage')
  checkOptions('costOf(): the prices', anyObject(), prices)

  let total = 0
  for (const [model, given] of Object.entries(checkOptions('costOf(): the usage', anyObject(), usageByModel))) {
    const usage = checkOptions(`costOf(): the usage of "${model}"`, usageSchema, given)
    const rest = addUsage(withoutCost(usage))
    total += usage.cost ?? 0
    if (usage.cost !== undefined && !hasUsed(rest)) continue
    if (!Object.hasOwn(prices, model)) {
      throw new ConfigError(`costOf(): the model "${model}" has no price. Add it to the prices, under that exact name.`)
    }
    total += atPrice(rest, checkOptions(`costOf(): the price of "${model}"`, priceSchema, prices[model]))
  }
  return total
}

function atPrice(usage: Usage, price: Price): number {
  const { input, output, cachedInput = input, cacheWrite = input, cacheWrite1h = cacheWrite } = price
  const { inputTokens, outputTokens, cachedInputTokens, cacheWriteTokens, cacheWrite1hTokens = 0 } = usage
  const forTokens =
    Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens) * input +
    cachedInputTokens * cachedInput +
    (cacheWriteTokens - cacheWrite1hTokens) * cacheWrite +
    cacheWrite1hTokens * cacheWrite1h +
    outputTokens * output
  const fees = Object.entries((price.hostedCalls && usage.hostedCalls) ?? {}).map(([name, count]) => {
    if (Object.hasOwn(price.hostedCalls!, name)) return price.hostedCalls![name]! * count
    throw new ConfigError(`costOf(): the tool "${name}" has no fee. Add it to hostedCalls, with 0 if it is free.`)
  })
  return fees.reduce((sum, fee) => sum + fee, forTokens / tokensPerPrice)
}
