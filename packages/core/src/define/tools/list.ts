import { DuplicateToolError } from '../contracts/errors.ts'
import type { ProviderToolDefinition, ToolDefinition } from '../contracts/runner.ts'
import { toTool } from './define.ts'
import type { Tool, ToolLike } from './types.ts'

/** Tools in the order that the model sees them. */
export type ToolList = {
  tools: readonly Tool[]
  byName: ReadonlyMap<string, Tool>
  /** What a runner gets: nothing that could be called, and nothing that is not for the provider. */
  definitions: readonly ToolDefinition[]
  providerTools: readonly ProviderToolDefinition[]
}

/** Tools, and who brought them, in words for an error. */
export interface ToolSource {
  from: string
  tools: readonly ToolLike[]
}

// Only a cache: runners keep a definition's wire text by its identity, so each tool must always give the same one.
const definitions = new WeakMap<Tool, ToolDefinition>()

// Hooks mostly give the same tools at each step, so the last list that ended with each tool is kept.
const lastLists = new WeakMap<object, ToolList>()

/** Joins sources into one list, and throws if two tools have one name. */
export function listTools(sources: readonly ToolSource[]): ToolList {
  const given = sources.flatMap(({ tools }) => tools.map(toTool))
  const key = given.at(-1) ?? given
  const last = lastLists.get(key)
  if (last?.tools.length === given.length && given.every((tool, at) => tool === last.tools[at])) return last
  const list = newList(sources)
  lastLists.set(key, list)
  return list
}

function newList(sources: readonly ToolSource[]): ToolList {
  const byName = new Map<string, Tool>()
  for (const { from, tools } of sources) {
    for (const tool of tools.map(toTool)) {
      const { name } = tool.function
      if (byName.has(name)) {
        const first = sources.find((source) => source.tools.some((other) => toTool(other).function.name === name))
        throw new DuplicateToolError(
          `Two tools are named "${name}": one from ${first?.from}, one from ${from}. Rename or remove one.`,
        )
      }
      byName.set(name, tool)
    }
  }
  const tools = [...byName.values()]
  const providerTools = tools.flatMap(({ name, provider: definition, execute }) =>
    definition ? { name, definition, hosted: !execute } : [],
  )
  return {
    tools,
    byName,
    definitions: tools.filter((tool) => !tool.provider).map(definitionOf),
    providerTools,
  }
}

function definitionOf(tool: Tool): ToolDefinition {
  let definition = definitions.get(tool)
  if (!definition) definitions.set(tool, (definition = { type: 'function', function: tool.function }))
  return definition
}
