import type { JsonSchema } from 'pawl'

/** A tool as its server lists it. */
export interface McpTool {
  /** The server's own name for it, without a prefix. */
  name: string
  title?: string
  description?: string
  inputSchema: JsonSchema
  /** What the server claims about it. */
  annotations?: { readOnlyHint?: boolean; idempotentHint?: boolean; destructiveHint?: boolean; openWorldHint?: boolean }
}

/** What Pawl uses of a client's transport. */
export interface McpTransport {
  readonly sessionId?: string
  send(message: any, options?: any): Promise<void>
  onmessage?(message: any, extra?: any): void
}

/** What Pawl uses of a `Client` from `@modelcontextprotocol/client`. Naming that type would make everyone install it. */
export interface McpClient {
  readonly transport: McpTransport | undefined
  getProtocolEra(): string | undefined
  getServerVersion(): { name: string } | undefined
  getServerCapabilities(): { tools?: { listChanged?: boolean } } | undefined
  request(request: any, resultSchema: any): Promise<unknown>
  callTool(params: any, options: any): Promise<unknown>
  listen(filter: { toolsListChanged: boolean }): Promise<{ closed: Promise<unknown> }>
  close(): Promise<void>
}
