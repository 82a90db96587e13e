import * as v from 'valibot'
import { TurnAbortedError } from '../define/contracts/errors.ts'
import type { AgentEvent } from '../define/contracts/events.ts'
import type { StepWords, Words } from '../define/contracts/live.ts'
import { checkOptions, flag } from '../define/contracts/options.ts'
import type { Ending } from '../define/contracts/result.ts'
import { createStopper, sleep, stop, untilStopped, type Stopper } from '../define/contracts/stopper.ts'
import type { Entry, Thread } from '../define/contracts/thread.ts'
import { subscribe, wordsHere, type Subscription } from '../features/live/subscribe.ts'
import { isBeingWritten, restOfStep, showWords, type ShownWords } from '../features/live/words.ts'
import { loadState } from '../kernel/log/load.ts'
import { asSubscriber, poll } from '../kernel/log/poll.ts'
import { threadSchema } from '../kernel/log/store.ts'
import { signalSchema } from '../kernel/run/options.ts'
import { resultOf } from '../kernel/run/result.ts'
import { isFromSender, type LogEntry } from '../kernel/state/entries.ts'
import { storedEventsOf } from '../kernel/state/events.ts'
import { heldForMs } from '../kernel/state/inbox.ts'
import { interruptionOf, statusOf } from '../kernel/state/status.ts'
import { textOf, unfinishedTurn } from '../kernel/state/tree.ts'
import type { ThreadState, Turn } from '../kernel/state/types.ts'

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

/** An event of a watch. `turn.start` also has the turn's `input`, and the result on `turn.end` has its text as `output`. */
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
 * Gives a thread's stored events and then the words so far, and follows the thread for as long as a run holds it.
 * It is for a page that has reloaded, or a second tab. It needs no agent and writes nothing.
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
  const seen: { state?: ThreadState } = {}
  if (signal?.aborted) return
  const subscription = subscribe(
    thread,
    asSubscriber(options.follow ? 'follow' : 'watch', () => seen.state),
  )
  function end(): void {
    stop(stopper, new TurnAbortedError('The watch was aborted.'))
    subscription.close()
    signal?.removeEventListener('abort', end)
  }
  signal?.addEventListener('abort', end)
  try {
    for await (const event of followThread(thread, options, { subscription, stopper, seen })) {
      yield event
      if (signal?.aborted) return
    }
  } catch (error) {
    if (error !== stopper.reason) throw error
  } finally {
    end()
  }
}

async function* followThread(
  thread: Thread,
  { after, follow: isEndless }: WatchOptions,
  { subscription, stopper, seen }: { subscription: Subscription; stopper: Stopper; seen: { state?: ThreadState } },
): AsyncGenerator<FollowedEvent> {
  const unread: FollowedEvent[] = []
  const shown: ShownWords = new Map()
  let [afterEntry, afterEvent] = (after?.split('.').map(Number) ?? [0, -1]) as EventPosition
  let position = after ?? ''
  /** The run whose words are shown. */
  let writer: string | undefined
  let kept: Words | undefined
  let lastByHolder = 0
  let lastReported = -1
  let state: ThreadState

  function observe(folding: ThreadState, entries: readonly Entry[]): typeof onFolded {
    seen.state = state = folding
    unread.length = 0
    lastReported = -1
    if (!after) afterEntry = state.length + entries.findLastIndex((entry) => entry?.type === 'turn')
    return onFolded
  }

  function collect(event: AgentEvent | InboxEvent, entryIndex: number, eventIndex: number): void {
    const isNew = entryIndex > afterEntry || (entryIndex === afterEntry && eventIndex > afterEvent)
    if (isNew) unread.push({ ...event, position: (position = `${entryIndex}.${eventIndex}`) })
  }

  /** Words do not move the position, so whoever rejoins in mid-step is given that step from its start. */
  function collectWords(step: StepWords): void {
    for (const event of showWords(shown, step)) unread.push({ ...event, position })
  }

  function collectEntry(entry: LogEntry, index: number): void {
    const events = eventsFor(thread, state, entry)
    const rest = entry.type === 'step' ? restOfStep(shown, events) : undefined
    const lastWords = rest ? events.findLastIndex((event) => 'delta' in event) : -1
    for (const [at, event] of (rest ?? events).entries()) {
      if (event && at <= lastWords) unread.push({ ...event, position })
      else if (event) collect(event, index, at)
    }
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
    const root = shown.get('')
    if (root && 'partialText' in entry && entry.partialText) collectWords({ ...root, text: entry.partialText })
    if (entry.type === 'end' || state.lease?.writer !== writer) shown.clear()
    writer = state.lease?.writer
    collectEntry(entry, index)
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
  while (true) {
    const heldMs = heldForMs(state, Date.now())
    writer = state.lease?.writer
    const words = heldMs > 0 ? (wordsHere(thread.id, writer) ?? kept) : undefined
    const steps = words && words.writer === writer ? words.steps.filter((step) => isBeingWritten(state, step)) : []
    steps.forEach(collectWords)
    if (heldMs === 0) collectUnfinished()
    yield* unread.splice(0)
    if (heldMs === 0 && !isEndless) return
    // Each look at the words takes time in their length, so long ones get fewer looks.
    const length = steps.reduce((sum, { text, reasoning }) => sum + text.length + reasoning.length, 0)
    if (length > 20_000) await sleep(Math.min(length / 2000, 400), stopper)
    const limitMs = heldMs > 0 ? heldForMs(state, Date.now()) : Infinity
    kept = (await poll({ thread, state, subscription, stopper, onFolded }, limitMs)) ?? kept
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
