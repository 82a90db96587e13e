import type { AgentEvent } from '../../define/contracts/events.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Fact } from '../state/entries.ts'
import { eventsOf } from '../state/events.ts'
import { hasListeners, publish } from './listeners.ts'
import type { Scope } from './scope.ts'

// How an agent at work reaches the log. All that Pawl knows is stored before the app's code or a model is called, and a
// result is stored as it arrives. Facts in between share an append.

/** Folds a fact now. It is stored, and its events are sent, with the next append. */
export function note(scope: Scope, fact: Fact): void {
  const { log, state } = scope
  if (!hasListeners(scope)) return log.note(fact)
  let events: AgentEvent[] = []
  const lengthBefore = state.length
  log.note(fact, () => events.forEach((event) => publish(scope, event)))
  // A log that has closed ignores what a late hook gives it.
  if (state.length > lengthBefore) events = eventsOf(state, fact)
}

/** Stores all that has been noted, and waits for that. It gives up if the scope stops. */
export function commit({ log, stopper }: Scope): Promise<void> {
  return untilStopped(stopper, log.commit())
}

/** Calls a hook, a runner or a sub-agent once all that has been noted is stored. It gives up if the scope stops. */
export async function callOut<T>(scope: Scope, work: () => T | PromiseLike<T>): Promise<T> {
  await commit(scope)
  return untilStopped(scope.stopper, work())
}
