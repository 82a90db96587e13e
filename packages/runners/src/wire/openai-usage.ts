import type { Usage } from 'pawl'
import { asCount, defined, isPayload, type Payload } from './json.ts'

const ticksPerDollar = 1e10

/** What OpenRouter, Perplexity or xAI says that it billed, in dollars. */
function billed({ cost, is_byok, cost_details, cost_in_usd_ticks }: Payload): number | undefined {
  // With the user's own key, OpenRouter's figure is only its fee.
  const dollars = is_byok
    ? cost + cost_details?.upstream_inference_cost
    : (cost?.total_cost ?? cost ?? cost_in_usd_ticks / ticksPerDollar)
  return Number.isFinite(dollars) && dollars >= 0 ? dollars : undefined
}

/** Reads the usage of either OpenAI API. They differ only in their words for input and output. */
export function openAiUsage(usage: unknown, input: string, output: string): Partial<Usage> | undefined {
  if (!isPayload(usage)) return undefined
  const inputTokens = asCount(usage[`${input}_tokens`])
  const inputDetails = usage[`${input}_tokens_details`]
  const searches = asCount(usage.server_tool_use?.web_search_requests)
  return defined({
    inputTokens,
    // xAI and Gemini count reasoning only in the total.
    outputTokens: Math.max(asCount(usage[`${output}_tokens`]), asCount(usage.total_tokens) - inputTokens),
    cachedInputTokens: asCount(inputDetails?.cached_tokens ?? usage.prompt_cache_hit_tokens),
    cacheWriteTokens: asCount(inputDetails?.cache_write_tokens ?? usage.cache_creation_input_tokens) || undefined,
    reasoningTokens: asCount(usage[`${output}_tokens_details`]?.reasoning_tokens),
    hostedCalls: searches ? { web_search: searches } : undefined,
    cost: billed(usage),
  })
}
