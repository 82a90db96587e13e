import { ConfigError, type Item, type ToolOutcome } from 'pawl'

/** The outcome of a hosted call, which has failed if there is an `error`. */
export function hostedOutcome(output: unknown, error?: unknown): ToolOutcome {
  if (!error) return { ok: true, output: output ?? null }
  return { ok: false, code: 'failed', error: typeof error === 'string' ? error : JSON.stringify(error) }
}

/** The message that holds a file which the model has made. */
export function fileMessage(url: string, mediaType: string): Item {
  const type = mediaType.startsWith('image/') ? 'image' : 'file'
  return { type: 'message', role: 'assistant', content: [{ type, url, mediaType }] }
}

/** The error for a response that waits for a call which nothing can run. */
export function cannotRun(type: string): ConfigError {
  const remedy = type.includes('approval')
    ? "Pawl cannot keep an approved call on a hosted MCP server from running twice. Connect to the server with mcp(), or set the tool's require_approval to 'never'."
    : /^(computer|tool_search)/.test(type)
      ? 'Pawl cannot run that tool of OpenAI. Offer a function made with tool() in its place.'
      : 'Give the agent that tool as a providerTool() with an execute.'
  return new ConfigError(`The model waits for an answer to its ${type}, which nothing can give. ${remedy}`)
}
