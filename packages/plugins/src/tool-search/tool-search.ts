import {
  checkOptions,
  ConfigError,
  DuplicateToolError,
  toTool,
  type Agent,
  type AgentPlugin,
  type createAgent,
  type Tool,
  type ToolDefinition,
  type ToolLike,
} from 'pawl'
import * as v from 'valibot'
import type { Search } from '../search/text-index.ts'
import { namedBy } from '../tool-choice.ts'
import { atLeast } from '../whole-number.ts'
import { callerTool } from './caller.ts'
import { cacheKeeper } from './keep-cache.ts'
import { loadedNames } from './loaded.ts'
import { searchTool } from './search-tool.ts'
import { indexTools } from './tool-index.ts'
import { unloadingOnRefusal } from './unload-on-refusal.ts'

/** A plugin that only brings tools, such as `mcp()`. */
export type ToolSource<Context = unknown> = Pick<AgentPlugin<Context>, 'name' | 'extendTools' | 'close'>

/** The options of `toolSearch`. */
export interface ToolSearchOptions {
  /** How many tools one search loads. Defaults to 5. */
  maxResults?: number | undefined
  /**
   * Found tools go in the conversation, which keeps the prompt cache. With `false` they go in the tool list, where a
   * provider's `strict` mode reaches them.
   */
  keepCache?: boolean | undefined
}

/** A `search_tools`, and the tools that it can find. */
interface Catalog {
  tool: Tool
  findable: readonly Tool[]
  definitions: readonly ToolDefinition[]
  search: Search
}

/** The context that an agent would need if it had these tools and plugins itself. */
type ContextOf<Part> =
  ReturnType<typeof createAgent<Extract<Part, ToolLike>, Extract<Part, AgentPlugin<any>>>> extends Agent<
    any,
    infer Context
  >
    ? Context
    : never

/**
 * Hides tools behind `search_tools`. The best matches of a search can be called from the next step on.
 * Give plugins such as `mcp()` here in place of listing them in the agent's `plugins`.
 */
export function toolSearch<Context = unknown>(
  tools: ToolSource<Context> | readonly (ToolLike<Context> | ToolSource<Context>)[],
  options?: ToolSearchOptions,
): AgentPlugin<Context> & { close(): Promise<void> }
/** The same for tools that need different contexts. `run` then requires one that satisfies them all. */
export function toolSearch<Part extends ToolLike | ToolSource<any>>(
  tools: readonly Part[],
  options?: ToolSearchOptions,
): AgentPlugin<ContextOf<Part>> & { close(): Promise<void> }
export function toolSearch(
  tools: ToolSource<any> | readonly (ToolLike | ToolSource<any>)[],
  options: ToolSearchOptions = {},
): AgentPlugin<any> {
  const schema = v.strictObject({ maxResults: v.optional(atLeast(1)), keepCache: v.optional(v.boolean()) })
  const { maxResults = 5, keepCache = true } = checkOptions('toolSearch()', schema, options)
  const given = [tools].flat()
  const sources = given.filter(isSource).map(checkSource)
  const fixed = given.flatMap((each) => (isSource(each) ? [] : toTool(each)))
  checkUnique(fixed)
  const hidden = new Set<string>()
  const caller = keepCache ? [callerTool()] : []
  const keepingCache = cacheKeeper(hidden)
  let latest: Catalog | undefined
  // A source may give each run other tools. A step's own `search_tools` tells which they are.
  const catalogs = new WeakMap<object, Catalog>()

  function catalogOf(findable: readonly Tool[], search: Search, original?: Tool): Catalog {
    const plain = searchTool(findable, search, { maxResults, keepCache })
    const tool = original ? toTool({ ...original, execute: plain.execute }) : plain
    const catalog = { findable, definitions: findable.map(definitionOf), search, tool }
    catalogs.set(tool.function, catalog).set(tool.execute!, catalog)
    return catalog
  }

  /** A step's `search_tools`, which finds only what other hooks have left in the step. Any other tool stays as it is. */
  function narrowed(tool: Tool, findable: readonly Tool[]): Tool {
    const catalog = tool.execute && catalogs.get(tool.execute)
    if (!catalog || (catalog.tool === tool && isSameList(catalog.findable, findable))) return tool
    return catalogOf(findable, catalog.search, tool).tool
  }

  return {
    name: 'toolSearch',
    // Its `dynamicParams` comes last, so that every other hook has had the chance to remove a hidden tool.
    innermost: true,
    async extendTools(ctx) {
      const brought = await Promise.all(sources.map(async (source) => (await source.extendTools?.(ctx)) ?? []))
      const all = fixed.concat(brought.flat().map(toTool))
      // A provider's own tool cannot be called through `call_tool`, so it is always shown.
      const findable = all.filter((each) => !each.provider)
      if (!latest || !isSameList(latest.findable, findable)) {
        let index: Search | undefined
        latest = catalogOf(findable, (query) => (index ??= indexTools(findable))(query))
        for (const each of findable) hidden.add(each.function.name)
      }
      return [latest.tool, ...caller, ...all]
    },
    dynamicParams({ tools: offered, state, toolChoice }) {
      const findable = offered.filter((each) => hidden.has(each.function.name))
      const always = offered.filter((each) => !hidden.has(each.function.name)).map((each) => narrowed(each, findable))
      const byName = new Map(findable.map((each) => [each.function.name, each]))
      // In the order of loading, so that the list grows only at its end.
      const shown = new Set([...loadedNames(state), ...namedBy(toolChoice)])
      return { tools: always.concat([...shown].flatMap((name) => byName.get(name) ?? [])) }
    },
    wrapRunner(request, next, ctx) {
      const search = request.tools.find((each) => catalogs.has(each.function))
      // This hook also sees the requests of sub-agents, which have tools of their own.
      if (!search) return next()
      const send = keepCache ? keepingCache(next, catalogs.get(search.function)!.definitions, ctx) : next
      return unloadingOnRefusal(request, send, ctx)
    },
    async close() {
      await Promise.all(sources.map(async (source) => source.close?.()))
    },
  }
}

function isSameList(one: readonly Tool[], other: readonly Tool[]): boolean {
  return one.length === other.length && one.every((tool, at) => tool === other[at])
}

function definitionOf(tool: Tool): ToolDefinition {
  return { type: 'function', function: tool.function }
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
