import type { ToolCallInfo, ToolContext } from 'pawl'
import type { Input } from './agents.ts'
import { attemptsAt, identity, subAgentOf, topOf, type Attempt, type StoredCall } from './ledger.ts'
import { checkContext, checkServes } from './observe-callers.ts'
import { checkNotStopped } from './observe-inbox.ts'
import { checkApproved, checkLease, expectStored, isHealthy } from './observe-log.ts'

import { nesting } from './release.ts'
import { check, count, note, type Process, type World } from './world.ts'

/** Judges and records an entry into a tool's `execute`, which is when its effect is taken to happen. */
export function observeAttempt(world: World, process: Process, name: string, input: Input, ctx: ToolContext): Attempt {
  const { ledger, clock } = world
  const traits = process.release.tools[name]!
  const self = { id: ctx.toolCallId, ref: input.ref }
  const stored = ledger.calls.get(self.id)
  const call = stored?.ref === self.ref ? stored : undefined
  const earlier = attemptsAt(ledger, self)
  const attempt: Attempt = {
    identity: identity(self),
    process,
    traits,
    path: ctx.path.join('/'),
    key: ctx.idempotencyKey,
    signal: ctx.signal,
    early: !call?.starters.includes(process),
  }
  const what = `${name} ${attempt.identity}`
  note(world, `executes ${what} with the key ${attempt.key}`, traits)
  count(world, `tool runs at depth ${ctx.path.length}`)
  if (process.release.wrapTool) count(world, `tool runs in a wrapper: ${process.release.wrapTool}`)
  if (attempt.early) count(world, 'tool starts early')
  if (call?.approval) count(world, `approved tool runs at depth ${ctx.path.length}`)

  checkLease(world, process, what)
  check(world, 'finished', !call?.result, `${what} begins though it has a result`)
  check(world, 'at-most-once', traits.readOnly || !attempt.early, `${what} begins before its start is stored`)
  check(world, 'approved', traits.readOnly || !call?.cutShort, `${what} comes from a response that was cut short`)
  check(world, 'truthful', ctx.threadId === process.threadId, `${what} runs outside the thread`)
  checkApproved(world, process, name, input, call)
  const turn = (call ?? ledger.calls.get(ctx.path.at(-1)!))?.turn
  checkServes(world, process, turn ?? ledger.lastTurn, what)
  checkContext(world, ctx, turn, what)
  check(world, 'in-charge', !call || ctx.agent === call.agent, `${what} runs under ${ctx.agent}`)
  checkNotStopped(world, process, call ?? ledger.calls.get(ctx.path.at(-1)!), what)
  if (call) checkStops(world, attempt, call, earlier, what)
  checkRepeat(world, attempt, earlier, what)
  checkKey(world, attempt, earlier, what)
  checkOrder(world, attempt, what)
  if (!earlier.some((other) => other.process === process)) {
    const fits = clock.now + (traits.timeoutMs ?? 0) < (process.deadline ?? Infinity)
    check(world, 'deadline', fits, `${what} begins though its timeout does not fit`)
  }
  if (call && traits.cache && !isAmended(call) && !attempt.early && earlier.length === 0)
    checkCache(world, process, call, what)
  ledger.attempts.set(attempt.identity, [...earlier, attempt])
  return attempt
}

/** Records that a tool has returned. Unless it had been told to stop, its result must now be stored. */
export function observeReturn(world: World, attempt: Attempt, callId: string): void {
  attempt.endedAt = world.clock.now
  const { aborted, reason } = attempt.signal
  attempt.succeeded = !aborted || (reason?.code === 'aborted' && !!world.ledger.lastTurn?.cancel)
  if (aborted) return
  const isStored = () => world.ledger.calls.get(callId)?.result?.ok === !attempt.oversized
  if (!attempt.early) expectStored(world, attempt.process, `the result of ${attempt.identity}`, isStored)
}

/** A Stop reaches a call between its tries. An abort does not reach one in the background, nor a closed connection any. */
function checkStops(world: World, attempt: Attempt, call: StoredCall, earlier: Attempt[], what: string): void {
  const { process, signal, traits } = attempt
  const { background } = topOf(call)
  const { cancelledAt = Infinity } = call.turn
  const last = earlier.findLast((other) => other.process === process)
  const isLate = !background && !traits.readOnly && cancelledAt < (last?.endedAt ?? 0)
  check(world, 'stop-stands', !isLate, `${what} is tried again after a cancel`)
  if (traits.readOnly || !(background || (process.delivery.page && !call.parent))) return
  signal.addEventListener('abort', () => {
    const isCut = !attempt.endedAt && signal.reason?.code === 'aborted' && (background || !call.turn.cancel)
    check(world, 'fails-alone', !isCut || !isHealthy(process), `${what} is cut by the abort of ${process.name}`)
  })
}

