import type { DeferredRequest, Item, Runner, RunnerContext, RunnerResult } from 'pawl'
import * as v from 'valibot'
import { withRecovery } from '../recovery/index.ts'
import { baseEndpoint, type HttpRunnerOptions } from '../transport/endpoint.ts'
import type { ReaderFactory } from '../transport/send.ts'
import { warn } from '../wire/attempts.ts'
import { digest } from '../wire/digest.ts'
import { restoreAnswer } from '../wire/answer.ts'
import { ownData } from '../wire/items.ts'
import { bodyJson, wireJson, type Payload } from '../wire/json.ts'
import { warnOfUnsentMedia } from '../wire/media.ts'
import { memo } from '../wire/memo.ts'
import { apiOf, hasOwnType } from '../wire/provider-tools.ts'
import { splitSystem } from '../wire/request.ts'
import { schemaWriter } from '../wire/schemas.ts'
import { mediaBlock, textBlocks } from './blocks.ts'
import { loadingPiece, messageTexts, pieceOf, sendable, withToolsets, type Piece } from './messages.ts'
import { bindsThinking, defersTools } from './models.ts'
import { betasFor } from './provider-tools.ts'
import { messagesReader } from './reader.ts'
import { messagesFields } from './request.ts'
import { stampThinking, withBoundThinking } from './thinking.ts'

/** The options of `anthropic()`. */
export interface AnthropicOptions extends HttpRunnerOptions {
  /** `false` turns prompt caching off. For a longer life, give `cache_control` in `body`. */
  cache?: boolean | undefined
}

/** A history must end with the user, unless the model paused. */
const goOn: Item = { type: 'message', role: 'user', content: 'Continue.' }

/** A runner for Anthropic's Messages API, with prompt caching on. */
export function anthropic(options: AnthropicOptions): Runner {
  const endpoint = baseEndpoint(
    {
      name: 'anthropic',
      baseURL: 'https://api.anthropic.com/v1',
      path: '/messages',
      reserved: ['model', 'messages', 'system'],
      isHostedTool: hasOwnType,
      isOwnTool: (tool) => apiOf(tool) === 'anthropic',
      headers: { 'anthropic-version': '2023-06-01' },
      keyHeader: 'x-api-key',
    },
    options,
    { cache: v.optional(v.boolean()) },
  )
  const { source } = endpoint
  const caching = { cache_control: options.cache === false ? undefined : { type: 'ephemeral' } }
  // Of the base64 text of one image.
  const maxImageSize = (/bedrock|vertex/.test(endpoint.provider) ? 5 : 10) * 2 ** 20
  const warnOfMedia = warnOfUnsentMedia((part) => !!mediaBlock(part, maxImageSize))
  const writeSchemas = schemaWriter('anthropic', ({ parameters, ...tool }) => ({ ...tool, input_schema: parameters }))
  const toPiece = memo((item: Item) => pieceOf(item, source, maxImageSize))
  let lastPreamble: { text: string; digest: string } | undefined

  /** The instructions and tools seldom change between steps, and comparing them is much faster than a digest. */
  function digestOfPreamble(text: string): string {
    if (lastPreamble?.text !== text) lastPreamble = { text, digest: digest(text) }
    return lastPreamble.digest
  }

  function piecesOf(history: readonly Item[], loads: DeferredRequest['loads'] | undefined): Piece[] {
    const converted = history.map((item) => (loads && loadingPiece(item, loads)) ?? toPiece(item))
    const pieces = sendable(withToolsets(converted, source), source)
    if (pieces.at(-1)?.role !== 'user' && !ownData(history.at(-1), source).paused) pieces.push(toPiece(goOn))
    return pieces
  }

  async function ask(given: RunnerContext): Promise<RunnerResult> {
    const model = endpoint.modelFor(given.params)
    const native = defersTools(model) ? given.deferTools?.(given) : undefined
    const context = native ? { ...given, items: native.items, tools: [...native.tools, ...native.deferred] } : given
    const schemas = await writeSchemas(context)
    const { tools } = schemas
    const offered = endpoint.toolsFor(context)
    const extra: Payload = { ...caching, ...endpoint.fieldsFor(given.params) }
    const deferred = tools.splice(native?.tools.length ?? tools.length)
    tools.push(
      ...deferred.map((text) => `{"defer_loading":true,${text.slice(1)}`),
      ...offered.map(({ definition }) => wireJson(definition)),
    )

    const { system: texts, history } = splitSystem(context)
    const blocks = texts.flatMap(textBlocks)
    const preamble = digestOfPreamble(wireJson(blocks) + tools.join())
    // The top-level marker caches this thread. This one lets other threads share the tools and the system prompt.
    const system = blocks.map((block) =>
      wireJson(block === blocks.at(-1) ? { ...block, cache_control: extra.cache_control } : block),
    )

    warnOfMedia(context)
    const whole = piecesOf(history, native?.loads)
    const pieces = bindsThinking(model) ? withBoundThinking(whole, preamble, source) : whole
    if (pieces.length < whole.length) {
      warn(context, 'reasoning_left_out', 'Earlier thinking was not sent, as what Claude had tied it to has changed.')
    }

    const fields = messagesFields(context, model, schemas, offered, extra, endpoint)
    const body = bodyJson(fields, { system, messages: messageTexts(pieces), tools })
    const read: ReaderFactory<RunnerResult> = (emit) => messagesReader(emit, schemas.restoreArguments, source, offered)
    const result = await endpoint.send(model, body, context, read, betasFor(offered, fields))
    if (given.params.outputSchema) restoreAnswer(result.items, source, schemas.output?.restore)
    stampThinking(pieces, result.items, preamble, source)
    return result
  }

  return withRecovery(ask, source, endpoint.hostedTools)
}
