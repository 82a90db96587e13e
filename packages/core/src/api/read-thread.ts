import * as v from 'valibot'
import { ConfigError } from '../define/contracts/errors.ts'
import type { AgentEvent } from '../define/contracts/events.ts'
import { cancel, regenerate, rewind, type AgentInput, type Decision } from '../define/contracts/input.ts'
import type { Item } from '../define/contracts/items.ts'
import { defined } from '../define/contracts/json.ts'
import { checkOptions, flag, wholeNumber } from '../define/contracts/options.ts'
import type { PendingRequest, Warning } from '../define/contracts/result.ts'
import type { State } from '../define/contracts/state.ts'
import type { Thread, ThreadSummary } from '../define/contracts/thread.ts'
import type { Usage, UsageByModel } from '../define/contracts/usage.ts'
import { lastAnsweringTurn } from '../features/rewind/fold.ts'
import { loadState, loadWholeState, type LoadOptions } from '../kernel/log/load.ts'
import { threadSchema } from '../kernel/log/store.ts'
import { summarize } from '../kernel/state/due.ts'
import { storedEventsOf } from '../kernel/state/events.ts'
import { heldForMs, placeEndsAt, turnNamed } from '../kernel/state/inbox.ts'
import { interruptionOf, statusOf } from '../kernel/state/status.ts'
import {
  callsOf,
  earlyResults,
  findRequest,
  itemsOf,
  turnsFrom,
  unfinishedTurn,
  withCallsBeneath,
} from '../kernel/state/tree.ts'
import type { Call, QueuedInput, ThreadState, Turn } from '../kernel/state/types.ts'
import { agentAndWakeTime, describeRequest } from '../kernel/state/waits.ts'
import { describeCall, describeSteps, recordTimes, type CallView, type StepView, type Timeline } from './timeline.ts'

/** One turn of a thread. */
export interface TurnView {
  turnId: string
  /** `interrupted`: an abort, an error or a crash left it unfinished, and `resume()` carries it on. */
  status: 'running' | 'paused' | 'interrupted' | 'done' | 'stopped'
  /** Whose turn it is. */
  caller?: string
  /** As on a `TurnResult`. */
  reason?: string
  /** Why its last run left it unfinished: the code of the error, which is `aborted` for a Stop, or `crashed`. */
  error?: { code: string; message: string; retryable: boolean }
  /** The text that listeners had been sent of a response that never ended. After a Stop it joins `items`. */
  partialText?: string
  /** The name of the agent in charge, at the turn's end or now. */
  agent?: string
  /** As on a `TurnResult`. */
  wakeAt?: number
  /** Set if `record()` made it. All that it holds is then in `input`. */
  recorded?: true
  /** Set once `rewind()` has hidden it. */
  rewound?: true
  /** For a turn begun by `regenerate()`, the turn whose answer it replaces. */
  replaces?: string
  /** With `replaces`, how many of the root agent's steps in that turn still stand. */
  keptSteps?: number
  /** Like every time here, in epoch milliseconds by the clock of the process that wrote it. */
  startedAt: number
  endedAt?: number
  input: Item[]
  /** What the root agent produced, with the messages and background results that it was given on the way. */
  items: Item[]
  /** Each sub-agent's part, at any depth, a parent before its children. The last id in `path` is its own call's. */
  subAgents: { path: readonly string[]; input: Item[]; items: Item[]; usage: Usage; agent?: string }[]
  /** The calls that durable tools have made, at any depth. The last id in `path` is that of the durable tool's call. */
  innerCalls?: (CallView & { path: readonly string[]; key: string })[]
  /** The model calls of the root agent, and then those of each sub-agent. */
  steps: StepView[]
  usage: Usage
  usageByModel: UsageByModel
  warnings: Warning[]
  /** The open requests of its own calls, in the background or not. */
  pending: PendingRequest[]
  /** With `events: true`, what `watch` gives for the turn between its `turn.start` and its `turn.end`. */
  events?: AgentEvent[]
}

