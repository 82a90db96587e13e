import * as v from 'valibot'
import type { Progress } from '../../define/agent/plugin.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import type { Warning } from '../../define/contracts/result.ts'
import { copyMembers, type State, type StatePatch } from '../../define/contracts/state.ts'
import { signalOf } from '../../define/contracts/stopper.ts'
import type { TurnContext } from '../../define/tools/types.ts'
import type { HookScope } from './scope.ts'

/** The state as hooks and tools see it. It is a copy, so that only `setState` changes anything. */
export function visibleState({ agent }: HookScope, stored: StatePatch, uncommitted?: StatePatch): State {
  return copyMembers({ ...agent.state.get(), ...stored, ...uncommitted })
}

/** What every hook is told. Most read little of it, so the costly parts are getters. */
export function turnContext(scope: HookScope, storedState?: () => StatePatch): TurnContext {
  const { info, frame, stopper } = scope
  return {
    get signal() {
      return signalOf(stopper)
    },
    get state() {
      return visibleState(scope, storedState?.() ?? frame.memory.state)
    },
    threadId: info.threadId,
    turnId: info.turnId,
    runId: info.runId,
    path: frame.path,
    agent: scope.agent.name,
    caller: info.caller,
    context: info.context,
    warn: (warning) => warn(scope, warning),
  }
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
