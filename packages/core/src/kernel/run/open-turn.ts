import { DecisionError, NoProgressError, StorageError, ThreadBusyError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import type { Ending, TurnResult } from '../../define/contracts/result.ts'
import { childStopper, stop, untilStopped } from '../../define/contracts/stopper.ts'
import { checkpointOf, needsCheckpoint } from '../../features/checkpoints/checkpoint.ts'
import { createWriter, type Writer } from '../log/writer.ts'
import { PauseError } from '../scope/clock.ts'
import { createJournal } from '../scope/journal.ts'
import { enterAgent, type RunInfo, type Scope } from '../scope/scope.ts'
import { fold } from '../state/fold.ts'
import { heldForMs } from '../state/inbox.ts'
import { loadWholeState } from '../state/load.ts'
import { maxTakeovers } from '../state/status.ts'
import { summarizeAfter } from '../state/summary.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { checkAgentNames } from './agent-names.ts'
import { problemWith } from './check-decisions.ts'
import { driveTurn, failTurn } from './hold-turn.ts'
import { createMailbox, type Mailbox } from './mailbox.ts'
import { beginningFacts } from './new-turn.ts'
import { planOpening, type Opening } from './opening.ts'
import { haltingError, reportTurn, resultOf, storedEnding } from './result.ts'
import type { RunCall } from './run-turn.ts'
import { withdrawInputs } from './sender.ts'
import { reportBlocked, transformInput, type Blocked } from './transform-input.ts'

/**
 * Works out what the input means, takes the lease and runs the turn. If another run has the thread, or gets there first,
 * it gives the error and has written nothing. `state` must then be read again.
 */
export async function openTurn(call: RunCall, state: ThreadState): Promise<TurnResult | ThreadBusyError> {
  const { agent, input, options, patience } = call
  const opening = planOpening(state, input, options.turnId, Date.now())
  const { turn: known, begins, decisions = [] } = opening
  const busyMs = known?.end ? 0 : heldForMs(state, Date.now())
  if (busyMs > 0) return new ThreadBusyError(busyMs)

  const halt = known && (call.isGuest || opening.isGuest) && haltingError(state, known)
  checkAgentNames(state, opening, input.decisions, agent)
  const blocked = begins && (await screenMessage(call, state, begins))
  if (blocked) return reportBlocked(call, state, blocked)
  const facts = begins ? beginningFacts(state, begins, agent, options.whilePaused) : []

  // Nothing reaches the store before the lease is acquired, so a refusal up to there leaves no trace.
  const mailbox = createMailbox(state)
  const writer = writerFor(call, state, mailbox)
  for (const fact of facts) {
    // A checkpoint goes only before a plain message, as `rewind()` and `regenerate()` need the turns that it leaves out.
    if (fact.type === 'turn' && fact.rewind === undefined && fact.input.length > 0)
      offerCheckpoint(call, state, writer, mailbox)
    writer.stage(fact)
  }
  for (const decision of decisions) writer.stage({ type: 'decision', decision })
  const turn = (known ?? state.lastTurn) as Turn
  const root = rootScope(call, state, turn, writer)
  const report = (work: () => Promise<Ending>): Promise<TurnResult> =>
    reportTurn(root, patience, work, (ending) => resultOf(options.thread, state, turn, ending))
  if (turn.end) return report(() => untilStopped(patience, storedEnding(root, turn)))
  if (halt) return report(() => Promise.reject(halt))
  if (turn.takeovers >= maxTakeovers && state.inbox.every(({ message }) => message)) {
    return report(() => Promise.reject(takenOverTooOften()))
  }

  for (const decision of decisions) await refuseIfUnusable(root, decision)
  const hold = { writer, mailbox, turn, patience }
  try {
    await untilStopped(patience, writer.acquire())
  } catch (error) {
    if (error instanceof ThreadBusyError) return error
    if (patience.reason) await failTurn(root, hold, error)
    throw error
  }
  return report(() => driveTurn(root, hold))
}

/** Puts the transformed message in the place of the given one. A blocked one is taken out of the inbox, if it was there. */
async function screenMessage(
  call: RunCall,
  state: ThreadState,
  begins: NonNullable<Opening['begins']>,
): Promise<Blocked | undefined> {
  const { turnId, sent } = begins
  // A run that waits has had its message screened before it stored it.
  if (sent?.waiter) return undefined
  const screened = await transformInput({ ...call, options: { ...call.options, turnId } }, state, begins.message)
  if (!('blocked' in screened)) return void (begins.message = screened)
  if (sent) await untilStopped(call.patience, withdrawInputs(call.options.thread, state, new Set([sent.id])))
  return screened
}

/** Stages a checkpoint ahead of a new turn, if one is needed. If it is too large for the store, the turn goes on without. */
function offerCheckpoint(call: RunCall, state: ThreadState, writer: Writer, mailbox: Mailbox): void {
  if (!needsCheckpoint(state) || call.hasOfferedCheckpoint) return
  call.hasOfferedCheckpoint = true
  // A checkpoint holds its own position, so the run must start over if anybody's input is stored first.
  mailbox.treatAllAsUrgentUntilOpen()
  try {
    writer.stage(checkpointOf(state), { onRefused: () => ({ type: 'checkpoint' }) })
  } catch (error) {
    if (!(error instanceof StorageError)) throw error
  }
}

function writerFor(
  { options: { thread, leaseMs }, clock, patience }: RunCall,
  state: ThreadState,
  mailbox: Mailbox,
): Writer {
  return createWriter({
    thread,
    leaseMs,
    patience,
    length: state.length,
    apply: (entry) => fold(state, entry),
    takeIn: mailbox.takeIn,
    summarize: (entries) => summarizeAfter(state, entries),
    onFailure: (error) => stop(clock.runStopper, error),
  })
}

function rootScope({ agent, options, clock }: RunCall, state: ThreadState, turn: Turn, writer: Writer): Scope {
  const { runStopper } = clock
  const warn: RunInfo['warn'] = (scope, warning) =>
    run.journal.noteFromHook(scope as Scope, { type: 'warning', path: scope.frame.path, ...warning })
  const run = {
    info: { threadId: options.thread.id, turnId: turn.id, runId: writer.id, context: options.context, warn },
    // A cancel stops this one, and so spares the calls in the background.
    stopper: childStopper(runStopper),
    clock,
    state,
    journal: createJournal(writer, state),
    listeners: { onEvent: options.onEvent, runStopper },
    wakeUps: { count: 0, sleepers: new Set<() => void>() },
    plugins: [],
    budgets: [],
    claimedIds: new Set<string>(),
    readWholeLog: () => loadWholeState(options.thread),
  }
  return enterAgent(run, agent, turn.root)
}

async function refuseIfUnusable(root: Scope, decision: Decision): Promise<void> {
  try {
    const problem = await problemWith(root, decision)
    if (problem) throw new DecisionError(`${problem}\nThe request is still open: ${decision.type} it again.`)
  } catch (error) {
    // If the deadline cuts the check short, the decision is stored as it is, and checked when its call is settled.
    if (!(error instanceof PauseError)) throw error
  }
}

function takenOverTooOften(): NoProgressError {
  const advice = 'Find what kills it, then send a new message.'
  return new NoProgressError(`The turn was taken over ${maxTakeovers} times without progress. ${advice}`)
}
