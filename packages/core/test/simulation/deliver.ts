import { isDeepStrictEqual } from 'node:util'
import { PawlError, resume, run, ThreadBusyError, type Decision, type PendingRequest, type TurnResult } from 'pawl'
import { buildAgent } from './agents.ts'
import type { Ledger } from './ledger.ts'
import { isHealthy } from './observe-log.ts'
import type { Release } from './release.ts'
import { connect } from './store.ts'
import { check, count, kill, note, strikes, type Process, type World } from './world.ts'

/** What a client sends: a message, decisions, or neither to resume. */
export interface Delivery {
  message?: { text: string; turnId: string; whilePaused?: 'refuse' }
  decisions?: Decision[]
}

/** What the client gets back. It is empty if the process was killed. */
export interface Reply {
  result?: TurnResult
  error?: PawlError
}

/** Runs a delivery in a new process, and judges how it ends. */
export function deliver(world: World, release: Release, delivery: Delivery): Promise<Reply> {
  const { clock, random, ledger, leaseMs } = world
  const { message, decisions = [] } = delivery
  const timeLimit =
    world.curse === 'time is short' ? 300 : strikes(world, 'deadline') && random.pick([300, 400, 600, 1500, 6000])

  return new Promise((resolve) => {
    // Through a timer, so that the client does not carry on as this process.
    const reply = (value: Reply) => clock.after(0, undefined, () => resolve(value))
    let refusal: string | undefined
    const process: Process = {
      name: `P${world.processes.length + 1}`,
      release,
      decisions,
      startedAt: clock.now,
      deadline: timeLimit ? clock.now + timeLimit : undefined,
      controller: new AbortController(),
      storeErrors: 0,
      onDeath: () => reply({}),
      onRead() {
        refusal = dueRefusal(ledger, delivery)
        process.contended = !!ledger.lease && ledger.lease.until > clock.now
      },
    }
    world.processes.push(process)

    function settle(outcome: Reply): void {
      if (process.dead) return
      process.settled = true
      const { result, error } = outcome
      note(world, error ? `rejects: ${error}` : `resolves: ${result?.status}`)
      if (result) checkResult(world, process, result, refusal)
      else checkError(world, process, error, refusal)
      const isHeld = ledger.lease?.holder === process && isHealthy(process)
      check(world, 'lease', !isHeld, `${process.name} ends without releasing its lease`)
      reply(outcome)
    }

    clock.after(0, process, () => {
      note(world, 'runs', { ...delivery, timeLimit })
      run((release.agent ??= buildAgent(world, release)), message?.text ?? (decisions[0] ? decisions : resume()), {
        thread: connect(world, process),
        turnId: message?.turnId,
        whilePaused: message?.whilePaused,
        signal: process.controller.signal,
        deadline: process.deadline,
        leaseMs,
      }).then(
        (result) => settle({ result }),
        (error) => settle({ error }),
      )
    })
    if (!timeLimit) return
    clock.after(timeLimit, undefined, () => {
      if (process.settled || process.dead) return
      check(world, 'deadline', !isHealthy(process), `${process.name} is still running at its deadline`)
      count(world, 'kill at the deadline')
      kill(process)
    })
  })
}

/** The code with which a delivery must be refused, going by the thread as it was read. */
function dueRefusal({ turns, lastTurn, requests }: Ledger, { message, decisions = [] }: Delivery): string | undefined {
  if (message) {
    const known = turns.get(message.turnId)
    if (known) return known.message === message.text ? undefined : 'turn_conflict'
    return message.whilePaused && lastTurn && !lastTurn.ended ? 'thread_paused' : undefined
  }
  if (decisions.length === 0) return lastTurn ? undefined : 'config'
  const essence = (decision: Decision) => [decision.type, Object(decision).output]
  const fits = (decision: Decision) => {
    const request = requests.get(decision.id)
    if (!request?.decision) return request && !request.call.result
    return isDeepStrictEqual(essence(request.decision), essence(decision))
  }
  return decisions.every(fits) ? undefined : 'decision'
}

function checkResult(world: World, process: Process, result: TurnResult, refusal: string | undefined): void {
  const { turns, requests } = world.ledger
  const { status, reason, pending } = result
  const expect = (holds: unknown, problem: string) => check(world, 'truthful', holds, `${process.name} ${problem}`)
  count(world, `run ends: ${status}${reason ? ` (${reason})` : ''}`)
  check(world, 'errors', !refusal, `${process.name} was not refused with ${refusal}`)
  expect(status === 'paused' || turns.get(result.turnId)?.ended, 'reports an end that is not stored')
  expect(status !== 'done' || world.ledger.responses.has(result.text), 'reports an answer that is not stored')
  expect(reason !== 'pending' || pending.length > 0, 'waits, but for nothing')
  expect(reason !== 'deadline' || process.deadline, 'pauses for a deadline that it does not have')
  const isStored = ({ id, toolCallId }: PendingRequest) => requests.get(id)?.call.id === toolCallId
  expect(pending.every(isStored), 'reports a request that is not stored')
  const isRecorded = ({ id }: Decision) => requests.get(id)?.decision
  expect(process.decisions.every(isRecorded), 'accepts a decision that is not stored')
}

function checkError(world: World, process: Process, error: unknown, refusal: string | undefined): void {
  const code = error instanceof PawlError ? error.code : 'not a PawlError'
  count(world, `run rejects: ${code}`)
  const causes: Record<string, unknown> = {
    aborted: process.controller.signal.aborted,
    runner: process.modelFailed,
    // An append is tried five times, and a lease renewed three times in a row.
    storage: process.storeErrors >= 5 || (process.delayed && /Raise leaseMs/.test(String(error))),
    thread_busy: error instanceof ThreadBusyError && error.retryAfterMs > 0 && process.contended,
    decision: process.decisions.some((decision) => decision.type === 'answer' && decision.output === 'invalid'),
    no_progress: world.ledger.idleLeases >= 3,
  }
  check(world, 'errors', code === refusal || causes[code], `${process.name} rejects without cause: ${error}`)
  if (code === 'runner' || code === 'no_progress') {
    check(world, 'errors', (error as PawlError).result, `${process.name} rejects with ${code} and no result`)
  }
}
