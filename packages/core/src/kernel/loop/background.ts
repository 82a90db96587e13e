import { messageOf, type RunnerError } from '../../define/contracts/errors.ts'
import { failure } from '../../define/contracts/items.ts'
import { throwIfStopped, untilStopped } from '../../define/contracts/stopper.ts'
import type { Tool } from '../../define/tools/types.ts'
import { scopeOfMaker } from '../../features/handoff/team.ts'
import { noteResult } from '../call/commit.ts'
import type { Suspended } from '../call/executor.ts'
import { advanceCalls, isHeld, type Queued } from '../call/schedule.ts'
import { PauseError, throwUnlessRunning } from '../scope/clock.ts'
import { warn } from '../scope/contexts.ts'
import { commit, note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { toBackground } from '../state/background.ts'
import { outcomeUnknown } from '../state/closing.ts'
import { movesAt } from '../state/due.ts'
import { storedError, type Fact } from '../state/entries.ts'
import { limitReached } from '../state/status.ts'
import { frameOf, isOpenInBackground, openCalls, ownBackgroundCalls, requestOf, stepOf } from '../state/tree.ts'
import type { Background, Call } from '../state/types.ts'
import { isWaitingInLog, waitsToRetry } from '../state/waits.ts'
import { toolsOfStoredStep } from '../step/stored-step.ts'
import { applyQueuedDecisions } from './decisions.ts'

// The model is told that a background call has not finished. It is tried in any turn of its own caller once it can move, and
// `root.ts` delivers its result before the next model call.

/**
 * Tries each of the caller's background calls that can move, and gives whether there were any. Those that were cut short
 * wait until the turn has nothing else to do: the model has then read the new message, and they cannot keep it unanswered.
 */
export async function advanceBackground(root: Scope, turnIs: 'working' | 'waiting' | 'answered'): Promise<boolean> {
  const { state, info, memo } = root
  // Once one of them has used up a run of this turn, they all wait, or each might use up another.
  const hasHeldUpTurn = (call: Call): boolean => {
    const lastTry = call.background?.lastTry
    return isCutShort(call) && lastTry?.turnId === info.turnId && lastTry.writer !== info.runId
  }
  if (turnIs === 'working' && ownBackgroundCalls(state).some(hasHeldUpTurn)) return false
  const canMove = (call: Call): boolean => {
    if (!isOpenInBackground(call)) return false
    const { wasCut, lastTry } = call.background as Background
    if (turnIs === 'working' && stepOf(state, call).calls.some(isCutShort)) return false
    if (!wasCut && !waitsToRetry([call])) return movesAt(state, call) <= Date.now()
    // It gets one try in each run, however long its backoff, and may hold up each answer only once.
    const isSameAnswer = lastTry?.turnId === info.turnId && lastTry.stepCount === root.frame.steps.length
    return lastTry?.writer !== info.runId && !(turnIs === 'answered' && isSameAnswer)
  }
  for (let hasMoved = false; ; hasMoved = true) {
    endThoseAtTheirLimit(root)
    const first = ownBackgroundCalls(state).find(canMove)
    if (!first || root.clock.isRunningOut?.()) return hasMoved
    throwUnlessRunning(root)
    // A call that may have killed its process is tried alone, so that no other gets the blame.
    const isSuspect = ({ background }: Call): boolean => !!background?.takeovers
    const calls = isSuspect(first)
      ? [first]
      : stepOf(state, first).calls.filter((call) => canMove(call) && !isSuspect(call))
    // An abort or a cancel ends only this wait. The try goes on, and the run keeps the lease until it is over.
    memo.backgroundTry = tryCalls(root, calls).finally(() => (memo.backgroundTry = undefined))
    await untilStopped(root.stopper, memo.backgroundTry)
    throwIfStopped(root.stopper)
  }
}

/** Moves the waiting calls of tools with `background: true` to the background. Gives whether there were any. */
export function sendToBackground(scope: Scope, { error }: Suspended): boolean {
  const { state, frame, memo, clock } = scope
  if (clock.isOutOfTime) return false
  const withTool = ({ item }: Call): Queued => ({ tool: memo.stepTools?.tools.get(item.name) })
  const inBackground = frame.steps.at(-1)?.calls.filter(isOpenInBackground).map(withTool) ?? []
  const calls: Call[] = []
  for (const call of openCalls(frame)) {
    const each = withTool(call)
    // A call that is held up by one in the background follows it there, to keep their order.
    if (!each.tool?.background && !isHeld(each, inBackground)) continue
    inBackground.push(each)
    calls.push(call)
  }
  const retry = error && retryAfter(error)
  for (const fact of toBackground(state, calls, (call) => !error || isWaitingInLog(call))) {
    note(scope, fact.type === 'background' && !fact.waiting ? { ...fact, ...retry } : fact)
  }
  return calls.length > 0
}

/** One try at some calls of one step. Whatever goes wrong counts against them, and not against the turn. */
async function tryCalls(turnScope: Scope, calls: Call[]): Promise<void> {
  const { clock } = turnScope
  // A call that does not fit before the deadline must not hold up the turn's own.
  const root: Scope = { ...turnScope, stopper: clock.runStopper, clock: { ...clock, isOutOfTime: false } }
  const noteTry = (call: Call, fields: Omit<Fact<'background'>, 'type' | 'callId'>): void => {
    if (!call.result) note(root, { type: 'background', callId: call.item.id, ...fields })
  }
  for (const call of calls) noteTry(call, { begins: true })
  try {
    const suspensions = await advanceStoredCalls(root, calls)
    for (const call of calls) {
      const error = suspensions.get(call)?.error
      if (error) noteTry(call, retryAfter(error))
      else noteTry(call, root.clock.isOutOfTime ? { retry: {} } : { waiting: true })
    }
  } catch (error) {
    for (const call of calls) noteTry(call, { retry: error instanceof PauseError ? {} : { afterMs: 0 } })
    const message = `"${calls[0]?.item.name}" could not go on in the background: ${messageOf(error)}`
    if (!root.stopper.reason) warn(root, { code: 'background_failed', message })
  }
  endThoseAtTheirLimit(root)
}

function retryAfter(error: RunnerError): Pick<Fact<'background'>, 'retry'> {
  return { retry: { afterMs: storedError(error).retryAfterMs ?? 0 } }
}

async function advanceStoredCalls(root: Scope, calls: Call[]): Promise<Map<Call, Suspended>> {
  const { state, wakeUps } = root
  const [first] = calls as [Call]
  // The append also brings in what was sent meanwhile, so that a request which was decided in time does not expire.
  await commit(root)
  await applyQueuedDecisions(root)
  // A denied call needs no tool, and no other agent's tool may stand in for that of one which is gone.
  const maker = calls.every((call) => requestOf(call)?.decision?.type === 'deny')
    ? undefined
    : scopeOfMaker(root, first)
  const tools = maker ? await toolsOfStoredStep(maker, frameOf(state, first), first.stepIndex) : new Map<string, Tool>()
  // The others of their step do not move, but a sequential one among them holds back those after it.
  const open = stepOf(state, first).calls.filter(isOpenInBackground)
  while (true) {
    const seen = wakeUps.count
    const suspensions = await advanceCalls(maker ?? root, open, { tools }, (call) => calls.includes(call))
    // A decision that came at the last moment must not be taken for one that has been acted on.
    if (seen === wakeUps.count) return suspensions
  }
}

/** Gives a failed result to each call that has had too many setbacks, so that the agent is told. */
function endThoseAtTheirLimit(root: Scope): void {
  for (const call of ownBackgroundCalls(root.state).filter(isOpenInBackground)) {
    const reason = limitReached(call.background as Background)
    if (!reason) continue
    const givenUp = failure('failed', `"${call.item.name}" was given up without finishing, because ${reason}.`)
    noteResult(root, call, { outcome: call.starts.length > 0 ? outcomeUnknown(call) : givenUp })
  }
}

function isCutShort({ background, result }: Call): boolean {
  return !!background?.wasCut && !result
}
