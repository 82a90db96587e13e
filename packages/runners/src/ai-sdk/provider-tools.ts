import type { RunnerContext, ToolResultItem } from 'pawl'
import { isPayload, type Payload } from '../wire/json.ts'
import { apiOf, offeredTools } from '../wire/provider-tools.ts'
import { patchOutput, shellOutput } from '../wire/tool-outputs.ts'
import { resultText } from '../wire/items.ts'
import type { AiSdkModel } from './model.ts'

/** A provider's tool as an AI SDK model takes it, and the agent's name for it. */
export interface SdkTool {
  wire: { type: string; id: string; name: string; args: unknown }
  name: string
  hosted: boolean
}

/** The packages know the calls of these tools only by their usual names. */
const usualNames: [RegExp, string][] = [
  [/^openai\.(shell|local_shell|apply_patch)$/, '$1'],
  [/^anthropic\.(bash|memory|computer)_\d+$/, '$1'],
  [/^anthropic\.text_editor_(20241022|20250124)$/, 'str_replace_editor'],
  [/^anthropic\.text_editor_\d+$/, 'str_replace_based_edit_tool'],
]

/** The settings that the packages take under the same names, in camel case. They drop any other in silence. */
const sharedSettings = new Set(
  `type max_uses allowed_domains blocked_domains citations enabled max_content_tokens max_characters user_location city
  region country timezone search_context_size external_web_access filters key value vector_store_ids max_num_results
  container file_ids background moderation output_compression output_format quality size display_width_px
  display_height_px display_number fileSearchStoreNames metadataFilter topK`.split(/\s+/),
)

function hasOnlySharedSettings(value: unknown): boolean {
  if (Array.isArray(value)) return value.every(hasOnlySharedSettings)
  return (
    !isPayload(value) ||
    Object.entries(value).every(([key, inner]) => sharedSettings.has(key) && hasOnlySharedSettings(inner))
  )
}

function inCamelCase(value: unknown): unknown {
  if (!isPayload(value)) return value
  const camel = (key: string): string => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase())
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [camel(key), inCamelCase(inner)]))
}

/** A tool as its package has it. One in the provider's own form is converted only if none of its settings would be lost. */
function packageForm(definition: Payload): { id: string; args: unknown } | undefined {
  const { type, name, ...fields } = definition
  const api = apiOf(definition)
  if (api === 'ai-sdk') return { id: `${definition.id}`, args: definition.args ?? {} }
  const [field = '', inner] = Object.entries(fields)[0] ?? []
  const settings = api === 'gemini' ? inner : fields
  if (!api || !hasOnlySharedSettings(settings)) return undefined
  const id =
    api === 'gemini'
      ? `google.${field.replace(/[A-Z]/g, '_$&').toLowerCase()}`
      : `${api === 'responses' ? 'openai' : api}.${type}`
  return { id, args: inCamelCase(settings ?? {}) }
}

/** The provider's tools of a request: those of the `hostedTools` option, and those of the step that are for this model. */
export function sdkTools(
  model: AiSdkModel,
  context: RunnerContext,
  hostedTools: Record<string, Payload> = {},
): SdkTool[] {
  const makers = `${model.provider} ${model.modelId}`
    .replace(/azure/, 'openai')
    .replace(/gemini/, 'google')
    .replace(/claude/, 'anthropic')
  const takes = (definition: Payload): boolean => makers.includes(packageForm(definition)?.id.split('.')[0] ?? '\n')
  const own = Object.entries(hostedTools).map(([name, tool]) => ({ ...tool, name }))
  const type = model.specificationVersion === 'v2' ? 'provider-defined' : 'provider'
  return offeredTools('aiSdk()', context, own, takes).map(({ definition, hosted, name = definition.name }) => {
    const { id, args } = packageForm(definition)!
    const usual = hosted ? undefined : usualNames.find(([ids]) => ids.test(id))
    return { wire: { type, id, name: usual ? id.replace(...usual) : name, args }, name, hosted }
  })
}

/** The result of a call of one of OpenAI's tools, in the one form that its package takes, failed or not. */
export function providerOutput(id: string | undefined, result: ToolResultItem): Payload | undefined {
  if (id === 'openai.apply_patch') return { type: 'json', value: patchOutput(result) }
  if (id === 'openai.local_shell') return { type: 'json', value: { output: resultText(result) } }
  if (id !== 'openai.shell') return undefined
  const output = shellOutput(result).map(({ outcome, ...streams }) => ({
    ...streams,
    outcome: outcome.type === 'exit' ? { type: 'exit', exitCode: outcome.exit_code } : outcome,
  }))
  return { type: 'json', value: { output } }
}
