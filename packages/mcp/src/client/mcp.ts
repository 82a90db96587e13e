import type { AgentPlugin, Tool } from 'pawl'
import { createCatalog } from './catalog.ts'
import { checkClient, createConnection, type ClientSource } from './connection.ts'
import { listTools, revisionOf } from './listing.ts'
import { checkMcpOptions, type McpOptions } from './options.ts'
import type { McpClient } from './types.ts'

/**
 * Gives an agent the tools of one MCP server. `client` is a connected `Client`, or a function that connects one: that
 * is called on first use, and again when the session has ended. `close` closes the client.
 */
export function mcp<Context = unknown>(
  client: ClientSource,
  options: McpOptions<Context> = {},
): AgentPlugin<Context> & { extendTools(): Promise<Tool[]>; close(): Promise<void> } {
  if (typeof client !== 'function') checkClient(client)
  checkMcpOptions(options)
  const { prefix, name = prefix, listTtlMs = 300_000 } = options
  const connection = createConnection(client, name)
  const toTools = createCatalog(connection, options)
  let cached: { revision: object; until: number; listed: Promise<unknown[]> } | undefined
  const catalogs = new WeakMap<unknown[], Promise<Tool[]>>()

  // Turns share one listing, so it takes the signal of none of them.
  async function currentList(connected: McpClient): Promise<unknown[]> {
    const revision = await revisionOf(connected)
    if (cached?.revision !== revision || Date.now() >= cached.until) {
      cached = { revision, until: Date.now() + listTtlMs, listed: listTools(connected) }
    }
    const entry = cached
    try {
      return await entry.listed
    } catch (error) {
      entry.until = 0
      throw error
    }
  }

  return {
    name: name === undefined ? 'mcp' : `mcp:${name}`,
    async extendTools() {
      const listed = await connection.use(currentList, true)
      if (!catalogs.has(listed)) catalogs.set(listed, toTools(listed))
      return [...(await catalogs.get(listed)!)]
    },
    close: connection.close,
  }
}
