import { isUnusable } from './faults.ts'
import { inChargeOf, topOf, type AnyEntry, type StoredCall } from './ledger.ts'
import { isHealthy } from './observe-log.ts'
import { check, count, type Process, type World } from './world.ts'

/** Judges an entry that the store is about to take, for what it does to messages, Stops and the background. */
export function observeConversation(world: World, process: Process, entry: AnyEntry): void {
  const { lastTurn, calls } = world.ledger
  const { type } = entry
  if (type === 'turn' || type === 'join') checkTaking(world, process, entry)
  if (type === 'input' && entry.cancel) expectToStop(world)
  if (type === 'withdraw') checkWithdrawal(world, process, entry)
  if (type === 'deliver') checkDelivery(world, calls.get(entry.callId)!)
  if (type === 'end') {
    const expect = (holds: unknown, detail: string) => check(world, 'stop-stands', holds, `${lastTurn?.id} ${detail}`)
    // A run that has given up on its store can no longer take its ending back.
    expect(
      !lastTurn?.cancel || process.settledAt || entry.stopped === 'cancelled',
      `was cancelled, but ends as ${entry.stopped ?? 'done'}`,
    )
  }
  if (type === 'background' && process.foundHalted && process.delivery.message && !entry.waiting) {
    const isKept = calls.get(entry.callId)!.turn === lastTurn && !calls.get(entry.callId)!.background
    check(
      world,
      'stop-stands',
      !isKept || isCarriedOn(world, process),
      `${entry.callId} is kept, though its turn was halted`,
    )
  }
  if (type === 'turn') process.foundHalted = false
}

/** A Stop reaches a running turn within a second, and an effect that has started then has two more. */
function expectToStop(world: World): void {
  const { lease, lastTurn } = world.ledger
  const holder = lease?.holder
  world.clock.after(3200, undefined, () => {
    const isExcused = !holder || holder !== world.ledger.lease?.holder || holder.missedHint || !isHealthy(holder)
    check(world, 'stop-stands', lastTurn?.ended || isExcused, `${lastTurn?.id} runs on long after its cancel`)
  })
}

function isCarriedOn({ ledger }: World, { delivery }: Process): boolean {
  return ledger.messages.get(delivery.message!.turnId)?.turn === ledger.lastTurn
}

/** Checks that work is not being done for a turn that somebody has stopped. `call` is the one that it is done for. */
export function checkNotStopped(world: World, process: Process, call: StoredCall | undefined, what: string): void {
  const { lastTurn, lease } = world.ledger
  if (lease?.holder !== process || (call && topOf(call).background)) return
  check(world, 'stop-stands', lastTurn?.cancel !== 'seen', `${what} begins after a cancel`)
  check(world, 'stop-stands', !process.foundHalted || !process.delivery.isWakeUp, `${what} begins in a halted turn`)
}

function checkTaking(world: World, process: Process, entry: AnyEntry): void {
  const { type, turnId, input, regenerate, rewind } = entry
  if (entry.background) return count(world, 'a turn begins for the background')
  if (input.length === 0 && !regenerate) return checkDropping(world, process, turnId)
  const { messages, texts } = world.ledger
  const text = input.at(-1)?.content
  const isRepeat =
    messages.get(turnId)?.turn || input.slice(rewind ? -1 : 0).some(({ content }: any) => texts.has(content))
  check(world, 'input-once', !isRepeat, `the message "${text}" is run a second time`)
  if (text && !rewind) checkGuarded(world, process, text)
  const { message: own, page } = process.delivery
  if (own?.turnId === turnId || page?.unanswered.some((each) => each.turnId === turnId)) return

  const sender = messages.get(turnId)?.sender
  if (!sender) return check(world, 'input-once', false, `"${text}" is run though it is not in the inbox`)
  const expect = (holds: unknown, why: string) =>
    check(world, 'context', holds, `${process.name} runs "${text}" ${why}`)
  count(world, type === 'join' ? 'a message joins a running turn' : 'a message is taken from the inbox')
  if (type === 'join') {
    const isSameCaller = sender.delivery.caller === world.ledger.lastTurn?.caller
    const maySteer = sender.delivery.whileBusy === 'steer' && world.contexts !== 'plain, without callers'
    return expect(maySteer && isSameCaller, 'in its own turn')
  }
  expect(!own, 'though it has a message of its own')
  // A waiter loses its place by standing still for a lease, as it also does behind another that has.
  const waiters = world.processes.filter(({ delivery }) => delivery.whileBusy !== 'refuse' && !delivery.isSent)
  const isOnTime = (each: Process) => isHealthy(each) && !each.deadline && !each.controller.signal.aborted
  expect(!waiters.includes(sender) || sender.settledAt || !waiters.every(isOnTime), 'while its sender waits to')
}

/** A message is dropped only if it cannot be read, or if many runs in a row could not read it. */
function checkDropping(world: World, { name }: Process, turnId: string): void {
  const { messages, entries } = world.ledger
  const { text, inputId } = messages.get(turnId) ?? {}
  const tries = entries.filter(({ type, id }) => type === 'try' && id === inputId)
  count(world, 'an unreadable message is dropped')
  check(world, 'input-once', isUnusable(text) || tries.length >= 5, `${name} drops "${text}"`)
}

function checkGuarded(world: World, { release }: Process, text: string): void {
  if (!release.guard) return
  const { ledger } = world
  const inCharge = release.handoffs ? inChargeOf(ledger) : 'the agent'
  check(
    world,
    'guarded',
    ledger.screened.has(`${inCharge}: ${text}`),
    `"${text}" reaches ${inCharge} without passing its guard`,
  )
}

function checkWithdrawal(world: World, process: Process, { id }: AnyEntry): void {
  const message = [...world.ledger.messages.values()].find(({ inputId }) => inputId === id)
  count(world, `a ${message ? 'message' : 'decision'} is withdrawn`)
  const isByOwner = message?.sender === process && !process.delivery.isSent
  const mayBeDropped = message?.sender.delivery.message?.rewind || isUnusable(message?.text)
  check(world, 'input-once', !message || isByOwner || mayBeDropped, `${process.name} drops "${message?.text}"`)
}

function checkDelivery(world: World, { id, result, deliveredIn, turn }: StoredCall): void {
  count(world, `a background result is delivered${deliveredIn.length > 0 ? ' again, after a rewind' : ''}`)
  const isDue = result && !turn.rewound && deliveredIn.every(({ rewound }) => rewound)
  check(world, 'delivered-once', isDue, `the result of ${id} is delivered though it is not due`)
  const { caller } = world.ledger.lastTurn!
  check(world, 'context', turn.caller === caller, `the result of ${id} is delivered in a turn of ${caller}`)
}
