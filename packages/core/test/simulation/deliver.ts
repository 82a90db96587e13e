import {
  cancel,
  record,
  regenerate,
  resume,
  rewind,
  run,
  send,
  user,
  type AgentInput,
  type Decision,
  type PawlError,
  type TurnResult,
} from 'pawl'
import { buildAgent } from './agents.ts'
import { oversized, shortDeadlineMs } from './faults.ts'
import { watchWords } from './hints.ts'
import { actingOptions } from './observe-callers.ts'
import { isHealthy } from './observe-log.ts'
import {
  checkAccepted,
  checkError,
  checkPage,
  checkResult,
  dueRefusal,
  eventObserver,
  mayBeStuck,
} from './observe-runs.ts'
import { post } from './page.ts'
import type { Release } from './release.ts'
import { connect } from './store.ts'
import { check, count, hang, kill, note, strikes, type Process, type World } from './world.ts'

/** Without `text`, it asks to regenerate. */
export type Message = { text?: string; turnId: string; rewind?: string; isRecord?: boolean }

/** What a client sends: a message, decisions, a cancel, or none of them to resume. */
export interface Delivery {
  caller?: string
  message?: Message
  decisions?: Decision[]
  cancel?: { turnId: string }
  /** It only watches. */
  watches?: boolean
  /** It goes through `send`, and not `run`. */
  isSent?: boolean
  /** It resumes the thread because that is due, and not because a person asked. */
  isWakeUp?: boolean
  /** It comes from the app's worker, which serves every caller. */
  isWorker?: boolean
  /** It goes through a handler. A page also sends the earlier messages to which it has seen no answer. */
  page?: { unanswered: Message[]; lacksRight?: boolean }
  /** By default it waits. */
  whileBusy?: 'refuse' | 'steer'
  /** By default it keeps the open calls. */
  whilePaused?: 'refuse' | 'cancel'
}

/** What the client gets back. It is empty after a `send`, or if the process was killed. */
export interface Reply {
  result?: TurnResult
  error?: PawlError
  /** A handler has sent a whole response with no error in it. */
  isAnswered?: boolean
}

/** How long after an abort a run may still wait for its store or its listeners. */
const abortGraceMs = 6000

let handles = 0

/** Runs a delivery in a new process, and judges how it ends. */
export function deliver(world: World, release: Release, delivery: Delivery): Promise<Reply> {
  const { clock, ledger } = world
  return new Promise((resolve) => {
    // Through a timer, so that the client does not carry on as this process.
    const reply = (value: Reply) => clock.after(0, undefined, () => resolve(value))
    let refusal: string | undefined
    const process: Process = {
      name: `P${world.processes.length + 1}`,
      release,
      delivery,
      startedAt: clock.now,
      deadline: delivery.isSent || delivery.watches ? undefined : chooseDeadline(world),
      controller: new AbortController(),
      threadId: `thread ${++handles}`,
      storeErrors: 0,
      responses: new Map(),
      storeRefused: [delivery.message, ...(delivery.page?.unanswered ?? [])].some((each) =>
        each?.text?.includes(oversized),
      ),
      misconfigured: strikes(world, 'model is misconfigured'),
      onDeath: () => reply({}),
      onRead() {
        refusal = dueRefusal(ledger, delivery)
        const mayChange = refusal === 'thread_paused' || refusal === 'config'
        process.mayBeLetIn = mayChange || (refusal === 'thread_paused' && mayBeStuck(ledger))
        process.contended = !!ledger.lease && ledger.lease.until > clock.now
      },
    }
    world.processes.push(process)

    function settle(outcome: Reply): void {
      if (process.dead) return
      process.settledAt = clock.now
      const { result, error } = outcome
      note(world, error ? `rejects: ${error}` : `resolves: ${result?.status}`)
      if (error) checkError(world, process, error, refusal)
      else if (result) checkResult(world, process, result, refusal)
      else if (!delivery.page) checkAccepted(world, process)
      else if (outcome.isAnswered) checkPage(world, process)
      // After an abort, the lease is kept for as long as a background call runs.
      const isStillAtWork =
        process.controller.signal.aborted && [...ledger.calls.values()].some((call) => call.background && !call.result)
      const isHeld = ledger.lease?.holder === process && isHealthy(process) && !isStillAtWork
      check(world, 'lease', !isHeld, `${process.name} ends without releasing its lease`)
      reply(outcome)
    }

    clock.after(0, process, () => {
      note(world, 'runs', { ...delivery, deadline: process.deadline })
      callPawl(world, process).then(settle, (error) => settle({ error }))
    })
    expectToSettle(world, process)
  })
}

function chooseDeadline(world: World): number | undefined {
  const { clock, random, curse } = world
  if (curse === 'time is short') return clock.now + 300
  if (world.flaw === 'a sub-agent never fits its deadline') return clock.now + shortDeadlineMs
  return strikes(world, 'deadline') ? clock.now + random.pick([300, 400, 600, 1500, 6000]) : undefined
}

async function callPawl(world: World, process: Process): Promise<Reply> {
  const { release, delivery, controller, deadline } = process
  const { whileBusy, whilePaused } = delivery
  const turnId = (delivery.message ?? delivery.cancel)?.turnId
  const thread = connect(world, process)
  if (delivery.watches) return watchWords(world, thread, controller.signal).then(() => ({}))
  const agent = (release.agent ??= buildAgent(world, release))
  if (delivery.isSent) {
    const screening = world.random.chance(0.3) && { agent, ...actingOptions(world, process) }
    const steering = whileBusy === 'steer' && { whileBusy }
    await send(thread, inputOf(delivery), { turnId, caller: delivery.caller, ...screening, ...steering })
    return {}
  }

  const options = { whileBusy, whilePaused, leaseMs: world.leaseMs, ...actingOptions(world, process) }
  if (delivery.page) return { isAnswered: await post(world, process, agent, thread, options) }
  let listening: Promise<never> | undefined
  const onEvent = strikes(world, 'listener never settles')
    ? () => (listening ??= hang(world, process))
    : world.random.chance(0.3)
      ? eventObserver(world)
      : undefined
  const { signal } = controller
  return { result: await run(agent, inputOf(delivery), { ...options, thread, turnId, deadline, signal, onEvent }) }
}

function inputOf({ message, decisions = [], cancel: target }: Delivery): AgentInput | AgentInput[] {
  if (target) return cancel()
  if (!message) return decisions.length > 0 ? decisions : resume()
  if (!message.text) return regenerate()
  if (message.isRecord) return record([user(message.text)])
  return message.rewind ? [rewind(message.rewind), message.text] : message.text
}

/** Checks that a run settles soon after its abort, and by its deadline, when the platform kills it. */
function expectToSettle(world: World, process: Process): void {
  const { clock } = world
  const { name, controller, deadline } = process
  const isExcused = () => process.settledAt || process.stalled
  controller.signal.addEventListener('abort', () => {
    // A `send` takes no signal.
    if (process.delivery.isSent) return kill(process)
    if (process.delivery.page) return
    clock.after(abortGraceMs, process, () => check(world, 'ends', isExcused(), `${name} runs on long after its abort`))
  })
  if (!deadline) return
  clock.after(deadline - clock.now, undefined, () => {
    if (process.settledAt || process.dead) return
    check(
      world,
      'deadline',
      isExcused() || (process.delivery.page && !isHealthy(process)),
      `${name} is still running at its deadline`,
    )
    count(world, 'kill at the deadline')
    kill(process)
  })
}
