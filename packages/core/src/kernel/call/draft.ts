import { toPatch, type State, type StatePatch } from '../../define/contracts/state.ts'
import type { Spending } from '../../define/contracts/usage.ts'
import { visibleState } from '../scope/contexts.ts'
import type { HookScope } from '../scope/scope.ts'

/** What a call has gathered to be committed beside its result. */
export interface Draft {
  /** From `ctx.setState`, in order. */
  updates?: readonly StateUpdate[] | undefined
  /** What agents that the tool ran outside the log have used. */
  spent?: Spending[]
  /** The name of the agent that is to take the conversation over. */
  handoff?: string
  /** The error behind a failure whose text for the model leaves out the details. */
  cause?: unknown
}

/** A patch, or a function that makes one from the state. */
export type StateUpdate = StatePatch | ((state: State) => object)

/** What a draft's updates come to, on the state as it is now. There is no patch if one of its functions throws. */
export function patchOf(scope: HookScope, { updates }: Draft): StatePatch | undefined {
  let patch: StatePatch | undefined
  try {
    for (const update of updates ?? []) {
      const stateSoFar = (): State => visibleState(scope, scope.frame.memory.state, patch)
      patch = { ...patch, ...(typeof update === 'function' ? toPatch(update(stateSoFar())) : update) }
    }
    return patch
  } catch {
    return undefined
  }
}
