import type { Agent } from '../define/agent/agent.ts'
import { TurnAbortedError } from '../define/contracts/errors.ts'
import type { AgentEvent } from '../define/contracts/events.ts'
import type { AgentInput } from '../define/contracts/input.ts'
import type { TurnResult } from '../define/contracts/result.ts'
import { sortInput } from '../define/contracts/sort-input.ts'
import { createStopper, stop } from '../define/contracts/stopper.ts'
import type { Tool } from '../define/tools/types.ts'
import { checkRunOptions, type RunOptions, type WithContextSource } from '../kernel/run/options.ts'
import { runTurn } from '../kernel/run/run-turn.ts'

type Next = IteratorResult<AgentEvent, undefined>

/**
 * Like `run`, as events. The turn starts when the first is asked for and does not wait for a slow reader.
 * It throws what `run` would, after the last event. Leaving it early aborts the turn.
 */
export function stream<Output, Context, OwnReason extends string = string>(
  agent: Agent<Output, Context, any, Tool, OwnReason>,
  input: AgentInput | readonly AgentInput[],
  ...options: WithContextSource<NoInfer<Context>, RunOptions<NoInfer<Output>, NoInfer<Context>>>
): AsyncIterableIterator<AgentEvent<Output, OwnReason>, undefined>
export function stream(
  agent: Agent,
  input: AgentInput | readonly AgentInput[],
  options: RunOptions<any> = {},
): AsyncIterableIterator<AgentEvent, undefined> {
  // Not a generator, which would put off `return()` until an event that a stalled model or tool may never give.
  const stopper = createStopper()
  const readers: ((next: Next | Promise<Next>) => void)[] = []
  const unread: AgentEvent[] = []
  let nextUnread = 0
  let turn: Promise<void> | undefined
  let isOver = false
  let failure: unknown

  function onEvent(event: AgentEvent): unknown {
    const reader = readers.shift()
    if (reader) reader({ done: false, value: event })
    else if (!isOver) unread.push(event)
    return options.onEvent?.(event)
  }

  async function start(): Promise<TurnResult> {
    checkRunOptions('stream()', agent, options)
    return runTurn(agent, sortInput(input), { ...options, onEvent }, stopper)
  }

  function end(error?: unknown): void {
    if (!isOver) failure = error
    isOver = true
    for (const reader of readers.splice(0)) reader(next())
  }

  function next(): Promise<Next> {
    const value = unread[nextUnread]
    if (value) {
      if (++nextUnread === unread.length) nextUnread = unread.length = 0
      return Promise.resolve({ done: false, value })
    }
    if (!isOver) {
      turn ??= start().then(() => end(), end)
      return new Promise((resolve) => readers.push(resolve))
    }
    const error = failure
    failure = undefined
    return error ? Promise.reject(error) : Promise.resolve({ done: true, value: undefined })
  }

  return {
    next,
    async return() {
      if (!isOver) stop(stopper, new TurnAbortedError('The stream was left before the turn had ended.'))
      unread.length = 0
      failure = undefined
      end()
      // The lease is free by the time the caller's loop has ended.
      await turn
      return next()
    },
    [Symbol.asyncIterator]() {
      return this
    },
  }
}
