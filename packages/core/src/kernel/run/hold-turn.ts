import { isSuspended, type Suspended } from '../call/executor.ts'
import { NoProgressError } from '../../define/contracts/errors.ts'
import type { Ending } from '../../define/contracts/result.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Fact } from '../log/entries.ts'
import { storedError } from '../log/stored-error.ts'
import type { Writer } from '../log/writer.ts'
import { runRoot } from '../loop/root.ts'
import { PauseError } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import { cancellations } from '../state/closing.ts'
import { isCancelRequested } from '../state/inbox.ts'
import { maxStalls } from '../state/status.ts'
import type { Turn } from '../state/types.ts'
import { waitReason } from '../state/views.ts'
import type { Mailbox } from './mailbox.ts'
import { toPawlError } from './result.ts'

/** A run's hold on a turn. */
export interface Hold {
  writer: Writer
  mailbox: Mailbox
  turn: Turn
  /** Stops when the run can wait for the store no longer. */
  patience: Stopper
}

const maxPartialTextLength = 100_000

/** Runs the turn whose lease the run holds, and then gives the lease up, saying why. */
export async function driveTurn(root: Scope, hold: Hold): Promise<Ending> {
  const { mailbox, turn } = hold
  mailbox.open(root)
  while (true) {
    const seen = mailbox.urgentCount()
    const ending = await reachEnding(root, hold)
    const isFinal = ending.reason === 'deadline' || isCancelRequested(root.state)
    // An ending counts only once it is stored. Input that comes first may give the turn more to do.
    if (!isFinal && seen !== mailbox.urgentCount()) continue
    if (!(await letGo(hold, endingFacts(root, ending), !isFinal))) continue
    if (ending.reason !== 'deadline' || turn.stalls < maxStalls) return ending
    throw new NoProgressError(
      `The turn met its deadline ${turn.stalls} times without progress. Give it longer, or lower a tool's timeoutMs.`,
    )
  }
}

/** Gives the lease up because of `cause`, and throws that. If the store fails too, the lease lapses by itself. */
export async function failTurn(root: Scope, hold: Hold, cause: unknown): Promise<never> {
  const error = storedError(toPawlError(cause))
  await Promise.allSettled([letGo(hold, [{ type: 'release', error, ...partialText(root) }])])
  throw cause
}

async function reachEnding(root: Scope, hold: Hold): Promise<Ending> {
  const { state, clock, journal } = root
  let reached: Ending | Suspended | undefined
  let failure: unknown
  try {
    if (!isCancelRequested(state)) reached = await runRoot(root, hold.mailbox.applySentDecisions)
    if (isSuspended(reached) && reached.error) throw reached.error
  } catch (error) {
    failure = error
  }

  if (isCancelRequested(state)) {
    for (const fact of cancellations(root.frame, 'the turn was stopped')) journal.note(root, fact)
    return { status: 'stopped', reason: 'cancelled' }
  }
  if (failure && !(failure instanceof PauseError)) return failTurn(root, hold, failure)
  if (reached && !isSuspended(reached)) return reached
  return { status: 'paused', reason: failure || clock.isOutOfTime ? 'deadline' : (waitReason(root.frame) ?? 'pending') }
}

function endingFacts(root: Scope, { status, reason }: Ending): Fact[] {
  if (status === 'paused')
    return [{ type: 'release', ...(reason === 'deadline' && { deadline: true, ...partialText(root) }) }]
  return [{ type: 'end', ...(reason !== undefined && { stopped: reason }), ...partialText(root) }, { type: 'release' }]
}

async function letGo({ writer, patience }: Hold, last: Fact[], yieldsToInput?: boolean): Promise<boolean> {
  try {
    return await untilStopped(patience, writer.close(last, yieldsToInput))
  } catch (error) {
    // A release that is merely late loses nothing.
    if (error !== patience.reason || writer.isBehind()) throw error
    return true
  }
}

function partialText({ listeners }: Scope): { partialText?: string } {
  const text = listeners.unstored?.text
  return text ? { partialText: text.slice(0, maxPartialTextLength).toWellFormed() } : {}
}
