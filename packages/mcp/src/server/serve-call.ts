import {
  approve,
  createAgent,
  run,
  RunnerError,
  stepCountIs,
  type AgentEvent,
  type PendingRequest,
  type Runner,
  type Tool,
  type ToolErrorCode,
  type ToolOutcome,
} from 'pawl'

/** What one call is given by the server that took it. */
export interface CallSetting {
  signal: AbortSignal
  context: unknown
  caller: string | undefined
  onProgress(data: unknown): unknown
  isApproved(request: PendingRequest): boolean | PromiseLike<boolean>
}

/**
 * Runs one call as a turn of its own, whose "model" asks for just that call. `tool.run` would skip the tool's approval,
 * timeout and retries, and could not pause a sub-agent.
 */
export async function serveCall(tool: Tool, input: unknown, setting: CallSetting): Promise<ToolOutcome> {
  const { signal, context, caller, onProgress, isApproved } = setting
  const { name } = tool.function
  const runner: Runner = async () => ({
    items: [{ type: 'tool_call', id: crypto.randomUUID(), name, arguments: JSON.stringify(input) }],
  })
  // A call in the background would end in a second turn, whose "model" would ask for it again.
  const agent = createAgent({ runner, tools: [{ ...tool, background: false }], stopConditions: [stepCountIs(1)] })
  const finished = new Set<string>()

  function onEvent(event: AgentEvent): unknown {
    if (event.type === 'tool.result' && event.result.ok) finished.add(event.toolName)
    return event.type === 'tool.progress' && onProgress(event.data)
  }

  function refuse(code: ToolErrorCode, problem: string): ToolOutcome {
    const effects = finished.size > 0 ? ` These tools had already run: ${[...finished].join(', ')}.` : ''
    return { ok: false, code, error: problem + effects }
  }

  async function runToEnd(): Promise<ToolOutcome> {
    let result = await run(agent, name, { signal, context, caller, onEvent })
    for (let [request] = result.pending; request; [request] = result.pending) {
      if (request.kind === 'answer' || (await isApproved(request)) !== true) {
        return refuse('denied', `"${request.toolName}" did not run: it needs an ${request.kind}, which was not given.`)
      }
      result = await run(agent, approve(request.id), { thread: result.thread, signal, context, caller, onEvent })
    }
    if (result.status !== 'paused') return result.toolResults[0]!
    const remedy = 'Run it in an agent with a stored thread.'
    return refuse('failed', `"${name}" has to sleep, and a call over MCP cannot wait, so it was ended. ${remedy}`)
  }

  try {
    return await runToEnd()
  } catch (error) {
    if (!(error instanceof RunnerError)) throw error
    // An outage interrupts the turn, and nobody can resume this one. The error's own words may name a host or an account.
    return refuse('failed', `"${name}" failed, because a model call did (${error.kind}). It may work later.`)
  }
}
