import type { RunnerContext, RunnerResult } from 'pawl'
import { countingHosted, warn } from './attempts.ts'
import type { Payload } from './json.ts'

/** A provider's tool in a request. One from the runner's `body` option has no name, and counts as hosted. */
export interface OfferedTool {
  name?: string
  definition: Payload
  hosted: boolean
}

/** Whether a member of `tools` is a provider's own, in the APIs where a function has the `type` `function` or none. */
export function hasOwnType({ type }: Payload): boolean {
  return typeof type === 'string' && type !== 'function'
}

/** The API that a tool's definition is written for, as far as its form shows. */
export function apiOf({ type }: Payload): 'anthropic' | 'responses' | 'gemini' | 'ai-sdk' | undefined {
  if (typeof type !== 'string') return 'gemini'
  if (type.startsWith('provider')) return 'ai-sdk'
  if (/_\d{8}$|^mcp_toolset$|^tool_search_tool/.test(type)) return 'anthropic'
  const ofResponses =
    /^((web|file|tool|x)_search|code_interpreter|image_generation|(local_)?shell|apply_patch|computer|mcp|custom|programmatic)/
  return ofResponses.test(type) ? 'responses' : undefined
}

/** The provider's tools of one request: the runner's `own`, and those of the step that it `takes`. */
export function offeredTools(
  owner: string,
  context: RunnerContext,
  own: Payload[],
  takes: ((definition: Payload) => boolean) | undefined,
): OfferedTool[] {
  const { tools, providerTools = [], params } = context
  // Beside the agent's tools they stay, as a list that changes would lose the prompt cache.
  const isHeldBack = params.toolChoice === 'none' && tools.length === 0
  const offered: OfferedTool[] = isHeldBack ? [] : own.map((definition) => ({ definition, hosted: true }))
  for (const tool of providerTools) {
    if (takes?.(tool.definition)) offered.push(tool)
    else warn(context, 'tool_left_out', `${owner} left out the tool "${tool.name}", whose definition is not for it.`)
  }
  return offered
}

/** `result`, whose usage counts its hosted calls. */
export function withHostedCalls(result: RunnerResult): RunnerResult {
  const names = result.items.flatMap((item) =>
    item.type === 'opaque' && item.hosted?.arguments !== undefined ? item.hosted.name : [],
  )
  return names.length > 0 ? { ...result, usage: countingHosted(result.usage, names) } : result
}
