import { stop, untilStopped } from '../../define/contracts/stopper.ts'
import { timeAfter } from '../../kernel/scope/clock.ts'
import { claimCallId, type Scope } from '../../kernel/scope/scope.ts'
import { untilWoken } from '../../kernel/scope/wake-ups.ts'
import { requestOf } from '../../kernel/state/tree.ts'
import type { Call } from '../../kernel/state/types.ts'
import { commitResult } from '../../kernel/call/commit.ts'
import { suspended, type Suspended } from '../../kernel/call/executor.ts'
import { advanceCall } from '../../kernel/call/lifecycle.ts'
import { queueKeyOf } from '../../kernel/call/schedule.ts'
import type { Issued } from './replay.ts'

/** Starts a durable tool's inner calls, each through the one call lifecycle. */
export interface InnerScheduler {
  readonly running: ReadonlyMap<Call, Promise<unknown>>
  /** Logs the calls that are new, and starts whatever can move. `mayStart` narrows that down. */
  startCalls(issued: Iterable<Issued>, mayStart?: (call: Call) => boolean): void
  /** Resolves when a running call ends or has to wait, when a wait may be over, or when `sign` resolves. */
  nextChange(sign: Promise<void>): Promise<void>
  /** What the tool as a whole is waiting for, when none of its calls is running. */
  suspension(): Suspended
}

type Logged = Issued & { call: Call }

/** A scheduler for the inner calls of `outer`. */
export function createInnerScheduler(scope: Scope, outer: Call): InnerScheduler {
  const { clock, wakeUps, state } = scope
  const running = new Map<Call, Promise<unknown>>()
  /** Calls that were tried and had to wait for something other than a person or a time. */
  const stuck = new Map<Call, Suspended & { wasHeld: boolean }>()
  let seenWakeUps = wakeUps.count
  let nextWaitEnd = Infinity
  let reportChange = (): void => {}

  function start({ call, tool, skipsHooks }: Logged, isHeld: boolean): void {
    const advancing = tool
      ? advanceCall(skipsHooks ? withoutHooks(scope) : scope, call, { tool, isHeld })
      : commitResult(scope, call, { outcome: { ok: true, output: null } })
    const task = advancing
      .then(
        (suspension) => {
          if (suspension) return void stuck.set(call, { ...suspension, wasHeld: isHeld })
          for (const [other, { wasHeld }] of stuck) if (wasHeld) stuck.delete(other)
        },
        (error: Error) => scope.stopper.reason ?? stop(clock.runStopper, error),
      )
      .then(() => {
        running.delete(call)
        reportChange()
      })
    running.set(call, task)
  }

  function startCalls(issued: Iterable<Issued>, mayStart: (call: Call) => boolean = () => true): void {
    if (seenWakeUps !== wakeUps.count) stuck.clear()
    seenWakeUps = wakeUps.count
    const open = [...issued].map((each) => logged(scope, outer, each)).filter(({ call }) => !call.result)
    const now = Date.now()
    const isIdle = ({ call }: Logged): boolean => !running.has(call) && (!stuck.has(call) || hasExpired(call, now))
    const inOrder = waitsInOrder(
      open.filter((each) => isIdle(each) || running.has(each.call)),
      running,
      now,
    )
    const canMove = (each: Logged): boolean =>
      isIdle(each) && mayStart(each.call) && (inOrder.has(each.call) || ownWaitEnd(each.call) === undefined)
    nextWaitEnd = open.reduce((time, { call }) => Math.min(time, futureWaitEnd(call, now)), Infinity)

    let isBlocked = clock.isOutOfTime || open.some(({ call, tool }) => tool?.sequential && running.has(call))
    let isSequenceOpen = false
    const busyKeys = new Set<string>()
    for (const each of open) {
      const { call, tool } = each
      const key = queueKeyOf(state, call, tool)
      if (canMove(each) && !(key && busyKeys.has(key))) {
        // A sleep takes no place among the running calls.
        isBlocked ||= !!tool && running.size >= (tool.sequential ? 1 : scope.agent['~config'].toolConcurrency)
        if (!isBlocked || !tool) start(each, !!tool?.sequential && isSequenceOpen)
        isBlocked ||= !!tool?.sequential
      }
      if (key && running.has(call)) busyKeys.add(key)
      isSequenceOpen ||= !!tool?.sequential
    }
  }

  async function nextChange(sign: Promise<void>): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined
    const change = new Promise<void>((resolve) => {
      reportChange = resolve
      void sign.then(resolve)
      const waitMs = nextWaitEnd - Date.now()
      if (waitMs < 2 ** 31) timer = setTimeout(resolve, Math.max(0, waitMs))
    })
    await untilStopped(scope.stopper, untilWoken(wakeUps, change)).finally(() => {
      clearTimeout(timer)
      reportChange()
    })
  }

  const suspension = (): Suspended => {
    const { error } = [...stuck.values()].find((each) => each.error) ?? {}
    return error ? { suspended: true, error } : suspended
  }
  return { running, startCalls, nextChange, suspension }
}

/** Notes an inner call in the log, unless that has it already. */
export function logged(scope: Scope, outer: Call, issued: Issued): Logged {
  if (issued.call) return issued as Logged
  const { key, name, arguments: text, sleepMs } = issued
  const parent = outer.item.id
  const id = claimCallId(scope, `${parent}.${outer.inner?.calls.length}`)
  const wakeAt = sleepMs !== undefined && { wakeAt: timeAfter(sleepMs) }
  scope.journal.noteFromHook(scope, { type: 'call', parent, key, id, name, arguments: text, ...wakeAt })
  return Object.assign(issued, { call: scope.state.calls.get(id) as Call })
}

/**
 * The calls whose waits are over and that may go on now. Waits settle in the order in which they ended, so that an
 * answer which came in time beats its timeout even if the turn is resumed after both. Approved calls may run together.
 */
function waitsInOrder(calls: readonly Logged[], running: ReadonlyMap<Call, unknown>, now: number): Set<Call> {
  const over = calls
    .map(({ call }) => ({ call, endedAt: ownWaitEnd(call) ?? Infinity }))
    .filter(({ endedAt }) => endedAt <= now)
    .sort((a, b) => a.endedAt - b.endedAt)
  const allowed = new Set<Call>()
  for (const { call } of over) {
    const isApproved = requestOf(call)?.decision?.type === 'approve'
    if (isApproved || allowed.size === 0) allowed.add(call)
    if (!isApproved) break
  }
  for (const call of running.keys()) allowed.delete(call)
  return allowed
}

/** When a call's own wait for a person or a time ended or will end. It is `undefined` if the call has no such wait. */
function ownWaitEnd(call: Call): number | undefined {
  const request = requestOf(call)
  if (!request) return call.wakeAt
  const { decision, expiresAt = Infinity } = request
  // A decision counts as past even if the clock of its writer was ahead of this one.
  return decision ? Math.min(decision.at, expiresAt, Date.now() - 1) : expiresAt
}

function hasExpired(call: Call, now: number): boolean {
  const request = requestOf(call)
  return !!request && !request.decision && (request.expiresAt ?? Infinity) <= now
}

function futureWaitEnd(call: Call, now: number): number {
  const time = ownWaitEnd(call) ?? Infinity
  return time > now ? time : Infinity
}

function withoutHooks(scope: Scope): Scope {
  return { ...scope, plugins: scope.plugins.map(({ name, onEvent }) => ({ name, onEvent })) }
}
