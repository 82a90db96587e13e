import { StorageError, ThreadBusyError } from '../../define/contracts/errors.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Fact, LogEntry } from '../log/entries.ts'
import { PauseError } from '../scope/clock.ts'
import { tellCaller } from '../scope/listeners.ts'
import { heldForMs, messageNamed, placeEndsAt, sentMessage, turnNamed } from '../state/inbox.ts'
import { loadState } from '../state/load.ts'
import { storedEventsOf } from '../state/stored-events.ts'
import type { SentInput, ThreadState } from '../state/types.ts'
import { cancelTurn } from './cancel.ts'
import { openTurn } from './open-turn.ts'
import { planOpening } from './opening.ts'
import { createPoller, maxPollMs } from './poll.ts'
import { readState } from './read-state.ts'
import { reportNoTurn } from './result.ts'
import type { RunCall } from './run-turn.ts'
import { appendAsSender, inputFacts, steering, withdrawInputs } from './sender.ts'
import { reportBlocked, transformInput, type Blocked } from './transform-input.ts'

/** A run that may have to wait for its thread. */
interface Waiter {
  call: RunCall
  /** The ids of the inputs that it has tried to leave in the inbox. */
  sentIds: Set<string>
  /** Whether its message has joined a turn that another run holds. */
  isFollowing: boolean
  /** Whether the inbox has taken its decisions. */
  hasLeftDecision: boolean
}

/** `run` with `whileBusy: 'wait'` or `'steer'`, or with `cancel()`. */
export async function runOrWait(given: RunCall): Promise<TurnResult> {
  const turnId = given.options.turnId ?? (given.input.message ? crypto.randomUUID() : undefined)
  const waiter: Waiter = {
    call: { ...given, options: { ...given.options, turnId } },
    sentIds: new Set(),
    isFollowing: false,
    hasLeftDecision: false,
  }
  try {
    return await (given.input.cancel ? cancelAndReport(waiter) : waitAndRun(waiter, await readState(given)))
  } catch (error) {
    if (error instanceof PauseError) throw new ThreadBusyError(maxPollMs)
    // At the deadline, or if the store fails, the input stays for a later run. Otherwise nobody expects it to run.
    const isKept = error instanceof ThreadBusyError || error instanceof StorageError
    if (!isKept && waiter.sentIds.size > 0) await Promise.allSettled([untilStopped(given.patience, withdraw(waiter))])
    throw error
  }
}

async function cancelAndReport(waiter: Waiter): Promise<TurnResult> {
  const { call } = waiter
  const { thread, turnId } = call.options
  const state = await untilStopped(call.patience, cancelTurn(thread, turnId))
  const turn = turnId === undefined ? state.lastTurn : turnNamed(state, turnId)
  if (!turn) return reportNoTurn(call, state, { status: 'stopped', reason: 'cancelled' })
  waiter.call = { ...call, input: { decisions: [] }, options: { ...call.options, turnId: turn.id } }
  return waitAndRun(waiter, state)
}

async function waitAndRun(waiter: Waiter, firstState: ThreadState): Promise<TurnResult> {
  for (let state = firstState; ; state = await readState(waiter.call)) {
    const blocked = await waitForThread(waiter, state)
    if (blocked) return reportBlocked(waiter.call, state, blocked)
    const result = await openTurn(afterWaiting(waiter), state)
    if (!(result instanceof ThreadBusyError)) return result
  }
}

/** Leaves the input in the thread, and returns once this run may take the thread or needs it no longer. */
async function waitForThread(waiter: Waiter, state: ThreadState): Promise<Blocked | undefined> {
  const { options, clock, patience } = waiter.call
  const { thread, leaseMs } = options
  const stopper = clock.runStopper
  const onFolded = (entry: LogEntry): void => follow(waiter, state, entry)
  // It must look often enough to take its turn before it loses its place.
  const poller = createPoller(thread, state, { stopper, onFolded, maxWaitMs: Math.min(maxPollMs, leaseMs / 3) })
  while (mustWait(waiter.call, state)) {
    const blocked = await screenOnce(waiter, state)
    if (blocked) return blocked
    await untilStopped(
      patience,
      appendAsSender(thread, state, () => factsToSend(waiter, state), { stopper: patience, onFolded }),
    )
    if (!mustWait(waiter.call, state)) break
    const { length } = state
    await poller.poll()
    if (state.length > length && waitersAhead(state, options.turnId).length <= 1) poller.hurry()
  }
  return undefined
}

