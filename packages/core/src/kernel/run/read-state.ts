import type { SortedInput } from '../../define/contracts/sort-input.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { mayBeOlderTurn } from '../../features/checkpoints/checkpoint.ts'
import { messageNamed } from '../state/inbox.ts'
import { canRewindTo, loadState } from '../state/load.ts'
import { findRequest } from '../state/tree.ts'
import type { ThreadState } from '../state/types.ts'
import { abortError } from './interruptions.ts'
import type { RunCall } from './run-turn.ts'

/** Reads as much of a thread as an input needs. An old turn id or decision is looked up before the checkpoint. */
export function loadStateFor(
  thread: Thread,
  { message, decisions }: SortedInput,
  turnId: string | undefined,
): Promise<ThreadState> {
  function isEnough(state: ThreadState): boolean {
    if (turnId !== undefined && !messageNamed(state, turnId) && mayBeOlderTurn(state, turnId)) return false
    const messages = [message, ...state.inbox.map((sent) => sent.message)]
    return (
      messages.every((each) => canRewindTo(state, each?.rewind)) && decisions.every(({ id }) => hasRequest(state, id))
    )
  }
  return loadState(thread, { isEnough })
}

/** Reads a run's thread. */
export async function readState({ input, options, patience }: RunCall): Promise<ThreadState> {
  const { thread, turnId, signal } = options
  const state = await untilStopped(patience, loadStateFor(thread, input, turnId))
  if (signal?.aborted) throw abortError(signal)
  return state
}

function hasRequest(state: ThreadState, id: string): boolean {
  const { request } = findRequest(state, id) ?? {}
  return !!request && (request.decidedIn === undefined || state.turns.has(request.decidedIn))
}
