import { isContent, type Part, type ToolOutcome } from 'pawl'
import type { Block, CallResult } from '../blocks.ts'

/** The MCP result for a call's outcome. */
export function resultOf({ ok, output, error }: ToolOutcome): CallResult {
  if (!ok) return { content: [{ type: 'text', text: error }], isError: true }
  if (isContent(output)) return { content: output.parts.map(blockOf) }
  const text = typeof output === 'string' ? output : JSON.stringify(output)
  // Before 2026 the protocol took only an object as structured content.
  return { content: [{ type: 'text', text }], ...(output !== text && text[0] === '{' && { structuredContent: output }) }
}

function blockOf(part: Part): Block {
  if (part.type === 'text') return part
  const { url, filename = part.type } = part
  const [header, declared] = /^data:([^;,]*)[^,]*;base64,/.exec(url) ?? []
  if (!header) return { type: 'resource_link', uri: url, name: filename, mimeType: part.mediaType }
  const data = url.slice(header.length)
  const mimeType = part.mediaType ?? (declared || 'application/octet-stream')
  if (mimeType.startsWith('image/')) return { type: 'image', data, mimeType }
  if (mimeType.startsWith('audio/')) return { type: 'audio', data, mimeType }
  return { type: 'resource', resource: { uri: `attachment:///${encodeURIComponent(filename)}`, mimeType, blob: data } }
}
