import type { Agent } from '../../define/agent/agent.ts'
import { messageOf, PawlError, RunnerError, TurnAbortedError } from '../../define/contracts/errors.ts'
import type { Ending, TurnResult } from '../../define/contracts/result.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { outputError, readOutput } from '../loop/loop.ts'
import { emit, type Listeners } from '../scope/listeners.ts'
import type { EventScope } from '../scope/scope.ts'
import { frameWithoutTurn, newTurn } from '../state/create.ts'
import { isHalted } from '../state/status.ts'
import { itemsOf, textOf } from '../state/tree.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { agentAndWakeTime, pendingRequests } from '../state/waits.ts'
import { contextOf, mayActFor } from './callers.ts'
import type { Run } from './run-turn.ts'

/** Does `work` between `turn.start` and `turn.end`, and returns the result or throws an error that carries it. */
export async function reportTurn(
  run: Run,
  scope: EventScope,
  state: ThreadState,
  turn: Turn,
  work: () => Promise<Ending>,
  overrides?: Partial<Pick<TurnResult, 'text' | 'pending'>>,
): Promise<TurnResult> {
  const { options, hardStop } = run
  const toResult = (ending: Ending): TurnResult => ({ ...resultOf(options.thread, state, turn, ending), ...overrides })
  const { listeners } = scope
  let result: TurnResult
  let error: PawlError | undefined
  emit(scope, { type: 'turn.start' })
  try {
    result = toResult(await work())
  } catch (cause) {
    error = toPawlError(cause)
    result = toResult({ status: 'stopped', reason: error.code })
    error = withResult(error, result)
  }
  // What the store never took is not reported.
  listeners.held.length = 0
  emit(scope, { type: 'turn.end', result, ...(error && { error }) })
  listeners.onEvent = undefined
  // A serverless platform would cut off a background call that outlives a Stop, and what async listeners have not finished.
  if (run.released) await Promise.allSettled([untilStopped(hardStop, run.released)])
  if (listeners.settled) await Promise.allSettled([untilStopped(hardStop, listeners.settled)])
  if (error) throw error
  if (listeners.error) throw withResult(listeners.error, result)
  return result
}

/** Reports a turn without running it: one that has ended, or one that `error` says cannot go on. */
export async function reportStoredTurn(
  run: Run,
  state: ThreadState,
  turn: Turn,
  error?: PawlError,
): Promise<TurnResult> {
  const work = (): Promise<Ending> =>
    error ? Promise.reject(error) : untilStopped(run.hardStop, storedEnding(run.agent, turn))
  return reportTurn(run, await reportingScope(run, turn), state, turn, work)
}

/** Reports a run that began no turn. */
export async function reportNoTurn(
  run: Run,
  state: ThreadState,
  reason: 'blocked' | 'cancelled',
  text: string = '',
): Promise<TurnResult> {
  const { turnId = crypto.randomUUID(), caller } = run.options
  const turn = {
    ...newTurn(turnId, { items: [], caller }, frameWithoutTurn(state)),
    inCharge: state.lastTurn?.inCharge,
  }
  const overrides = { text, pending: pendingRequests(state, state.lastTurn) }
  return reportTurn(
    run,
    await reportingScope(run, turn),
    state,
    turn,
    async () => ({ status: 'stopped', reason }),
    overrides,
  )
}

/** A scope that can only send events. Plugins get them if the run has a context for the turn's caller. */
async function reportingScope(run: Run, { id, root, message: { caller } }: Turn): Promise<EventScope> {
  const { agent, options, stopper } = run
  const isHeard = mayActFor(options, caller) && !options['~rehearsal']
  const plugins = isHeard ? agent['~config'].plugins.filter(({ onEvent }) => onEvent) : []
  const context = plugins.length > 0 ? await contextOf(run, caller) : undefined
  const info = { threadId: options.thread.id, turnId: id, runId: crypto.randomUUID(), caller, context, warn() {} }
  return { info, agent, frame: root, stopper, plugins, listeners: listenersOf(run) }
}

/** A run's listeners. If its message joined another run's turn, its own listener has already had `turn.start`. */
export function listenersOf({ options: { onEvent }, stopper, hasJoined }: Run): Listeners {
  if (!hasJoined || !onEvent) return { onEvent, stopper, held: [] }
  return { onEvent: (event) => event.type === 'turn.start' || onEvent(event), stopper, held: [] }
}

/** How a turn that has ended did so. */
async function storedEnding(agent: Agent, { end, root, message }: Turn): Promise<Ending> {
  if (end?.stopped !== undefined) return { status: 'stopped', reason: end.stopped }
  if (message.recorded) return { status: 'done', output: agent['~config'].output ? undefined : '' }
  const output = await readOutput(agent, root)
  if (!output.ok) throw outputError(output.issues)
  return { status: 'done', output: output.value }
}

/** The abort or permanent error that has left a turn unfinished, rebuilt from the log. */
export function haltingError(state: ThreadState, turn: Turn): PawlError | undefined {
  // With a lease still there the last run died, and any error is that of an earlier one.
  const error = !state.lease && isHalted(state, turn) ? turn.leftBy?.error : undefined
  if (!error) return undefined
  const { code, message } = error
  if (code === 'aborted') return new TurnAbortedError(message)
  return code === 'runner' ? new RunnerError(message) : Object.assign(new PawlError(message), { code })
}

/** Anything that was thrown, as the error that `run` rejects with. */
export function toPawlError(cause: unknown): PawlError {
  return cause instanceof PawlError ? cause : new PawlError(messageOf(cause), { cause })
}

function withResult(error: PawlError, result: TurnResult): PawlError {
  if (!error.result && Object.isExtensible(error)) return Object.defineProperty(error, 'result', { value: result })
  // A runner may throw one error object in many turns, and each caller must get its own turn with it.
  const fields = {
    ...Object.getOwnPropertyDescriptors(error),
    stack: { value: error.stack },
    result: { value: result },
  }
  return Object.defineProperties(Object.setPrototypeOf(new Error(), Object.getPrototypeOf(error)), fields)
}

/** A turn's result, given how it has ended or paused. */
export function resultOf(thread: Thread, state: ThreadState, turn: Turn, ending: Ending): TurnResult {
  const { root } = turn
  const items = itemsOf(root)
  return {
    ...ending,
    text: textOf(root),
    items,
    toolResults: items.filter((item) => item.type === 'tool_result'),
    iterations: root.steps.length,
    usage: root.usage,
    usageByModel: root.usageByModel,
    pending: pendingRequests(state, turn),
    warnings: [...turn.warnings],
    ...agentAndWakeTime(turn),
    thread,
    turnId: turn.id,
  }
}
