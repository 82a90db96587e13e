import type { RunnerContext, ToolChoice } from 'pawl'
import { writesUpdates } from '../anthropic/models.ts'
import { warn } from '../wire/attempts.ts'
import { lastContainer } from '../wire/items.ts'
import { defined, isPayload, type Payload } from '../wire/json.ts'
import { isClaude, promptCacheKey } from '../wire/request.ts'
import type { AiSdkModel } from './model.ts'
import type { SdkTool } from './provider-tools.ts'

/** Bedrock's package drops every call and result from a prompt that has no tools, or whose choice is `none`. */
const isBedrock = (model: AiSdkModel): boolean => model.provider.includes('bedrock')

const placeholderTool = {
  type: 'function',
  name: 'no_tool',
  description: 'Never call this.',
  inputSchema: { type: 'object', properties: {} },
}

/** The specification has no form for a subset, which the core enforces. */
function wireChoice(choice: ToolChoice | undefined, offered: SdkTool[]): Payload | undefined {
  if (typeof choice !== 'object') return choice && { type: choice }
  return 'name' in choice
    ? { type: 'tool', toolName: offered.find(({ name }) => name === choice.name)?.wire.name ?? choice.name }
    : { type: choice.allow.length > 0 ? 'auto' : 'none' }
}

/** The tools of a call, and its choice among them. */
export function toolSettings(model: AiSdkModel, context: RunnerContext, own: Payload[], provided: SdkTool[]): Payload {
  const toolChoice = wireChoice(context.params.toolChoice, provided)
  const tools = [...own, ...provided.map(({ wire }) => wire)]
  if (!isBedrock(model)) return tools.length > 0 ? { tools, toolChoice } : {}
  // The core refuses a call that the step did not allow, but it cannot stop a hosted one.
  const offered = toolChoice?.type === 'none' ? own : tools
  if (offered.length > 0)
    return { tools: offered, toolChoice: toolChoice?.type === 'none' ? { type: 'auto' } : toolChoice }
  return context.items.some(({ type }) => type === 'tool_call') ? { tools: [placeholderTool] } : {}
}

/** Whether a model can still call tools when it is given a response format. */
export function takesFormatWithTools({ provider, modelId }: AiSdkModel): boolean {
  return !/groq|ollama|vllm|lm.?studio|llama.?cpp|gemini-[12]/i.test(`${provider} ${modelId}`)
}

/** Asks Claude to cache the system prompt, which threads share, and the whole prompt, which the next step extends. */
export function markForCaching(prompt: Payload[], { provider, modelId }: AiSdkModel): void {
  // Bedrock refuses a cache point for the oldest models.
  if (!isClaude(`${provider} ${modelId}`) || /claude-(v2|instant|3-(?!7|5-haiku))/.test(modelId)) return
  const cacheControl = { type: 'ephemeral' }
  const providerOptions = {
    anthropic: { cacheControl },
    openrouter: { cacheControl },
    bedrock: { cachePoint: { type: 'default' } },
  }
  for (const message of [prompt.findLast(({ role }) => role === 'system'), prompt.at(-1)]) {
    if (message) message.providerOptions = structuredClone(providerOptions)
  }
}

/** The `providerOptions` option, with a step's `body`, which has the same form, merged into it. */
function mergedOptions(context: RunnerContext, given: Payload | undefined): Payload | undefined {
  let merged = given
  for (const [provider, fields] of Object.entries(context.params.body ?? {})) {
    if (isPayload(fields)) merged = { ...merged, [provider]: { ...merged?.[provider], ...fields } }
    else if (fields !== undefined) {
      warn(
        context,
        'setting_changed',
        `aiSdk() left out "${provider}" of a step's body, which must hold settings by provider.`,
      )
    }
  }
  return merged
}

/** The user's provider options, over those that the request needs and under those that the step sets. */
export function providerOptionsFor(
  model: AiSdkModel,
  context: RunnerContext,
  { source, isOutputLoose, option }: { source: string; isOutputLoose: boolean; option: Payload | undefined },
): Payload | undefined {
  const given = mergedOptions(context, option)
  const { body = {}, reasoningEffort } = context.params
  // This is how recovery takes out a field.
  const isRemoved = (field: string): boolean => field in body && body[field] === undefined
  const isOpenAi = model.provider.startsWith('openai.')
  const container = lastContainer(context.items, source)
  const openai = defined({
    strictJsonSchema: isOutputLoose ? false : undefined,
    promptCacheKey: isOpenAi && !isRemoved('prompt_cache_key') ? promptCacheKey(context) : undefined,
    ...given?.openai,
    ...defined({ reasoningEffort: isOpenAi ? reasoningEffort : undefined }),
  })
  const showsUpdates = writesUpdates(model.modelId) && model.provider.includes('anthropic') && context.tools.length > 0
  const anthropic = defined({
    thinking: showsUpdates ? { type: 'adaptive', display: 'summarized' } : undefined,
    ...given?.anthropic,
    ...(container && { container: { id: container, ...given?.anthropic?.container } }),
    ...(isRemoved('thinking') && { thinking: undefined }),
  })
  const needed = Object.entries({ openai, anthropic }).filter(
    ([name, fields]) => given?.[name] ?? Object.keys(fields)[0],
  )
  return needed[0] ? { ...given, ...Object.fromEntries(needed) } : given
}
