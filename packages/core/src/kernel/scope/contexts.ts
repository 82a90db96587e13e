import * as v from 'valibot'
import type { Progress } from '../../define/agent/plugin.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import type { Warning } from '../../define/contracts/result.ts'
import { copyData, copyJson, toPatch, toUpdater, type State, type StatePatch } from '../../define/contracts/state.ts'
import { signalOf } from '../../define/contracts/stopper.ts'
import type { TurnContext } from '../../define/tools/types.ts'
import type { HookScope } from './scope.ts'

/** The state as hooks and tools see it. It is a copy, so that only `setState` changes anything. */
export function visibleState({ agent }: HookScope, stored: StatePatch): State {
  return { ...copyData({ ...agent.state.get() }), ...copyJson(stored) }
}

/** What was given to `setState`, as a patch. A function is applied at once. */
export function resolvePatch(scope: HookScope, stored: StatePatch, given: object): StatePatch {
  return toPatch(typeof given === 'function' ? toUpdater(given)(visibleState(scope, stored)) : given, stored)
}

/** What the getters of a `ctx` read. */
export interface ContextSource {
  scope: HookScope
  storedState: (() => StatePatch) | undefined
}

/** Where a `ctx` keeps its source. A symbol survives `{ ...ctx }`, and stays out of JSON. */
export const sourceKey: unique symbol = /* @__PURE__ */ Symbol('pawl.context')

/** A `ctx` that was made in a turn, and not by `tool.run` or by hand. */
export type ContextInTurn = { [sourceKey](): ContextSource }

// Most hooks read little of their `ctx`, so its costly parts are getters. They are shared, because an object with
// getters of its own is slow to make. They are not on a prototype, where `{ ...ctx }` would lose them.
const getters: PropertyDescriptorMap = {
  signal: { enumerable: true, configurable: true, get: signalOfContext },
  state: { enumerable: true, configurable: true, get: stateOfContext },
}

function signalOfContext(this: ContextInTurn): AbortSignal {
  return signalOf(this[sourceKey]().scope.stopper)
}

function stateOfContext(this: ContextInTurn): State {
  const { scope, storedState } = this[sourceKey]()
  return visibleState(scope, storedState?.() ?? scope.frame.memory.state)
}

/** What every hook and tool is told. */
export function turnContext(scope: HookScope, storedState?: () => StatePatch): TurnContext {
  const { info, frame } = scope
  const fields: Omit<TurnContext, 'signal' | 'state'> & ContextInTurn = {
    threadId: info.threadId,
    turnId: info.turnId,
    runId: info.runId,
    path: frame.path,
    agent: scope.agent.name,
    caller: info.caller,
    context: info.context,
    warn: (warning) => warn(scope, warning),
    [sourceKey]: () => ({ scope, storedState }),
  }
  return Object.defineProperties(fields, getters) as typeof fields & TurnContext
}

/** How far an agent has come, as stop conditions and `dynamicParams` are told it. */
export function progressOf({ frame }: HookScope): Omit<Progress, keyof TurnContext> {
  return { items: [...frame.items], iterations: frame.steps.length, usage: { ...frame.usage } }
}

const maxWarningLength = 1000

/** Says that something was changed or left out. The warning is stored, and then sent as an event. */
export function warn(scope: HookScope, warning: Warning): void {
  const { code, message } = checkOptions('warn()', v.object({ code: v.string(), message: v.string() }), warning)
  scope.info.warn(scope, { code, message: message.slice(0, maxWarningLength).toWellFormed() })
}
