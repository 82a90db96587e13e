import type { Runner } from 'pawl'
import {
  createEndpoint,
  responseBuilder,
  warnOfUnsentMedia,
  withRecovery,
  type HttpRunnerOptions,
} from 'pawl/runner-kit'
import { mediaPart } from './parts.ts'
import { geminiReader } from './reader.ts'
import { geminiRequest } from './request.ts'
import { toolReader } from './tools.ts'

/** The options of `gemini()`. `body.generationConfig` and `body.toolConfig` are merged with the step's settings. */
export interface GeminiOptions extends HttpRunnerOptions {}

/** A runner for Google's own Gemini API, `streamGenerateContent`. */
export function gemini(options: GeminiOptions): Runner {
  const endpoint = createEndpoint(
    {
      name: 'gemini',
      baseURL: 'https://generativelanguage.googleapis.com/v1beta',
      path: (model) => `/${resourceName(model)}:streamGenerateContent?alt=sse`,
      reserved: ['model', 'contents', 'systemInstruction', 'system_instruction'],
      keyHeader: (key, url) => (isAccessToken(key, url) ? undefined : 'x-goog-api-key'),
      isHostedTool: (tool) => !['functionDeclarations', 'function_declarations', 'type'].some((key) => key in tool),
    },
    options,
  )
  const { source } = endpoint
  const warnOfMedia = warnOfUnsentMedia((part) => !!mediaPart(part), source)

  const ask: Runner = async (context) => {
    const model = endpoint.modelFor(context.params)
    const offered = endpoint.toolsFor(context)
    const { body, restoreAnswer } = geminiRequest(context, model, offered, endpoint)
    warnOfMedia(context)
    const tools = toolReader(context.tools, offered)
    return endpoint.post(model, body, context, (emit) =>
      geminiReader(
        responseBuilder(emit, { source, restoreArguments: tools.restoreArguments, restoreAnswer }),
        tools.ownName,
        offered,
      ),
    )
  }
  return withRecovery(ask, source, endpoint.hostedTools)
}

/** Beneath a project, Vertex AI takes an OAuth token, which goes as a bearer token. */
function isAccessToken(key: string, { host, pathname }: URL): boolean {
  const isProject = host.endsWith('aiplatform.googleapis.com') && pathname.includes('/projects/')
  return key.startsWith('ya29.') || (isProject && !/^(AIza|AQ\.)/.test(key))
}

/** Google lists models with their collection, as in `models/gemini-2.5-flash`, and people copy either form. */
function resourceName(model: string): string {
  const [prefix = ''] = /^(models|tunedModels)\//.exec(model) ?? []
  return (prefix || 'models/') + encodeURIComponent(model.slice(prefix.length))
}
