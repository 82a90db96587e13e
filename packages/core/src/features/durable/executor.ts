import type { ToolOutcome } from '../../define/contracts/items.ts'
import { throwIfStopped, untilStopped } from '../../define/contracts/stopper.ts'
import { commitResult } from '../../kernel/call/commit.ts'
import { outcomeOfReturn, withTimeout } from '../../kernel/call/execute.ts'
import { suspended, type Executor, type Job, type Suspended } from '../../kernel/call/executor.ts'
import { advanceCall } from '../../kernel/call/lifecycle.ts'
import { validateArguments } from '../../kernel/call/prepare.ts'
import { createScheduler, queueKeyOf, type Scheduled, type Scheduler } from '../../kernel/call/schedule.ts'
import { newDraft } from '../../kernel/call/tool-context.ts'
import { timeAfter } from '../../kernel/scope/clock.ts'
import { callOut, note } from '../../kernel/scope/facts.ts'
import { claimCallId, type Scope } from '../../kernel/scope/scope.ts'
import { cancellationOf } from '../../kernel/state/closing.ts'
import { callsBeneath, openCallsBeneath, requestOf } from '../../kernel/state/tree.ts'
import type { Call } from '../../kernel/state/types.ts'
import { isWaitingInLog } from '../../kernel/state/waits.ts'
import type { DurableBody } from './context.ts'
import { beginReplay, hiddenEffectIn, type Issued, type Replay } from './replay.ts'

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

/** An inner call that the log has. */
interface Inner extends Scheduled {
  /** When its own wait for a person or a time ends, as of the last look. */
  waitEnd?: number | undefined
}

/** Starts a durable tool's inner calls, each through the one call lifecycle. */
interface InnerScheduler extends Pick<Scheduler<Inner>, 'running'> {
  isRunning(call: Call): boolean
  /** Logs the calls that are new, and starts whatever can move. `mayStart` narrows that down. */
  startCalls(issued: readonly Issued[], mayStart?: (call: Call) => boolean): void
  /** Resolves when a running call ends or has to wait, when a wait may be over, or when `sign` resolves. */
  nextChange(sign: Promise<void>): Promise<void>
  /** What the tool as a whole is waiting for, when none of its calls is running. */
  suspension(): Suspended
}

/** A scheduler for the inner calls of `outer`. */
function createInnerScheduler(scope: Scope, outer: Call): InnerScheduler {
  const scheduler = createScheduler<Inner>(scope)
  const { open, running, waiting } = scheduler
  const byCall = new Map<Call, Inner>()
  let nextWaitEnd = Infinity

  function add(issued: Issued): void {
    const { tool, skipsHooks } = issued
    const call = (issued.call ??= noteInnerCall(scope, outer, issued))
    if (call.result) return
    const advance: Inner['advance'] = (isHeld) =>
      tool
        ? advanceCall(skipsHooks ? withoutHooks(scope) : scope, call, { tool, isHeld })
        : commitResult(scope, call, { outcome: { ok: true, output: null } })
    const inner = { call, tool, queueKey: queueKeyOf(scope.state, call, tool), advance }
    byCall.set(call, inner)
    open.add(inner)
  }

  function startCalls(issued: readonly Issued[], mayStart: (call: Call) => boolean = () => true): void {
    issued.forEach(add)
    const now = Date.now()
    const over: Inner[] = []
    nextWaitEnd = Infinity
    for (const each of open) {
      const waitEnd = (each.waitEnd = waitEndOf(each.call)) ?? Infinity
      if (waitEnd > now) nextWaitEnd = Math.min(nextWaitEnd, waitEnd)
      // An approved call that has had to wait again now waits for something else.
      else if (!waiting.has(each) || !isApproved(each)) over.push(each)
    }
    over.sort((a, b) => Number(a.waitEnd) - Number(b.waitEnd))
    const next = nextInOrder(over).filter((each) => mayStart(each.call))
    const approved = new Set(next.filter(isApproved))
    if (approved.size === 0 && !next.some((each) => running.has(each))) settleInOrder(next)
    scheduler.startCalls(
      (each) => !scope.clock.isOutOfTime && mayStart(each.call) && (each.waitEnd === undefined || approved.has(each)),
    )
  }

  /** Ending a wait runs no tool, so it needs no room. They count as running together, so many cost one round. */
  function settleInOrder(calls: readonly Inner[]): void {
    const work = calls.reduce<Promise<Suspended | undefined>>(
      (earlier, each) => earlier.then(() => each.advance(false)),
      Promise.resolve(undefined),
    )
    for (const each of calls) scheduler.start(each, work)
  }

  async function nextChange(sign: Promise<void>): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined
    const signOrTime = new Promise<void>((resolve) => {
      void sign.then(resolve)
      const waitMs = nextWaitEnd - Date.now()
      if (waitMs < 2 ** 31) timer = setTimeout(resolve, Math.max(0, waitMs))
      // While a result is being stored nothing else starts, and a time that has passed would wake it again and again.
      if (waitMs <= 0) nextWaitEnd = Infinity
    })
    await untilStopped(scope.stopper, scheduler.nextChange(signOrTime)).finally(() => clearTimeout(timer))
  }

  return {
    running,
    isRunning: (call) => running.has(byCall.get(call) as Inner),
    startCalls,
    nextChange,
    suspension: () => [...waiting.values()].find(({ error }) => error) ?? suspended,
  }
}

function noteInnerCall(scope: Scope, outer: Call, { key, name, arguments: text, sleepMs }: Issued): Call {
  const parent = outer.item.id
  const id = claimCallId(scope, `${parent}.${outer.inner?.calls.length}`)
  const wakeAt = sleepMs === undefined ? undefined : timeAfter(sleepMs)
  note(scope, { type: 'call', parent, key, id, name, arguments: text, wakeAt })
  return scope.state.calls.get(id) as Call
}

/**
 * Which of the waits that are `over` may go on now. They do so in the order in which they ended, so that an answer
 * which came in time beats its timeout even if the turn is resumed after both. Approvals in a row go together, and so
 * do answers.
 */
function nextInOrder(over: readonly Inner[]): Inner[] {
  const typeOf = ({ call }: Inner): string | undefined => requestOf(call)?.decision?.type
  const type = over[0] && typeOf(over[0])
  const end = over.findIndex((each, at) => at > 0 && (type === undefined || typeOf(each) !== type))
  return over.slice(0, end < 0 ? undefined : end)
}

function isApproved({ call }: Inner): boolean {
  return requestOf(call)?.decision?.type === 'approve'
}

/** When a call's own wait for a person or a time ended or will end. It is `undefined` if the call has no such wait. */
function waitEndOf(call: Call): number | undefined {
  const request = requestOf(call)
  if (!request) return call.wakeAt
  const { decision, expiresAt = Infinity } = request
  // A decision counts as past even if the clock of its writer was ahead of this one.
  return decision ? Math.min(decision.at, expiresAt, Date.now() - 1) : expiresAt
}

function withoutHooks(scope: Scope): Scope {
  return { ...scope, plugins: scope.plugins.map(({ name, onEvent }) => ({ name, onEvent })) }
}
