import type { Agent } from '../agent/agent.ts'
import { TurnAbortedError } from '../model/errors.ts'
import type { AgentEvent } from '../model/events.ts'
import { sortInput, type AgentInput } from '../model/input.ts'
import { checkOptions } from '../model/options.ts'
import { createStopper, stop } from '../model/stopper.ts'
import type { WithContext } from '../tools/types.ts'
import { runTurn, type RunOptions } from '../turn/run-turn.ts'
import { agentSchema, runOptionsSchema } from './run.ts'

/**
 * Like `run`, as events. The turn starts when the first is asked for and does not wait for a slow reader.
 * It throws what `run` would, after the last event. Leaving it early aborts the turn.
 */
export function stream<Output, Context>(
  agent: Agent<Output, Context>,
  input: AgentInput | readonly AgentInput[],
  ...options: WithContext<NoInfer<Context>, RunOptions<NoInfer<Output>>>
): AsyncGenerator<AgentEvent<Output>, void, undefined>
export function stream(
  agent: Agent,
  input: AgentInput | readonly AgentInput[],
  options: RunOptions<any> = {},
): AsyncGenerator<AgentEvent, void, undefined> {
  const stopper = createStopper()
  let isOver = false
  const leave = (): void => {
    if (!isOver) stop(stopper, new TurnAbortedError('The stream was left before the turn had ended.'))
  }

  async function* events(): AsyncGenerator<AgentEvent, void, undefined> {
    checkOptions('stream()', agentSchema, agent)
    checkOptions('stream()', runOptionsSchema, options)
    let queue: AgentEvent[] = []
    let wake: (() => void) | undefined
    const onEvent = (event: AgentEvent): unknown => {
      queue.push(event)
      wake?.()
      return options.onEvent?.(event)
    }
    const turn = runTurn(agent, sortInput(input), { ...options, onEvent }, stopper)
    const settled = Promise.allSettled([turn]).then(() => {
      isOver = true
      wake?.()
    })
    try {
      while (!isOver || queue.length > 0) {
        if (queue.length === 0) await new Promise<void>((resolve) => (wake = resolve))
        const batch = queue
        queue = []
        wake = undefined
        for (const event of batch) yield event
      }
      if (!hasLeft) await turn
    } finally {
      leave()
      // The lease is free by the time the caller's loop has ended.
      await settled
    }
  }

  // A generator would put off `return()` until its next event, which a stalled model or tool may never give.
  let hasLeft = false
  const generator = events()
  const finish = generator.return.bind(generator)
  generator.return = (value) => {
    hasLeft = true
    leave()
    return finish(value)
  }
  return generator
}
