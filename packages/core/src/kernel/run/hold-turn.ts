import { markHandled } from '../../define/contracts/compose.ts'
import { NoProgressError, ThreadBusyError, type PawlError } from '../../define/contracts/errors.ts'
import type { Ending } from '../../define/contracts/result.ts'
import { stop, untilStopped } from '../../define/contracts/stopper.ts'
import { goLive } from '../../features/live/hold.ts'
import { isSuspended } from '../call/executor.ts'
import { maxEntryBytesOf } from '../log/store.ts'
import { applyQueuedDecisions } from '../loop/decisions.ts'
import { runRoot } from '../loop/root.ts'
import { CancelError, ignorePause } from '../scope/clock.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { untilWoken, wakeUp } from '../scope/wake-ups.ts'
import { cancellingFacts } from '../state/closing.ts'
import { storedError, type Fact } from '../state/entries.ts'
import { isCancelRequested } from '../state/inbox.ts'
import { maxStalls } from '../state/status.ts'
import type { Turn } from '../state/types.ts'
import { waitReason } from '../state/waits.ts'
import { toPawlError } from './result.ts'
import type { Run } from './run-turn.ts'

const maxPartialTextLength = 100_000

/** Takes the lease, and from then on acts on input as it comes. Gives `false` if another writer came first. */
export async function acquire(run: Run, root: Scope): Promise<boolean> {
  const { state, log, stopper, wakeUps } = root
  function onInput(): void {
    const cancel = state.inbox.find((input) => input.cancel)
    // The loop applies decisions too, and reports the error if checking one fails again.
    if (!cancel) return void markHandled(applyQueuedDecisions(root))
    root.listeners.live?.cutAfter(cancel.at)
    stop(stopper, new CancelError(root.clock))
    wakeUp(wakeUps)
  }
  try {
    await untilStopped(run.hardStop, log.acquire(onInput))
    root.listeners.live = goLive(run.options.thread, root)
    return true
  } catch (error) {
    if (error instanceof ThreadBusyError) return false
    // The lease may yet be stored, and would then hold up the next run.
    if (run.hardStop.reason) markHandled(log.close([{ type: 'release', error: storedError(toPawlError(error)) }]))
    throw error
  }
}

/** Runs the turn whose lease the run holds, and then gives the lease up, saying why. */
export async function driveTurn(run: Run, root: Scope): Promise<Ending> {
  const { state, log } = root
  const turn = state.lastTurn as Turn
  while (true) {
    const seen = log.inputCount
    let outcome: Outcome
    try {
      outcome = { ending: await reachEnding(root) }
    } catch (error) {
      outcome = { error: toPawlError(error) }
    }
    // An ending counts only once it is stored. Input that comes first may give the turn more to do.
    const yieldsToInput = !!outcome.ending && outcome.ending.reason !== 'deadline'
    if (yieldsToInput && seen !== log.inputCount && !isCancelRequested(state)) continue
    if (!(await letGo(run, root, outcome, yieldsToInput))) continue

    if (turn.end?.stopped === 'cancelled') return { status: 'stopped', reason: 'cancelled' }
    if (outcome.error) throw outcome.error
    if (outcome.ending.reason !== 'deadline' || turn.stalls < maxStalls) return outcome.ending
    throw new NoProgressError(
      `The turn met its deadline ${turn.stalls} times without progress. Give it longer, or lower a tool's timeoutMs.`,
    )
  }
}

/** How the loop came to its end. */
type Outcome = { ending: Ending; error?: undefined } | { ending?: undefined; error: PawlError }

async function reachEnding(root: Scope): Promise<Ending> {
  if (isCancelRequested(root.state)) return { status: 'stopped', reason: 'cancelled' }
  const reached = await runRoot(root).catch(ignorePause)
  if (reached && !isSuspended(reached)) return reached
  if (reached?.error) throw reached.error
  const isOutOfTime = !reached || root.clock.isOutOfTime
  return { status: 'paused', reason: isOutOfTime ? 'deadline' : (waitReason(root.frame) ?? 'pending') }
}

/** Stores the outcome and gives up the lease, or gives `false` if it yields to input that came first. */
async function letGo(run: Run, root: Scope, outcome: Outcome, yieldsToInput: boolean): Promise<boolean> {
  const closing = close(run, root, outcome, yieldsToInput)
  run.released = closing.then(
    (isOver) => (isOver ? releaseAfterBackground(root) : undefined),
    root.listeners.live?.close,
  )
  try {
    return await untilStopped(run.hardStop, closing)
  } catch (error) {
    // The turn's own error matters more. And a release that is merely late loses nothing.
    const isOnlyLate = error === run.hardStop.reason && !root.log.isBehind()
    if (isOnlyLate || (outcome.error && !root.state.lastTurn?.end)) return true
    throw error
  }
}

async function close(run: Run, root: Scope, { ending, error }: Outcome, yieldsToInput: boolean): Promise<boolean> {
  const { state, log, memo, wakeUps, listeners } = root
  // A background call that is running goes on to its end, but a cancel does not wait for that to end the turn.
  while (memo.backgroundTry && !isCancelRequested(state)) await untilWoken(wakeUps, memo.backgroundTry)
  // After an error or a deadline the words are stored whatever came first, so a Stop must have cut them by then.
  if (!yieldsToInput && listeners.live?.mayHaveMissedStop() && partialTextOf(run, root)) {
    await Promise.allSettled([log.catchUp()])
  }
  const partialText = partialTextOf(run, root)
  if (isCancelRequested(state)) {
    for (const fact of cancellingFacts(state.lastTurn as Turn, undefined, partialText)) note(root, fact)
    const release = (): Promise<boolean> => log.close([{ type: 'release' }])
    return memo.backgroundTry ? log.commit().then(() => true, release) : release()
  }

  if (error) return log.close([{ type: 'release', error: storedError(error), partialText }])
  const { status, reason } = ending
  if (reason === 'deadline') return log.close([{ type: 'release', deadline: true, partialText }])
  const end: Fact[] = status === 'paused' ? [] : [{ type: 'end', stopped: reason, partialText }]
  return log.close([...end, { type: 'release' }], yieldsToInput)
}

/** After a cancel the run may still hold the lease, for a background call. If it cannot let go, the lease lapses. */
async function releaseAfterBackground({ state, log, memo, listeners }: Scope): Promise<void> {
  if (state.lease) {
    await Promise.allSettled([memo.backgroundTry])
    await Promise.allSettled([log.close([{ type: 'release' }])])
  }
  listeners.live?.close()
}

/** What listeners have been sent of a response that never ended, cut to what the store is sure to take. */
function partialTextOf({ options }: Run, { listeners, state }: Scope): string | undefined {
  // A character takes up to six bytes of JSON, and the rest of the entry needs room too.
  const maxLength = Math.min(maxPartialTextLength, Math.floor(maxEntryBytesOf(options.thread) / 8))
  const own = listeners.live?.rootStep()?.text
  // A dead run's words are only in the state, and the store erases them as the lease is given up.
  const text = own || (state.lastTurn?.takeovers ? state.lastTurn.partialText : undefined)
  return text?.slice(0, maxLength).toWellFormed()
}