/** A thread as it stands. */
export interface ThreadView extends ThreadSummary, Pick<TurnView, 'error' | 'partialText' | 'agent' | 'wakeAt'> {
  /** The root agent's conversation in `turns`, inputs included, without what has been rewound or regenerated. */
  items: Item[]
  /** What has been sent, and no run has acted on yet, oldest first. A message is `awaited` while a run waits to run it. */
  inbox: { turnId?: string; caller?: string; input: AgentInput[]; at: number; awaited?: true }[]
  /** The turn whose answer `regenerate()` would replace. */
  lastAnswerTurnId?: string
  /** Who decided what in `turns`, and when (`at`, in epoch milliseconds), in the order of the requests. */
  decisions: (Decision & { at: number; request: PendingRequest })[]
  /** What `setState` has written for the root agent. */
  state: State
  turns: TurnView[]
}

/** Which part of a thread `readThread` gives. */
export interface ReadThreadOptions {
  /** At most this many turns, the latest. */
  last?: number | undefined
  /** Only the turns before the one with this id. */
  before?: string | undefined
  /** Gives each turn its `events`. */
  events?: boolean | undefined
}

/** Reads a thread for a history view or an approval inbox. It needs no agent, runs nothing and writes nothing. */
export async function readThread(thread: Thread, options: ReadThreadOptions = {}): Promise<ThreadView> {
  checkOptions('readThread()', threadSchema(), thread)
  const schema = v.strictObject({ last: v.optional(wholeNumber(1)), before: v.optional(v.string()), events: flag() })
  const { last = Infinity, before, events: withEvents } = checkOptions('readThread()', schema, options)

  const events = new Map<Turn | undefined, AgentEvent[]>()
  const timeline: Timeline = new Map()
  const observe: LoadOptions['observe'] = (folding) => {
    const record = recordTimes(timeline, folding)
    return (entry) => {
      record(entry)
      if (withEvents && entry.type === 'turn') events.set(folding.lastTurn, [])
      events.get(folding.lastTurn)?.push(...storedEventsOf(folding, entry))
    }
  }
  const loading: LoadOptions = {
    isEnough: (recent) => turnsBefore(recent, before).length >= last,
    observe,
  }
  const state = await (last === Infinity ? loadWholeState(thread, loading) : loadState(thread, loading))

  const now = Date.now()
  const { turns, items } = pageOf(state, last, before)
  const summary = summarize(state, now)
  return defined({
    ...summary,
    lastAnswerTurnId: lastAnsweringTurn(state)?.id,
    ...(state.lastTurn && whyStopped(state, state.lastTurn, now)),
    ...(state.lastTurn && agentAndWakeTime(state.lastTurn)),
    items,
    inbox: state.inbox.map((input) => describeInput(state, input, now)),
    decisions: decisionsOf(state, new Set(turns.map(({ id }) => id))),
    state: { ...state.memory.state },
    turns: turns.map((turn) => ({
      ...describeTurn(state, turn, timeline, now),
      pending: summary.pending.filter(({ toolCallId }) => state.calls.get(toolCallId)?.turnId === turn.id),
      ...(withEvents && { events: events.get(turn) }),
    })),
  })
}

/** The turns that `state` has whole, up to the one with the id `before`. There are none if it lacks that one. */
function turnsBefore(state: ThreadState, before: string | undefined): Turn[] {
  const turns = [...state.turns.values()].filter(({ isOlder }) => !isOlder)
  return before === undefined ? turns : turns.slice(0, Math.max(0, turns.indexOf(turnNamed(state, before) as Turn)))
}

