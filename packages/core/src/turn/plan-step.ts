import * as v from 'valibot'
import { definedParams, modelSettings } from '../agent/agent.ts'
import { callHook, type AgentPlugin, type StepParams, type StepProgress } from '../agent/plugin.ts'
import type { Frame } from '../log/state.ts'
import { ConfigError } from '../model/errors.ts'
import { wellFormed } from '../model/history.ts'
import { itemSchema } from '../model/item-schemas.ts'
import type { Item } from '../model/items.ts'
import { checkOptions } from '../model/options.ts'
import type { ModelParams, ToolChoice } from '../model/runner.ts'
import { untilStopped } from '../model/stopper.ts'
import { listTools, type ToolList } from '../tools/list.ts'
import { equipmentOf } from './equipment.ts'
import { progressOf, stepContext, type Scope } from './scope.ts'

/** What one model call is to be given. */
export interface StepPlan {
  instructions: string
  history: readonly Item[]
  toolList: ToolList
  params: ModelParams
  /** Whether it has tools that are not in the turn's list, which a resume must ask `dynamicParams` for again. */
  ownTools: boolean
}

const stepParamsSchema = v.strictObject({
  ...modelSettings,
  history: v.optional(v.array(v.unknown())),
  toolChoice: v.optional(
    v.union([
      v.picklist(['auto', 'none', 'required']),
      v.strictObject({ name: v.string() }),
      v.strictObject({ allow: v.array(v.string()) }),
    ]),
  ),
})

/** Plans the agent's next step: its own settings, as changed by each `dynamicParams` hook in turn. */
export async function planStep(
  scope: Scope,
  frame: Frame = scope.frame,
  overrides: Partial<StepProgress> = {},
): Promise<StepPlan> {
  const { params, dynamicParams, plugins } = scope.agent['~config']
  const equipment = await equipmentOf(scope)
  const plan: StepPlan = { ...equipment, history: [...frame.history], params: { ...params }, ownTools: false }

  for (const plugin of [{ name: 'agent', dynamicParams } satisfies AgentPlugin, ...plugins]) {
    if (!plugin.dynamicParams) continue
    const { instructions, history, toolList } = plan
    const step = { ...plan.params, instructions, history, tools: toolList.tools, ...overrides }
    const progress = Object.assign(stepContext(scope), progressOf(frame), step)
    const hook = async (): Promise<void> => applyParams(plan, (await plugin.dynamicParams?.(progress)) ?? {})
    await untilStopped(scope.stopper, callHook(plugin.name, 'dynamicParams', hook))
  }

  checkToolChoice(plan)
  const { toolList } = equipment
  plan.ownTools =
    plan.toolList !== toolList && plan.toolList.tools.some((tool) => toolList.byName.get(tool.function.name) !== tool)
  return plan
}

/** The tools for the calls of a step that an earlier run took. */
export async function toolsOfOpenStep(scope: Scope): Promise<ToolList> {
  const { frame } = scope
  if (!frame.step?.ownTools) return (await equipmentOf(scope)).toolList
  const stepLength = frame.step.items.length
  const before: Frame = {
    ...frame,
    history: frame.history.slice(0, -stepLength),
    items: frame.items.slice(0, -stepLength),
    iterations: frame.iterations - 1,
  }
  return (await planStep(scope, before, { setState() {} })).toolList
}

/** Whether a step's `toolChoice` lets the model call `name`. */
export function isChosen(choice: ToolChoice | undefined, name: string): boolean {
  return typeof choice === 'object' ? chosenNames(choice).includes(name) : choice !== 'none'
}

function applyParams(plan: StepPlan, changes: StepParams): void {
  checkOptions('What it returned', stepParamsSchema, changes)
  const { tools, history, instructions, ...params } = changes
  plan.params = { ...plan.params, ...definedParams(params) }
  plan.instructions = instructions ?? plan.instructions
  if (tools) plan.toolList = listTools([{ from: 'dynamicParams', tools }])
  if (history) {
    const known = new Set(plan.history)
    for (const item of history) if (!known.has(item)) checkOptions('An item of its history', itemSchema, item)
    plan.history = wellFormed(history)
  }
}

function checkToolChoice({ params: { toolChoice }, toolList }: StepPlan): void {
  const missing = typeof toolChoice === 'object' && chosenNames(toolChoice).find((name) => !toolList.byName.has(name))
  if (missing) throw new ConfigError(`toolChoice names "${missing}", which is not among the step's tools.`)
}

function chosenNames(choice: Exclude<ToolChoice, string>): readonly string[] {
  return 'name' in choice ? [choice.name] : choice.allow
}
