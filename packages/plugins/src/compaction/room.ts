import type { Item, RunnerContext, StepContext, ToolDefinition } from 'pawl'
import { isOpening } from '../memory/opening.ts'
import { listedByLastUse, listedTools, toolsInPrompt, unload, type StateAccess } from '../tool-search/loaded.ts'
import { clippedWarning, clipToFit } from './clip.ts'
import type { Meter } from './meter.ts'

/** With fewer tokens than this for history, a summary cannot help. */
export const leastRoom = 120

/** The share of the room at which tools that a search loaded are unloaded, and the share that they are cut to. */
const loadedShares = { most: 2 / 3, afterUnloading: 1 / 3 }

/** What no summary can shorten of a request. */
export interface Layout {
  tools: readonly ToolDefinition[]
  /** The system messages that open the request. They, and the notes of `memory()`, are never summarised. */
  system: readonly Item[]
  /** The tokens of everything but the history. */
  fixed: number
}

/** Lays a request out, and keeps what the thread itself has added to the fixed part from crowding out the history. */
export function makeRoom(
  request: RunnerContext,
  ctx: StepContext,
  meter: Meter,
  { limit, maxTokens }: { limit: number; maxTokens: number },
): Layout {
  const sizeWith = (tools: readonly ToolDefinition[]): number =>
    meter.preamble({ ...request, tools: toolsInPrompt({ ...request, tools }, ctx.state) })
  const [opening] = splitSystem(request.items)
  const free = limit - meter.items(opening) - sizeWith(request.tools)
  const surplus = surplusTools(request, ctx, meter, free)
  const tools = unload(ctx, request.tools, surplus, 'they left too little of maxTokens for the conversation')
  const preamble = sizeWith(tools)
  const left = maxTokens - preamble
  const crowdsOut = meter.items(opening) > left - leastRoom && meter.items(request.items) > left
  const system = (crowdsOut && clipToFit(opening, left / 2, meter)) || opening
  if (system !== opening) ctx.warn(clippedWarning)
  return { tools, system, fixed: preamble + meter.items(system) }
}

/** A request's items, parted into those that open it and its history. */
export function splitSystem(items: readonly Item[]): [readonly Item[], readonly Item[]] {
  const end = items.findIndex((item) => !isOpening(item))
  if (end === 0) return [[], items]
  return end < 0 ? [items, []] : [items.slice(0, end), items.slice(end)]
}

/**
 * The tools to unload, of those that `toolSearch` has loaded, when `free` tokens are left beside them. Many go at
 * once, because each change to the list costs the prompt cache.
 */
function surplusTools(request: RunnerContext, { state }: StateAccess, meter: Meter, free: number): ToolDefinition[] {
  const room = free + meter.tools(listedTools(request, state))
  if (free >= Math.max(room * (1 - loadedShares.most), 2 * leastRoom)) return []
  const { inLastStep, earlier } = listedByLastUse(request, state)
  let size = 0
  const passes = (most: number) => (tool: ToolDefinition) => (size += meter.tools([tool])) > most
  const most = room - 2 * leastRoom
  // The first stays even if it is too large, so that the turn fails with an error rather than searching for ever.
  const surplus = inLastStep.filter(passes(most)).filter((tool) => tool !== inLastStep[0])
  return surplus.concat(earlier.filter(passes(Math.min(most, room * loadedShares.afterUnloading))))
}
