import { checkOptions, ConfigError, toTool, type PendingRequest, type Tool, type ToolLike } from 'pawl'
import * as v from 'valibot'
import { resultOf } from './result.ts'
import { serveCall } from './serve-call.ts'

/** What Pawl uses of an `McpServer` from `@modelcontextprotocol/server`. Naming that type would make everyone install it. */
export interface McpToolServer {
  registerTool(name: string, config: any, handler: any): unknown
}

/** The server's context for one request. For all of it, annotate the parameter as its `ServerContext`. */
export interface McpRequest {
  sessionId?: string
  http?: { authInfo?: { clientId: string; scopes: string[]; extra?: Record<string, unknown> } }
  mcpReq: {
    signal: AbortSignal
    _meta?: { progressToken?: string | number | undefined }
    notify(notification: any): Promise<void>
  }
}

/** The options of `registerTools`. */
export interface RegisterToolsOptions<Context = unknown> {
  /** Makes the tools' `ctx.context` for one request. Required when a tool asks for one. */
  context?(request: McpRequest): Context | PromiseLike<Context>
  /** Says who made one request. It is the tools' `ctx.caller`, by which `memory()` and `mcp()` keep users apart. */
  caller?(request: McpRequest): string | undefined | PromiseLike<string | undefined>
  /** Decides a call that needs approval, at any depth. Only `true` lets it run. Without this, none does. */
  approve?(request: McpRequest, pending: PendingRequest): boolean | PromiseLike<boolean>
}

/** Serves tools, and so agents through `asTool`, on an `McpServer`. Their approvals, timeouts and retries hold. */
export function registerTools<Context = unknown>(
  server: McpToolServer,
  tools: readonly ToolLike<Context>[],
  ...options: undefined extends Context
    ? [options?: RegisterToolsOptions<Context>]
    : [options: RegisterToolsOptions<Context> & { context: unknown }]
): void
export function registerTools(
  server: McpToolServer,
  tools: readonly ToolLike[],
  options: RegisterToolsOptions = {},
): void {
  if (typeof server?.registerTool !== 'function') {
    throw new ConfigError('registerTools() needs an McpServer from @modelcontextprotocol/server 2.')
  }
  const callback = v.optional(v.function())
  checkOptions('registerTools()', v.strictObject({ context: callback, caller: callback, approve: callback }), options)
  if (!Array.isArray(tools)) throw new ConfigError('registerTools() needs an array of tools after the server.')
  const served = tools.map(toTool)
  served.forEach(checkServable)

  for (const tool of served) {
    server.registerTool(tool.function.name, configOf(tool), async (input: unknown, request: McpRequest) => {
      const outcome = await serveCall(tool, input, {
        signal: request.mcpReq.signal,
        context: await options.context?.(request),
        caller: await options.caller?.(request),
        onProgress: progressReporter(request),
        isApproved: (pending) => options.approve?.(request, pending) ?? false,
      })
      return resultOf(outcome)
    })
  }
}

function checkServable({ execute, provider, function: { name, parameters } }: Tool): void {
  if (provider) throw new ConfigError(`The tool "${name}" is a provider's, so it cannot be served. Leave it out.`)
  if (!execute) throw new ConfigError(`The tool "${name}" has no execute, so it cannot be served. Leave it out.`)
  // The server would find this out later, and then fail to list any tool.
  if ((parameters.type ?? 'object') === 'object') return
  throw new ConfigError(
    `The tool "${name}" cannot be served: MCP needs its parameters to be an object. Wrap them in one.`,
  )
}

function configOf({ function: { description, parameters }, readOnly, idempotent }: Tool): object {
  const describe = (): object => parameters
  // The call validates its input itself, and a schema's transforms must not run twice.
  const standard = { version: 1, vendor: 'pawl', validate: (value: unknown) => ({ value }) }
  return {
    description,
    inputSchema: { '~standard': { ...standard, jsonSchema: { input: describe, output: describe } } },
    annotations: { readOnlyHint: !!readOnly, idempotentHint: !!(idempotent || readOnly) },
  }
}

/** MCP wants a number that rises. Data that has none is counted, and sent as the message. */
function progressReporter({ mcpReq }: McpRequest): (data: unknown) => unknown {
  const progressToken = mcpReq._meta?.progressToken
  const measured = v.object({ progress: v.number(), total: v.optional(v.number()), message: v.optional(v.string()) })
  let last: number | undefined
  return (data) => {
    if (progressToken === undefined) return undefined
    const given = v.safeParse(measured, data)
    const update =
      given.success && given.output.progress > (last ?? -1)
        ? given.output
        : { progress: (last ?? 0) + 1, message: typeof data === 'string' ? data : JSON.stringify(data) }
    last = update.progress
    // An update that cannot be delivered must not fail a call that is having its effect.
    return Promise.allSettled([
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken, ...update } }),
    ])
  }
}
