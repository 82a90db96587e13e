export { mcp, type McpPlugin } from './client/mcp.ts'
export type { McpOptions } from './client/options.ts'
export type { McpClient, McpTool } from './client/types.ts'
export { registerTools, type McpRequest, type RegisterToolsOptions } from './server/register-tools.ts'
