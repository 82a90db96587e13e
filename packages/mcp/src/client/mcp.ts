import { ConfigError, type AgentPlugin, type Tool, type TurnContext, type Warning } from 'pawl'
import { createCatalog } from './catalog.ts'
import { checkClient, unavailable, type ClientSource } from './connection.ts'
import { checkMcpOptions, type McpOptions } from './options.ts'
import { createPool, type Link } from './pool.ts'

/** What `mcp` returns. */
export interface McpPlugin<Context = unknown> extends AgentPlugin<Context> {
  /** The server's tools. In a hook, pass its `ctx`. Outside a turn there is nobody to warn, so a failure is thrown. */
  extendTools(ctx?: Partial<TurnContext<Context>>): Promise<Tool[]>
  /** Closes every connection. */
  close(): Promise<void>
}

/**
 * Gives an agent the tools of one MCP server. `client` is a connected `Client`, which all turns share, or a function
 * that connects one: that is called for each caller, and again when a session has ended.
 */
export function mcp<Context = unknown>(
  client: ClientSource<Context>,
  options: McpOptions<Context> = {},
): McpPlugin<Context> {
  if (typeof client !== 'function') checkClient(client)
  checkMcpOptions(options)
  const { prefix, name = prefix, onSkip } = options
  const pool = createPool(client, options)
  const catalogOf = createCatalog(pool, options)
  const reported = new Set<string>()

  async function toolsFor({ connection, list }: Link, ctx: Partial<TurnContext>): Promise<Tool[]> {
    let listed: unknown[]
    try {
      listed = await list(ctx as TurnContext)
    } catch (error) {
      if (!ctx.warn || error instanceof ConfigError || ctx.signal?.aborted) throw error
      ctx.warn({ code: unavailable, message: `Some tools are left out for now. ${(error as Error).message}` })
      return []
    }
    const { tools, skipped } = await catalogOf(listed, connection.subject())
    for (const each of skipped) reportSkipped(each, ctx.warn)
    return [...tools]
  }

  function reportSkipped(
    { name, message }: { name: string; message: string },
    warn?: (warning: Warning) => void,
  ): void {
    if (warn && !onSkip) return warn({ code: 'tool_left_out', message })
    if (reported.has(message)) return
    reported.add(message)
    if (onSkip) onSkip({ name, message })
    else console.warn(message)
  }

  return {
    name: name === undefined ? 'mcp' : `mcp:${name}`,
    extendTools: (ctx = {}) => pool.use(ctx as TurnContext, (link) => toolsFor(link, ctx)),
    close: pool.close,
  }
}
