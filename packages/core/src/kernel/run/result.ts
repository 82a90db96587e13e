import { messageOf, PawlError, RunnerError, TurnAbortedError } from '../../define/contracts/errors.ts'
import type { Ending, TurnResult } from '../../define/contracts/result.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { outputError, readOutput } from '../loop/final-output.ts'
import { emit } from '../scope/listeners.ts'
import type { EventScope, HookScope } from '../scope/scope.ts'
import { beginFrame, emptyMemory, newTurn } from '../state/create.ts'
import { isHalted } from '../state/status.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { itemsOf, pendingRequests, textOf, whoAndWhen } from '../state/views.ts'
import type { RunCall } from './run-turn.ts'

/** Does `work` between `turn.start` and `turn.end`, and returns the result or throws an error that carries it. */
export async function reportTurn(
  scope: EventScope,
  patience: Stopper,
  work: () => Promise<Ending>,
  toResult: (ending: Ending) => TurnResult,
): Promise<TurnResult> {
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
  emit(scope, { type: 'turn.end', result, ...(error && { error }) })
  // A serverless platform would cut off what async listeners have not finished.
  if (listeners.settled) await Promise.allSettled([untilStopped(patience, listeners.settled)])
  if (error) throw error
  if (listeners.error) throw withResult(listeners.error, result)
  return result
}

/** How a turn that has ended did so. */
export async function storedEnding({ agent }: HookScope, { end, root }: Turn): Promise<Ending> {
  if (end?.stopped !== undefined) return { status: 'stopped', reason: end.stopped }
  const output = await readOutput(agent, root)
  if (!output.ok) throw outputError(output.issues)
  return { status: 'done', output: output.value }
}

/** The abort or permanent error that has left a turn unfinished, rebuilt from the log. */
export function haltingError(state: ThreadState, turn: Turn): PawlError | undefined {
  const error = isHalted(state, turn) ? turn.leftBy?.error : undefined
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
    ...whoAndWhen(turn),
    thread,
    turnId: turn.id,
  }
}

/** Reports a run that began no turn. */
export function reportNoTurn(
  call: RunCall,
  state: ThreadState,
  ending: Ending,
  text: string = '',
): Promise<TurnResult> {
  const scope = scopeBeforeTurn(call, state)
  const turn = newTurn(scope.info.turnId, { items: [] }, scope.frame)
  turn.inCharge = state.lastTurn?.inCharge
  const pending = pendingRequests(state, state.lastTurn)
  const toResult = (ended: Ending): TurnResult => ({
    ...resultOf(call.options.thread, state, turn, ended),
    text,
    pending,
  })
  return reportTurn(scope, call.patience, async () => ending, toResult)
}

/** A scope for hooks that run while there is no turn. They see the thread's state, and nothing of its history. */
export function scopeBeforeTurn({ agent, options, clock }: RunCall, state: ThreadState): EventScope {
  const { thread, context, onEvent, turnId = crypto.randomUUID() } = options
  return {
    info: { threadId: thread.id, turnId, runId: crypto.randomUUID(), context, warn() {} },
    agent,
    frame: beginFrame({ ...emptyMemory(), state: state.memory.state }, [], { key: '', path: [] }),
    stopper: clock.runStopper,
    plugins: agent['~config'].plugins,
    listeners: { onEvent, runStopper: clock.runStopper },
  }
}
