import type { Runner, RunnerContext, RunnerResult } from 'pawl'
import * as v from 'valibot'
import { withRecovery } from '../recovery/index.ts'
import { baseEndpoint, type BaseEndpoint, type HttpRunnerOptions } from '../transport/endpoint.ts'
import { warnOfSetting } from '../wire/attempts.ts'
import { bodyJson, wireJson, type Payload } from '../wire/json.ts'
import { apiOf, hasOwnType } from '../wire/provider-tools.ts'
import { askingForJson, canCallTools, isClaude, splitSystem, withSchemaInPrompt } from '../wire/request.ts'
import { schemaWriter } from '../wire/schemas.ts'
import { messageWriter } from './messages.ts'
import { chatServers, quirksOf, serverAt, serverFor, type ChatServer } from './quirks.ts'
import { chatReader } from './reader.ts'
import { chatFields } from './request.ts'

/** The options of `chat()`. */
export interface ChatOptions extends HttpRunnerOptions {
  /** The kind of server, for when a proxy hides it. By default it follows from the host of `baseURL`. */
  server?: ChatServer | undefined
  /** `false` never sends `strict`, for a server that refuses the field. Arguments are validated all the same. */
  strict?: boolean | undefined
}

/** A runner for OpenAI's Chat Completions API, and for the many servers that are compatible with it. */
export function chat(options: ChatOptions): Runner {
  const endpoint: BaseEndpoint = baseEndpoint(
    {
      name: 'chat',
      baseURL: 'https://api.openai.com/v1',
      path: '/chat/completions',
      reserved: ['model', 'messages'],
      isHostedTool: hasOwnType,
      // The few servers that borrow the name of one of OpenAI's tools mean their own by it.
      isOwnTool: (tool) =>
        hasOwnType(tool) &&
        (!apiOf(tool) || (apiOf(tool) === 'responses' && /(groq\.com|z\.ai|bigmodel\.cn)$/.test(endpoint.host))),
    },
    options,
    { server: v.optional(v.picklist(chatServers)), strict: v.optional(v.boolean()) },
  )
  const atHost = options.server ?? serverAt(endpoint.host)
  // DeepSeek has strict tools only under its /beta path.
  const { strict = atHost !== 'deepseek' || /\/beta\b/.test(options.baseURL ?? '') } = options
  const writeSchemas = schemaWriter('openai', (tool) => ({ type: 'function', function: tool }), strict)
  const targets = new Map<string, ReturnType<typeof createTarget>>()

  function createTarget(model: string) {
    const server = options.server ?? serverFor(model, atHost)
    // One gateway serves many providers, so reasoning goes back only to the model that wrote it.
    const source = `${endpoint.source}:${model}`
    const quirks = quirksOf(server, model)
    const caching = server === 'openrouter' && isClaude(model) && { cache_control: { type: 'ephemeral' } }
    return { model, source, quirks, caching, write: messageWriter(source, quirks) }
  }

  function targetOf({ params }: RunnerContext): ReturnType<typeof createTarget> {
    const model = endpoint.modelFor(params)
    if (!targets.has(model)) targets.set(model, createTarget(model))
    return targets.get(model)!
  }

  async function ask(given: RunnerContext): Promise<RunnerResult> {
    const { model, source, quirks, caching, write } = targetOf(given)
    const extra: Payload = { ...caching, ...endpoint.fieldsFor(given.params) }
    const isFormatOff = 'response_format' in extra && extra.response_format === undefined
    const takesFormat = !isFormatOff && (quirks.formatWithTools || !canCallTools(given))
    const context = takesFormat ? given : withSchemaInPrompt(given)
    const { tools, restoreArguments, output } = await writeSchemas(context)
    const offered = endpoint.toolsFor(context)
    for (const { definition } of offered) tools.push(wireJson(definition))
    if (!strict && options.strict === undefined && context.tools.some((tool) => tool.function.strict)) {
      warnOfSetting(context, 'strict', 'left out')
    }
    if (output && !quirks.jsonSchema) warnOfSetting(context, 'outputSchema', 'asked for in the prompt')

    const { system, history } = splitSystem(context)
    const instructions = system.join('\n\n')
    const content = output && !quirks.jsonSchema ? askingForJson(instructions, output.schema) : instructions
    const messages = await write(context, history)
    if (content) messages.unshift(wireJson({ role: 'system', content }))

    const answer = output && { schema: output.schema, strict: (strict && output.strict) || undefined }
    const fields = chatFields(context, tools.length > 0, answer, quirks, extra)
    const result = endpoint.send(model, bodyJson({ model, ...fields }, { messages, tools }), context, (emit) =>
      chatReader(emit, restoreArguments, source, context.tools, offered),
    )
    // Not awaited, so that all that went into the request can be collected while the model writes.
    return given.params.outputSchema ? withAnswerRestored(result, source, output?.restore) : result
  }

  return withRecovery(ask, (context) => targetOf(context).source, endpoint.hostedTools)
}

async function withAnswerRestored(
  answering: Promise<RunnerResult>,
  source: string,
  restore: ((json: string) => string) | undefined,
): Promise<RunnerResult> {
  const result = await answering
  const { restoreAnswer } = await import('../wire/answer.ts')
  restoreAnswer(result.items, source, restore)
  return result
}
