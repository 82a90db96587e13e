import type { ToolResultItem } from '../model/items.ts'
import type { TurnResult } from '../model/result.ts'
import type { Tool } from '../tools/types.ts'

/** One tool's results in a turn, failed ones included. Where `ok` is true, `output` has the tool's type. */
export function resultsOf<Output>(
  result: Pick<TurnResult, 'toolResults'>,
  tool: Tool<any, Output>,
): ToolResultItem<Output>[] {
  return result.toolResults.filter(({ toolName }) => toolName === tool.function.name) as ToolResultItem<Output>[]
}
