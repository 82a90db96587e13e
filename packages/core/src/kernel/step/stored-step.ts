import type { Item } from '../../define/contracts/items.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import type { Tool } from '../../define/tools/types.ts'
import { withStoredWithdrawal } from '../call/withdraw.ts'
import { resolvePatch, turnContext } from '../scope/contexts.ts'
import type { Scope } from '../scope/scope.ts'
import { shownHistory } from '../state/shown-history.ts'
import { frameOf } from '../state/tree.ts'
import type { Frame, Step } from '../state/types.ts'
import { planStep, type PlanningPoint } from './plan.ts'
import { resolveTools } from './resolve-tools.ts'

/**
 * The tools for the calls of a step that an earlier run took. If `dynamicParams` brought any of them, it is asked again
 * with what it saw then, and whatever it sets in the state is thrown away.
 */
export async function toolsOfStoredStep(
  scope: Scope,
  frame: Frame,
  stepIndex: number,
): Promise<ReadonlyMap<string, Tool>> {
  const resolved = await resolveTools(scope)
  const step = frame.steps[stepIndex] as Step
  const turnTools = withStoredWithdrawal(scope, resolved.toolList.byName, step)
  if (!step.ownTools) return turnTools

  const { names, usage, itemCount } = step.ownTools
  let { state } = step.ownTools
  const point: PlanningPoint = {
    history: await historyBefore(scope, frame, step),
    progress: () =>
      Object.assign(
        turnContext(scope, () => state),
        {
          items: frame.items.slice(0, itemCount),
          iterations: stepIndex,
          usage: { ...usage },
          unload: () => false,
          setState: (patch: object) => void (state = { ...state, ...resolvePatch(scope, state, patch) }),
        },
      ),
  }
  const plan = await planStep(scope, resolved, point)

  const tools = new Map(turnTools)
  for (const name of names) {
    const tool = plan.ownTools.includes(name) && plan.toolList.byName.get(name)
    // A call of the hook's tool must never reach another tool of the same name.
    if (tool) tools.set(name, tool)
    else tools.delete(name)
  }
  return tools
}

/** The history that a step was planned with. If that has been unloaded since, it is read from the whole log. */
async function historyBefore(scope: Scope, frame: Frame, { ownTools, start, calls }: Step): Promise<Item[]> {
  const unloaded = ownTools?.unloaded
  let { memory } = frame
  if (!memory.history[unloaded?.upTo ?? 0]) {
    const whole = await untilStopped(scope.stopper, scope.readWholeLog())
    const call = whole.calls.get(calls[0]?.item.id ?? '')
    if (call) memory = frameOf(whole, call).memory
  }
  return shownHistory({ ...memory, unloaded }, undefined, start)
}
