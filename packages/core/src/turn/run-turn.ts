import type { Agent } from '../agent/agent.ts'
import { memoryThread } from '../log/memory-thread.ts'
import { readLog } from '../log/read.ts'
import type { Turn } from '../log/state.ts'
import { createWriter } from '../log/writer.ts'
import { NoProgressError, ThreadBusyError } from '../model/errors.ts'
import type { AgentEvent } from '../model/events.ts'
import type { SortedInput } from '../model/input.ts'
import type { Ending, TurnResult } from '../model/result.ts'
import { createStopper, stop, type Stopper } from '../model/stopper.ts'
import type { Thread } from '../model/thread.ts'
import { outputError, readAnswer } from './answer.ts'
import { checkAnswers } from './check-answers.ts'
import { conclude } from './conclude.ts'
import { emit } from './events.ts'
import { abortError, stopTime, watchInterruptions } from './interruptions.ts'
import { runAgent } from './loop.ts'
import { planOpening, refuseToCancel } from './opening.ts'
import { Pause, type Run, type Scope } from './scope.ts'

/** The options of `run` and `stream`, besides `context`. */
export interface RunOptions<Output = unknown> {
  /** Where the conversation is kept. Defaults to a new `memoryThread()`, which the result returns. */
  thread?: Thread
  /** Makes a retried request harmless: a turn that has this id is resumed, or its stored result returned. */
  turnId?: string
  /** Aborts the turn, which can be resumed. */
  signal?: AbortSignal
  /** When the process may be killed, in epoch milliseconds. The turn pauses shortly before. */
  deadline?: number
  /** How long other runs must wait after this one dies. Defaults to 30,000. */
  leaseMs?: number
  /** What a new message does to an unfinished turn: `cancel` it (the default), or be refused. */
  whilePaused?: 'cancel' | 'refuse'
  /** Sees every event. A throw stops the turn with a `PluginError`. */
  onEvent?: (event: AgentEvent<Output>) => unknown
}

const maxStalls = 3
const maxTakeovers = 5

/** One `run` call: reads the thread, takes its lease, runs the loop, and gives the lease up. */
export async function runTurn(
  agent: Agent,
  input: SortedInput,
  options: RunOptions & { context?: unknown },
  stopper: Stopper = createStopper(),
): Promise<TurnResult> {
  const { thread = memoryThread(), signal, context, leaseMs = 30_000 } = options
  const stopAt = stopTime(options.deadline)
  const log = await readLog(thread)
  if (signal?.aborted) throw abortError(signal)

  const opening = planOpening(log, input, options.turnId)
  const busyMs = opening.turn?.end ? 0 : (log.lease?.until ?? 0) - Date.now()
  if (busyMs > 0) throw new ThreadBusyError(busyMs)
  if (options.whilePaused === 'refuse') refuseToCancel(log, opening)

  // Nothing reaches the store before the first flush, so a refusal up to there leaves no trace.
  const writer = createWriter(thread, log, leaseMs, (error) => stop(stopper, error))
  for (const fact of opening.facts) writer.stage(fact)
  const turn = (opening.turn ?? log.turn) as Turn
  const run: Run = {
    thread,
    turnId: turn.id,
    context,
    log,
    writer,
    stopper,
    stopAt,
    outOfTime: false,
    equipment: new Map(),
    listening: new Set(),
  }
  const scope = rootScope(run, agent, turn, options.onEvent)
  if (turn.end) return replay(scope, turn.end.stopped)
  if (log.takeovers >= maxTakeovers) {
    const advice = 'Find what kills it, then send a new message.'
    const error = new NoProgressError(`The turn was taken over ${maxTakeovers} times without progress. ${advice}`)
    emit(scope, { type: 'turn.start' })
    return conclude(scope, Promise.reject(error))
  }

  const stopWatching = watchInterruptions(run, signal)
  try {
    // Cut short by the deadline, an answer is stored unchecked, and checked when its call is settled.
    await checkAnswers(scope, opening.facts).catch(unlessPause)
    await writer.flush()
    emit(scope, { type: 'turn.start' })
    return await conclude(scope, advance(scope))
  } finally {
    stopWatching()
  }
}

function rootScope(run: Run, agent: Agent, turn: Turn, onEvent: RunOptions['onEvent']): Scope {
  const listener = onEvent ? [{ name: 'run', onEvent: (event: AgentEvent) => onEvent(event) }] : []
  const plugins = [...agent['~config'].plugins, ...listener]
  return { run, agent, frame: turn.root, stopper: run.stopper, plugins, inFlight: { modelCalls: 0 } }
}

async function advance(scope: Scope): Promise<Ending> {
  const { writer, log } = scope.run
  let ending: Ending
  try {
    ending = (await runAgent(scope).catch(unlessPause)) ?? { status: 'paused', reason: 'deadline' }
  } catch (error) {
    // The first error is the one to report. If the store fails too, the lease lapses by itself.
    await Promise.allSettled([writer.close({ type: 'release' })])
    throw error
  }
  const isOutOfTime = ending.status === 'paused' && ending.reason === 'deadline'
  if (ending.status !== 'paused')
    writer.stage({ type: 'end', ...(ending.reason !== undefined && { stopped: ending.reason }) })
  await writer.close({ type: 'release', ...(isOutOfTime && { deadline: true }) })
  if (!isOutOfTime || log.stalls < maxStalls) return ending
  throw new NoProgressError(
    `The turn met its deadline ${log.stalls} times without progress. Give it longer, or lower a tool's timeoutMs.`,
  )
}

/** The stored result of a turn that has ended. */
function replay(scope: Scope, stopped: string | undefined): Promise<TurnResult> {
  const storedEnding = async (): Promise<Ending> => {
    if (stopped !== undefined) return { status: 'stopped', reason: stopped }
    const answer = await readAnswer(scope.agent, scope.frame)
    if (!answer.ok) throw outputError(answer.issues)
    return { status: 'done', output: answer.value }
  }
  emit(scope, { type: 'turn.start' })
  return conclude(scope, storedEnding())
}

function unlessPause(error: unknown): undefined {
  if (error instanceof Pause) return undefined
  throw error
}
