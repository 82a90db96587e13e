import {
  checkOptions,
  ConfigError,
  DuplicateToolError,
  tool,
  toTool,
  type AgentPlugin,
  type Tool,
  type ToolLike,
} from 'pawl'
import * as v from 'valibot'
import { namedBy } from '../tool-choice.ts'
import { atLeast } from '../whole-number.ts'
import { indexTools } from './tool-index.ts'

/** A plugin that only brings tools, such as `mcp()`. */
export type ToolSource<Context = unknown> = Pick<AgentPlugin<Context>, 'name' | 'extendTools' | 'close'>

/** The options of `toolSearch`. */
export interface ToolSearchOptions {
  /** How many tools one search loads. Defaults to 5. */
  maxResults?: number | undefined
}

// Each loaded tool has a key of its own, so that two searches in one step do not overwrite each other.
const loadedKey = 'pawl.toolSearch.'

/**
 * Hides tools behind `search_tools`. The best matches of a search join the model's tools from the next step, for the
 * rest of the thread. Give plugins such as `mcp()` here in place of listing them in the agent's `plugins`.
 */
export function toolSearch<Context = unknown>(
  tools: ToolSource<Context> | readonly (ToolLike<Context> | ToolSource<Context>)[],
  options: ToolSearchOptions = {},
): AgentPlugin<Context> & { close(): Promise<void> } {
  const { maxResults = 5 } = checkOptions(
    'toolSearch()',
    v.strictObject({ maxResults: v.optional(atLeast(1)) }),
    options,
  )
  const given = [tools].flat()
  const sources = given.filter(isSource).map(checkSource)
  const fixed = given.flatMap((each) => (isSource(each) ? [] : toTool(each)))
  checkUnique(fixed)
  const hidden = new Set<string>()
  let catalog: { tools: readonly Tool[]; search: Tool } | undefined

  return {
    name: 'toolSearch',
    async extendTools(ctx) {
      const brought = await Promise.all(sources.map(async (source) => (await source.extendTools?.(ctx)) ?? []))
      const all = fixed.concat(brought.flat().map(toTool))
      if (catalog?.tools.length !== all.length || catalog.tools.some((known, at) => known !== all[at])) {
        catalog = { tools: all, search: searchTool(all, maxResults) }
        for (const each of all) hidden.add(each.function.name)
      }
      return [catalog.search, ...all]
    },
    dynamicParams({ tools: offered, state, toolChoice }) {
      const loaded = Object.keys(state).flatMap((key) =>
        key.startsWith(loadedKey) && state[key] ? key.slice(loadedKey.length) : [],
      )
      const shown = [...new Set([...loaded, ...namedBy(toolChoice)])].filter((name) => hidden.has(name))
      const byName = new Map(offered.map((each) => [each.function.name, each]))
      // In the order of loading, so that the list only ever grows at its end, which is what a prompt cache needs.
      const always = offered.filter((each) => !hidden.has(each.function.name))
      return { tools: always.concat(shown.flatMap((name) => byName.get(name) ?? [])) }
    },
    async close() {
      await Promise.all(sources.map(async (source) => source.close?.()))
    },
  }
}

function searchTool(tools: readonly Tool[], maxResults: number): Tool {
  let search: ((query: string) => string[]) | undefined
  return tool({
    name: 'search_tools',
    description:
      'Find and load more tools. Many are available that you cannot see yet, so search before saying that ' +
      'something cannot be done. The best matches can be called from your next step on.',
    parameters: v.object({
      query: v.pipe(
        v.string(),
        v.check((query) => query.length <= 10_000, 'Use at most 10,000 characters'),
        v.description('What the tool should do, in a few words, or its name.'),
      ),
    }),
    readOnly: true,
    execute({ query }, { setState }) {
      const loaded = (search ??= indexTools(tools))(query).slice(0, maxResults)
      setState(Object.fromEntries(loaded.map((name) => [loadedKey + name, true])))
      return loaded.length > 0 ? { loaded } : { loaded, hint: 'Nothing matched. Try other words, or English ones.' }
    },
  })
}

function isSource(given: unknown): given is ToolSource<any> {
  return 'extendTools' in Object(given)
}

function checkSource(source: ToolSource<any>): ToolSource<any> {
  const lost = Object.keys(source).find((key) => !['name', 'extendTools', 'close'].includes(key))
  if (!lost) return source
  throw new ConfigError(
    `toolSearch() takes only the tools of "${source.name}", so its ${lost} would never run. Put that in a plugin of its own.`,
  )
}

function checkUnique(tools: readonly Tool[]): void {
  const seen = new Set<string>()
  for (const { name } of tools.map((each) => each.function)) {
    if (seen.has(name)) {
      throw new DuplicateToolError(
        `Two tools are named "${name}" in toolSearch(). Rename one, or give each MCP server a prefix.`,
      )
    }
    seen.add(name)
  }
}
