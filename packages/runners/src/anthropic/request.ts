import type { ReasoningEffort, RunnerContext, ToolChoice } from 'pawl'
import type { BaseEndpoint } from '../transport/endpoint.ts'
import { warnOfSetting } from '../wire/attempts.ts'
import { lastContainer } from '../wire/items.ts'
import { asCount, defined, isPayload, type Payload } from '../wire/json.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'
import { warnOfChoice } from '../wire/request.ts'
import type { WireSchemas } from '../wire/schemas.ts'
import { alwaysThinks, thinksByBudget, writesUpdates } from './models.ts'

/** The API requires a cap, and every current model allows this one. */
const defaultMaxTokens = 16_384

/** Thinking counts against the cap, so a model that is given an effort in place of a budget needs more room. */
const thinkingMaxTokens = 64_000

/** The API refuses a smaller budget. */
const leastBudget = 1024

const budgets: Record<ReasoningEffort, number> = {
  none: 0,
  minimal: leastBudget,
  low: 2048,
  medium: 8192,
  high: 15_000,
  xhigh: 24_000,
  max: 32_000,
}

/** How hard to think, as the API is told. `extra` is the `body` option, which counts unless the step sets an effort. */
function thinkingFor(
  context: RunnerContext,
  model: string,
  extra: Payload,
): { thinking?: Payload | undefined; effort?: string } {
  const { reasoningEffort: effort, maxOutputTokens: cap = extra.max_tokens ?? Infinity } = context.params
  if (!effort) return { thinking: extra.thinking }
  const display = extra.thinking?.display
  if (thinksByBudget(model)) {
    const budget_tokens = Math.min(budgets[effort], Math.floor(cap / 2))
    if (budget_tokens < budgets[effort])
      warnOfSetting(
        context,
        'reasoningEffort',
        budget_tokens < leastBudget ? 'left out' : 'lowered to fit maxOutputTokens',
      )
    return { thinking: budget_tokens < leastBudget ? undefined : { type: 'enabled', budget_tokens, display } }
  }
  if (effort === 'none' && !alwaysThinks(model)) return { thinking: { type: 'disabled' } }
  const isBelowScale = effort === 'none' || effort === 'minimal'
  if (isBelowScale) warnOfSetting(context, 'reasoningEffort', 'sent as "low"')
  return { thinking: { type: 'adaptive', display }, effort: isBelowScale ? 'low' : effort }
}

/** Where the API has no form for a choice, or the model refuses it, it gets `auto` and the core enforces the rest. */
function wireChoice(choice: ToolChoice | undefined, canForce: boolean, offered: OfferedTool[]): Payload | undefined {
  if (choice === undefined) return undefined
  if (choice === 'required') return { type: canForce ? 'any' : 'auto' }
  if (typeof choice === 'string') return { type: choice }
  if ('allow' in choice) return { type: choice.allow.length > 0 ? 'auto' : 'none' }
  const name = offered.find((tool) => tool.name === choice.name)?.definition.name ?? choice.name
  return canForce ? { type: 'tool', name } : { type: 'auto' }
}

/** The fields of a request other than its system prompt, messages and tools. `extra` is the `body` option. */
export function messagesFields(
  context: RunnerContext,
  model: string,
  { tools, output }: WireSchemas,
  offered: OfferedTool[],
  extra: Payload,
  { source, provider }: BaseEndpoint,
): Payload {
  const { params, items } = context
  const { effort, ...asked } = thinkingFor(context, model, extra)
  let { thinking } = asked
  const isLeftToModel = thinking ? thinking.type === 'adaptive' && !thinking.display : !('thinking' in extra)
  if (tools.length > 0 && writesUpdates(model) && isLeftToModel) {
    // Updates without the reasoning are a beta, which a gateway may not pass on.
    thinking = { ...thinking, type: 'adaptive', display: provider === 'anthropic' ? 'updates' : 'summarized' }
  }
  const choice = wireChoice(params.toolChoice, thinking?.type !== 'enabled' && !alwaysThinks(model), offered)
  if (choice?.type === 'auto') warnOfChoice(context, 'auto')
  const serial = choice?.type === 'none' ? undefined : extra.tool_choice?.disable_parallel_tool_use
  const format = output && { type: 'json_schema', schema: output.schema }
  const container = lastContainer(items, source)
  const fields: Payload = {
    model,
    stream: true,
    max_tokens: effort ? thinkingMaxTokens : defaultMaxTokens + asCount(thinking?.budget_tokens),
    container,
    ...extra,
    thinking,
    ...defined({
      // As an object, this field lists skills beside the id.
      container: isPayload(extra.container) ? { id: container, ...extra.container } : undefined,
      temperature: params.temperature,
      max_tokens: params.maxOutputTokens,
      tool_choice: choice && { ...choice, disable_parallel_tool_use: serial },
      output_config: (format ?? effort) && { ...extra.output_config, ...defined({ format, effort }) },
    }),
  }
  if (tools.length === 0) fields.tool_choice = undefined
  return fields
}
