import { isDeepStrictEqual } from 'node:util'
import { PawlError, ThreadBusyError, type AgentEvent, type Decision, type PendingRequest, type TurnResult } from 'pawl'
import type { Delivery } from './deliver.ts'
import { isUnusable } from './faults.ts'
import { isOpen, openRequests, topOf, type Ledger, type StoredTurn } from './ledger.ts'
import { hasPlainContext } from './observe-callers.ts'
import { check, count, type Process, type World } from './world.ts'

/** How long a run with no deadline waits for its thread, and how long any sits out an outage of the store. */
const maxWaitMs = 5 * 60_000
const maxOutageMs = 30_000

/** The code with which a delivery must be refused, going by the thread as it was read. */
export function dueRefusal(
  ledger: Ledger,
  { message, decisions = [], cancel, whilePaused }: Delivery,
): string | undefined {
  const { messages, lastTurn, requests } = ledger
  if (cancel) return undefined
  if (message) {
    const known = messages.get(message.turnId)
    if (known && known.text !== message.text) return 'turn_conflict'
    if (known?.turn) return undefined
    if (message.rewind ? messages.get(message.rewind)?.turn?.rewound : !message.text && !lastTurn) return 'config'
    return whilePaused === 'refuse' && !message.isRecord && lastTurn && !lastTurn.ended ? 'thread_paused' : undefined
  }
  if (decisions.length === 0) return lastTurn ? undefined : 'config'
  const essence = ({ type, output, amendedInput }: any) => [type, output, amendedInput]
  const fits = (decision: Decision) => {
    const request = requests.get(decision.id)
    if (!request) return false
    const { call } = request
    if (request.decision && !(request.sent && call.result))
      return isDeepStrictEqual(essence(request.decision), essence(decision))
    return isOpen(call)
  }
  return decisions.every(fits) ? undefined : 'decision'
}

/** Whether the last turn has no open request, and has met a lasting error or got nowhere several times. */
export function mayBeStuck(ledger: Ledger): boolean {
  const { lastHolder, idleLeases } = ledger
  if (openRequests(ledger).length > 0) return false
  return idleLeases >= 3 || !!lastHolder?.modelRefused || !!lastHolder?.storeRefused
}

/** Checks that what `run` reports is stored. */
export function checkResult(world: World, process: Process, result: TurnResult, refusal: string | undefined): void {
  const { turns, requests } = world.ledger
  const { status, reason, pending } = result
  const expect = (holds: unknown, problem: string) => check(world, 'truthful', holds, `${process.name} ${problem}`)
  count(world, `run ends: ${status}${reason ? ` (${reason})` : ''}`)
  if (reason === 'blocked') return expect(process.release.guard, 'is blocked by no guard')
  check(world, 'errors', !refusal || process.mayBeLetIn, `${process.name} was not refused with ${refusal}`)
  expect(
    status === 'paused' || turns.get(result.turnId)?.ended || process.delivery.cancel,
    'reports an end that is not stored',
  )
  expect(
    status !== 'done' || turns.get(result.turnId)?.recorded || world.ledger.responses.has(result.text),
    'reports an answer that is not stored',
  )
  expect(status !== 'paused' || reason !== 'pending' || pending.length > 0, 'waits, but for nothing')
  expect(reason !== 'deadline' || process.deadline, 'pauses for a deadline that it does not have')
  const isStored = ({ id, toolCallId }: PendingRequest) => requests.get(id)?.call.id === toolCallId
  expect(pending.every(isStored), 'reports a request that is not stored')
  checkAccepted(world, process)
}

/** Checks that the input of a `run` or a `send` which has resolved is stored. */
export function checkAccepted(world: World, { name, delivery }: Process): void {
  const { messages, requests, turns } = world.ledger
  const { message, decisions = [], cancel, isSent } = delivery
  const isRecorded = ({ id }: Decision) => requests.get(id)?.decidedBy
  check(world, 'truthful', decisions.every(isRecorded), `${name} accepts a decision that is not stored`)
  const stored = message && messages.get(message.turnId)
  check(
    world,
    'input-once',
    !message || isUnusable(message.text) || (isSent ? stored : stored?.turn),
    `${name} accepts a message that is lost`,
  )
  const turn = cancel && turns.get(cancel.turnId)
  check(world, 'stop-stands', !turn || turn.ended || (isSent && turn.cancel), `${name} accepts a cancel that is lost`)
}

/** Checks that a page whose message has been run has lost none of those that it sent before. */
export function checkPage(world: World, { name, startedAt, delivery: { message, page } }: Process): void {
  const { texts } = world.ledger
  if (!message?.text || !texts.has(message.text)) return
  for (const { text, turnId } of page!.unanswered) {
    if ((world.ledger.messages.get(turnId)?.text ?? text) !== text) continue
    // One whose own request was still waiting is left to that, and one whose connection was closed is withdrawn.
    const sender = world.ledger.messages.get(turnId)?.sender
    const requests = world.processes.filter(
      (each) => each.delivery.message?.text === text || (each === sender && each.name !== name),
    )
    if (requests.some(({ settledAt = Infinity, controller }) => settledAt >= startedAt || controller.signal.aborted))
      continue
    check(world, 'input-once', texts.has(text!) || isUnusable(text), `${name} passes over "${text}"`)
  }
}

