import { RunnerError, type Runner, type RunnerContext, type RunnerResult } from 'pawl'
import * as kit from 'pawl/runner-kit'

type Message = { role: string; content: string; images?: string[]; tool_calls?: object[]; tool_name?: string }

/** A runner for Ollama's own API, which takes settings that its OpenAI endpoint lacks, such as the context's size. */
export function ollama(options: kit.HttpRunnerOptions): Runner {
  const api = { name: 'ollama', baseURL: 'http://localhost:11434', path: '/api/chat', reserved: ['messages', 'format'] }
  const endpoint = kit.createEndpoint({ ...api, framing: 'ndjson' }, options)
  return kit.withRecovery(async (context) => {
    const model = endpoint.modelFor(context.params)
    const request = { model, ...toRequest(context, endpoint) }
    return endpoint.post(model, request, context, (emit) => reader(kit.responseBuilder(emit)))
  }, endpoint.source)
}

function reader(response: kit.ResponseBuilder): kit.ResponseReader<RunnerResult> {
  return {
    event({ message = {}, done, done_reason: reason, prompt_eval_count: inputTokens, eval_count: outputTokens }) {
      response.reasoning(message.thinking)
      response.text(message.content)
      for (const { id, function: call } of message.tool_calls ?? []) response.call(id, call.name, call.arguments)
      if (!done) return
      if (reason !== 'stop' && reason !== 'length') {
        throw new RunnerError(`The model ended with "${reason}".`, { kind: 'server', retryable: true })
      }
      response.finish({ finishReason: reason, usage: { inputTokens, outputTokens } })
    },
    end: response.result,
  }
}

function toRequest(context: RunnerContext, { fieldsFor, source }: kit.Endpoint): object {
  const { instructions, tools, params } = context
  const fields = fieldsFor(params)
  const { temperature = fields.options?.temperature, maxOutputTokens = fields.options?.num_predict } = params
  const options = { ...fields.options, temperature, num_predict: maxOutputTokens }
  const think = params.reasoningEffort && params.reasoningEffort !== 'none'
  // With a `format` the model cannot call a tool, so beside tools the schema goes in the prompt.
  const format = tools.length === 0 ? params.outputSchema : undefined
  const system = params.outputSchema && !format ? kit.askingForJson(instructions, params.outputSchema) : instructions
  return { messages: toMessages(system, context, source), tools, format, think, options }
}

function toMessages(system: string, { items, emit }: RunnerContext, source: string): Message[] {
  const messages: Message[] = system ? [{ role: 'system', content: system }] : []
  for (const item of items) {
    if (item.type === 'message' || item.type === 'tool_result') {
      const { text, media } = kit.splitMedia(item, ['image/png', 'image/jpeg', 'image/webp'], emit)
      const author = item.type === 'message' ? { role: item.role } : { role: 'tool', tool_name: item.toolName }
      messages.push({ ...author, content: text, ...(media.length > 0 && { images: media }) })
    } else if (item.type === 'tool_call') {
      const { name, arguments: json } = kit.replayedCall(item, source)
      const call = { function: { name, arguments: JSON.parse(json) } }
      const last = messages.at(-1)
      if (last?.role === 'assistant') last.tool_calls = [...(last.tool_calls ?? []), call]
      else messages.push({ role: 'assistant', content: '', tool_calls: [call] })
    }
  }
  return messages
}
