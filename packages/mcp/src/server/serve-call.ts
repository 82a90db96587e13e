import {
  approve,
  createAgent,
  run,
  stepCountIs,
  type AgentEvent,
  type PendingRequest,
  type Runner,
  type Tool,
  type ToolOutcome,
} from 'pawl'

/** What one call is given by the server that took it. */
export interface CallSetting {
  signal: AbortSignal
  context: unknown
  onProgress(data: unknown): unknown
  isApproved(request: PendingRequest): boolean | PromiseLike<boolean>
}

/**
 * Runs one call as a turn of its own, whose "model" asks for just that call. `tool.run` would skip the tool's approval,
 * timeout and retries, and could not pause a sub-agent.
 */
export async function serveCall(tool: Tool, input: unknown, setting: CallSetting): Promise<ToolOutcome> {
  const { signal, context, onProgress, isApproved } = setting
  const { name } = tool.function
  const runner: Runner = async () => ({
    items: [{ type: 'tool_call', id: crypto.randomUUID(), name, arguments: JSON.stringify(input) }],
  })
  const agent = createAgent({ runner, tools: [tool], stopConditions: [stepCountIs(1)] })
  const finished = new Set<string>()

  function onEvent(event: AgentEvent): unknown {
    if (event.type === 'tool.result' && event.result.ok) finished.add(event.toolName)
    return event.type === 'tool.progress' && onProgress(event.data)
  }

  let result = await run(agent, name, { signal, context, onEvent })
  for (let [request] = result.pending; request; [request] = result.pending) {
    if (request.kind === 'answer' || (await isApproved(request)) !== true) {
      const effects = finished.size > 0 ? ` These tools had already run: ${[...finished].join(', ')}.` : ''
      const error = `"${request.toolName}" did not run: it needs an ${request.kind}, which was not given.${effects}`
      return { ok: false, code: 'denied', error }
    }
    result = await run(agent, approve(request.id), { thread: result.thread, signal, context, onEvent })
  }
  return result.toolResults[0]!
}
