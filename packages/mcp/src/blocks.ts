/** One piece of an MCP tool's result. */
export type Block =
  | { type: 'text'; text: string }
  | { type: 'image' | 'audio'; data: string; mimeType: string }
  | { type: 'resource'; resource: { uri: string; mimeType?: string } & ({ text: string } | { blob: string }) }
  | { type: 'resource_link'; uri: string; name: string; description?: string; mimeType?: string }

/** The result of an MCP tool. */
export type CallResult = { content: Block[]; structuredContent?: unknown; isError?: boolean }
