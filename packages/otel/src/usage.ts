import type { Attributes } from '@opentelemetry/api'
import type { RunnerResult, Usage } from 'pawl'

const attributeNames = {
  inputTokens: 'gen_ai.usage.input_tokens',
  outputTokens: 'gen_ai.usage.output_tokens',
  cachedInputTokens: 'gen_ai.usage.cache_read.input_tokens',
  cacheWriteTokens: 'gen_ai.usage.cache_write.input_tokens',
  reasoningTokens: 'gen_ai.usage.reasoning.output_tokens',
}

type Field = keyof typeof attributeNames
type Tokens = Partial<Pick<Usage, Field>>

/** Tokens by the name of the model. A figure that was not reported stays absent. */
export type Tally = Map<string, Tokens>

const fields = Object.keys(attributeNames) as Field[]

/** A response's tokens. Those that a hook spent on other models, as compaction does, are counted under their names. */
export function tallyOf(result: RunnerResult, requestedModel: string | undefined): Tally {
  const others = Object.entries(result.usageByModel ?? {})
  const own = others.reduce<Tokens>((rest, [, share]) => subtract(rest, share), result.usage ?? {})
  return addTo(new Map(), [[(result.model ?? requestedModel) || 'unknown', own], ...others])
}

/** Adds `shares` to a tally, and returns the tally. */
export function addTo(tally: Tally, shares: Iterable<[string, Tokens]>): Tally {
  for (const [model, tokens] of shares) tally.set(model, add(tally.get(model) ?? {}, tokens))
  return tally
}

/** The conventions' attributes for the sum of a tally. */
export function totalAttributes(tally: Tally): Attributes {
  const total = [...tally.values()].reduce(add, {})
  return Object.fromEntries(fields.map((field) => [attributeNames[field], total[field]]))
}

/** The tally itself. The conventions have no attribute for a span that covers several models. */
export function byModelAttributes(tally: Tally): Attributes {
  return tally.size > 0 ? { 'pawl.usage.by_model': JSON.stringify(Object.fromEntries(tally)) } : {}
}

function add(a: Tokens, b: Tokens): Tokens {
  const sum = { ...a }
  for (const field of fields) if (b[field] !== undefined) sum[field] = (sum[field] ?? 0) + b[field]
  return sum
}

function subtract(a: Tokens, b: Tokens): Tokens {
  const rest = { ...a }
  for (const field of fields) if (a[field] !== undefined) rest[field] = Math.max(0, a[field] - (b[field] ?? 0))
  return rest
}
