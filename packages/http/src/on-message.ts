import { dataPart, type DataPart, type Item, type MessageItem } from 'pawl'
import type { Exchange } from './exchanges.ts'
import type { MessageArrival } from './options.ts'
import { isUserMessage, textOf, withWritten, type SentMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

type Written = Required<DataPart>

/** The parts that `onMessage` writes in one request, on their way to its response. */
export interface Writes {
  add(part: Written): void
  /** Gives `listener` those so far, and then each as it comes. */
  listen(listener: (part: Written) => void): void
}

/** Makes the `Writes` of one request. */
export function createWrites(): Writes {
  const early: Written[] = []
  let add = (part: Written): void => void early.push(part)
  return {
    add: (part) => add(part),
    listen(listener) {
      add = listener
      early.splice(0).forEach(listener)
    },
  }
}

/** What a run does with a message between its guards and the store. It throws the `Response` that refuses it. */
export type Admit = (items: Item[]) => Promise<Item[]>

/** Asks `rateLimit` about a message, once in a request, and throws the `Response` that refuses it. */
export async function limitRate(messageId: string, { options, request, countedIds }: Visit): Promise<void> {
  if (countedIds.has(messageId)) return
  countedIds.add(messageId)
  const verdict = await options.rateLimit?.(request)
  if (verdict instanceof Response) throw verdict
}

/** Has a run show a message to `onMessage`. The messages of one request share `thread`, so that only one is the first. */
export function admitting(id: string, visit: Visit, thread = { isEmpty: false }): Admit | undefined {
  if (!visit.options.onMessage) return undefined
  let isAdmitted = false
  return async (items) => {
    const at = items.findLastIndex(isUserMessage)
    // A run that has waited screens its message again.
    if (isAdmitted || at === -1) return items
    const message = items[at] as MessageItem
    const written = await announce({ ...message, id }, { isFirst: thread.isEmpty, isRegenerate: false }, visit)
    isAdmitted = true
    thread.isEmpty = false
    return items.with(at, withWritten(message, written))
  }
}

/** Another answer costs as much as the first, so it may be refused too. Throws the `Response` that does. */
export async function admitRegenerating({ messageId, messages }: Exchange, visit: Visit): Promise<void> {
  const question = messages.findLast(({ role }) => role === 'user') ?? { id: messageId, content: '' }
  await limitRate(question.id, visit)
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
    written.set(`${name} ${id}`, { name, id, data })
    writes.add({ name, id, data })
  }

  const message = { id, content, metadata }
  const verdict = await options.onMessage?.({ request, thread, message, text: textOf(content), ...occasion, write })
  if (verdict instanceof Response) throw verdict
  return [...written.values()]
}
