import type { SortedInput } from '../../define/contracts/sort-input.ts'
import type { Entry, Thread } from '../../define/contracts/thread.ts'
import { mayBeOlderTurn, restoreCheckpoint } from '../../features/checkpoints/checkpoint.ts'
import { recoverWords } from '../../features/live/words.ts'
import { emptyState } from '../state/create.ts'
import { useEntry, type LogEntry } from '../state/entries.ts'
import { fold } from '../state/fold.ts'
import { messageNamed, turnNamed } from '../state/inbox.ts'
import { findRequest } from '../state/tree.ts'
import type { ThreadState } from '../state/types.ts'
import { readEntries } from './store.ts'

/** How much of a thread is needed, and who wants to see its entries go by. */
export interface LoadOptions {
  /** Whether a state that was read from a checkpoint has all that is needed. By default any has. */
  isEnough?(state: ThreadState): boolean
  /** Called for each try, with the entries that are about to be folded. What it returns sees each after its fold. */
  observe?(state: ThreadState, entries: readonly Entry[]): ((entry: LogEntry) => void) | undefined
}

/** Reads, checks and folds a thread: from its last checkpoint if that will do, and otherwise from further back. */
export async function loadState(thread: Thread, options: LoadOptions = {}): Promise<ThreadState> {
  const { isEnough = () => true } = options
  const entries = await readEntries(thread, 0, { fromCheckpoint: true })
  // A store that does not know the option gives everything.
  const isWhole = entries[0]?.type !== 'checkpoint'
  const start = entries.findLastIndex(
    (entry, at) => entry?.type === 'checkpoint' && (!isWhole || entry.position === at),
  )
  const recent = start < 0 ? undefined : foldFromCheckpoint(entries.slice(start), options)
  if (recent && isEnough(recent)) return recoverWords(thread, recent)
  if (isWhole) return recoverWords(thread, foldAll(entries, options))

  for (const from of placesFurtherBack(entries.slice(start))) {
    const more = await readEntries(thread, from)
    const first = more.findIndex((entry, at) => entry?.type === 'checkpoint' && entry.position === from + at)
    const earlier = first < 0 ? undefined : foldFromCheckpoint(more.slice(first), options)
    if (earlier && isEnough(earlier)) return recoverWords(thread, earlier)
  }
  return loadWholeState(thread, options)
}

/**
 * Where to read from when the last checkpoint will not do: the one before it, and then four times as far from the end
 * each time. It stops at the middle of the log, so that all these reads together cost less than one of the whole.
 */
function* placesFurtherBack(tail: readonly Entry[]): Generator<number> {
  const [last, previous] = (tail[0] && restoreCheckpoint(tail[0])?.older?.positions) ?? []
  if (last === undefined || previous === undefined) return
  const end = last + tail.length
  yield previous
  for (let distance = 4 * (end - previous); distance < end / 2; distance *= 4) yield end - distance
}

/** Reads as much of a thread as an input needs. An old turn id or decision is looked up before the checkpoint. */
export function loadStateFor(
  thread: Thread,
  { message, decisions }: SortedInput,
  turnId: string | undefined,
): Promise<ThreadState> {
  function isEnough(state: ThreadState): boolean {
    if (turnId !== undefined && !messageNamed(state, turnId) && mayBeOlderTurn(state, turnId)) return false
    const messages = [message, ...state.inbox.map((sent) => sent.message)]
    return (
      messages.every((each) => canRewindTo(state, each?.rewind)) && decisions.every(({ id }) => hasRequest(state, id))
    )
  }
  return loadState(thread, { isEnough })
}

function hasRequest(state: ThreadState, id: string): boolean {
  const { request } = findRequest(state, id) ?? {}
  return !!request && (request.decidedIn === undefined || state.turns.has(request.decidedIn))
}

/** Reads, checks and folds all of a thread, whatever checkpoints it has. */
export async function loadWholeState(thread: Thread, options: LoadOptions = {}): Promise<ThreadState> {
  return recoverWords(thread, foldAll(await readEntries(thread), options))
}

/** Folds what others have written since `state` was read. If that reaches back past its checkpoint, it reads the rest. */
export async function foldTail(
  thread: Thread,
  state: ThreadState,
  tail: readonly Entry[],
  onFolded?: (entry: LogEntry) => void,
): Promise<void> {
  // A `rewind()` may have begun its turn, or be waiting in the inbox for the reader of this state to begin it.
  const reachesBack = (entry: Entry): boolean => !canRewindTo(state, entry?.rewind ?? Object(entry?.message).rewind)
  if (state.older && tail.some(reachesBack)) {
    Object.assign(state, { older: undefined }, foldAll((await readEntries(thread)).slice(0, state.length), {}))
  }
  foldStored(state, tail, onFolded)
}

/** Whether `state` has all that going back to a turn would change. */
function canRewindTo(state: ThreadState, turnId: unknown): boolean {
  const turn = typeof turnId === 'string' ? turnNamed(state, turnId) : undefined
  return turnId === undefined || !state.older || (!!turn && !turn.isOlder)
}

/** Checks and folds the entries that follow those which `state` has. `onFolded` sees each, with the state just after it. */
export function foldStored(state: ThreadState, entries: readonly Entry[], onFolded?: (entry: LogEntry) => void): void {
  const use = (entry: LogEntry): void => {
    fold(state, entry)
    onFolded?.(entry)
  }
  for (const stored of entries) {
    if (stored?.type === 'checkpoint') passCheckpoint(state, stored)
    else useEntry(stored, state.length, use)
  }
}

/** A checkpoint adds nothing to the entries before it, so it is not even checked, and does no harm if it is damaged. */
function passCheckpoint(state: ThreadState, { writer }: Entry): void {
  state.lastWriter = typeof writer === 'string' ? writer : undefined
  state.hasPassedCheckpoint = true
  state.length++
}

function foldAll(entries: readonly Entry[], { observe }: LoadOptions): ThreadState {
  const state = emptyState()
  foldStored(state, entries, observe?.(state, entries))
  return state
}

function foldFromCheckpoint(
  [checkpoint, ...entries]: readonly Entry[],
  { observe }: LoadOptions,
): ThreadState | undefined {
  const state = checkpoint && restoreCheckpoint(checkpoint)
  try {
    if (state) foldStored(state, entries, observe?.(state, entries))
    return state?.lastTurn && state
  } catch {
    // An entry may refer to what lies before the checkpoint. If it is damaged, folding the whole log says so.
    return undefined
  }
}
