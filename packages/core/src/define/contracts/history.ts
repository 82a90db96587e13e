import { failure, resultItem, type Item, type ToolCallItem, type ToolResultItem } from './items.ts'

/** `wanted` as a call's id or, if it is empty or taken, a variant with a number from `suffix` on. */
export function freeCallId(wanted: string, isTaken: (id: string) => boolean, suffix: number): string {
  let id = wanted
  while (!id || isTaken(id)) id = `${wanted || 'call'}_${suffix++}`
  return id
}

/** Finds each call's result, and the results that have no call before them. */
export function matchResults(items: readonly Item[]): {
  results: Map<number, ToolResultItem>
  stray: ToolResultItem[]
} {
  const results = new Map<number, ToolResultItem>()
  const stray: ToolResultItem[] = []
  const unanswered = new Map<string, { response: number; positions: number[] }>()
  let response = 0
  items.forEach((item, position) => {
    if (endsResponse(item)) response++
    if (item.type === 'tool_call') {
      // Providers reuse ids, so a result belongs to the latest response that has its id.
      if (unanswered.get(item.id)?.response !== response) unanswered.set(item.id, { response, positions: [] })
      unanswered.get(item.id)?.positions.push(position)
    } else if (item.type === 'tool_result') {
      const call = unanswered.get(item.toolCallId)?.positions.shift()
      if (call === undefined) stray.push(item)
      else results.set(call, item)
    }
  })
  return { results, stray }
}

/**
 * Makes history from outside the log fit to send: ids are unique, a response's calls are followed by one result each
 * in call order, and stray results are left out. Items that need no change keep their identity.
 */
export function wellFormed(items: readonly Item[], takenIds: Set<string> = new Set()): Item[] {
  const { results } = matchResults(items)
  const history: Item[] = []
  const due: ToolResultItem[] = []
  items.forEach((item, position) => {
    if (endsResponse(item)) for (const result of due.splice(0)) history.push(result)
    if (item.type === 'tool_call') {
      const id = freeCallId(item.id, (each) => takenIds.has(each), takenIds.size)
      takenIds.add(id)
      const result = results.get(position) ?? neverRun(item)
      history.push(id === item.id ? item : { ...item, id })
      due.push(id === item.id && result.toolName ? result : { ...result, toolCallId: id, toolName: item.name })
    } else if (item.type !== 'tool_result') history.push(item)
  })
  return history.concat(due)
}

function endsResponse(item: Item): boolean {
  return item.type === 'tool_result' || (item.type === 'message' && item.role !== 'assistant')
}

function neverRun(call: ToolCallItem): ToolResultItem {
  return resultItem(call, failure('cancelled', 'The history holds no result for this call.'))
}
