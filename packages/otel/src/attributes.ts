import type { Attributes } from '@opentelemetry/api'
import type { RunnerContext, RunnerResult, TurnContext } from 'pawl'

const usageNames = {
  inputTokens: 'gen_ai.usage.input_tokens',
  outputTokens: 'gen_ai.usage.output_tokens',
  cachedInputTokens: 'gen_ai.usage.cache_read.input_tokens',
  reasoningTokens: 'gen_ai.usage.reasoning.output_tokens',
}

/** The `agentName` in the state of the agent at work, if it has one. */
export function agentName({ state }: TurnContext): string | undefined {
  return typeof state.agentName === 'string' ? state.agentName : undefined
}

/** The attributes of a tool call, without its content. */
export function callAttributes(name: string, id: string): Attributes {
  return { 'gen_ai.tool.name': name, 'gen_ai.tool.call.id': id, 'gen_ai.tool.type': 'function' }
}

/** The attributes of a request to a model, without its content. */
export function requestAttributes({ params }: RunnerContext): Attributes {
  return {
    'gen_ai.request.model': params.model,
    'gen_ai.request.temperature': params.temperature,
    'gen_ai.request.max_tokens': params.maxOutputTokens,
    'gen_ai.output.type': params.outputSchema && 'json',
  }
}

/** The attributes of a model's response, without its content. */
export function responseAttributes(result: RunnerResult, firstChunkMs: number | undefined): Attributes {
  return {
    'gen_ai.provider.name': result.provider,
    'gen_ai.response.model': result.model,
    'gen_ai.response.finish_reasons': [finishReason(result)],
    'gen_ai.response.time_to_first_chunk': firstChunkMs && firstChunkMs / 1000,
    ...addUsage({}, result),
  }
}

/** Adds a response's tokens to `total`, under their attribute names. A figure that was not reported stays absent. */
export function addUsage(total: Record<string, number>, { usage }: RunnerResult): Record<string, number> {
  for (const [field, name] of Object.entries(usageNames)) {
    const tokens = usage?.[field as keyof typeof usageNames]
    if (tokens !== undefined) total[name] = (total[name] ?? 0) + tokens
  }
  return total
}

/** Why the model stopped, in the conventions' words. */
export function finishReason({ finishReason: reason = 'stop', items }: RunnerResult): string {
  if (reason === 'filtered') return 'content_filter'
  return reason === 'stop' && items.some(({ type }) => type === 'tool_call') ? 'tool_call' : reason
}
