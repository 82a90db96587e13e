import { isDeepStrictEqual } from 'node:util'
import type { ToolResultItem } from 'pawl'
import type { Input } from './agents.ts'
import type { FlowOutput } from './durable.ts'
import { attemptsAt, topOf, type AnyEntry, type StoredCall } from './ledger.ts'
import { checkExclusive } from './observe-agents.ts'
import { isGated, subAgents } from './release.ts'
import { check, count, type Process, type World } from './world.ts'

const notRun = ['pending', 'cancelled', 'denied', 'expired', 'invalid_input', 'unknown_tool']

/** Time enough for a few appends and hooks, but less than a slow tool or model call takes. */
const promptMs = 120

/** Judges an entry that the store is about to take. */
export function observeEntry(world: World, process: Process, entry: AnyEntry): void {
  const { ledger, clock } = world
  const { lease } = ledger
  if (entry.type === 'lease' && lease && lease.holder !== process) {
    count(world, 'takeover')
    if (!lease.holder.dead && !lease.holder.settledAt) count(world, 'takeover from a live writer')
    check(world, 'lease', lease.until <= clock.now, `${process.name} takes the live lease of ${lease.holder.name}`)
  }
  if (lease && lease.until <= clock.now) {
    check(world, 'lease', !isHealthy(lease.holder), `${lease.holder.name} let its lease lapse for no reason`)
  }
  if (entry.type === 'postpone') count(world, 'a call waits for an unavailable tool')
  if (entry.type === 'start') checkSequence(world, process, ledger.calls.get(entry.callId)!)
  if (entry.type === 'child') {
    const call = ledger.calls.get(entry.callId)!
    checkExclusive(world, process, call)
    checkApproved(world, process, call.name, JSON.parse(entry.input[0].content), call)
  }
  if (entry.decision && !ledger.requests.get(entry.decision.id)?.sent) {
    check(
      world,
      'approved',
      !process.delivery.page?.lacksRight,
      `${process.name} stores a decision that it may not make`,
    )
  }
  const call = entry.type === 'result' ? ledger.calls.get(entry.item.toolCallId) : undefined
  if (call?.background && entry.item.error?.includes('it was withdrawn')) {
    count(world, 'a background call is withdrawn')
    check(world, 'context', call.turn.caller === ledger.lastTurn?.caller, `${call.id} is withdrawn by another caller`)
  }
  if (call?.wakeAt && entry.item.ok) {
    count(world, 'a sleep ends')
    check(world, 'order', call.wakeAt <= clock.now, `the sleep ${call.id} ends early`)
  }
  // The tools of the shipped plugins have no effect, and tests of their own.
  if (call && call.name in process.release.tools) checkResult(world, process, call, entry.item)
}

/** Checks that a tool, a hook or a model call begins only under a live lease. */
export function checkLease(world: World, process: Process, what: string): void {
  const { lease } = world.ledger
  check(
    world,
    'lease',
    lease?.holder === process && lease.until > world.clock.now,
    `${what} begins without a live lease`,
  )
}

/** Whether no fault has touched a process or its store. Aborts and deadlines are no excuse for anything. */
export function isHealthy({ dead, stalled, slowStore, storeErrors, storeRefused }: Process): boolean {
  return !dead && !stalled && !slowStore && !storeRefused && storeErrors === 0
}

/** Checks, a moment from now, that finished work has reached the store, where a kill can no longer undo it. */
export function expectStored(world: World, process: Process, what: string, isStored: () => unknown): void {
  const verify = () => check(world, 'finished', !isHealthy(process) || isStored(), `${what} was not stored promptly`)
  world.clock.after(promptMs, process, verify)
}

/** Checks that a tool or sub-agent which needs approval, or once asked for it, has it: in time, and for this input. */
export function checkApproved(world: World, process: Process, name: string, input: Input, call?: StoredCall): void {
  const request = call?.approval
  if (!request && !isGated(process.release, name, input.amount)) return
  if (call?.parent && process.release.policy && !process.release.tools[name]!.approval) {
    count(world, "root's plugin gates a sub-agent's call")
  }
  const expect = (holds: unknown, problem: string) =>
    check(world, 'approved', holds, `${name} #${input.ref} ${problem}`)
  const sender = request?.decidedBy
  const approval = sender?.delivery.decisions?.find(({ id }) => id === request?.decision?.id)
  expect(approval?.type === 'approve', 'runs without approval')
  if (!request || !sender) return
  expect(sender.startedAt < (request.expiresAt ?? Infinity), 'runs on an approval that came too late')
  const { amendedInput } = Object(approval)
  if (amendedInput) count(world, 'a call runs with amended arguments')
  expect(isDeepStrictEqual(amendedInput ?? request.input, input), 'runs with an input other than the one approved')
}

