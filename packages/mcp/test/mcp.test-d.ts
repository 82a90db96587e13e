import type { Client } from '@modelcontextprotocol/client'
import type { McpServer, ServerContext } from '@modelcontextprotocol/server'
import { createAgent, run, tool, type Runner, type ToolContext } from 'pawl'
import { mcp, registerTools, type McpRequest } from 'pawl/mcp'
import { toolSearch } from 'pawl/plugins'

declare const runner: Runner
declare const client: Client
declare const server: McpServer

const plugins = [mcp(client), toolSearch(mcp(async () => client)), toolSearch([mcp(client), { name: 'plain' }])]
await run(createAgent({ runner, plugins }), 'Hi')

mcp({ listTools: async () => ({ tools: [] }), callTool: async () => ({ content: [] }) })
// @ts-expect-error A server is not a client.
mcp(server)

const guarded = mcp(client, { approval: (_call, ctx: ToolContext<{ isAdmin: boolean }>) => !ctx.context.isAdmin })
// @ts-expect-error The context that `approval` reads is required.
await run(createAgent({ runner, plugins: [guarded] }), 'Hi')

const whoAmI = tool({
  name: 'who_am_i',
  execute: (_input, ctx: ToolContext<{ userId?: string }>) => ctx.context.userId,
})
registerTools(server, [whoAmI], { context: (request) => ({ userId: request.http?.authInfo?.clientId }) })
registerTools(server, [whoAmI], { context: (request: ServerContext) => ({ userId: request.mcpReq.method }) })
// @ts-expect-error The context does not fit the tool.
registerTools(server, [whoAmI], { context: () => ({ userId: 1 }) })
// @ts-expect-error The tool needs a context.
registerTools(server, [whoAmI])
// @ts-expect-error Likewise, with other options.
registerTools(server, [whoAmI], { approve: () => true })
registerTools(server, [tool({ name: 'ping', execute: () => 'pong' })])

const isAdmin = (request: McpRequest): boolean => request.http?.authInfo?.scopes.includes('admin') === true
registerTools(server, [], { approve: isAdmin })
