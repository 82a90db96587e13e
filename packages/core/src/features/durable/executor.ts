import type { ToolOutcome } from '../../define/contracts/items.ts'
import { throwIfStopped, untilStopped } from '../../define/contracts/stopper.ts'
import { outcomeOfReturn, withTimeout } from '../../kernel/call/execute.ts'
import type { Executor, Job, Suspended } from '../../kernel/call/executor.ts'
import { validateArguments } from '../../kernel/call/prepare.ts'
import { newDraft } from '../../kernel/call/tool-context.ts'
import { callOut, note } from '../../kernel/scope/facts.ts'
import type { Scope } from '../../kernel/scope/scope.ts'
import { cancellationOf } from '../../kernel/state/closing.ts'
import { callsBeneath, openCallsBeneath } from '../../kernel/state/tree.ts'
import type { Call } from '../../kernel/state/types.ts'
import { isWaitingInLog } from '../../kernel/state/waits.ts'
import type { DurableBody } from './context.ts'
import { beginReplay, hiddenEffectIn, type Replay } from './replay.ts'
import { createInnerScheduler, type InnerScheduler } from './scheduler.ts'

/** Runs a durable tool's `execute` from the top, and its inner calls through the call lifecycle. */
export function durableExecutor(body: DurableBody): Executor {
  return {
    isResumable: true,
    keeps: 'inner',
    execute: (scope, job) => withTimeout(scope, job, (timed) => runDurable(timed, job, body)),
    async locate(scope, outer, tool, { innerKey = '' }) {
      if (!lastReplays.get(outer)?.has(innerKey)) {
        const validated = await untilStopped(scope.stopper, validateArguments(tool, outer))
        if (!validated.ok) return undefined
        // Only `execute` knows which tool an inner call was made with, and replaying it has no effects.
        const replay = beginReplay(
          scope,
          { call: outer, input: validated.output, idempotencyKey: outer.key, draft: newDraft() },
          body,
          true,
        )
        await replay.catchUp(() => true).finally(replay.end)
        lastReplays.set(outer, replay.outstanding)
      }
      return { scope, tool: lastReplays.get(outer)?.get(innerKey)?.tool }
    },
  }
}

/** What was outstanding in the last replay of each call, so that many answers are checked with one replay. */
const lastReplays = new WeakMap<Call, Replay['outstanding']>()

async function runDurable(scope: Scope, job: Job, body: DurableBody): Promise<ToolOutcome | Suspended> {
  const { call } = job
  if (!call.inner) note(scope, { type: 'durable', callId: call.item.id })
  const replay = await callOut(scope, () => beginReplay(scope, job, body))
  const scheduler = createInnerScheduler(scope, call)
  try {
    const isWaiting = await runUntilOver(replay, scheduler)
    return isWaiting ? scheduler.suspension() : await finish(scope, job, replay, scheduler)
  } finally {
    replay.end()
    // Even when stopped, inner calls unwind first, so that none writes to the log after the tool has its result.
    await Promise.all(scheduler.running.values())
  }
}

/** Goes back and forth between `execute` and its calls. Gives `true` if it must pause, and `false` once it is over. */
async function runUntilOver(replay: Replay, scheduler: InnerScheduler): Promise<boolean> {
  const { running } = scheduler
  while (true) {
    await replay.catchUp((call) => !scheduler.isRunning(call))
    if (replay.exit || replay.fatal) return false
    const hasResultToGive = replay.hasResultToGive()
    if (!hasResultToGive) scheduler.startCalls(replay.fresh.splice(0))
    if (running.size > 0 || replay.outstanding.size === 0) await scheduler.nextChange(replay.nextSign())
    else if (!hasResultToGive) return true
  }
}

/** Waits for the calls that are running, and cancels the rest. */
async function finish(scope: Scope, job: Job, replay: Replay, scheduler: InnerScheduler): Promise<ToolOutcome> {
  const { call } = job
  const { exit, fatal } = replay
  if (!fatal && exit && 'returned' in exit) {
    // A call that `execute` made just before it returned starts, as it would have a moment earlier.
    const earlier = new Set(call.inner?.calls)
    scheduler.startCalls(replay.fresh, (each) => !earlier.has(each) || wasRunning(each))
  }
  await Promise.all(scheduler.running.values())
  throwIfStopped(scope.stopper)
  for (const open of openCallsBeneath(call)) {
    for (const fact of cancellationOf(open, `"${call.item.name}" ended without waiting for it`)) note(scope, fact)
  }

  const failed = callsBeneath(call).map(hiddenEffectIn).find(Boolean) ?? fatal
  if (failed) return failed
  if (exit && 'returned' in exit) return outcomeOfReturn(scope, job, exit.returned)
  throw exit?.thrown
}

/** Whether a call was at work when an earlier run was cut short. */
function wasRunning(call: Call): boolean {
  return (call.child ?? call.inner) ? !isWaitingInLog(call) : call.starts.length > 0
}
