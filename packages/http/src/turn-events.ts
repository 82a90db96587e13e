import {
  ConfigError,
  PawlError,
  run,
  send,
  stream,
  TurnConflictError,
  watch,
  type Agent,
  type AgentEvent,
  type RunOptions,
} from 'pawl'
import { isInputTooLarge } from './failures.ts'
import type { Intent } from './intent.ts'
import { waitsWhileBusy } from './options.ts'
import type { Visit } from './visit.ts'

/** The events of one turn, from `turn.start` on. The signal aborts when nobody wants them any more. */
export type TurnEvents = (signal: AbortSignal) => AsyncIterable<AgentEvent>

// A timer that is set for longer fires at once.
const longestTimerMs = 2 ** 31 - 1

/** The events of running an intent. */
export function running(agent: Agent, first: Intent, options: RunOptions, visit: Visit): TurnEvents {
  return async function* (signal) {
    const { status, turns } = await visit.reader.latest()
    const lastTurnId = turns.at(-1)?.turnId
    const resumesRunningTurn = status === 'running' && first.isResume && (first.turnId ?? lastTurnId) === lastTurnId
    // Rather than wait in silence for the run that holds the turn, show what it does.
    if (resumesRunningTurn && waitsWhileBusy(visit.options)) {
      const until = shortlyBefore(options.deadline)
      yield* watching(visit, until)(signal)
      // A timer may fire a moment early.
      if (Date.now() >= until - 1) return
    }

    function optionsFor(intent: Intent): RunOptions {
      return { ...options, ...endingBetweenCalls(signal, intent), turnId: intent.turnId, '~admit': intent.admit }
    }

    for (const intent of first.earlier ?? []) {
      await runUnseen(agent, intent, optionsFor(intent), visit)
    }

    for (let intent: Intent | undefined = first; intent;) {
      try {
        for await (const event of stream(agent, intent.input, optionsFor(intent))) {
          if (event.type === 'turn.start') await refuseRewound(event.turnId, visit)
          yield event
        }
        return
      } catch (error) {
        if (isOthersWork(error) && (intent.decisions || intent.isResume)) {
          if (intent.decisions) await send(visit.reader.live, intent.decisions, { caller: options.caller })
          return visit.reader.forget()
        }
        intent = await intent.recover?.(error)
        if (!intent) throw error
      }
    }
  }
}

/** Runs an earlier message. Its failure is its own, unless the thread could not be had at all. */
async function runUnseen(agent: Agent, { input }: Intent, options: RunOptions, visit: Visit): Promise<void> {
  try {
    await run(agent, input, { ...options, whileBusy: waitsWhileBusy(visit.options) ? 'wait' : 'refuse' })
  } catch (error) {
    const hasRun = error instanceof PawlError && error.result !== undefined && error.code !== 'aborted'
    const isRefused = error instanceof Response || error instanceof TurnConflictError || isInputTooLarge(error)
    if (hasRun) visit.report(error)
    else if (!isRefused && !isOthersWork(error)) throw error
  }
}

/** Whether a run was refused because its work needs another caller's context. That waits for a run which has it. */
function isOthersWork(error: unknown): boolean {
  return error instanceof ConfigError && error.needsContext === true
}

/** `run` gives the stored result of a rewound turn too. But that message has been edited away, so it is a conflict. */
async function refuseRewound(turnId: string, { reader }: Visit): Promise<void> {
  const { turns } = await reader.findTurn(turnId)
  const isRewound = turns.some((turn) => turn.turnId === turnId && turn.rewound)
  if (isRewound) throw new TurnConflictError('The message has been edited away.')
}

/**
 * The options of a run that ends once its client has gone. To abort a call would leave its outcome unknown, so the run
 * is aborted only while it waits for the thread or its model writes. A decision stands, and is never aborted in waiting.
 */
function endingBetweenCalls(hangUp: AbortSignal, { decisions }: Intent): Pick<RunOptions, 'signal' | 'onEvent'> {
  const controller = new AbortController()
  let isSafe = !decisions

  function abortIfSafe(): void {
    if (isSafe && hangUp.aborted) controller.abort()
  }

  function onEvent(event: AgentEvent): void {
    const { type, path } = event
    if (path.length > 0 || 'hosted' in event) return
    if (type === 'turn.start' || type === 'tool.call' || type === 'step.end') isSafe = false
    if (type === 'step.start') isSafe = true
    abortIfSafe()
  }

  hangUp.addEventListener('abort', abortIfSafe)
  abortIfSafe()
  return { signal: controller.signal, onEvent }
}

/** When to stop watching, so that the response has ended by its deadline. */
export function shortlyBefore(deadline: number = Infinity): number {
  return deadline - Math.min(1000, (deadline - Date.now()) / 5)
}

/** The events of the last turn, which another request runs, until it ends or waits or `until` comes. */
export function watching({ reader }: Visit, until: number): TurnEvents {
  return async function* (hangUp) {
    const timeUp = new AbortController()
    const timer = setTimeout(() => timeUp.abort(), Math.min(Math.max(0, until - Date.now()), longestTimerMs))
    let turnId: string | undefined
    try {
      for await (const event of watch(reader.live, { signal: AbortSignal.any([hangUp, timeUp.signal]) })) {
        turnId ??= event.turnId
        if (event.turnId !== turnId || event.type === 'turn.end') return
        yield event
      }
    } finally {
      clearTimeout(timer)
    }
  }
}
