import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Fact } from '../state/entries.ts'
import { eventsOf } from '../state/events.ts'
import { hasListeners, releaseEvents, type HeldEvents } from './listeners.ts'
import type { Scope } from './scope.ts'

// How an agent at work reaches the log. Only an effect waits for the store, in `log.effect`. Hooks, model calls and
// read-only tools go ahead while an append is on its way.

/** Folds a fact now. It is stored, and its events are sent, with the next append. */
export function note(scope: Scope, fact: Fact): void {
  const { log, state, listeners } = scope
  if (!hasListeners(scope)) return log.note(fact)
  const held: HeldEvents = { scope, events: [], isReady: false }
  const lengthBefore = state.length
  log.note(fact, () => releaseEvents(held))
  // A log that has closed ignores what a late hook gives it.
  if (state.length > lengthBefore) held.events = eventsOf(state, fact)
  if (held.events.length > 0) listeners.held.push(held)
}

/** Stores all that has been noted, and waits for that. It gives up if the scope stops. */
export function commit({ log, stopper }: Scope): Promise<void> {
  return untilStopped(stopper, log.commit())
}

/** Calls a hook, a runner or a sub-agent, once what has been noted is on its way. It gives up if the scope stops. */
export function callOut<T>({ log, stopper }: Scope, work: () => T | PromiseLike<T>): Promise<T> {
  return log.goAhead(stopper, () => untilStopped(stopper, work()))
}
