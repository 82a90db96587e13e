import type { RunnerContext, ToolChoice } from 'pawl'
import type { BaseEndpoint } from '../transport/endpoint.ts'
import { warnOfSetting } from '../wire/attempts.ts'
import { defined, type Payload } from '../wire/json.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'
import { isClaude, promptCacheKey } from '../wire/request.ts'
import type { WireSchemas } from '../wire/schemas.ts'

/** The API refuses a lower cap. */
const leastOutputTokens = 16

/** How a choice names a function, or one of the provider's tools. */
function choiceOf(name: string | undefined, offered: OfferedTool[]): Payload {
  const tool = offered.find((each) => each.name === name)
  return tool ? referenceTo(tool) : { type: 'function', name }
}

function referenceTo({ definition: { type, name, server_label } }: OfferedTool): Payload {
  return { type, name, server_label }
}

/** Narrowing the agent's tools leaves those of the `body` option allowed. */
function wireChoice(choice: ToolChoice | undefined, offered: OfferedTool[]): unknown {
  if (typeof choice !== 'object') return choice
  if ('name' in choice) return choiceOf(choice.name, offered)
  const tools = [
    ...choice.allow.map((name) => choiceOf(name, offered)),
    ...offered.filter(({ name }) => !name).map(referenceTo),
  ]
  return tools.length > 0 ? { type: 'allowed_tools', mode: 'auto', tools } : 'none'
}

/** Whether OpenAI's own code is behind an endpoint. Other servers have only part of this API. */
export function isOpenAi({ provider }: BaseEndpoint): boolean {
  return provider === 'openai' || provider === 'azure.ai.openai'
}

/** The fields of a request other than its model, input and tools. */
export function responsesFields(
  context: RunnerContext,
  model: string,
  { tools, output }: WireSchemas,
  offered: OfferedTool[],
  endpoint: BaseEndpoint,
): Payload {
  const { instructions, params } = context
  const extra = endpoint.fieldsFor(params)
  if (params.maxOutputTokens! < leastOutputTokens)
    warnOfSetting(context, 'maxOutputTokens', `sent as ${leastOutputTokens}`)
  const format = output && { type: 'json_schema', name: 'output', schema: output.schema, strict: output.strict }
  const fields: Payload = {
    stream: true,
    store: false,
    include: ['reasoning.encrypted_content'],
    prompt_cache_key: isOpenAi(endpoint) ? promptCacheKey(context) : undefined,
    cache_control: endpoint.provider === 'openrouter.ai' && isClaude(model) ? { type: 'ephemeral' } : undefined,
    ...extra,
    ...defined({
      instructions: instructions || undefined,
      include: extra.include?.length > 0 ? [...new Set(['reasoning.encrypted_content', ...extra.include])] : undefined,
      temperature: params.temperature,
      reasoning: params.reasoningEffort && { ...extra.reasoning, effort: params.reasoningEffort },
      max_output_tokens: params.maxOutputTokens && Math.max(params.maxOutputTokens, leastOutputTokens),
      tool_choice: wireChoice(params.toolChoice, offered),
      text: format && { ...extra.text, format },
    }),
  }
  if (tools.length === 0) fields.tool_choice = undefined
  return fields
}