/** Checks that what `run` rejects with has a cause in the scenario. */
export function checkError(world: World, process: Process, error: unknown, refusal: string | undefined): void {
  const code = error instanceof PawlError ? error.code : 'not a PawlError'
  count(world, `run rejects: ${code}`)
  const { ledger } = world
  const { decisions = [], whileBusy } = process.delivery
  const causes: Record<string, unknown> = {
    aborted: process.controller.signal.aborted,
    runner: process.modelFailed || process.modelRefused,
    storage: mayGiveUp(world, process),
    thread_busy:
      error instanceof ThreadBusyError &&
      error.retryAfterMs > 0 &&
      (whileBusy !== 'refuse' && !process.wrote
        ? process.deadline || world.clock.now >= process.startedAt + maxWaitMs
        : process.contended),
    plugin: process.hookThrew || (process.deadline && String(error).includes('by the deadline')),
    config: Object(error).needsContext
      ? meetsOthersWork(world, process)
      : isRenamed(world, process) && !isNew(ledger, process),
    decision: decisions.some(({ output, amendedInput }: any) => output === 'invalid' || amendedInput),
    thread_paused: process.delivery.whilePaused === 'refuse' && process.contended,
    no_progress: world.ledger.idleLeases >= 3,
  }
  // A run that waits, or meets input on its way in, looks at the thread again.
  const isDue = code === refusal || code === dueRefusal(ledger, process.delivery)
  const isInherited = hostTurns(ledger, process).some((turn) => turn?.haltedBy?.includes(code))
  check(
    world,
    'errors',
    isDue || isInherited || causes[code] || (world.successor && code === 'config'),
    `${process.name} rejects without cause: ${error}`,
  )
  if (code === 'runner' || code === 'no_progress') {
    check(world, 'errors', (error as PawlError).result, `${process.name} rejects with ${code} and no result`)
  }
}

/** Whether a run with a plain context can have met only work that it may not do, and has done none. */
function meetsOthersWork(world: World, process: Process): boolean {
  const { turns, messages } = world.ledger
  const callers = [...turns.values(), ...[...messages.values()].map(({ sender }) => sender.delivery)]
  const hasOthers = callers.some(({ caller }) => caller && caller !== process.delivery.caller)
  return hasOthers && hasPlainContext(world, process) && (!process.wrote || !!process.isTidying)
}

function isRenamed({ ledger }: World, { release }: Process): boolean {
  return [...ledger.turns.values()].some(({ agent }) => agent !== release.name)
}

function isNew({ messages }: Ledger, { delivery: { message } }: Process): boolean {
  return !!message && !messages.get(message.turnId)?.turn
}

/** The turns of other runs that this one has waited for, or that have taken in its input. If such a turn is halted, this run fails as that one did. */
function hostTurns({ messages, requests, turns }: Ledger, { delivery, wrote }: Process): (StoredTurn | undefined)[] {
  const { message, decisions = [], whileBusy } = delivery
  if (wrote) return []
  if (message) return [messages.get(message.turnId)?.turn]
  if (decisions.length === 0) return whileBusy === 'refuse' ? [] : [...turns.values()]
  return decisions.flatMap(({ id }) => {
    const request = requests.get(id)
    if (!request) return []
    // If the turn that took in a decision is stopped, a later one makes the background call and reports it.
    const { background, deliveredIn } = topOf(request.call)
    return whileBusy !== 'refuse' || background ? [request.decidedIn ?? request.call.turn, ...deliveredIn] : []
  })
}

/** Whether a run has reason to give up on its store. Once it holds the thread or waits for it, a short outage is none. */
function mayGiveUp({ clock }: World, process: Process): boolean {
  const { storeRefused, storeErrors, failingSince = Infinity, slowStore, stalled, deadline = Infinity } = process
  if (storeRefused || slowStore || stalled) return true
  if (storeErrors === 0) return false
  if (process.controller.signal.aborted || clock.now >= deadline - 1000) return true
  const sitsOut = process.hasStored && !process.isTidying && !process.delivery.isSent && !process.delivery.cancel
  return sitsOut ? clock.now >= failingSince + maxOutageMs - 1000 : storeErrors >= 5
}

/** A listener that checks that each event which reports a fact comes once that is stored, and in the order of the log. */
export function eventObserver(world: World): (event: AgentEvent) => void {
  let position = 0
  return (event) => {
    if (event.type !== 'tool.call' && event.type !== 'tool.result') return
    const call = world.ledger.calls.get(event.toolCallId)
    const expect = (holds: unknown, when: string) =>
      check(world, 'events', holds, `the ${event.type} event of ${event.toolCallId} comes ${when}`)
    // A background call is reported as pending first, and later under a call that Pawl makes up.
    if (call?.background || event.toolCallId.includes('_result')) return
    count(world, 'an event is compared')
    expect(event.type === 'tool.call' ? call : call?.result, 'before it is stored')
    if (event.type === 'tool.call' || !call?.settledAt) return
    expect(call.settledAt > position, 'out of order')
    position = call.settledAt
  }
}
