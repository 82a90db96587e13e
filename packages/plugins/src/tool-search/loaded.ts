// Which tools a thread has loaded. A loaded tool is either *listed*, in the tool list of each request, or *described*,
// in the result of the search that found it. The second is what `keepCache` does.
import type { Item, RunnerContext, State, StepContext, ToolDefinition } from 'pawl'
import { namedBy } from '../tool-choice.ts'

/** The tool that searches. */
export const searchName = 'search_tools'

/** The tool through which a model calls described tools. */
export const callerName = 'call_tool'

/** An agent's state, and the way to change it. */
export type StateAccess = Pick<StepContext, 'state' | 'setState'>

// Each loaded tool has a key of its own, so that two searches in one step do not overwrite each other.
const keyPrefix = 'pawl.toolSearch.'
const described = 'described'

/** The names of the loaded tools, in the order of loading. */
export function loadedNames(state: State): string[] {
  return Object.keys(state).flatMap((key) =>
    key.startsWith(keyPrefix) && state[key] ? key.slice(keyPrefix.length) : [],
  )
}

/** Loads tools into the tool list. */
export function loadListed({ setState }: StateAccess, names: readonly string[]): void {
  setState(patchFor(names, true))
}

/** Loads tools that a search result describes. One that is already listed stays so, or the list would change. */
export function loadDescribed({ state, setState }: StateAccess, names: readonly string[]): void {
  const unloaded = names.filter((name) => !state[keyPrefix + name])
  setState(patchFor(unloaded, described))
}

/** Unloads `surplus`, with a warning that gives `reason`, and returns the tools that are left. */
export function unload(
  { setState, warn }: StepContext,
  tools: readonly ToolDefinition[],
  surplus: readonly ToolDefinition[],
  reason: string,
): readonly ToolDefinition[] {
  if (surplus.length === 0) return tools
  const names = surplus.map(nameOf)
  setState(patchFor(names, null))
  warn({
    code: 'tools_unloaded',
    message: `Tools that a search had loaded were unloaded, as ${reason}: ${names.join(', ')}.`,
  })
  return tools.filter((tool) => !surplus.includes(tool))
}

/** The tools of a request that go in its tool list: all but the described ones. */
export function toolsInPrompt({ tools, params }: RunnerContext, state: State): readonly ToolDefinition[] {
  if (!tools.some((tool) => nameOf(tool) === callerName)) return tools
  const chosen = namedBy(params.toolChoice)
  return tools.filter((tool) => state[keyPrefix + nameOf(tool)] !== described || chosen.includes(nameOf(tool)))
}

/** The listed tools of a request, but for those that its `toolChoice` needs. These are what can be unloaded. */
export function listedTools(request: RunnerContext, state: State): ToolDefinition[] {
  const chosen = namedBy(request.params.toolChoice)
  return toolsInPrompt(request, state).filter(
    (tool) => state[keyPrefix + nameOf(tool)] && !chosen.includes(nameOf(tool)),
  )
}

/** The listed tools, from the one that was found or called last to the one that has gone unused for longest. */
export function listedByLastUse(
  request: RunnerContext,
  state: State,
): { inLastStep: ToolDefinition[]; earlier: ToolDefinition[] } {
  const { items } = request
  const unused = new Map(listedTools(request, state).map((tool) => [nameOf(tool), tool]))
  const lastResults = items.findLastIndex((item) => item.type !== 'tool_result') + 1
  const inLastStep: ToolDefinition[] = []
  const earlier: ToolDefinition[] = []
  for (let at = items.length - 1; at >= 0 && unused.size > 0; at--) {
    const item = items[at]!
    for (const name of item.type === 'tool_result' ? [item.toolName, ...namesFound(item)] : []) {
      const tool = unused.get(name)
      const group = at >= lastResults ? inLastStep : earlier
      if (tool) group.push(tool)
      unused.delete(name)
    }
  }
  return { inLastStep, earlier: earlier.concat([...unused.values()].reverse()) }
}

/** The names that a search found, best first. Any other item has none. */
export function namesFound(item: Item): string[] {
  const loaded = isSearchResult(item) && Object(item.output).loaded
  return Array.isArray(loaded) ? loaded : []
}

/** Whether an item is a search result that holds the definitions of what it found. */
export function describesTools(item: Item): boolean {
  return isSearchResult(item) && Array.isArray(Object(item.output).definitions)
}

/** Whether an item is the result of a search that ran. */
export function isSearchResult(item: Item): item is Item & { type: 'tool_result'; ok: true } {
  return item.type === 'tool_result' && item.ok && item.toolName === searchName
}

/** A tool's name. */
export function nameOf(tool: ToolDefinition): string {
  return tool.function.name
}

function patchFor(names: readonly string[], value: unknown): object {
  return Object.fromEntries(names.map((name) => [keyPrefix + name, value]))
}
