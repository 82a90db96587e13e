import * as v from 'valibot'
import { TurnAbortedError } from '../define/contracts/errors.ts'
import type { AgentEvent } from '../define/contracts/events.ts'
import { checkOptions, flag } from '../define/contracts/options.ts'
import type { Ending } from '../define/contracts/result.ts'
import { createStopper, stop, untilStopped, type Stopper } from '../define/contracts/stopper.ts'
import type { Entry, Thread } from '../define/contracts/thread.ts'
import { loadState } from '../kernel/log/load.ts'
import { createPoller } from '../kernel/log/poll.ts'
import { threadSchema } from '../kernel/log/store.ts'
import { signalSchema } from '../kernel/run/options.ts'
import { resultOf } from '../kernel/run/result.ts'
import { isFromSender, type LogEntry } from '../kernel/state/entries.ts'
import { heldForMs } from '../kernel/state/inbox.ts'
import { interruptionOf, statusOf } from '../kernel/state/status.ts'
import { storedEventsOf } from '../kernel/state/stored-events.ts'
import { unfinishedTurn } from '../kernel/state/tree.ts'
import type { ThreadState, Turn } from '../kernel/state/types.ts'
import { textOf } from '../kernel/state/views.ts'

/** The options of `watch`. */
export interface WatchOptions {
  /** The `position` of the last event that the caller has. Without it, events begin at the start of the last turn. */
  after?: string | undefined
  /** Goes on when no run holds the thread, through all later turns, and adds `inbox` events. */
  follow?: boolean | undefined
  /** Ends the watch. */
  signal?: AbortSignal | undefined
}

/** With `follow`: an input has been sent or withdrawn. `readThread` gives the inbox. */
type InboxEvent = { type: 'inbox'; turnId: string; path: readonly string[] }

/** A stored event. `turn.start` also has the turn's `input`, and the result on `turn.end` has its text as `output`. */
export type WatchedEvent<Event = AgentEvent> = Event & {
  /** Where the event is in the thread. Pass it as `after`, and do not look inside it. */
  position: string
}

type FollowedEvent = WatchedEvent<AgentEvent | InboxEvent>

/** An entry's index, and an event's index among that entry's. */
type EventPosition = [entry: number, event: number]

/** The index of the `turn.end` that stands for a run which left its turn unfinished. It is past any other. */
const unfinishedEnd = 1e9

/**
 * Gives a thread's stored events, with each step's text as one delta, and follows the thread for as long as a run holds
 * it. It is for a page that has reloaded, or a second tab. It needs no agent and writes nothing.
 */
export function watch(
  thread: Thread,
  options?: WatchOptions & { follow?: false | undefined },
): AsyncGenerator<WatchedEvent, undefined>
/** With `follow`, it goes on until its signal aborts, with a `turn.end` at each pause. */
export function watch(thread: Thread, options: WatchOptions): AsyncGenerator<FollowedEvent, undefined>
export async function* watch(thread: Thread, options: WatchOptions = {}): AsyncGenerator<FollowedEvent, undefined> {
  checkOptions('watch()', threadSchema(), thread)
  const position = v.pipe(v.string(), v.regex(/^\d+\.\d+$/, 'must be the position of an event from watch()'))
  checkOptions(
    'watch()',
    v.strictObject({ after: v.optional(position), follow: flag(), signal: signalSchema() }),
    options,
  )
  const { signal } = options
  const stopper = createStopper()
  const abort = (): void => stop(stopper, new TurnAbortedError('The watch was aborted.'))
  if (signal?.aborted) return
  signal?.addEventListener('abort', abort)
  try {
    const after = options.after?.split('.').map(Number) as EventPosition | undefined
    for await (const event of followThread(thread, after, !!options.follow, stopper)) {
      yield event
      if (signal?.aborted) return
    }
  } catch (error) {
    if (error !== stopper.reason) throw error
  } finally {
    signal?.removeEventListener('abort', abort)
  }
}

async function* followThread(
  thread: Thread,
  after: EventPosition | undefined,
  isEndless: boolean,
  stopper: Stopper,
): AsyncGenerator<FollowedEvent> {
  const unread: FollowedEvent[] = []
  let [afterEntry, afterEvent] = after ?? [0, -1]
  let lastByHolder = 0
  let lastReported = -1
  let state: ThreadState

  function observe(folding: ThreadState, entries: readonly Entry[]): typeof onFolded {
    state = folding
    unread.length = 0
    lastReported = -1
    if (!after) afterEntry = state.length + entries.findLastIndex((entry) => entry?.type === 'turn')
    return onFolded
  }

  function collect(event: AgentEvent | InboxEvent, entryIndex: number, eventIndex: number): void {
    const isNew = entryIndex > afterEntry || (entryIndex === afterEntry && eventIndex > afterEvent)
    if (!isNew) return
    unread.push({ ...event, position: `${entryIndex}.${eventIndex}` })
  }

  /** A run that left its turn unfinished gets a `turn.end` too, once. */
  function collectUnfinished(): void {
    const turn = unfinishedTurn(state)
    if (turn && lastReported < lastByHolder) collect(turnEnd(thread, state, turn), lastByHolder, unfinishedEnd)
    lastReported = lastByHolder
  }

  function onFolded(entry: LogEntry): void {
    const index = state.length - 1
    if (!isFromSender(entry)) lastByHolder = index
    if (index < afterEntry) return
    eventsFor(thread, state, entry).forEach((event, at) => collect(event, index, at))
    if (!isEndless) return
    if (entry.type === 'release') collectUnfinished()
    if (entry.type === 'input' || entry.type === 'withdraw') {
      collect(
        { type: 'inbox', turnId: (entry.type === 'input' && entry.turnId) || (state.lastTurn?.id ?? ''), path: [] },
        index,
        0,
      )
    }
  }

  const isEnough = ({ older }: ThreadState): boolean => (older?.positions[0] ?? 0) <= afterEntry
  state = await untilStopped(stopper, loadState(thread, { isEnough, observe }))
  const poller = createPoller(thread, state, stopper, onFolded)
  while (true) {
    const isHeld = heldForMs(state, Date.now()) > 0
    if (!isHeld) collectUnfinished()
    if (unread.length > 0) poller.hurry()
    yield* unread.splice(0)
    if (!isHeld && !isEndless) return
    await poller.poll()
  }
}

function eventsFor(thread: Thread, state: ThreadState, entry: LogEntry): AgentEvent[] {
  const turn = state.lastTurn
  if (turn && entry.type === 'turn') return [{ type: 'turn.start', input: turn.root.input, turnId: turn.id, path: [] }]
  return turn && entry.type === 'end' ? [turnEnd(thread, state, turn)] : storedEventsOf(state, entry)
}

function turnEnd(thread: Thread, state: ThreadState, turn: Turn): AgentEvent {
  return { type: 'turn.end', result: resultOf(thread, state, turn, endingOf(state, turn)), turnId: turn.id, path: [] }
}

function endingOf(state: ThreadState, turn: Turn): Ending {
  const { status, reason = '' } = statusOf(state, turn, Date.now())
  if (status === 'done') return { status, output: textOf(turn.root) }
  if (status === 'paused') return { status, reason } as Ending
  return { status: 'stopped', reason: reason || (interruptionOf(state, turn)?.code ?? 'interrupted') }
}
