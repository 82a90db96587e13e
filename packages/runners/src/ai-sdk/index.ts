import { checkOptions, ConfigError, type Runner, type RunnerContext, type RunnerResult } from 'pawl'
import * as v from 'valibot'
import { withRecovery } from '../recovery/index.ts'
import type { HttpRunnerOptions } from '../transport/endpoint.ts'
import { optional, refuseRequest, sharedOptions, toolsBelongToAgent } from '../transport/options.ts'
import { namingModel, warn } from '../wire/attempts.ts'
import { restoreAnswer } from '../wire/answer.ts'
import { defined, isPayload, type Payload } from '../wire/json.ts'
import { warnOfUnsentMedia } from '../wire/media.ts'
import { withHostedCalls } from '../wire/provider-tools.ts'
import { providerOfPackage } from '../wire/provider-name.ts'
import { canCallTools, isClaude, withSchemaInPrompt } from '../wire/request.ts'
import { schemaWriter, type WireSchemas } from '../wire/schemas.ts'
import { callWithRetries } from './attempt.ts'
import { mediaPart, unsupportedType, type Target } from './media.ts'
import type { AiSdkModel } from './model.ts'
import { toPrompt } from './prompt.ts'
import { sdkTools, type SdkTool } from './provider-tools.ts'
import { partReader } from './reader.ts'
import { markForCaching, providerOptionsFor, takesFormatWithTools, toolSettings } from './settings.ts'

export type { AiSdkModel } from './model.ts'

/** The options of `aiSdk()`. */
export interface AiSdkOptions extends Pick<HttpRunnerOptions, 'retries' | 'idleTimeoutMs' | 'tools'> {
  /** Settings by provider, as the AI SDK takes them. */
  providerOptions?: Record<string, Record<string, unknown>> | undefined
  /** Provider-hosted tools by name, such as `{ web_search: openai.tools.webSearch() }`. */
  hostedTools?: Record<string, { type?: string; id?: string; args?: unknown }> | undefined
  /** `false` does not ask Claude to cache the prompt. */
  cache?: boolean | undefined
  /** Gets each of the model's own warnings as it came. They are `warning` events too. */
  onWarning?: ((warning: unknown) => void) | undefined
}

function check(model: AiSdkModel, options: AiSdkOptions): void {
  refuseRequest('aiSdk()', model)
  if (!/^v[234]$/.test(model?.specificationVersion) || typeof model.doStream !== 'function') {
    throw new ConfigError(
      "aiSdk() needs a language model of AI SDK 5 or later, such as google('gemini-3-pro'), not its name.",
    )
  }
  const isHosted = (tool: unknown): boolean => isPayload(tool) && `${tool.type}`.startsWith('provider')
  if (options?.tools !== undefined || !Object.values(options?.hostedTools ?? {}).every(isHosted))
    throw toolsBelongToAgent('aiSdk()')
  const object = optional(isPayload, 'an object')
  const entries = {
    ...sharedOptions(),
    providerOptions: object,
    hostedTools: object,
    cache: v.optional(v.boolean()),
    onWarning: v.optional(v.function()),
  }
  checkOptions('aiSdk()', v.strictObject(entries), options)
}

/** A runner for any language model of the AI SDK, which brings Bedrock, Vertex and many more. */
export function aiSdk(model: AiSdkModel, options: AiSdkOptions = {}): Runner {
  check(model, options)
  const { specificationVersion: version, provider, modelId } = model
  const { providerOptions, onWarning } = options
  const source = `ai-sdk:${provider}:${modelId}`
  const dialect = isClaude(source) ? 'anthropic' : 'openai'
  const callId = /stral|mixtral/i.test(source) ? /^[a-z\d]{9}$/i : /^[\w-]{1,40}$/
  // Left to itself, the Responses API tries strict.
  const lax = provider.endsWith('.responses') ? false : undefined
  const writeSchemas = schemaWriter(dialect, ({ parameters, strict, ...tool }) => ({
    type: 'function',
    ...tool,
    inputSchema: parameters,
    strict: strict ?? lax,
  }))
  const unsupportedTypes = new Set<string>()
  let target: Target | undefined
  const mediaWarner = (): ReturnType<typeof warnOfUnsentMedia> =>
    warnOfUnsentMedia((part, item) => !!mediaPart(part, target!, item.type === 'tool_result'), source)
  let warnOfMedia = mediaWarner()

  function passOn(context: RunnerContext, warning: Payload): void {
    const { feature, setting, tool, details, message } = warning
    warn(
      context,
      'provider_warning',
      [feature ?? setting ?? tool?.name, details ?? message ?? 'not supported'].filter(Boolean).join(': '),
    )
    onWarning?.(warning)
  }

  // The user's own marker may have a longer life, and the API refuses one of those after a shorter one.
  const { cache = !providerOptions?.anthropic?.cacheControl } = options

  async function callFor(
    context: RunnerContext,
    { tools, output }: WireSchemas,
    provided: SdkTool[],
  ): Promise<Payload> {
    const { temperature, maxOutputTokens, reasoningEffort } = context.params
    target = { version, source, callId, unsupportedTypes, supportedUrls: (await model.supportedUrls) ?? {} }
    warnOfMedia(context)
    const prompt = toPrompt(context, target, provided)
    if (cache) markForCaching(prompt, model)
    if (reasoningEffort && version !== 'v4' && !provider.startsWith('openai.')) {
      passOn(context, {
        type: 'unsupported',
        feature: 'reasoningEffort',
        details: 'Before AI SDK 7, use providerOptions.',
      })
    }
    // Each call gets its own copies, as providers and middleware may change them.
    const ownTools = tools.map((text) => JSON.parse(text))
    const isOutputLoose = output?.strict === false
    return defined({
      prompt,
      ...toolSettings(model, context, ownTools, provided),
      temperature,
      maxOutputTokens,
      reasoning: version === 'v4' ? reasoningEffort : undefined,
      responseFormat: output && { type: 'json', name: 'output', schema: output.schema },
      providerOptions: providerOptionsFor(model, context, { source, isOutputLoose, option: providerOptions }),
    })
  }

  async function ask(given: RunnerContext): Promise<RunnerResult> {
    const { params } = given
    if (params.model && params.model !== modelId) {
      throw new ConfigError(
        `aiSdk() holds the model "${modelId}" and cannot switch to "${params.model}". Make a runner for each.`,
      )
    }
    const context = takesFormatWithTools(model) || !canCallTools(given) ? given : withSchemaInPrompt(given)
    const schemas = await writeSchemas(context)
    const provided = sdkTools(model, context, options.hostedTools)
    const call = await callFor(context, schemas, provided)
    const result = withHostedCalls(
      await callWithRetries(model, call, namingModel(context, modelId), options, (emit) =>
        partReader(emit, schemas.restoreArguments, source, provided, (warning) => passOn(context, warning)),
      ),
    )
    if (params.outputSchema) restoreAnswer(result.items, source, schemas.output?.restore)
    return { ...result, model: result.model || modelId, provider: providerOfPackage(provider) }
  }

  /** A package has no list of the media that it can write, and tells only by throwing. */
  async function askWithKnownMedia(context: RunnerContext): Promise<RunnerResult> {
    const known = new Set(unsupportedTypes)
    try {
      return await ask(context)
    } catch (error) {
      const type = unsupportedType(error, context.items)
      if (!type || known.has(type)) throw error
      unsupportedTypes.add(type)
      warnOfMedia = mediaWarner()
      return askWithKnownMedia(context)
    }
  }

  return withRecovery(askWithKnownMedia, source, Object.values(options.hostedTools ?? {}))
}
