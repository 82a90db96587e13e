import { deliver, type Delivery, type Reply } from './deliver.ts'
import { poison } from './faults.ts'
import { inChargeOf, isOpen, isOrphaned, waitingMessages, type StoredCall } from './ledger.ts'
import { isLockedOut } from './observe-callers.ts'
import { reopen } from './observe-thread.ts'
import { decide } from './people.ts'
import type { Release } from './release.ts'
import { check, count, type World } from './world.ts'

/** More runs than the limits on deadline pauses and takeovers allow a turn, and then one begun for the background. */
const maxIdleRuns = 16

/** Decides every request, and resumes the thread whenever it is due. It must come to rest with nothing left to do. */
export async function finish(world: World, release: Release): Promise<void> {
  const { clock, random, ledger, leaseMs } = world
  for (let idleRuns = 0; idleRuns < maxIdleRuns; idleRuns++) {
    // Long enough for a late append to land, and then for its lease to lapse.
    await clock.sleep(2 * leaseMs)
    // As an app would, it goes by the index if there is one.
    const summary = ledger.appends.at(-1)?.summary ?? (await reopen(world))
    if (!summary) return
    const { pending, dueAt } = summary
    let delivery: Delivery = { isWakeUp: true }
    if (pending.length > 0 && (dueAt === undefined || random.chance(0.7))) {
      delivery = {
        decisions: pending.map((request) => decide(world, request)),
        isSent: world.talks && random.chance(0.5),
      }
    } else if (dueAt === undefined) return checkAtRest(world)
    else {
      count(world, 'a due thread is woken')
      await clock.sleep(Math.max(0, dueAt - clock.now))
    }
    const { progress } = ledger
    const { error } = await deliver(world, release, { ...delivery, isWorker: true })
    // No agent carries on the turn of another. It says so, and the turn stays as it is until a message comes.
    if (error?.code === 'config' && isOrphaned(ledger, release) && waitingMessages(ledger).length === 0) return
    if (ledger.progress > progress) idleRuns = -1
  }
  check(world, 'ends', isAllLockedOut(world), `${maxIdleRuns} runs in a row got nowhere, and the thread is still due`)
}

/** Whether all the work that is left, and needs no time to pass, is that of a caller for whom `contextFor` throws. */
function isAllLockedOut(world: World): boolean {
  const { calls, messages } = world.ledger
  const senders = [...messages.values()].flatMap(({ turn, sender }) => (turn ? [] : sender.delivery))
  const undone = [...calls.values()].filter(
    (call) => isOpen(call) && !call.wakeAt && call.name !== 'flow' && !call.hasChild,
  )
  return (
    !!world.lockedOut &&
    [...senders, ...undone.map(({ turn }) => turn)].every(({ caller }) => isLockedOut(world, caller))
  )
}

/** Checks a thread that is not due and has no open request. */
async function checkAtRest(world: World): Promise<void> {
  const view = await reopen(world)
  if (!view) return
  const { ledger } = world
  const { lastTurn, idleLeases } = ledger
  const expect = (holds: unknown, what: string) => check(world, 'wake-up', holds, `nothing will wake ${what}`)
  const waiting = waitingMessages(ledger)
  expect(waiting.length === 0, `the message for ${waiting[0]}`)
  if (lastTurn && !lastTurn.ended) {
    const isHalted = lastTurn.haltedAt !== undefined || idleLeases >= 3
    expect(isHalted && !lastTurn.cancel, lastTurn.id)
    return
  }
  for (const call of ledger.calls.values()) {
    const { id, background, result, turn } = call

    expect(result, `the call ${id}`)
    if (!background || turn.rewound) continue
    const deliveries = view.items.filter((item) => item.type === 'tool_call' && item.deliversCallId === id)
    check(world, 'delivered-once', deliveries.length === 1, `${id} is delivered ${deliveries.length} times`)
  }
}

/** With all faults gone, a message is answered. It may first be refused for a turn that can then be finished. */
export async function askOnceMore(world: World, release: Release): Promise<void> {
  // A request or an aborted turn of a caller who is locked out can only be cancelled, and till then refuses every message.
  const { requests, lastTurn } = world.ledger
  const mayRefuse = !world.lockedOut || (requests.size === 0 && !lastTurn?.haltedBy)
  const whilePaused = world.random.pick([undefined, 'cancel', mayRefuse ? 'refuse' : undefined] as const)
  const caller = world.contexts === 'plain, without callers' ? undefined : 'ann'
  function ask(turnId = 'last'): Promise<Reply> {
    if (world.brokenAgent === inChargeOf(world.ledger)) world.brokenAgent = undefined
    return deliver(world, release, { message: { text: turnId, turnId }, whilePaused, caller })
  }
  Object.assign(world, { curse: undefined, healed: true })

  await world.clock.sleep(4 * world.leaseMs)
  let reply = await ask()
  if (reply.error?.code === 'thread_paused') {
    await deliver(world, release, { isWorker: true })
    await finish(world, release)
    reply = await ask()
  }
  // Work that cannot end may take this run with it, but only as often as its limits allow.
  if (world.flaw?.startsWith('a sub-agent') && reply.result?.status !== 'done') {
    await finish(world, release)
    reply = await ask()
  }
  // A result from the background may bring something new that the model refuses. That one turn may fail.
  const wasGiven = ({ deliveredIn }: StoredCall) => deliveredIn.some(({ id }) => id === 'last')
  const news = [...world.ledger.calls.values()].filter(wasGiven)
  if (news.some(({ result }) => Object(result?.output).text === poison)) reply = await ask('next')
  const { result, error } = reply
  // Its turn may be left open by such work, and be superseded, once the answer is stored.
  const isAnswered =
    result?.status === 'done' || (result?.reason === 'superseded' && world.ledger.responses.has(result.text))
  check(world, 'answers', isAnswered, `the last message gets no answer: ${error ?? result?.reason}`)
}
