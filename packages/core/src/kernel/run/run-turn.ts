import type { Agent } from '../../define/agent/agent.ts'
import { ThreadBusyError } from '../../define/contracts/errors.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import type { SortedInput } from '../../define/contracts/sort-input.ts'
import type { Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { memoryThread } from '../log/memory-thread.ts'
import { StaleOpeningError } from '../log/outbox.ts'
import { watchInterruptions, type Interruptions } from './interruptions.ts'
import { openTurn } from './open-turn.ts'
import type { RunOptions } from './options.ts'
import { readState } from './read-state.ts'
import { runOrWait } from './wait.ts'

/** One call of `run` or `stream`. */
export interface RunCall extends Interruptions {
  agent: Agent
  input: SortedInput
  options: RunOptions & { thread: Thread; leaseMs: number }
  /** Whether its input went to another run's turn. If that run is aborted, this one must not carry the turn on. */
  isGuest?: boolean
  /** Whether it has already tried to store a checkpoint. It does not try again if it has to start over. */
  hasOfferedCheckpoint?: boolean
}

const defaultLeaseMs = 30_000

/** One `run` call: reads the thread, takes its lease, runs the loop, and gives the lease up. `reader` stops if its stream is left. */
export async function runTurn(
  agent: Agent,
  input: SortedInput,
  given: RunOptions,
  reader?: Stopper,
): Promise<TurnResult> {
  const options = { ...given, thread: given.thread ?? memoryThread(), leaseMs: given.leaseMs ?? defaultLeaseMs }
  const call: RunCall = { agent, input, options, ...watchInterruptions(options, reader) }
  try {
    if (input.cancel || (options.whileBusy ?? 'refuse') !== 'refuse') return await runOrWait(call)
    while (true) {
      const result = await openTurn(call, await readState(call))
      if (!(result instanceof ThreadBusyError)) return result
      if (!(result instanceof StaleOpeningError)) throw result
    }
  } finally {
    call.dispose()
  }
}
