import type { HostedCall } from 'pawl'
import { hostedOutcome } from '../wire/hosted.ts'
import { asText, type Payload } from '../wire/json.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'

/** The tools that the API takes only with a beta header, by their types. */
const betas = new Map([
  ['computer_20250124', 'computer-use-2025-01-24'],
  ['computer_20251124', 'computer-use-2025-11-24'],
  ['advisor_20260301', 'advisor-tool-2026-03-01'],
])

/** The header for the betas that a request uses, if it uses any. */
export function betasFor(offered: OfferedTool[], { thinking }: Payload): Record<string, string> | undefined {
  const names = offered.flatMap(({ definition }) => betas.get(definition.type) ?? [])
  if (thinking?.display === 'updates') names.push('thinking-display-updates-2026-08-18')
  return names[0] ? { 'anthropic-beta': names.join(',') } : undefined
}

/** The provider's tool that a block calls, if it was offered. */
export function toolOf({ name, toolset_name, server_name }: Payload, offered: OfferedTool[]): OfferedTool | undefined {
  // Code execution is one tool that makes calls under three names.
  const wireName = asText(name).replace(/^(bash|text_editor)_(?=code_execution)/, '')
  return offered.find(({ definition }) => {
    if (toolset_name) return `${definition.type}`.startsWith(`${toolset_name}_toolset`)
    return server_name ? definition.mcp_server_name === server_name : definition.name === wireName
  })
}

/** Whether a block is a call that the provider runs. */
export function isHostedCall({ type }: Payload): boolean {
  return `${type}`.endsWith('_tool_use')
}

/** A hosted call's outcome. What is encrypted is only for the model, and stays in the block. */
export function hostedResult({ tool_use_id: id, content, is_error }: Payload, name: string): HostedCall {
  const shown = JSON.parse(
    JSON.stringify(content ?? null, (key, value) => (key.startsWith('encrypted_') ? undefined : value)),
  )
  return {
    id: asText(id),
    name,
    outcome: hostedOutcome(shown, content?.error_code ?? (is_error && (shown || 'failed'))),
  }
}