/** Gives a message that the thread does not have to the `transformInput` hooks, since it is about to be stored. */
async function screenOnce(waiter: Waiter, state: ThreadState): Promise<Blocked | undefined> {
  const { call } = waiter
  const { message } = call.input
  if (!message || waiter.sentIds.size > 0 || messageNamed(state, call.options.turnId ?? '')) return undefined
  const screened = await transformInput(call, state, message)
  if ('blocked' in screened) return screened
  waiter.call = { ...call, input: { ...call.input, message: screened } }
  return undefined
}

function mustWait({ input, options: { turnId } }: RunCall, state: ThreadState): boolean {
  const now = Date.now()
  const { turn, begins } = planOpening(state, input, turnId, now)
  if (turn?.end) return false
  if (heldForMs(state, now) > 0) return true
  if (!begins || !input.message) return false
  // When waiters have died, those behind them go one poll apart, so that they keep their order.
  const ahead = waitersAhead(state, turnId)
  return ahead.some((sent, index) => placeEndsAt(state, sent) + index * maxPollMs > now)
}

function waitersAhead(state: ThreadState, turnId: string | undefined): SentInput[] {
  const own = sentMessage(state, turnId)
  return state.inbox.slice(0, own && state.inbox.indexOf(own)).filter(({ waiter }) => waiter)
}

function factsToSend({ call, sentIds, hasLeftDecision }: Waiter, state: ThreadState): Fact[] {
  const { input, options, clock } = call
  // A decision that the holder has dropped must fail in this run, and not be sent again.
  if (hasLeftDecision || !mustWait(call, state)) return []
  const facts = inputFacts(state, input, options.turnId, {
    waiter: { leaseMs: options.leaseMs, ...(clock.stopAt < Infinity && { until: clock.stopAt }) },
    ...steering(state, input, options.whileBusy),
  })
  for (const { id } of facts) sentIds.add(id)
  return facts
}

/** Notes what becomes of this run's input and, once its message has joined a turn, passes that turn's events on. */
function follow(waiter: Waiter, state: ThreadState, entry: LogEntry): void {
  const { input, options } = waiter.call
  const { turnId, onEvent } = options
  const isOwn = entry.type === 'input' && waiter.sentIds.has(entry.id)
  waiter.hasLeftDecision ||= isOwn && input.decisions.length > 0
  const isJoining = entry.type === 'join' && entry.turnId === turnId
  waiter.isFollowing ||= isJoining
  const host = state.lastTurn
  if (!waiter.isFollowing || !onEvent || !host || host !== turnNamed(state, turnId ?? '')) return
  const listeners = { onEvent, runStopper: waiter.call.clock.runStopper }
  if (isJoining) tellCaller(listeners, { type: 'turn.start', turnId: host.id, path: [] })
  for (const event of storedEventsOf(state, entry)) tellCaller(listeners, event)
}

/** A run whose input went to another's turn carries that turn on after a crash, but never after a Stop. */
function afterWaiting({ call, isFollowing, hasLeftDecision }: Waiter): RunCall {
  if (!isFollowing) return { ...call, isGuest: hasLeftDecision }
  const { onEvent } = call.options
  // A follower has had its `turn.start`.
  const afterStart: typeof onEvent = (event) => (event.type === 'turn.start' ? undefined : onEvent?.(event))
  return { ...call, isGuest: true, options: { ...call.options, onEvent: afterStart } }
}

async function withdraw({ call: { options }, sentIds }: Waiter): Promise<void> {
  await withdrawInputs(options.thread, await loadState(options.thread), sentIds)
}
