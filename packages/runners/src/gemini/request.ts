import type { Item, MessageItem, ModelParams, ReasoningEffort, RunnerContext } from 'pawl'
import { askingForJson, textOf, type Endpoint, type OfferedTool } from 'pawl/runner-kit'
import { toContents } from './contents.ts'
import { isBeforeGemini3, isEarlyGemma } from './models.ts'
import { responseSchemaFor } from './output.ts'
import { toolFields } from './tools.ts'

/** The body of a request, and the way back from the schema in which it asks for a typed answer. */
export interface GeminiRequest {
  body: object
  restoreAnswer: ((json: string) => string) | undefined
}

/** Gemini 3 cannot turn thinking off, so `none` is its lowest level. The budgets are within the range of Gemini 2.5. */
const thinking: Record<ReasoningEffort, { level: string; budget: number }> = {
  none: { level: 'MINIMAL', budget: 0 },
  minimal: { level: 'MINIMAL', budget: 512 },
  low: { level: 'LOW', budget: 1024 },
  medium: { level: 'MEDIUM', budget: 8192 },
  high: { level: 'HIGH', budget: 24_576 },
  xhigh: { level: 'HIGH', budget: 24_576 },
  max: { level: 'HIGH', budget: 24_576 },
}

/** Builds the request for one model call. */
export function geminiRequest(
  context: RunnerContext,
  model: string,
  offered: OfferedTool[],
  endpoint: Endpoint,
): GeminiRequest {
  const { params, emit } = context
  const warn = (code: string, message: string): void => emit({ type: 'warning', code, message })
  const fields = endpoint.fieldsFor(params)
  // Gemini refuses a request that has tools or a system instruction beside a cache, which must hold them itself.
  const isCached = !!(fields.cachedContent ?? fields.cached_content)
  const { outputSchema, toolChoice } = params
  const isOlder = isBeforeGemini3(model)
  const tools = toolFields(context, offered, endpoint, isOlder)
  if (isCached && tools.tools)
    warn('tool_left_out', 'The tools were not sent, so Gemini has only those in its cachedContent.')

  // No model takes a schema beside a forced call, which cannot be the answer anyway. Older ones take none beside tools.
  const isForced = toolChoice === 'required' || (typeof toolChoice === 'object' && 'name' in toolChoice)
  const asksInPrompt = outputSchema && (isEarlyGemma(model) || (isOlder && tools.tools))
  const output =
    outputSchema && !asksInPrompt && !(isForced && tools.tools) ? responseSchemaFor(outputSchema) : undefined
  const instructions = asksInPrompt ? askingForJson(context.instructions, outputSchema) : context.instructions

  const takesInstruction = !isCached && !isEarlyGemma(model)
  if (instructions && !takesInstruction)
    warn('setting_changed', "The instructions were sent as the user's first words, as Gemini takes none here.")
  if (asksInPrompt)
    warn('setting_changed', 'outputSchema was asked for in the prompt, as this model cannot enforce it here.')
  if (/xhigh|max/.test(`${params.reasoningEffort}`) || (params.reasoningEffort === 'none' && !isOlder)) {
    warn('setting_changed', 'reasoningEffort was sent as the nearest level that Gemini has.')
  }

  const generationConfig = {
    ...generationSettings(params, fields.generationConfig, isOlder),
    ...(output && { responseMimeType: 'application/json', responseJsonSchema: output.schema }),
  }
  return {
    body: {
      ...(!isCached && tools),
      ...conversation(instructions, context.items, model, endpoint.source, takesInstruction),
      generationConfig,
    },
    restoreAnswer: output?.restore ?? (outputSchema && ((json) => json)),
  }
}

/** System messages that open a history join the instructions. Gemini has no role for later ones but the user's. */
function conversation(
  instructions: string,
  items: readonly Item[],
  model: string,
  source: string,
  takesInstruction: boolean,
): object {
  const texts = [instructions]
  for (const item of items) {
    if (item.type !== 'message' || item.role !== 'system' || hasMedia(item.content)) break
    texts.push(textOf(item.content))
  }
  const contents = toContents(items.slice(texts.length - 1), model, source)
  const parts = texts.filter(Boolean).map((text) => ({ text }))
  if (parts.length === 0) return { contents }
  if (takesInstruction) return { systemInstruction: { parts }, contents }
  contents[0]!.parts.unshift(...parts)
  return { contents }
}

function hasMedia(content: MessageItem['content']): boolean {
  return typeof content !== 'string' && content.some(({ type }) => type !== 'text')
}

/** The step's settings, over those given in the `body` option. */
function generationSettings(
  { temperature, maxOutputTokens, reasoningEffort }: ModelParams,
  given: { thinkingConfig?: { includeThoughts?: boolean } } | undefined,
  isOlder: boolean,
): object {
  const settings = {
    ...given,
    ...(temperature !== undefined && { temperature }),
    ...(maxOutputTokens !== undefined && { maxOutputTokens }),
  }
  if (reasoningEffort === undefined) return settings
  // Gemini refuses a level together with a budget, so nothing else of a given `thinkingConfig` is kept.
  const includeThoughts = reasoningEffort !== 'none' && (given?.thinkingConfig?.includeThoughts ?? true)
  const { level, budget } = thinking[reasoningEffort]
  const amount = isOlder ? { thinkingBudget: budget } : { thinkingLevel: level }
  return { ...settings, thinkingConfig: { ...amount, includeThoughts } }
}
