import type { ToolResultItem } from '../define/contracts/items.ts'
import type { TurnResult } from '../define/contracts/result.ts'
import { toTool } from '../define/tools/define.ts'
import type { Tool, ToolLike } from '../define/tools/types.ts'

/** One tool's results in a turn, failed ones included. Where `ok` is true, `output` has the tool's type. */
export function resultsOf<Output>(
  result: Pick<TurnResult, 'toolResults'>,
  tool: Tool<any, Output> | ToolLike,
): ToolResultItem<Output>[] {
  return result.toolResults.filter(
    ({ toolName }) => toolName === toTool(tool).function.name,
  ) as ToolResultItem<Output>[]
}
