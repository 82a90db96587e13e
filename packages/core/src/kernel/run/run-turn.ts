import type { Agent } from '../../define/agent/agent.ts'
import { StorageError, ThreadBusyError } from '../../define/contracts/errors.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import type { SortedInput } from '../../define/contracts/sort-input.ts'
import { untilStopped, type Stopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { teamOf } from '../../features/handoff/team.ts'
import { loadState, loadStateFor } from '../log/load.ts'
import { memoryThread } from '../log/memory-thread.ts'
import { maxOutageMs, retryStore } from '../log/store.ts'
import { PauseError } from '../scope/clock.ts'
import { turnNamed } from '../state/inbox.ts'
import type { QueuedInput, ThreadState } from '../state/types.ts'
import { cancelTurn, fromCaller, withdrawInputs } from './inbox.ts'
import { abortError, maxWaitMs, watchInterruptions, type Interruptions } from './interruptions.ts'
import { openTurn } from './open-turn.ts'
import type { RunOptions } from './options.ts'
import { reportNoTurn } from './result.ts'
import { waitForThread } from './wait.ts'

/** One call of `run` or `stream`. */
export interface Run extends Interruptions {
  agent: Agent
  /** Its message is replaced by what `transformInput` hooks make of it, so that they see it once. */
  input: SortedInput
  options: RunOptions & { thread: Thread; leaseMs: number }
  /** What `contextFor` has given, by caller. */
  contexts: Map<string | undefined, unknown>
  /** The ids of the items that it has tried to leave in the inbox. */
  sentIds: string[]
  /** Whether it has found the thread held. Whatever was stopped meanwhile, it must not carry on. */
  hasWaited?: boolean
  /** Whether its message has joined another run's turn, whose `turn.start` its listener has then had. */
  hasJoined?: boolean
  /** Whether it has tried to store a checkpoint. It does not try again if it has to start over. */
  hasOfferedCheckpoint?: boolean
  /** Settles when it has let go of the thread, which a background call may put off past an abort. It never rejects. */
  released?: Promise<unknown>
}

const defaultLeaseMs = 10_000

/** One `run` call: reads the thread, waits until it is free, and takes it for one turn. `reader` stops if its stream is left. */
export async function runTurn(
  agent: Agent,
  given: SortedInput,
  givenOptions: RunOptions,
  reader?: Stopper,
): Promise<TurnResult> {
  // Agents that are linked wrongly are refused before anything is stored.
  teamOf(agent)
  const { thread = memoryThread(), leaseMs = defaultLeaseMs, caller, deadline, signal } = givenOptions
  const turnId = givenOptions.turnId ?? (given.message && crypto.randomUUID())
  const options = { ...givenOptions, thread, leaseMs, turnId }
  const input = fromCaller(given, caller)
  const run: Run = { agent, input, options, contexts: new Map(), sentIds: [], ...watchInterruptions(options, reader) }
  const givesUpAt = deadline === undefined ? Date.now() + maxWaitMs : run.clock.stopAt
  try {
    if (input.cancel) {
      const state = await untilStopped(run.hardStop, cancelTurn(thread, turnId))
      const turn = turnId === undefined ? state.lastTurn : turnNamed(state, turnId)
      if (!turn) return await reportNoTurn(run, state, 'cancelled')
      run.options = { ...options, turnId: turn.id, whileBusy: 'wait' }
    }
    while (true) {
      const load = (): Promise<ThreadState> => loadStateFor(thread, run.input, run.options.turnId)
      const state = await untilStopped(
        run.hardStop,
        run.hasWaited ? retryStore('read', load, run.stopper, maxOutageMs) : load(),
      )
      if (signal?.aborted) throw abortError(signal)
      const result = (await waitForThread(run, state, givesUpAt)) ?? (await openTurn(run, state))
      if (result) return result
    }
  } catch (cause) {
    const error = cause instanceof PauseError ? new ThreadBusyError(leaseMs) : cause
    // A message that outlasts its wait stays for a later run, unless nobody could ask for it again by its id.
    const isForgotten = input.message && deadline === undefined && givenOptions.turnId === undefined
    const isKept = error instanceof StorageError || (error instanceof ThreadBusyError && !isForgotten)
    if (!isKept && run.sentIds.length > 0) await Promise.allSettled([untilStopped(run.hardStop, withdraw(run))])
    throw error
  } finally {
    if (run.released) void run.released.then(run.dispose)
    else run.dispose()
  }
}

async function withdraw({ options: { thread }, sentIds }: Run): Promise<void> {
  const isOwn = ({ id, mayBeWithdrawn }: QueuedInput): boolean => !!mayBeWithdrawn && sentIds.includes(id)
  await withdrawInputs(thread, await loadState(thread), isOwn)
}
