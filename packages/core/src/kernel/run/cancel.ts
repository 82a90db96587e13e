import { ThreadBusyError } from '../../define/contracts/errors.ts'
import { createStopper } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { createWriter } from '../log/writer.ts'
import { fold } from '../state/fold.ts'
import { heldForMs } from '../state/inbox.ts'
import { summarizeAfter } from '../state/summary.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { cancellingFacts } from './new-turn.ts'
import { loadStateFor } from './read-state.ts'
import { appendAsSender, inputFacts, turnToCancel } from './sender.ts'

/** Long enough for one append. */
const leaseMs = 30_000

/**
 * Ends the unfinished turn if no run holds it, which needs no agent. Otherwise it leaves the cancel for the holder.
 * Gives the thread's state afterwards.
 */
export async function cancelTurn(thread: Thread, turnId: string | undefined): Promise<ThreadState> {
  let target = turnId
  while (true) {
    const state = await loadStateFor(thread, { decisions: [] }, target)
    const turn = turnToCancel(state, target)
    if (!turn) return state
    // From here on it is this turn or none, so that a race cannot end the next.
    target = turn.id
    const isHeld = (): boolean => heldForMs(state, Date.now()) > 0
    if (!isHeld()) {
      if (await endAtOnce(thread, state, turn)) return state
      continue
    }
    await appendAsSender(thread, state, () =>
      isHeld() ? inputFacts(state, { decisions: [], cancel: true }, target) : [],
    )
    if (isHeld()) return state
  }
}

/** Takes the lease, ends the turn and lets go, all in one append. Gives `false` if another writer came first. */
async function endAtOnce(thread: Thread, state: ThreadState, turn: Turn): Promise<boolean> {
  const writer = createWriter({
    thread,
    leaseMs,
    length: state.length,
    patience: createStopper(),
    apply: (entry) => fold(state, entry),
    takeIn: () => true,
    summarize: (entries) => summarizeAfter(state, entries),
    onFailure() {},
  })
  for (const fact of cancellingFacts(turn, 'the turn was stopped')) writer.stage(fact)
  try {
    return await writer.close([{ type: 'release' }])
  } catch (error) {
    if (error instanceof ThreadBusyError) return false
    throw error
  }
}