function checkSequence(world: World, { release }: Process, call: StoredCall): void {
  // The log does not keep `sequential`, so a call whose tool a deploy has removed holds nothing back.
  const isSequential = ({ name }: StoredCall) => release.tools[name]?.sequential && !release.tools[name].removed
  if (!isSequential(call)) return
  count(world, 'sequential tool runs')
  const overtaken = call.siblings
    .slice(0, call.siblings.indexOf(call))
    .find((each) => !each.result && isSequential(each))
  check(world, 'order', !overtaken, `${call.id} overtakes the sequential call ${overtaken?.id}`)
}

function checkResult(world: World, process: Process, call: StoredCall, result: ToolResultItem): void {
  const { ledger } = world
  const expect = (holds: unknown, problem: string) => check(world, 'truthful', holds, `${call.id} ${problem}`)
  const attempts = attemptsAt(ledger, call)
  const isSubAgent = subAgents.includes(call.name)
  count(
    world,
    `${isSubAgent ? 'sub-agent' : call.name === 'flow' ? 'durable tool' : 'tool'} result: ${result.code ?? 'ok'}`,
  )

  if (result.ok && isSubAgent) {
    expect(ledger.responses.has(String(result.output)), 'has an output that its sub-agent never gave')
    expect(String(result.output).startsWith(`${call.ref} at`), "has another sub-agent's output")
  } else if (result.ok && call.name === 'flow') {
    const inner = [...ledger.calls.values()].filter(({ parent, wakeAt }) => parent === call && !wakeAt)
    const { ref, got } = result.output as FlowOutput
    const stored = inner.map((each) => [each.ref, each.result?.ok])
    expect(ref === call.ref && isDeepStrictEqual(got.toSorted(), stored), 'was given results that are not stored')
  } else if (result.ok) {
    expect(Object(result.output).ref === call.ref, 'has an output that is not its own')
    if (call.answer) count(world, 'answer is used')
    else if (!attempts.some(({ succeeded }) => succeeded)) {
      count(world, 'cached result is used')
      expect(process.release.tools[call.name]!.cache, 'succeeded without running')
      const isOwn = (other: StoredCall) =>
        other.ref === call.ref && other.result?.ok && other.turn.caller === call.turn.caller
      check(world, 'context', [...ledger.calls.values()].some(isOwn), `${call.id} reuses another caller's result`)
    }
  } else {
    expect(!notRun.includes(result.code) || !hadEffect(world, call), `ran, but its result is ${result.code}`)
    // A fault in the core could otherwise hide as the failure of a tool or a sub-agent.
    const isTooLarge = attempts.some(({ oversized }) => oversized)
    const isExplained =
      isTooLarge ||
      isGivenUp(world, process, call) ||
      /simulated|bytes|its model call|still waiting|\(storage\)|stopped before it had finished \(length\)/.test(
        result.error,
      )
    check(world, 'errors', result.code !== 'failed' || isExplained, `${call.id} failed with: ${result.error}`)
    const mustInterrupt =
      isSubAgent &&
      !process.release.tools[call.name]!.onError &&
      result.error.includes('may work later') &&
      world.processes.filter(({ modelFailed }) => modelFailed).length < 5
    check(world, 'errors', !mustInterrupt, `${call.id} fails for an error that should have interrupted the turn`)
    // An answer that comes while its tool is removed can only be checked later, if the tool comes back.
    // So can one whose check a deadline cuts short.
    const { release, deadline = Infinity } = call.answer?.decidedBy ?? {}
    const wasUnchecked =
      deadline < world.clock.now || Object.values(release?.tools ?? {}).some(({ removed }) => removed)
    check(
      world,
      'errors',
      result.code !== 'invalid_output' || call.name === 'flow' || isTooLarge || wasUnchecked,
      `${call.id} failed with: ${result.error}`,
    )
    for (const effect of effectsBeneath(world, call)) {
      count(world, 'failed sub-agent had an effect')
      expect(result.error.includes(`${effect.name} (`), `does not mention that its sub-agent ran ${effect.name}`)
    }
  }
  if (result.code === 'outcome_unknown' && attempts.length === 0 && call.name !== 'flow') {
    check(world, 'approval-kept', !call.starters.every(isHealthy), `${call.id} is lost, though it never ran or crashed`)
  }
}

/** Whether the core has reason to end a call that cannot go on: its agent is gone, or it keeps getting nowhere. */
function isGivenUp(world: World, { release }: Process, call: StoredCall): boolean {
  const top = topOf(call)
  const isRenamed = !release.handoffs && top.agent !== release.name
  const troubled = world.processes.filter((each) => !isHealthy(each) || each.deadline || each.modelFailed)
  return isRenamed || (!!top.background && (!!world.brokenAgent || troubled.length >= 3))
}

function hadEffect({ ledger }: World, call: StoredCall): boolean {
  return attemptsAt(ledger, call).some(({ traits }) => !traits.readOnly)
}

function effectsBeneath(world: World, parent: StoredCall): StoredCall[] {
  return [...world.ledger.calls.values()]
    .filter((call) => call.parent === parent)
    .flatMap((call) => (hadEffect(world, call) ? [call] : effectsBeneath(world, call)))
}
