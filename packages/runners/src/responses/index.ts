import type { DeferredRequest, Runner, RunnerContext, RunnerResult } from 'pawl'
import { withRecovery } from '../recovery/index.ts'
import { baseEndpoint, type HttpRunnerOptions } from '../transport/endpoint.ts'
import { restoreAnswer } from '../wire/answer.ts'
import { noText } from '../wire/items.ts'
import { bodyJson, wireJson } from '../wire/json.ts'
import { warnOfUnsentMedia } from '../wire/media.ts'
import { apiOf, hasOwnType } from '../wire/provider-tools.ts'
import { canCallTools, withSchemaInPrompt } from '../wire/request.ts'
import { schemaWriter, type WireSchemas } from '../wire/schemas.ts'
import { inputWriter, mediaPart } from './input.ts'
import { endingWithAnswer } from './output.ts'
import { providerCalls } from './provider-calls.ts'
import { responsesReader } from './reader.ts'
import { isOpenAi, responsesFields } from './request.ts'

/** The models that can be given more tools in the middle of a conversation: gpt-5.4 and later. */
const defersTools = /^gpt-(5\.([4-9]|\d\d)|[6-9])/

/** The options of `responses()`. */
export type ResponsesOptions = HttpRunnerOptions

/** A runner for OpenAI's Responses API. It sends the whole thread each time, and has the server store nothing. */
export function responses(options: ResponsesOptions): Runner {
  const endpoint = baseEndpoint(
    {
      name: 'responses',
      baseURL: 'https://api.openai.com/v1',
      path: '/responses',
      reserved: ['model', 'input', 'instructions'],
      isHostedTool: hasOwnType,
      isOwnTool: (tool) => hasOwnType(tool) && (apiOf(tool) ?? 'responses') === 'responses',
    },
    options,
  )
  const { source } = endpoint
  // Without `strict: false` the server tries strict, and the model fills in every optional field.
  const writeSchemas = schemaWriter('openai', (tool) => ({ type: 'function', ...tool, strict: tool.strict ?? false }))
  const warnOfMedia = warnOfUnsentMedia((part) => !!mediaPart(part), source)
  const takesFormatWithTools = isOpenAi(endpoint) || endpoint.provider === 'x_ai'
  // A result is written differently when it loads tools, so the two forms cannot share a cache.
  const writePlain = inputWriter(source)
  const writeDeferred = inputWriter(source)

  /** Takes the deferred tools out of `schemas`, and puts each into the input where a result loads it. */
  function deferredInput({ items, tools, deferred, loads }: DeferredRequest, schemas: WireSchemas): string[] {
    const texts = schemas.tools.splice(tools.length)
    return writeDeferred(items, (id) => loads.get(id)?.flatMap((tool) => texts[deferred.indexOf(tool)] ?? []) ?? [])
  }

  async function ask(given: RunnerContext): Promise<RunnerResult> {
    const model = endpoint.modelFor(given.params)
    const context = takesFormatWithTools || !canCallTools(given) ? given : withSchemaInPrompt(given)
    const { params } = context
    const native = defersTools.test(model) ? given.deferTools?.(context) : undefined
    const schemas = await writeSchemas({
      params,
      tools: native ? [...native.tools, ...native.deferred] : context.tools,
    })
    const input = native ? deferredInput(native, schemas) : writePlain(context.items, undefined)
    const { tools, restoreArguments, output } = schemas
    const offered = endpoint.toolsFor(context)
    for (const { definition } of offered) tools.push(wireJson(definition))
    warnOfMedia(context)

    const fields = { model, ...responsesFields(context, model, schemas, offered, endpoint) }
    // An empty list is left out, but the field is required.
    const body = bodyJson(input.length > 0 ? fields : { ...fields, input: context.items[0] ? noText : '' }, {
      input,
      tools,
    })
    const result = await endpoint.send(model, body, context, (emit) =>
      responsesReader(emit, restoreArguments, source, providerCalls(offered, endpoint.provider)),
    )
    if (!given.params.outputSchema) return result
    result.items = endingWithAnswer(result.items, source)
    restoreAnswer(result.items, source, output?.restore)
    return result
  }

  return withRecovery(ask, source, endpoint.hostedTools)
}
