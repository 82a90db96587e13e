import { failure } from '../../define/contracts/items.ts'
import type { Tool } from '../../define/tools/types.ts'
import { hasTime, throwUnlessRunning } from '../scope/clock.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { placeholderOutcome, repeatsBackgroundCall } from '../state/background.ts'
import { backoffMs, maxBackoffMs } from '../state/due.ts'
import { cacheKey, frameOf } from '../state/tree.ts'
import type { Call } from '../state/types.ts'
import { commitRequest, commitResult, noteStart, noteWritten, type Settlement } from './commit.ts'
import { executeInHooks, functionExecutor, postponeToNextRun, wasUnavailable } from './execute.ts'
import { isSuspended, ownExecutor, suspended, type Job, type Suspended } from './executor.ts'
import { actionAfterCheck, actionFromLog, checkCall, type CallAction } from './prepare.ts'
import { newDraft, type Draft } from './tool-context.ts'

/** What a call's scheduler knows about it. */
export interface CallSetting {
  tool: Tool | undefined
  /** Whether an earlier sequential call is waiting. */
  isHeld: boolean
  /** How the call ended, if it began while the model was still writing and got to its end that way. */
  headStart?: Promise<Settlement | undefined> | undefined
}

/** How deep sub-agents and durable tools may nest, so that one which calls itself comes to an end. */
const maxDepth = 32

/** How long after its approval a call may still wait for a tool that is unavailable. */
const maxOutageMs = 24 * 3_600_000

/**
 * The life of a call: prepare, execute, commit. Gives an open call its result, or leaves it open and says that it is
 * suspended. It rejects only when the scope is stopped.
 */
export async function advanceCall(scope: Scope, call: Call, setting: CallSetting): Promise<Suspended | undefined> {
  const { headStart } = setting
  const finishedEarly = headStart && (await headStart)
  if (finishedEarly) return commitResult(scope, call, finishedEarly)

  const draft = newDraft()
  const action = await prepare(scope, call, setting, draft)
  switch (action.type) {
    case 'wait':
      return suspended
    case 'ask':
      return commitRequest(scope, call, action, draft)
    case 'settle': {
      const isAway = action.outcome.code === 'unknown_tool' && scope.memo.lacksTools
      if (isAway && postpone(scope, call)) return suspended
      return commitResult(scope, call, { outcome: action.outcome, draft })
    }
    case 'start': {
      // What it has written is stored also if it is stopped, or has to wait.
      const executing = execute(scope, newJob(scope, call, action, draft))
      const ending = await executing.finally(() => noteWritten(scope, call, draft))
      return isSuspended(ending) ? ending : commitResult(scope, call, ending)
    }
  }
}

/**
 * Prepares and executes a read-only call that is not in the log yet, because the model is still writing. It logs
 * nothing. If the call cannot simply start, there is no settlement, and `advanceCall` begins again from the top.
 */
export async function takeHeadStart(scope: Scope, call: Call, tool: Tool): Promise<Settlement | undefined> {
  const draft = newDraft()
  const action = await prepare(scope, call, { tool, isHeld: false }, draft)
  if (action.type !== 'start') return undefined
  const ending = await executeInHooks(scope, newJob(scope, call, action, draft), functionExecutor)
  return isSuspended(ending) ? undefined : ending
}

/** Works out whether the call starts, waits, asks a person or is already over. It logs nothing. */
async function prepare(scope: Scope, call: Call, { tool, isHeld }: CallSetting, draft: Draft): Promise<CallAction> {
  throwUnlessRunning(scope)
  const action = actionFromLog(call, tool, Date.now())
  if (action.type !== 'check') return action
  if (repeatsBackgroundCall(scope.state, call)) return { type: 'settle', outcome: placeholderOutcome() }
  const checked = await checkCall(scope, call, action.tool, draft)
  const cached = action.tool.cache ? scope.state.cache?.get(cacheKey(scope.state, call)) : undefined
  return actionAfterCheck(call, action.tool, checked, { now: Date.now(), isHeld, cached })
}

/** Hands the call to its executor. A `start` is noted here, and `log.effect` stores it before the tool runs. */
async function execute(scope: Scope, job: Job): Promise<Settlement | Suspended> {
  const executor = ownExecutor(job.tool) ?? functionExecutor
  if (executor.keeps && job.call.path.length >= maxDepth) {
    return { outcome: failure('failed', `Sub-agents and durable tools cannot be nested past ${maxDepth} deep.`) }
  }
  if (executor.isResumable) return executeInHooks(scope, job, executor)

  throwUnlessRunning(scope)
  if (!hasTime(scope.clock, job.tool.timeoutMs)) return postponeToNextRun(scope.clock)
  noteStart(scope, job)
  let ending: Settlement | Suspended = suspended
  try {
    ending = await executeInHooks(scope, job, executor)
    const wasAway = job.attempts < 1 && wasUnavailable(job)
    if (isSuspended(ending) || ending.outcome.ok || !wasAway || !postpone(scope, job.call)) return ending
    return (ending = suspended)
  } finally {
    // If the run stopped before `execute` was reached, the start is taken back, or the next run would take it for a crash.
    if (isSuspended(ending) && job.attempts === 0) note(scope, { type: 'unstart', callId: job.call.item.id })
  }
}

/** Has an approved call wait for its tool, as long again as it already has. Gives `false` for one that is to fail. */
function postpone(scope: Scope, { approval, item }: Call): boolean {
  const waitedMs = Date.now() - (approval?.decision?.at ?? -Infinity)
  if (waitedMs >= maxOutageMs) return false
  const retryAt = Date.now() + backoffMs(1, Math.min(waitedMs, maxBackoffMs))
  note(scope, { type: 'postpone', callId: item.id, retryAt })
  return true
}

function newJob({ state }: Scope, call: Call, { tool, input }: { tool: Tool; input: unknown }, draft: Draft): Job {
  // Keys come from a call's index in its step. A read-only call can start before that index is final, so its key uses its id.
  const mayStartEarly = tool.readOnly && !ownExecutor(tool)
  const idempotencyKey = mayStartEarly ? `${frameOf(state, call).key}:${call.item.id}` : call.key
  return { call, tool, input, idempotencyKey, draft, attempts: 0 }
}
