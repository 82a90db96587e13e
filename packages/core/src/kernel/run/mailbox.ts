import { TurnAbortedError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import { stop, throwIfStopped } from '../../define/contracts/stopper.ts'
import type { LogEntry } from '../log/entries.ts'
import type { Scope } from '../scope/scope.ts'
import { wakeUp } from '../scope/wake-ups.ts'
import { fold } from '../state/fold.ts'
import { isCancelRequested } from '../state/inbox.ts'
import type { SentInput, ThreadState } from '../state/types.ts'
import { problemWith } from './check-decisions.ts'

/** How the holder of the lease meets the input that others leave in the thread while it runs. */
export interface Mailbox {
  /** Folds an input, and says whether it is urgent: whether this run has to act on it. */
  takeIn(entry: LogEntry): boolean
  /** How many urgent inputs have come. */
  urgentCount(): number
  /** Makes every input urgent that comes before the lease is held. */
  treatAllAsUrgentUntilOpen(): void
  /** Begins to act on input as it comes. It is called once the lease is held. */
  open(root: Scope): void
  /** Checks each decision in the inbox, and applies it or drops it. */
  applySentDecisions(): Promise<void>
}

/** The mailbox of a run that works on `state`. */
export function createMailbox(state: ThreadState): Mailbox {
  let root: Scope | undefined
  let urgentCount = 0
  let isAllUrgent = false
  let applying = Promise.resolve()

  function takeIn(entry: LogEntry): boolean {
    fold(state, entry)
    // Any other message only waits its turn.
    if (entry.type === 'input' && entry.message && (root ? entry.steers !== root.info.runId : !isAllUrgent))
      return false
    urgentCount++
    if (root) actAtOnce(root)
    return true
  }

  function actAtOnce(scope: Scope): void {
    if (isCancelRequested(state)) return stop(scope.stopper, new TurnAbortedError('The turn was cancelled.'))
    applySentDecisions().catch((error: Error) => scope.stopper.reason ?? stop(scope.clock.runStopper, error))
  }

  function applySentDecisions(): Promise<void> {
    return (applying = applying.then(async () => {
      for (const sent of state.inbox) if (root && sent.decision) await applyOrDrop(root, sent, sent.decision)
    }))
  }

  return {
    takeIn,
    urgentCount: () => urgentCount,
    treatAllAsUrgentUntilOpen: () => void (isAllUrgent = true),
    open(scope) {
      root = scope
      if (state.inbox.length > 0) actAtOnce(scope)
    },
    applySentDecisions,
  }
}

async function applyOrDrop(root: Scope, sent: SentInput, decision: Decision): Promise<void> {
  const { state, journal, wakeUps } = root
  const problem = await problemWith(root, decision)
  throwIfStopped(root.stopper)
  // Meanwhile its request may have expired, or its sender withdrawn it.
  if (!state.inbox.includes(sent)) return
  if (problem) return journal.noteFromHook(root, { type: 'withdraw', id: sent.id, problem })
  journal.note(root, { type: 'decision', decision, sentAt: sent.at })
  wakeUp(wakeUps)
}
