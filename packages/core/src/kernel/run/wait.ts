import { ThreadBusyError } from '../../define/contracts/errors.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { subscribe } from '../../features/live/subscribe.ts'
import { recoverWords } from '../../features/live/words.ts'
import { asSubscriber, poll } from '../log/poll.ts'
import { maxOutageMs } from '../log/store.ts'
import { tellCaller } from '../scope/listeners.ts'
import type { Fact, LogEntry } from '../state/entries.ts'
import { storedEventsOf } from '../state/events.ts'
import { heldForMs, messageNamed, placeEndsAt, turnNamed, waitersAhead } from '../state/inbox.ts'
import type { ThreadState } from '../state/types.ts'
import { allowsSteering, mayActFor, needsContextError } from './callers.ts'
import { appendAsSender, itemsToStore } from './inbox.ts'
import { ownItems } from './open-turn.ts'
import { planOpening } from './opening.ts'
import { reportNoTurn } from './result.ts'
import type { Run } from './run-turn.ts'
import { screen } from './screen.ts'

/** When waiters have died, those behind them go this far apart, so that they keep their order. */
const staggerMs = 100

/**
 * Returns once the run may take the thread, or needs it no longer. If it has to wait, it first leaves its input in the
 * inbox, where the holder finds it. It gives a result only if a hook has blocked its message.
 */
export async function waitForThread(run: Run, state: ThreadState, givesUpAt: number): Promise<TurnResult | undefined> {
  const { options, stopper, hardStop } = run
  const { thread, leaseMs, turnId, whileBusy } = options
  const firstWaitMs = timeToWait(run, state)
  if (firstWaitMs === 0) return undefined
  if (whileBusy === 'refuse') throw new ThreadBusyError(firstWaitMs)
  run.hasWaited = true

  const { message } = run.input
  if (message && !messageNamed(state, turnId ?? '')) {
    const screened = await screen(run, state, turnId ?? '', message)
    if ('blocked' in screened) return reportNoTurn(run, state, 'blocked', screened.blocked)
    run.input = { ...run.input, message: screened }
  }

  const onFolded = (entry: LogEntry): void => passOnEvents(run, state, entry)
  const waiter = { leaseMs, ...(givesUpAt < Infinity && { until: givesUpAt }) }
  const steers = whileBusy === 'steer' && allowsSteering(options, options.caller)
  const plan = (): Fact[] => {
    const items = timeToWait(run, state) > 0 ? itemsToStore(state, run.input, { turnId, waiter, steers }) : []
    run.sentIds.push(...items.map(({ id }) => id))
    return items
  }
  const subscription = subscribe(
    thread,
    asSubscriber('run', () => state),
  )
  try {
    for (let waitMs; (waitMs = timeToWait(run, state)) > 0;) {
      if (Date.now() >= givesUpAt || run.clock.isRunningOut?.()) throw new ThreadBusyError(waitMs)
      // A decision that the holder has dropped must fail in this run, and not be sent again.
      if (run.input.message || run.sentIds.length === 0) {
        await untilStopped(
          hardStop,
          appendAsSender(thread, state, plan, { stopper: hardStop, outageMs: maxOutageMs, onFolded }),
        )
      }
      // It must look often enough to take its turn before it loses its place.
      await poll(
        { thread, state, subscription, stopper, onFolded },
        Math.min(timeToWait(run, state), leaseMs / 3, givesUpAt - Date.now()),
      )
    }
  } finally {
    subscription.close()
  }
  await untilStopped(stopper, recoverWords(thread, state))
  return undefined
}

/** How long the run must wait, unless the thread changes. Throws if its input is refused, before any of it is stored. */
function timeToWait(run: Run, state: ThreadState): number {
  const { input, options } = run
  const now = Date.now()
  const heldMs = heldForMs(state, now)
  const ahead = input.message && options.whileBusy !== 'refuse' ? waitersAhead(state, options.turnId) : []
  if (heldMs === 0 && ahead.length === 0) return 0
  if (options.turnId === undefined && input.decisions.length === 0) return heldMs

  const { turn, caller } = planOpening(run, state, ownItems(run, state))
  if (turn?.end) return 0
  if (!input.cancel && !mayActFor(options, caller)) throw needsContextError()
  if (turn || heldMs > 0) return heldMs
  return Math.max(0, ...ahead.map((other, index) => placeEndsAt(state, other) + index * staggerMs - now))
}

/** Once the run's message has joined another run's turn, passes that turn's events on to its listener. */
function passOnEvents(run: Run, state: ThreadState, entry: LogEntry): void {
  const { turnId = '', onEvent } = run.options
  const isJoining = entry.type === 'join' && entry.turnId === turnId
  run.hasJoined ||= isJoining
  const host = state.lastTurn
  if (!run.hasJoined || !onEvent || !host || host !== turnNamed(state, turnId)) return
  const listeners = { onEvent, stopper: run.stopper, held: [] }
  if (isJoining) tellCaller(listeners, { type: 'turn.start', turnId: host.id, path: [] })
  for (const event of storedEventsOf(state, entry)) tellCaller(listeners, event)
}
