import { dataPart, type DataPart, type MessageItem } from 'pawl'
import type { Exchange } from './exchanges.ts'
import { toItem, type SentMessage } from './user-message.ts'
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

/** Shows a message to `onMessage`. Gives the item to store for it, or the `Response` that refuses it. */
export async function admitMessage(
  sent: SentMessage,
  isFirst: boolean,
  visit: Visit,
  isRegenerate: boolean = false,
): Promise<MessageItem | Response> {
  const { options, request, thread, writes } = visit
  const written = new Map<string, Written>()

  function write(given: unknown): void {
    const { name, id = crypto.randomUUID(), data } = dataPart(given)
    written.set(`${name} ${id}`, { name, id, data })
    writes.add({ name, id, data })
  }

  const { id, content, metadata } = sent
  const verdict = await options.onMessage?.({
    request,
    thread,
    message: { id, content, metadata },
    isFirst,
    isRegenerate,
    write,
  })
  return verdict instanceof Response ? verdict : toItem(sent, [...written.values()])
}

/** Another answer costs as much as the first, so `onMessage` may refuse it too. Throws the `Response` that does. */
export async function admitRegenerating({ messageId, messages }: Exchange, visit: Visit): Promise<void> {
  const question = messages.findLast(({ role }) => role === 'user') ?? { id: messageId, content: '' }
  const verdict = await admitMessage(question, false, visit, true)
  if (verdict instanceof Response) throw verdict
}
