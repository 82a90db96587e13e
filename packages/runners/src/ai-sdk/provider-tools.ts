import type { RunnerContext, ToolResultItem } from 'pawl'
import type { Payload } from '../wire/json.ts'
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

/** The package's id for a tool. One in the provider's own form has it only if it has no settings, as those differ. */
function idOf(definition: Payload): string | undefined {
  const { type, name, ...settings } = definition
  const api = apiOf(definition)
  if (api === 'ai-sdk') return definition.id
  const [field, value] = Object.entries(settings)[0] ?? []
  if (api === 'gemini')
    return Object.keys(Object(value)).length > 0 ? undefined : `google.${field?.replace(/[A-Z]/g, '_$&').toLowerCase()}`
  return field || !api ? undefined : `${api === 'responses' ? 'openai' : api}.${type}`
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
  const takes = (definition: Payload): boolean => makers.includes(idOf(definition)?.split('.')[0] ?? '\n')
  const own = Object.entries(hostedTools).map(([name, tool]) => ({ ...tool, name }))
  const type = model.specificationVersion === 'v2' ? 'provider-defined' : 'provider'
  return offeredTools('aiSdk()', context, own, takes).map(({ definition, hosted, name = definition.name }) => {
    const id = idOf(definition)!
    const usual = hosted ? undefined : usualNames.find(([ids]) => ids.test(id))
    return { wire: { type, id, name: usual ? id.replace(...usual) : name, args: definition.args ?? {} }, name, hosted }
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