function pageOf(state: ThreadState, last: number, before: string | undefined): { turns: Turn[]; items: Item[] } {
  const next = before === undefined ? undefined : turnNamed(state, before)
  if (before !== undefined && !next) {
    throw new ConfigError(`readThread(): the thread has no turn "${before}". Pass a turnId from its "turns".`)
  }
  const turns = turnsBefore(state, before).slice(-last)
  const { history } = state.memory
  // A turn that regenerates an answer may start further back than the turns before it.
  const historyAt = (turn: Turn | undefined): number =>
    (turn ? turnsFrom(state, turn) : []).reduce(
      (start, { isRewound, root }) => (isRewound ? start : Math.min(start, root.start)),
      history.length,
    )
  const isFromStart = !state.older && turns[0] === state.turns.values().next().value
  const items = history.slice(isFromStart ? 0 : historyAt(turns[0] ?? next), historyAt(next))
  const turn = next ? undefined : unfinishedTurn(state)
  // An answer that `regenerate()` has failed to replace is put back when that turn ends.
  const unreplaced = (turn?.root.steps.length === 0 && heldForMs(state, Date.now()) === 0 && turn.replacedItems) || []
  return { turns, items: turn ? items.concat(unreplaced, earlyResults(turn.root)) : items }
}

function describeTurn(state: ThreadState, turn: Turn, timeline: Timeline, now: number): Omit<TurnView, 'pending'> {
  const { id, root, isRewound, replaces, replacedItems, message } = turn
  const calls = callsOf(root).flatMap(withCallsBeneath)
  const innerCalls = calls.flatMap((call) =>
    call.innerKey === undefined ? [] : { path: call.path, key: call.innerKey, ...describeCall(timeline, call) },
  )
  const keptSteps = state.turns
    .get(replaces ?? '')
    ?.root.steps.filter(({ start, items }) => start < root.start && !replacedItems?.includes(items[0] as Item)).length
  return defined({
    turnId: id,
    caller: message.caller,
    ...statusOf(state, turn, now),
    ...whyStopped(state, turn, now),
    ...agentAndWakeTime(turn),
    innerCalls: innerCalls[0] && innerCalls,
    recorded: message.recorded,
    rewound: isRewound || undefined,
    replaces,
    keptSteps,
    ...timeline.get(turn),
    steps: [root, ...calls.flatMap(({ child }) => child ?? [])].flatMap((frame) => describeSteps(timeline, frame)),
    input: root.input,
    items: itemsOf(root, 'with messages'),
    subAgents: calls.flatMap(describeSubAgent),
    usage: root.usage,
    usageByModel: root.usageByModel,
    warnings: turn.warnings,
  })
}

function whyStopped(state: ThreadState, turn: Turn, now: number): Pick<TurnView, 'error' | 'partialText'> {
  if (statusOf(state, turn, now).status === 'running') return {}
  return { error: turn.end ? undefined : interruptionOf(state, turn), partialText: turn.partialText }
}

function describeInput(state: ThreadState, queued: QueuedInput, now: number): ThreadView['inbox'][number] {
  const { turnId, message, decision, waiter, at } = queued
  const awaited = (message && waiter && placeEndsAt(state, queued) > now) || undefined
  const named = defined({ turnId, caller: message?.caller, awaited, at })
  if (!message) return { ...named, input: [decision ?? cancel()] }
  if (message.recorded) return { ...named, input: [{ type: 'record', items: message.items }] }
  const goingBack = message.rewind === undefined ? [] : [rewind(message.rewind)]
  return { ...named, input: message.regenerate ? [regenerate()] : [...goingBack, ...message.items] }
}

function decisionsOf(state: ThreadState, turnIds: ReadonlySet<string | undefined>): ThreadView['decisions'] {
  return [...state.requests.keys()].flatMap((id) => {
    const found = findRequest(state, id)
    const decision = found?.request.decision
    return decision && turnIds.has(found.request.decidedIn)
      ? { ...decision, request: describeRequest(state, found) }
      : []
  })
}

function describeSubAgent({ child }: Call): TurnView['subAgents'] {
  if (!child) return []
  const { path, input, usage, steps } = child
  return [defined({ path, input, items: itemsOf(child), usage, agent: steps[0]?.agent })]
}
