import type { Item, RunnerContext } from 'pawl'

// The core and `compaction()` put these on a request. They are registered symbols so that neither has to export them.
const storedHistoryKey = Symbol.for('pawl.storedHistory')
const compactedKey = Symbol.for('pawl.compaction')
const summaryRequestKey = Symbol.for('pawl.summaryRequest')
// `memory()` puts this on the message that shows its notes.
const openingKey = Symbol.for('pawl.opening')

type MarkedRequest = RunnerContext & {
  [storedHistoryKey]?: () => Promise<{ items: Item[]; earlier: number }>
  [compactedKey]?: number
}

/** What a model call is answering, in the form in which a thread stores it. */
export interface Conversation {
  /** The root agent's conversation, or a sub-agent's since it was called. */
  items: readonly Item[]
  /** Whether a sub-agent began with a kept or inherited history. The calls that made that history have compared it. */
  hasEarlier: boolean
}

function isCutShort(item: Item): boolean {
  return item.type === 'message' && !!item.cutShort
}

/** Whether `compaction()` is asking for a summary, which no thread holds as a response. */
export function isSummaryRequest(request: RunnerContext): boolean {
  return summaryRequestKey in request
}

/** A request's conversation, with what was summarised, shortened or annotated for the model put back as it is stored. */
export async function conversationOf(request: MarkedRequest): Promise<Conversation> {
  const stored = await request[storedHistoryKey]?.()
  if (!stored) return { items: request.items, hasEarlier: false }
  const hasEarlier = stored.earlier > 0
  const own = stored.items.slice(stored.earlier)
  if (compactedKey in request) return { items: own, hasEarlier }

  const results = new Map(own.flatMap((item) => (item.type === 'tool_result' ? [[item.toolCallId, item]] : [])))
  const start = hasEarlier ? Math.max(request.items.indexOf(own[0]!), 0) : 0
  const stoppedAnswers = own.filter(isCutShort).values()
  function asStored(item: Item): Item {
    if (isCutShort(item)) return stoppedAnswers.next().value ?? item
    return (item.type === 'tool_result' && results.get(item.toolCallId)) || item
  }
  const sent = request.items.slice(start).filter((item) => !(openingKey in item))
  return { items: sent.map(asStored), hasEarlier }
}
