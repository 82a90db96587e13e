import { wholeHistory } from '../call/tool-context.ts'
import type { Item } from '../../define/contracts/items.ts'
import type { Scope } from '../scope/scope.ts'

/**
 * Where a request keeps the way to its `StoredHistory`. `replayRunner` needs it, because a thread holds what was stored,
 * and a model is shown that with notes and summaries. A symbol survives `{ ...request }`, and stays out of JSON.
 */
export const storedHistoryKey: unique symbol = /* @__PURE__ */ Symbol.for('pawl.storedHistory')

/** An agent's conversation as the thread holds it. */
export interface StoredHistory {
  items: Item[]
  /** How many of them a sub-agent had kept or inherited before its call began. It is 0 for the root agent. */
  earlier: number
}

/** The stored history of the agent that is about to call its model. */
export async function storedHistory(scope: Scope): Promise<StoredHistory> {
  const { path, start } = scope.frame
  return { items: await wholeHistory(scope), earlier: path.length === 0 ? 0 : start }
}
