import { InboxFullError, StorageError } from '../../define/contracts/errors.ts'
import type { SortedInput } from '../../define/contracts/sort-input.ts'
import { sleep, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import type { Fact, LogEntry } from '../log/entries.ts'
import { appendTo } from '../log/outbox.ts'
import { retryStore } from '../log/retry.ts'
import { checkSize } from '../log/size.ts'
import { stamp } from '../log/versions.ts'
import { heldForMs, isCancelRequested, messageNamed, turnNamed } from '../state/inbox.ts'
import { foldStored, foldTail } from '../state/load.ts'
import { summarizeAfter } from '../state/summary.ts'
import { unfinishedTurn } from '../state/tree.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { sortDecisions } from './decisions.ts'
import { checkGoingBack } from './new-turn.ts'
import { checkRepeat } from './opening.ts'
import type { RunOptions } from './options.ts'

/** The most messages that may wait in a thread's inbox. */
export const maxInboxMessages = 256

const firstBackoffMs = 4
const maxBackoffMs = 250

/** What a waiting run adds to its message. */
export type Reservation = Pick<Fact<'input'>, 'waiter' | 'steers'>

/** The facts that leave an input in the inbox. There are none for a repeat, or for a cancel with nothing to end. */
export function inputFacts(
  state: ThreadState,
  input: SortedInput,
  turnId: string | undefined,
  reservation?: Reservation,
): Fact<'input'>[] {
  const common = { type: 'input' as const, ...(turnId !== undefined && { turnId }) }
  const { message, decisions, cancel } = input
  if (cancel) {
    const turn = turnToCancel(state, turnId)
    return turn && !isCancelRequested(state) ? [{ ...common, id: crypto.randomUUID(), turnId: turn.id, cancel }] : []
  }
  if (!message || turnId === undefined) {
    return sortDecisions(state, decisions).unstored.map((decision) => ({
      ...common,
      id: crypto.randomUUID(),
      decision,
    }))
  }
  checkRepeat(state, message, turnId)
  if (messageNamed(state, turnId)) return []
  checkGoingBack(state, message)
  if (state.inbox.filter((sent) => sent.message).length >= maxInboxMessages) {
    throw new InboxFullError(
      `${maxInboxMessages} messages are waiting in the thread, which is the limit. Run them with resume(), then send this again.`,
    )
  }
  return [{ ...common, id: crypto.randomUUID(), message, ...reservation }]
}

/** Names the run whose turn a message may join, if its sender asks for that. A message that goes back joins none. */
export function steering(
  state: ThreadState,
  { message }: SortedInput,
  whileBusy: RunOptions['whileBusy'],
): Reservation {
  const canSteer = whileBusy === 'steer' && message?.rewind === undefined && !message?.regenerate
  return canSteer && heldForMs(state, Date.now()) > 0 ? { steers: state.lease?.writer } : {}
}

/** The turn that a cancel with this `turnId` would end. */
export function turnToCancel(state: ThreadState, turnId: string | undefined): Turn | undefined {
  const turn = unfinishedTurn(state)
  return turnId === undefined || turnNamed(state, turnId) === turn ? turn : undefined
}

/**
 * Appends entries that need no lease, and folds them into `state`. If others write first, it reads what they wrote,
 * asks `plan` again and tries once more, for as long as it takes. `onFolded` sees each entry.
 */
export async function appendAsSender(
  thread: Thread,
  state: ThreadState,
  plan: () => Fact[],
  { stopper, onFolded }: { stopper?: Stopper; onFolded?: (entry: LogEntry) => void } = {},
): Promise<void> {
  const writer = crypto.randomUUID()
  for (let refusals = 0; ; refusals++) {
    const entries = plan().map((fact) => stamp(fact, writer))
    if (entries.length === 0) return
    for (const entry of entries) checkSize(entry, thread.maxEntryBytes)
    const append = (): Promise<boolean> => appendTo(thread, state.length, entries, () => summarizeAfter(state, entries))
    if (await retryStore('written', append)) return foldStored(state, entries, onFolded)

    // The holder of the lease tries again at once and senders wait a random time, so the running turn is not starved.
    await sleep(Math.random() * Math.min(firstBackoffMs * 2 ** refusals, maxBackoffMs), stopper)
    const tail = await retryStore('read', () => thread.read(state.length))
    if (tail.length === 0) throw new StorageError('The thread was cut short or deleted while an input was being sent.')
    await foldTail(thread, state, tail, onFolded)
    // An earlier try, whose reply was lost, may be what came first.
    if (tail.some((entry) => entry.writer === writer)) return
  }
}

/** Takes the inputs with these ids out of the inbox, as far as they are still there. */
export function withdrawInputs(thread: Thread, state: ThreadState, ids: ReadonlySet<string>): Promise<void> {
  return appendAsSender(thread, state, () =>
    state.inbox.flatMap(({ id }) => (ids.has(id) ? { type: 'withdraw' as const, id } : [])),
  )
}
