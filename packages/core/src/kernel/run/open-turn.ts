import { DecisionError, NoProgressError, PluginError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { checkpointOf, needsCheckpoint } from '../../features/checkpoints/checkpoint.ts'
import { nextInCharge, screensLeft } from '../../features/handoff/team.ts'
import { loadWholeState } from '../log/load.ts'
import { createLog, type Log } from '../log/log.ts'
import { catchTooLarge, toEntry } from '../log/store.ts'
import { applyDecision } from '../loop/decisions.ts'
import { ignorePause } from '../scope/clock.ts'
import { warn } from '../scope/contexts.ts'
import { note } from '../scope/facts.ts'
import { enterAgent, type RunInfo, type Scope } from '../scope/scope.ts'
import { cancellingFacts } from '../state/closing.ts'
import { nextWork } from '../state/due.ts'
import { storedError, type Fact, type StoredError } from '../state/entries.ts'
import { decidedCall, isCancelRequested, sentMessage } from '../state/inbox.ts'
import { isHalted, limitReached, maxTakeovers } from '../state/status.ts'
import { callerOf } from '../state/tree.ts'
import type { QueuedInput, ThreadState, Turn } from '../state/types.ts'
import { allowsSteering, contextOf } from './callers.ts'
import { acquire, driveTurn } from './hold-turn.ts'
import { appendAsSender, inboxItems, withdrawInputs, writeAtOnce } from './inbox.ts'
import { beginningFacts, unreadableMessageFacts, type NewTurn } from './new-turn.ts'
import { planOpening, refusalOf } from './opening.ts'
import { haltingError, listenersOf, reportNoTurn, reportStoredTurn, reportTurn } from './result.ts'
import type { Run } from './run-turn.ts'
import { screen } from './screen.ts'

/**
 * Works out which turn the run is for, takes the lease and runs that turn. It gives nothing if the thread has changed
 * meanwhile, and must be read again.
 */
export async function openTurn(run: Run, state: ThreadState): Promise<TurnResult | undefined> {
  const { options } = run
  const own = ownItems(run, state)
  const opening = planOpening(run, state, own)
  const refusal = refusalOf(run, state, opening)
  if (refusal) throw refusal

  const { turn } = opening
  if (!turn && opening.input) return openMessage(run, state, opening.input)
  if (!turn) return takeThread(run, state, opening, beginningFacts(run.agent, state, opening), own)
  if (turn.end) return reportStoredTurn(run, state, turn)
  if (isCancelRequested(state)) {
    run.options = { ...options, turnId: options.turnId ?? turn.id }
    await writeFor(run, state, cancellingFacts(turn))
    return undefined
  }
  const halt = opening.isUninvited && haltingError(state, turn)
  return halt ? reportStoredTurn(run, state, turn, halt) : takeThread(run, state, opening, [], own)
}

/** `writeAtOnce` for a run, which sits out an outage of the store if it has waited. */
function writeFor(
  { options, hasWaited, hardStop }: Run,
  state: ThreadState,
  facts: Fact[],
  error?: StoredError,
): Promise<boolean> {
  return untilStopped(hardStop, writeAtOnce(options.thread, state, facts, { error, hasWaited, hardStop }))
}

/** A run's input as inbox items. There are none for what the thread already has. */
export function ownItems({ input, options }: Run, state: ThreadState): QueuedInput[] {
  return inboxItems(state, input, options.turnId).map((item) => ({ ...item, at: Date.now() }))
}

/** Begins the turn of a message. One from the inbox fails alone: each try at it is counted, and in the end it is dropped. */
async function openMessage(run: Run, state: ThreadState, input: QueuedInput): Promise<TurnResult | undefined> {
  const { agent, options, hardStop } = run
  const { thread } = options
  const { id, turnId = '', tries } = input
  const given = input.message as Message
  const isStored = state.inbox.includes(input)
  const store = (plan: () => Fact[]): Promise<void> => untilStopped(hardStop, appendAsSender(thread, state, plan))
  const drop = async (error: StoredError): Promise<undefined> =>
    void (await writeFor(run, state, unreadableMessageFacts(agent, state, input, error)))

  const limit = tries && limitReached(tries)
  if (limit) return drop(tries.error ?? storedError(new NoProgressError(`While it was being read, ${limit}.`)))
  // A hook may kill the process, so the try is stored first. Runs that try it at the same time count once.
  function tryUnlessUnderWay(): Fact[] {
    const last = sentMessage(state, turnId)?.tries
    return last && !last.error && Date.now() < last.lastAt + options.leaseMs ? [] : [{ type: 'try', id }]
  }
  if (isStored && screensLeft(given, agent, nextInCharge(state, given, agent)).length > 0) {
    const { length } = state
    await store(tryUnlessUnderWay)
    // Another writer came first, so the message may no longer be this run's to take.
    if (state.length > length + 1) return undefined
  }

  const message = await screen(run, state, turnId, given).catch(async (error: unknown) => {
    if (isStored && error instanceof PluginError) await store(() => [{ type: 'try', id, error: storedError(error) }])
    throw error
  })
  if ('blocked' in message) {
    if (isStored)
      await untilStopped(
        hardStop,
        withdrawInputs(thread, state, (each) => each.id === id),
      )
    return reportNoTurn(run, state, 'blocked', message.blocked)
  }
  if (!isStored) run.input = { ...run.input, message }
  const turn = { turnId, caller: message.caller, message }
  const facts = beginningFacts(agent, state, turn, options.whilePaused)
  const tooLarge = isStored && catchTooLarge(() => toEntry(thread, facts.at(-1) as Fact, id))
  if (tooLarge) return drop(storedError(tooLarge))
  if (!message.recorded) return takeThread(run, state, turn, facts, [])

  const warnings = (message.warnings ?? []).map((warning): Fact => ({ type: 'warning', path: [], ...warning }))
  const isWritten = await writeFor(run, state, [...facts, ...warnings, { type: 'end' }])
  return isWritten ? reportStoredTurn(run, state, state.lastTurn as Turn) : undefined
}

/** Notes the `facts` that begin a turn, if it is new, and the run's decisions, stores them with the lease, and runs the turn. */
async function takeThread(
  run: Run,
  state: ThreadState,
  { caller, message }: Pick<NewTurn, 'caller' | 'message'>,
  facts: Fact[],
  own: QueuedInput[],
): Promise<TurnResult | undefined> {
  const { options, clock, hasWaited, hardStop } = run
  const { thread, leaseMs, turnId } = options
  const context = await contextOf(run, caller).catch((error: unknown) => interruptAndThrow(run, state, facts, error))

  // Nothing reaches the store before the lease is acquired, so a refusal up to there leaves no trace.
  const log = createLog({ thread, state, leaseMs, turnId, hasWaited, hardStop, runStopper: clock.runStopper })
  for (const fact of facts) {
    // A checkpoint goes only before a plain message, as `rewind()` and `regenerate()` need the turns that it leaves out.
    if (fact.type === 'turn' && fact.rewind === undefined && fact.input.length > 0) offerCheckpoint(run, state, log)
    log.note(fact)
  }
  const turn = state.lastTurn as Turn
  const root = rootScope(run, state, log, context)
  for (const item of own) await applyOwnDecision(root, item)
  if (turn.takeovers >= maxTakeovers && state.inbox.every(({ message }) => message)) {
    const problem = `The turn was taken over ${maxTakeovers} times without progress.`
    return reportStoredTurn(
      run,
      state,
      turn,
      new NoProgressError(`${problem} Find what kills it, then send a new message.`),
    )
  }

  if (!(await acquire(run, root))) return undefined
  return reportTurn(run, root, state, turn, () => {
    for (const warning of message?.warnings ?? []) warn(root, warning)
    return driveTurn(run, root)
  })
}

/** When `contextFor` fails for work that the run has found, that work is interrupted and backs off, so that other callers' can pass. */
async function interruptAndThrow(run: Run, state: ThreadState, facts: Fact[], error: unknown): Promise<never> {
  const isFoundWork = !run.input.message && run.input.decisions.length === 0
  // A retryable error in place of an abort would make the turn due again, unless a later decision already has.
  const isDue = nextWork(state, Date.now(), false).some((work) => 'turn' in work)
  const wasStopped = facts.length === 0 && !isDue && isHalted(state, state.lastTurn as Turn)
  if (error instanceof PluginError && isFoundWork && !wasStopped) {
    await writeFor(run, state, facts, { ...storedError(error), retryable: true })
  }
  throw error
}

/** A decision that this turn cannot apply, as it is another caller's or the deadline cut its check short, goes to the inbox. */
async function applyOwnDecision(root: Scope, item: QueuedInput): Promise<void> {
  const { at: _at, ...fields } = item
  const { state, info } = root
  const decision = item.decision as Decision
  const queue = (): undefined => void note(root, { ...fields, type: 'input' })
  if (callerOf(state, decidedCall(state, decision)) !== info.caller) return queue()
  const problem = await applyDecision(root, item).catch((error: unknown) => {
    ignorePause(error)
    return queue()
  })
  if (problem) throw new DecisionError(`${problem}\nThe request is still open: ${decision.type} it again.`)
}

/** Notes a checkpoint ahead of a new turn, if one is needed. If it is too large for the store, the turn goes on without. */
function offerCheckpoint(run: Run, state: ThreadState, log: Log): void {
  if (!needsCheckpoint(state) || run.hasOfferedCheckpoint) return
  run.hasOfferedCheckpoint = true
  catchTooLarge(() => log.note(checkpointOf(state)))
}

function rootScope(run: Run, state: ThreadState, log: Log, context: unknown): Scope {
  const { agent, options, clock, stopper } = run
  const { id, root, message, warnings } = state.lastTurn as Turn
  const rehearsal = options['~rehearsal']
  const info: RunInfo = {
    threadId: options.thread.id,
    turnId: id,
    runId: log.writer,
    caller: message.caller,
    context,
    mayBeSteered: allowsSteering(options, message.caller),
    isRehearsal: !!rehearsal,
    warn(scope, warning) {
      // Hooks run again at each step and on each resume, and would say the same each time.
      if (warnings.some(({ code, message }) => code === warning.code && message === warning.message)) return
      note(scope as Scope, { type: 'warning', path: scope.frame.path, ...warning })
    },
  }
  const shared = {
    info,
    stopper,
    clock,
    state,
    log,
    listeners: listenersOf(run),
    wakeUps: { count: 0, sleepers: new Set<() => void>() },
    plugins: rehearsal ? [rehearsal] : [],
    budgets: [],
    claimedIds: new Set<string>(),
    readWholeLog: () => loadWholeState(options.thread),
  }
  return enterAgent(shared, agent, root)
}
