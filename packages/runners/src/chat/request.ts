import type { JsonSchema, RunnerContext, ToolChoice } from 'pawl'
import { warnOfSetting } from '../wire/attempts.ts'
import { defined, type Payload } from '../wire/json.ts'
import { promptCacheKey, warnOfChoice } from '../wire/request.ts'
import type { Quirks } from './quirks.ts'

/** The schema of the final answer, and whether the server is asked to enforce it. */
export interface AnswerFormat {
  schema: JsonSchema
  strict: true | undefined
}

function named(name: string): Payload {
  return { type: 'function', function: { name } }
}

/** Where the server has no form for a choice, it gets the closest one and the core enforces the rest. */
function wireChoice(choice: ToolChoice | undefined, quirks: Quirks): unknown {
  if (typeof choice !== 'object') return choice === 'required' ? quirks.required : choice
  if ('name' in choice) return quirks.namedChoice ? named(choice.name) : quirks.required
  if (choice.allow.length === 0) return 'none'
  if (!quirks.allowedTools) return 'auto'
  return { type: 'allowed_tools', allowed_tools: { mode: 'auto', tools: choice.allow.map(named) } }
}

/** The fields of a request other than its model, messages and tools. `extra` is the `body` option. */
export function chatFields(
  context: RunnerContext,
  hasTools: boolean,
  answer: AnswerFormat | undefined,
  quirks: Quirks,
  extra: Payload,
): Payload {
  const { params } = context
  const effort = quirks.endsAtHigh && /xhigh|max/.test(`${params.reasoningEffort}`) ? 'high' : params.reasoningEffort
  if (effort !== params.reasoningEffort) warnOfSetting(context, 'reasoningEffort', 'sent as "high"')
  const choice = wireChoice(params.toolChoice, quirks)
  if (choice === 'auto' || (choice === quirks.required && params.toolChoice !== 'required'))
    warnOfChoice(context, choice)
  const format = quirks.jsonSchema
    ? { type: 'json_schema', json_schema: { name: 'output', ...answer } }
    : { type: 'json_object' }
  const fields: Payload = {
    stream: true,
    stream_options: quirks.streamOptions ? { include_usage: true } : undefined,
    prompt_cache_key: quirks.cacheKey ? promptCacheKey(context) : undefined,
    ...extra,
    ...(effort && quirks.effortFields(effort)),
    ...defined({
      temperature: params.temperature,
      [quirks.maxTokensField]: params.maxOutputTokens,
      tool_choice: choice,
      response_format: answer && format,
    }),
  }
  // Each of these is a 400 without the field that it qualifies.
  if (!fields.stream) fields.stream_options = undefined
  if (!hasTools) fields.tool_choice = fields.parallel_tool_calls = undefined
  return fields
}
