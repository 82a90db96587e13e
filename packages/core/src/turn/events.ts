import type { Frame } from '../log/state.ts'
import { PluginError } from '../model/errors.ts'
import type { AgentEvent, EventBody } from '../model/events.ts'
import { stop } from '../model/stopper.ts'
import type { TurnContext } from '../tools/types.ts'
import { turnContext, type Run, type Scope } from './scope.ts'

const contexts = new WeakMap<Scope, TurnContext>()

/** Gives an event to every listener. It never throws: a listener's failure stops the run. */
export function emit(scope: Scope, body: EventBody, frame: Frame = scope.frame): void {
  const { run } = scope
  const event = body as AgentEvent
  event.turnId = run.turnId
  event.path = frame.path
  let ctx = contexts.get(scope)
  for (const plugin of scope.plugins) {
    if (!plugin.onEvent) continue
    if (!ctx) contexts.set(scope, (ctx = turnContext(scope)))
    try {
      const returned = plugin.onEvent(event, ctx)
      if (returned instanceof Promise) follow(run, plugin.name, returned)
    } catch (cause) {
      blame(run, plugin.name, cause)
    }
  }
}

/** Waits for async listeners, whose work a serverless platform would otherwise cut off. */
export async function settleListeners(run: Run): Promise<void> {
  if (run.listening.size > 0) await Promise.all(run.listening)
}

function follow(run: Run, plugin: string, work: Promise<unknown>): void {
  const settled: Promise<unknown> = work
    .catch((cause) => blame(run, plugin, cause))
    .then(() => run.listening.delete(settled))
  run.listening.add(settled)
}

function blame(run: Run, plugin: string, cause: unknown): void {
  run.listenerError ??= new PluginError(plugin, 'onEvent', cause)
  stop(run.stopper, run.listenerError)
}
