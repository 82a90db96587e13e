import { PluginError } from '../../define/contracts/errors.ts'
import type { AgentEvent, EventBody } from '../../define/contracts/events.ts'
import { stop, type Stopper } from '../../define/contracts/stopper.ts'
import type { LiveRun } from '../../features/live/hold.ts'
import { turnContext } from './contexts.ts'
import type { EventScope } from './scope.ts'

/** The caller's `onEvent`, and how all the listeners of a run have fared. */
export interface Listeners {
  onEvent: ((event: AgentEvent) => unknown) | undefined
  /** The turn's, which is stopped when a listener fails. */
  stopper: Stopper
  /** The events of facts that are not stored yet, and all that came after them, in order. */
  held: HeldEvents[]
  /** Settles once every async listener that has been called so far has. */
  settled?: Promise<unknown>
  /** The first failure of a listener. */
  error?: PluginError
  /** Set while the run holds the thread. */
  live?: LiveRun
}

/** Events that wait for their turn. Those of a fact are ready once it is stored. */
export interface HeldEvents {
  scope: EventScope
  events: AgentEvent[]
  isReady: boolean
}

/** Whether anyone would see an event from this scope. */
export function hasListeners({ listeners, plugins }: EventScope): boolean {
  return !!listeners.onEvent || plugins.some((plugin) => plugin.onEvent)
}

/** Sends an event from the scope's agent. */
export function emit(scope: EventScope, body: EventBody): void {
  publish(scope, Object.assign(body, { turnId: scope.info.turnId, path: scope.frame.path }))
}

/** Gives a whole event to the scope's plugins and then to the caller. It never throws: a failure stops the turn. */
export function publish(scope: EventScope, event: AgentEvent): void {
  const { held } = scope.listeners
  if (held.length === 0) deliver(scope, event)
  else held.push({ scope, events: [event], isReady: true })
}

/** Sends the events of a fact that has been stored, and those that waited only for them. */
export function releaseEvents(stored: HeldEvents): void {
  const { held } = stored.scope.listeners
  stored.isReady = true
  const waiting = held.findIndex(({ isReady }) => !isReady)
  for (const { scope, events } of held.splice(0, waiting < 0 ? held.length : waiting)) {
    for (const event of events) deliver(scope, event)
  }
}

function deliver(scope: EventScope, event: AgentEvent): void {
  const { listeners, plugins } = scope
  for (const plugin of plugins) {
    if (plugin.onEvent) notify(listeners, plugin.name, () => plugin.onEvent?.(event, turnContext(scope)), event)
  }
  tellCaller(listeners, event)
}

/** Gives an event to the caller's `onEvent` alone. */
export function tellCaller(listeners: Listeners, event: AgentEvent): void {
  if (listeners.onEvent) notify(listeners, 'run', listeners.onEvent, event)
}

function notify(listeners: Listeners, name: string, listener: (event: AgentEvent) => unknown, event: AgentEvent): void {
  try {
    const returned = listener(event)
    // Any thenable counts: a database's query builder does nothing until its `then` is called.
    if (typeof (returned as PromiseLike<unknown> | undefined)?.then !== 'function') return
    const settled = Promise.resolve(returned).catch((cause) => blame(listeners, name, cause))
    listeners.settled = listeners.settled?.then(() => settled) ?? settled
  } catch (cause) {
    blame(listeners, name, cause)
  }
}

function blame(listeners: Listeners, name: string, cause: unknown): void {
  listeners.error ??= new PluginError(name, 'onEvent', cause)
  stop(listeners.stopper, listeners.error)
}
