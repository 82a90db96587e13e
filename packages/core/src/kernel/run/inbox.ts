import { DecisionError, InboxFullError, ThreadBusyError, TurnConflictError } from '../../define/contracts/errors.ts'
import { isAmended, type Decision } from '../../define/contracts/input.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import type { Message, SortedInput } from '../../define/contracts/sort-input.ts'
import { createStopper, sleep, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { checkGoingBack } from '../../features/rewind/going-back.ts'
import { foldStored, foldTail, loadStateFor } from '../log/load.ts'
import { createLog, type LogOptions } from '../log/log.ts'
import { appendAt, deletedError, readTail, retryStore, toEntry } from '../log/store.ts'
import { cancellingFacts } from '../state/closing.ts'
import type { Fact, LogEntry, StoredError } from '../state/entries.ts'
import { summarizeAfter } from '../state/fold.ts'
import { heldForMs, isCancelRequested, messageNamed, sentDecision, turnNamed } from '../state/inbox.ts'
import { findRequest, topCallOf, unfinishedTurn } from '../state/tree.ts'
import type { Call, PersonRequest, QueuedInput, ThreadState } from '../state/types.ts'

// All input takes one road. `send` stores it in the inbox, and so does a run that has to wait. A run that need not wait
// makes the same items, and acts on them without storing them.

/** The most messages that may wait in a thread's inbox. */
const maxInboxMessages = 256
const firstBackoffMs = 4
const maxBackoffMs = 250

/** A checked input, with who gives it. A message has its `caller`, and a decision its default `by`. */
export function fromCaller(input: SortedInput, caller: string | undefined): SortedInput {
  if (caller === undefined) return input
  const decisions = input.decisions.map((decision) => ({ ...decision, by: decision.by ?? caller }))
  return { ...input, decisions, ...(input.message && { message: { ...input.message, caller } }) }
}

/** An input as items for the inbox. There are none for a repeat. Throws if it does not fit the thread. */
export function inboxItems(
  state: ThreadState,
  { message, decisions }: SortedInput,
  turnId: string | undefined,
): Fact<'input'>[] {
  const item = (fields: Partial<Fact<'input'>>): Fact<'input'> => ({
    type: 'input',
    id: crypto.randomUUID(),
    turnId,
    ...fields,
  })
  if (!message) return newDecisions(state, decisions).map((decision) => item({ decision }))
  const earlier = messageNamed(state, turnId ?? '')
  if (earlier && !isRepeat(message, earlier)) {
    throw new TurnConflictError(`The turn "${turnId}" began with another input. Give a new message a new turnId.`)
  }
  if (earlier) return []
  checkGoingBack(state, message)
  return [item({ message })]
}

function isRepeat(message: Message, earlier: Message): boolean {
  if (earlier.caller !== undefined && earlier.caller !== message.caller) return false
  const essence = ({ items, rewind, regenerate, recorded }: Message): string =>
    canonicalJson([items, rewind, regenerate, recorded])
  return !!(earlier.transformed ?? message.transformed) || essence(earlier) === essence(message)
}

/** Tells new decisions from repeats. Throws a `DecisionError` for one that fits no open request. */
function newDecisions(state: ThreadState, decisions: readonly Decision[]): Decision[] {
  const fresh = new Map<string, Decision>()
  for (const decision of decisions) {
    const found = findRequest(state, decision.id)
    if (!found) {
      throw new DecisionError(
        'The thread has no request with that id. Pass the thread that paused, and an id from its "pending".',
      )
    }
    const { call, request } = found
    const earlier = request.decision ?? sentDecision(state, request.id) ?? fresh.get(request.id)
    const problem = earlier ? contradiction(earlier, decision) : mismatch(state, call, request, decision)
    if (problem) throw new DecisionError(`The request for "${call.item.name}" ${problem}.`)
    if (!earlier) fresh.set(request.id, decision)
  }
  return [...fresh.values()]
}

function contradiction(earlier: Decision, decision: Decision): string | undefined {
  const essence = (each: Decision): string =>
    canonicalJson([each.type, each.type === 'answer' && each.output, isAmended(each) && [each.amendedInput]])
  return essence(earlier) === essence(decision) ? undefined : `was already decided otherwise (${earlier.type})`
}

function mismatch(state: ThreadState, call: Call, { kind }: PersonRequest, decision: Decision): string | undefined {
  if (call.result) return `is closed (${call.result.code}), and nothing was run for it`
  if (isCancelRequested(state) && !topCallOf(state, call).background) return 'is closed, as its turn has been cancelled'
  if (isAmended(decision) && call.innerKey !== undefined)
    return "is a durable tool's, and cannot be amended. Approve or deny it as it is"
  const fitting = kind === 'approval' ? 'approve' : 'answer'
  const { type } = decision
  return type === fitting || type === 'deny' ? undefined : `takes ${fitting}() or deny(), not ${type}()`
}

/** The items to store for an input. A message keeps its place for a `waiter`, and with `steers` asks to join the running turn. */
export function itemsToStore(
  state: ThreadState,
  input: SortedInput,
  { turnId, waiter, steers }: Pick<Fact<'input'>, 'turnId' | 'waiter'> & { steers: boolean },
): Fact<'input'>[] {
  const items = inboxItems(state, input, turnId)
  const [item] = items
  if (!item?.message) return items.map((each) => ({ ...each, waiter }))
  if (state.inbox.filter(({ message }) => message).length >= maxInboxMessages) {
    throw new InboxFullError(
      `${maxInboxMessages} messages are waiting in the thread, which is the limit. Run them with resume(), then send this again.`,
    )
  }
  const { rewind, regenerate, recorded } = item.message
  const mayJoin = steers && rewind === undefined && !regenerate && !recorded && heldForMs(state, Date.now()) > 0
  return [{ ...item, waiter, steers: mayJoin ? state.lease?.writer : undefined }]
}

/** What `send` stores for the input that a waiting run has left before it, so that this run cannot take it back. */
export function repeatsToStore(
  { inbox }: ThreadState,
  { message, decisions }: SortedInput,
  turnId: string | undefined,
): Fact<'input'>[] {
  const isRepeated = (queued: QueuedInput): boolean =>
    message ? !!queued.message && queued.turnId === turnId : decisions.some(({ id }) => id === queued.decision?.id)
  return inbox.filter((queued) => queued.mayBeWithdrawn && isRepeated(queued)).map(({ id }) => ({ type: 'input', id }))
}

/**
 * Appends entries that need no lease, and folds them into `state`. If others write first, it reads what they wrote,
 * asks `plan` again and tries once more, for as long as it takes. `onFolded` sees each entry.
 */
export async function appendAsSender(
  thread: Thread,
  state: ThreadState,
  plan: () => Fact[],
  { stopper, outageMs, onFolded }: { stopper?: Stopper; outageMs?: number; onFolded?: (entry: LogEntry) => void } = {},
): Promise<void> {
  const writer = crypto.randomUUID()
  for (let refusals = 0; ; refusals++) {
    const entries = plan().map((fact) => toEntry(thread, fact, writer))
    if (entries.length === 0) return
    const append = (): Promise<boolean> => appendAt(thread, state, entries, () => summarizeAfter(state, entries))
    if (await retryStore('written', append, stopper, outageMs)) return foldStored(state, entries, onFolded)

    // The holder of the lease tries again at once and senders wait a random time, so the running turn is not starved.
    await sleep(Math.random() * Math.min(firstBackoffMs * 2 ** refusals, maxBackoffMs), stopper)
    const tail = await retryStore('read', () => readTail(thread, state), stopper, outageMs)
    if (tail.length === 0) throw deletedError()
    await foldTail(thread, state, tail, onFolded)
    // An earlier try, whose reply was lost, may be what came first.
    if (tail.some((entry) => entry.writer === writer)) return
  }
}

/** Takes the inputs that match out of the inbox. */
export function withdrawInputs(
  thread: Thread,
  state: ThreadState,
  matches: (input: QueuedInput) => boolean,
): Promise<void> {
  return appendAsSender(thread, state, () => state.inbox.filter(matches).map(({ id }) => ({ type: 'withdraw', id })))
}

/**
 * Ends the unfinished turn, or the one that `turnId` names, if no run holds it. Otherwise it leaves the cancel in the
 * inbox for the holder. Gives the thread's state afterwards.
 */
export async function cancelTurn(thread: Thread, turnId: string | undefined): Promise<ThreadState> {
  const state = await loadStateFor(thread, { decisions: [] }, turnId)
  const turn = unfinishedTurn(state)
  if (!turn || (turnId !== undefined && turnNamed(state, turnId) !== turn)) return state
  const isHeld = (): boolean => heldForMs(state, Date.now()) > 0
  const item: Fact = { type: 'input', id: crypto.randomUUID(), turnId: turn.id, cancel: true }
  const wasHeld = isHeld()
  if (wasHeld)
    await appendAsSender(thread, state, () => (isHeld() && !turn.end && !isCancelRequested(state) ? [item] : []))
  const isDone = wasHeld ? isHeld() : await writeAtOnce(thread, state, cancellingFacts(turn))
  // From here on it is this turn or none, so that a race cannot end the next.
  return isDone ? state : cancelTurn(thread, turn.id)
}

/** Long enough for one append. */
const briefLeaseMs = 30_000

/** Takes the lease, stores facts that need no agent and lets go, in one append. Gives `false` if another writer came first. */
export async function writeAtOnce(
  thread: Thread,
  state: ThreadState,
  facts: Fact[],
  { error, ...ofRun }: { error?: StoredError } & Partial<Pick<LogOptions, 'hasWaited' | 'hardStop'>> = {},
): Promise<boolean> {
  const log = createLog({
    thread,
    state,
    leaseMs: briefLeaseMs,
    turnId: facts.find((fact) => fact.type === 'turn')?.turnId,
    hardStop: createStopper(),
    runStopper: createStopper(),
    ...ofRun,
  })
  for (const fact of facts) log.note(fact)
  return log.close([{ type: 'release', error }]).catch((cause: unknown) => {
    if (!(cause instanceof ThreadBusyError)) throw cause
    return false
  })
}
