import { untilStopped } from '../../define/contracts/stopper.ts'
import { commitResult } from '../../kernel/call/commit.ts'
import { suspended, type Suspended } from '../../kernel/call/executor.ts'
import { advanceCall } from '../../kernel/call/lifecycle.ts'
import { createScheduler, queueKeyOf, type Scheduled, type Scheduler } from '../../kernel/call/schedule.ts'
import { timeAfter } from '../../kernel/scope/clock.ts'
import { note } from '../../kernel/scope/facts.ts'
import { claimCallId, type Scope } from '../../kernel/scope/scope.ts'
import { requestOf } from '../../kernel/state/tree.ts'
import type { Call } from '../../kernel/state/types.ts'
import type { Issued } from './replay.ts'

/** An inner call that the log has. */
interface Inner extends Scheduled {
  /** When its own wait for a person or a time ends, as of the last look. */
  waitEnd?: number | undefined
}

/** Starts a durable tool's inner calls, each through the one call lifecycle. */
export interface InnerScheduler extends Pick<Scheduler<Inner>, 'running'> {
  isRunning(call: Call): boolean
  /** Logs the calls that are new, and starts whatever can move. `mayStart` narrows that down. */
  startCalls(issued: readonly Issued[], mayStart?: (call: Call) => boolean): void
  /** Resolves when a running call ends or has to wait, when a wait may be over, or when `sign` resolves. */
  nextChange(sign: Promise<void>): Promise<void>
  /** What the tool as a whole is waiting for, when none of its calls is running. */
  suspension(): Suspended
}

/** A scheduler for the inner calls of `outer`. */
export function createInnerScheduler(scope: Scope, outer: Call): InnerScheduler {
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
  const wakeAt = sleepMs !== undefined && { wakeAt: timeAfter(sleepMs) }
  note(scope, { type: 'call', parent, key, id, name, arguments: text, ...wakeAt })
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
