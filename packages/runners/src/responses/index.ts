import type { Runner } from 'pawl'
import { sendWithRetries } from '../runner-kit/send.ts'
import { createEndpoint, type HttpRunnerOptions } from '../wire/endpoint.ts'
import { bodyJson } from '../wire/json.ts'
import { outputFormat, restoreAnswer, toolFormat } from '../wire/schemas.ts'
import { inputWriter } from './input.ts'
import { endingWithAnswer } from './output.ts'
import { responsesReader } from './reader.ts'
import { responsesFields } from './request.ts'

/** The options of `responses()`. */
export type ResponsesOptions = HttpRunnerOptions

/** A runner for OpenAI's Responses API. It sends the whole thread each time, and has the server store nothing. */
export function responses(options: ResponsesOptions): Runner {
  const endpoint = createEndpoint(
    {
      name: 'responses',
      baseURL: 'https://api.openai.com/v1',
      path: '/responses',
      reserved: ['model', 'input', 'instructions'],
    },
    options,
  )
  const { source, provider } = endpoint
  // Without `strict: false` the server tries strict, and the model fills in every optional field.
  const format = toolFormat('openai', (tool) => ({ type: 'function', ...tool, strict: tool.strict ?? false }))
  const write = inputWriter(source)

  return async (context) => {
    const model = endpoint.modelFor(context.params)
    const tools = [...context.tools.map(format.write), ...endpoint.hostedTools]
    const input = write(context.items)
    // An empty list is left out, but the field is required.
    const fields = { model, ...responsesFields(context, endpoint), input: input.length > 0 ? undefined : '' }
    const body = bodyJson(fields, { input, tools })
    const result = await sendWithRetries({ ...endpoint.request, body }, context, (emit) =>
      responsesReader(emit, format.restorer(context.tools), source),
    )
    if (context.params.outputSchema) result.items = endingWithAnswer(result.items, source)
    restoreAnswer(result.items, source, outputFormat(context, 'openai')?.restore)
    return { ...result, model: result.model || model, provider }
  }
}
