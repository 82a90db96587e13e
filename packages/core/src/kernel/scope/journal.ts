import type { AgentEvent } from '../../define/contracts/events.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Fact } from '../log/entries.ts'
import type { EntryHooks } from '../log/outbox.ts'
import type { Writer } from '../log/writer.ts'
import { eventsOf } from '../state/events.ts'
import type { ThreadState } from '../state/types.ts'
import { hasListeners, publish } from './listeners.ts'
import type { EventScope, HookScope } from './scope.ts'

/**
 * The way from a running agent to the log, and the one place that decides when the store is written to. The rule is:
 * all that Pawl knows is stored before the app's code or a model is called, and a result is stored as it arrives.
 * Facts in between share an append, so that a response and the start of its tool cost one trip to the store.
 */
export interface Journal {
  /** Applies a fact now. It is stored, and its events are sent, along with whatever is stored next. */
  note(scope: EventScope, fact: Fact, onRefused?: EntryHooks['onRefused']): void
  /** Like `note`, for a hook that may go on working for long: the fact is stored as soon as the hook waits. */
  noteFromHook(scope: EventScope, fact: Fact): void
  /** Stores a fact that counts only once it is stored, and is dropped if input that bears on the turn comes first. */
  propose(scope: EventScope, fact: Fact): Promise<void>
  /** Stores all that has been noted, and waits for that. It is how a result is stored as soon as it arrives. */
  commit(scope: HookScope): Promise<void>
  /** Calls a hook, a runner or a sub-agent once all that has been noted is stored. It gives up if the scope stops. */
  callOut<T>(scope: HookScope, work: () => T | PromiseLike<T>): Promise<T>
  /** Like `callOut`, for work with an effect: it begins in the very tick that finds the lease live. */
  performEffect<T>(scope: HookScope, work: () => Promise<T>): Promise<T>
}

/** A journal on a writer whose facts are folded into `state`. */
export function createJournal(
  writer: Pick<Writer, 'stage' | 'flush' | 'propose' | 'underLease'>,
  state: ThreadState,
): Journal {
  function note(scope: EventScope, fact: Fact, onRefused?: EntryHooks['onRefused']): void {
    if (!hasListeners(scope)) return writer.stage(fact, { onRefused })
    let events: AgentEvent[] = []
    const lengthBefore = state.length
    writer.stage(fact, { onRefused, onStored: () => events.forEach((event) => publish(scope, event)) })
    // A writer that has closed ignores what a late hook gives it.
    if (state.length > lengthBefore) events = eventsOf(state, fact)
  }

  const commit = ({ stopper }: HookScope): Promise<void> => untilStopped(stopper, writer.flush())

  return {
    note,
    commit,
    noteFromHook(scope, fact) {
      note(scope, fact)
      // Not at once, so that it shares the next append if that is about to come.
      setTimeout(() => void writer.flush())
    },
    propose(scope, fact) {
      const onStored = (): void => eventsOf(state, fact).forEach((event) => publish(scope, event))
      return untilStopped(scope.stopper, writer.propose(fact, { onStored }))
    },
    async callOut(scope, work) {
      await commit(scope)
      return untilStopped(scope.stopper, work())
    },
    async performEffect(scope, work) {
      await commit(scope)
      return writer.underLease(scope.stopper, work)
    },
  }
}
