import type { ToolCallItem } from 'pawl'

/** Tells which call a result answers, although stored ids may be missing or repeated. */
export interface Calls {
  /** Says that the calls which follow come from another response of the model. */
  endResponse(): void
  /** A call with an id of its own. */
  add(storedId: string, name: string, written: string): ToolCallItem
  /** The first unanswered call with this id in the latest response that has the id. With no id, the tool's name may tell. */
  take(storedId: string, name?: string): ToolCallItem | undefined
}

/** The calls of a conversation that has none yet. */
export function trackCalls(): Calls {
  const byId = new Map<string, { response: Set<ToolCallItem>; calls: ToolCallItem[] }>()
  let unanswered = new Set<ToolCallItem>()
  let isOver = false
  let count = 0
  return {
    endResponse: () => void (isOver = true),
    add(storedId, name, written) {
      if (isOver) unanswered = new Set()
      isOver = false
      const earlier = byId.get(storedId)
      const id = storedId && !earlier ? storedId : `${storedId || 'call'}_${count}`
      const call: ToolCallItem = { type: 'tool_call', id, name, arguments: written }
      count++
      if (earlier?.response === unanswered) earlier.calls.push(call)
      else byId.set(storedId, { response: unanswered, calls: [call] })
      unanswered.add(call)
      return call
    },
    take(storedId, name) {
      isOver = true
      if (!storedId && name) return [...unanswered].find((call) => call.name === name && unanswered.delete(call))
      const found = byId.get(storedId)
      return found?.calls.find((call) => found.response.delete(call))
    },
  }
}