function checkRepeat(world: World, attempt: Attempt, earlier: Attempt[], what: string): void {
  const { process, traits } = attempt
  const here = earlier.filter((other) => other.process === process)
  if (here.length > 0) {
    count(world, 'tool is retried')
    const allowed = ((traits.retries ?? 0) + 1) * (process.release.wrapTool === 'twice' ? 2 : 1)
    const logged = here.filter(({ early }) => !early)
    check(world, 'at-most-once', logged.length < allowed, `${what} is tried more often than its retries allow`)
    check(world, 'finished', !logged.some(({ succeeded }) => succeeded), `${what} is tried again after it succeeded`)
    return
  }
  const before = earlier.filter(({ early }) => !early)
  if (before.length === 0) return
  count(world, 'idempotent call runs again')
  const isSafe = [...before, attempt].every((each) => each.traits.idempotent || each.traits.readOnly)
  check(world, 'at-most-once', isSafe, `${what} starts twice, and is not idempotent`)
  check(world, 'ends', new Set(before.map((each) => each.process)).size < 3, `${what} starts a fourth time`)
}

function checkKey(world: World, attempt: Attempt, earlier: Attempt[], what: string): void {
  const { key, traits } = attempt
  // A deploy that makes a read of a write, or the reverse, makes it another operation.
  const alike = earlier.filter((other) => !other.traits.readOnly === !traits.readOnly)
  const isSame = alike.every((other) => other.key === key)
  check(world, 'same-key', isSame, `${what} is repeated with another key`)
  const first = world.ledger.keys.get(key) ?? attempt
  world.ledger.keys.set(key, first)
  // A read that starts early may belong to a response that is never stored, and whose call ids come round again.
  const isOwn = first.identity === attempt.identity || (first.early && traits.readOnly)
  check(world, 'same-key', isOwn, `${what} has the key of ${first.identity}`)
}

function checkOrder(world: World, attempt: Attempt, what: string): void {
  const { process, path } = attempt
  const beside = [...world.ledger.attempts.values()]
    .flat()
    .filter((other) => other.path === path && isRunning(other, process))
  if (beside.length > 0) count(world, 'tools run in parallel')
  const isAlone = beside.length === 0 || ![attempt, ...beside].some((each) => each.traits.sequential)
  check(world, 'order', isAlone, `${what} overlaps another call, and one of them is sequential`)
}

function isRunning({ process, endedAt, signal }: Attempt, within: Process): boolean {
  return process === within && !endedAt && !signal.aborted
}

function isAmended({ approval }: StoredCall): boolean {
  return 'amendedInput' in Object(approval?.decision)
}

function checkCache(world: World, process: Process, call: StoredCall, what: string): void {
  const { ledger } = world
  const calls = [...ledger.calls.values()]
  const hit = calls
    .slice(0, calls.indexOf(call))
    .some(
      (other) =>
        other.ref === call.ref &&
        other.turn.caller === call.turn.caller &&
        subAgentOf(other)?.name === subAgentOf(call)?.name &&
        topOf(other).agent === topOf(call).agent &&
        !isAmended(other) &&
        !other.turn.rewound &&
        other.result?.ok &&
        !other.answer &&
        attemptsAt(ledger, other).length,
    )
  const mayBeUnloaded = process.release.compaction === 'unload'
  check(world, 'finished', !hit || mayBeUnloaded, `${what} runs though an equal call has a cached result`)
  const twins = call.siblings.slice(0, call.siblings.indexOf(call)).filter(({ ref }) => ref === call.ref)
  const isRacing = twins.some((twin) => attemptsAt(ledger, twin).some((other) => isRunning(other, process)))
  check(world, 'finished', !isRacing, `${what} does not wait for the result of an equal call`)
}

/** Checks a `wrapTool` hook as it begins. Around a tool with an effect, it counts as that effect. */
export function observeWrapper(world: World, { name }: ToolCallInfo, { toolCallId }: ToolContext): void {
  const process = world.clock.current!
  const what = `the wrapTool hook of ${toolCallId}`
  checkLease(world, process, what)
  const traits = process.release.tools[name]
  if (!traits || traits.readOnly || nesting.includes(name)) return
  const isStored = world.ledger.calls.get(toolCallId)?.starters.includes(process)
  check(world, 'stored-first', isStored, `${what} begins before its start is stored`)
}
