import { dataPart, type AgentEvent, type DataPart, type Item, type MessageItem } from 'pawl'
import type { Exchange } from './exchanges.ts'
import type { MessageArrival } from './options.ts'
import { indexOfSent, textOf, withWritten, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

type Written = Required<DataPart>

/** The parts that `onMessage` writes in one request, on their way to its response. */
export interface Writes {
  add(part: Written): void
  /** Gives `listener` each as it comes, after those so far that are not among the `stored` events, which the page has. */
  listen(listener: (part: Written) => void, stored: AgentEvent[]): void
}

/** Makes the `Writes` of one request. */
export function createWrites(): Writes {
  const early = new Map<string, Written>()
  let add = (part: Written): void => void early.set(keyOf(part), part)
  return {
    add: (part) => add(part),
    listen(listener, stored) {
      add = listener
      const isStored = (part: Written): boolean =>
        stored.some(
          (event) =>
            event.type === 'data' &&
            keyOf(event) === keyOf(part) &&
            JSON.stringify(event.data) === JSON.stringify(part.data),
        )
      for (const part of early.values()) if (!isStored(part)) listener(part)
    },
  }
}

function keyOf({ name, id }: Written): string {
  return `${name} ${id}`
}

/** What a run does with a message between its guards and the store. It throws the `Response` that refuses it. */
export type Admit = (items: Item[]) => Promise<Item[]>

/** Has a run show a message to `onMessage`. The messages of one request share `thread`, so that only one is the first. */
export function admitting(sent: SentMessage, visit: Visit, thread = { isEmpty: false }): Admit | undefined {
  if (!visit.options.onMessage) return undefined
  let isAdmitted = false
  return async (items) => {
    const at = indexOfSent(sent, items)
    // A run that has waited screens its message again.
    if (isAdmitted || at === -1) return items
    const message = items[at] as MessageItem
    const written = await announce({ ...message, id: sent.id }, { isFirst: thread.isEmpty, isRegenerate: false }, visit)
    isAdmitted = true
    thread.isEmpty = false
    return items.with(at, withWritten(message, written))
  }
}

/** Another answer costs as much as the first, so it may be refused too. Throws the `Response` that does. */
export async function admitRegenerating({ messageId, messages }: Exchange, visit: Visit): Promise<void> {
  const question = messages.findLast(({ role }) => role === 'user') ?? { id: messageId, content: '' }
  await announce(question, { isFirst: false, isRegenerate: true }, visit)
}

/** Calls `onMessage`, and gives the parts that it has written by the time that it returns. */
async function announce(
  { id, content, metadata }: SentMessage,
  occasion: Pick<MessageArrival, 'isFirst' | 'isRegenerate'>,
  { options, request, thread, writes }: Visit,
): Promise<Written[]> {
  const written = new Map<string, Written>()

  function write(given: DataPart): void {
    const { name, id = crypto.randomUUID(), data } = dataPart(given)
    const part = { name, id, data }
    written.set(keyOf(part), part)
    writes.add(part)
  }

  const message = { id, content, metadata }
  const verdict = await options.onMessage?.({ request, thread, message, text: textOf(content), ...occasion, write })
  if (verdict instanceof Response) throw verdict
  return [...written.values()]
}
