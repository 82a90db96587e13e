import type { Usage } from 'pawl'
import { asCount, type Payload } from './json.ts'

/** Reads the usage of either OpenAI API. They differ only in their words for input and output. */
export function openAiUsage(usage: Payload, input: string, output: string): Partial<Usage> {
  const inputTokens = asCount(usage[`${input}_tokens`])
  return {
    inputTokens,
    // xAI and Gemini count reasoning only in the total.
    outputTokens: Math.max(asCount(usage[`${output}_tokens`]), asCount(usage.total_tokens) - inputTokens),
    cachedInputTokens: asCount(usage[`${input}_tokens_details`]?.cached_tokens ?? usage.prompt_cache_hit_tokens),
    reasoningTokens: asCount(usage[`${output}_tokens_details`]?.reasoning_tokens),
  }
}
