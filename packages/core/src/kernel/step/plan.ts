import * as v from 'valibot'
import { modelSettings, type Agent } from '../../define/agent/agent.ts'
import { callHook, type AgentPlugin, type StepParams, type StepProgress } from '../../define/agent/plugin.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import { wellFormed } from '../../define/contracts/history.ts'
import { itemSchema, type Item } from '../../define/contracts/items.ts'
import { defined, isRecord } from '../../define/contracts/json.ts'
import { anyObject, callback, checkOptions, once } from '../../define/contracts/options.ts'
import type { ModelParams, ProviderToolDefinition, Runner, ToolChoice } from '../../define/contracts/runner.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { listTools, type ToolList } from '../../define/tools/list.ts'
import type { Tool } from '../../define/tools/types.ts'
import { ownExecutor } from '../call/executor.ts'
import { withWithdrawal } from '../call/withdraw.ts'
import type { ResolvedTools, Scope } from '../scope/scope.ts'

/** What one model call is to be given. */
export interface StepPlan {
  instructions: string
  history: readonly Item[]
  toolList: ToolList
  params: ModelParams
  runner: Runner
  /** The names of its tools that are not those of the turn's list. A resume must ask `dynamicParams` for them again. */
  ownTools: string[]
}

/** The point in a turn at which a step is planned. */
export interface PlanningPoint {
  history: readonly Item[]
  /** What `dynamicParams` is told, besides the plan so far. */
  progress(): Omit<StepProgress, keyof StepParams>
}

const stepParamsSchema = once(() => {
  const byName = v.strictObject({ name: v.string() })
  const byList = v.strictObject({ allow: v.array(v.string()) })
  const byWord = v.picklist(['auto', 'none', 'required'])
  return v.strictObject({
    ...modelSettings(),
    history: v.optional(v.custom(Array.isArray, 'must be an array of items')),
    runner: callback(),
    body: v.optional(
      v.pipe(anyObject(), v.check(hasOnlySettings, 'may not hold the model, the conversation or the tools')),
    ),
    toolChoice: v.optional(v.lazy((choice) => (!isRecord(choice) ? byWord : 'allow' in choice ? byList : byName))),
  })
})

/** The plan of a step that no hook changes. */
export function plainPlan(
  { '~config': { params, runner } }: Agent,
  resolved: ResolvedTools,
  history: readonly Item[],
): StepPlan {
  return { ...resolved, history, params: { ...params }, runner, ownTools: [] }
}

/** Plans a step: the agent's own settings, as changed by each `dynamicParams` hook in turn. */
export async function planStep(scope: Scope, resolved: ResolvedTools, point: PlanningPoint): Promise<StepPlan> {
  const { dynamicParams, plugins } = scope.agent['~config']
  const plan = plainPlan(scope.agent, resolved, point.history)

  for (const plugin of [{ name: 'agent', dynamicParams } satisfies AgentPlugin, ...innermostLast(plugins)]) {
    if (!plugin.dynamicParams) continue
    const { instructions, history, toolList, runner } = plan
    const progress = Object.assign(point.progress(), plan.params, {
      instructions,
      history,
      runner,
      tools: toolList.tools,
    })
    const hook = async (): Promise<void> => applyParams(plan, (await plugin.dynamicParams?.(progress)) ?? {})
    await untilStopped(scope.stopper, callHook(plugin.name, 'dynamicParams', hook))
  }

  checkToolChoice(plan)
  if (plan.toolList !== scope.agent['~config'].toolList) refuseStrayHandoffs(scope.agent, plan)
  for (const [name, tool] of plan.toolList === resolved.toolList ? [] : plan.toolList.byName) {
    if (resolved.toolList.byName.get(name) !== tool) plan.ownTools.push(name)
  }
  plan.toolList = withWithdrawal(scope, plan.toolList)
  return plan
}

/** Whether a step's `toolChoice` lets the model call `name`. */
export function isChosen(choice: ToolChoice | undefined, name: string): boolean {
  return typeof choice === 'object' ? chosenNames(choice).includes(name) : choice !== 'none'
}

/** The provider's tools that a step offers. No call of a hosted one can be refused, so it is sent only if it is chosen. */
export function providerToolsOf({ toolList, params: { toolChoice } }: StepPlan): readonly ProviderToolDefinition[] {
  return toolList.providerTools.filter(({ name, hosted }) => !hosted || isChosen(toolChoice, name))
}

/** Whether the step's model call is an effect, because the provider may run a tool that is not `readOnly`. */
export function hasHostedEffect(plan: StepPlan): boolean {
  if (plan.runner.hasHostedTools) return true
  return providerToolsOf(plan).some(({ name, hosted }) => hosted && !plan.toolList.byName.get(name)?.readOnly)
}

/** Whether a step is the root agent's, in a turn that `regenerate()` began. */
export function isRegenerating({ state, frame }: Scope): boolean {
  return !!state.lastTurn?.message.regenerate && frame.path.length === 0
}

/** Plugins in the order of their hooks around a model call. */
export function innermostLast(plugins: readonly AgentPlugin<any>[]): AgentPlugin<any>[] {
  return plugins.toSorted((a, b) => Number(!!a.innermost) - Number(!!b.innermost))
}

function hasOnlySettings(body: Record<string, unknown>): boolean {
  const reserved = /^(model|messages|input|contents|prompt|instructions|system(_?instruction)?|tools)$/i
  return !Object.keys(body).some((key) => reserved.test(key))
}

function applyParams(plan: StepPlan, changes: StepParams): void {
  checkOptions('What it returned', stepParamsSchema(), changes)
  const { tools, history, instructions, runner, ...params } = changes
  plan.runner = runner ?? plan.runner
  if (params.body) params.body = { ...plan.params.body, ...params.body }
  plan.params = { ...plan.params, ...defined(params) }
  plan.instructions = instructions ?? plan.instructions
  if (tools) plan.toolList = listTools([{ from: 'dynamicParams', tools }])
  if (history) plan.history = checkHistory(plan.history, history)
}

/** What a hook last made of a history, by that history's first item. Most of it comes again at the next step. */
const lastChecked = new WeakMap<Item, readonly Item[]>()

/** A hook's history, fit to send. One that only changes what results say, as `largeResults` does, is still paired. */
function checkHistory(before: readonly Item[], given: readonly Item[]): readonly Item[] {
  const changed = given.slice()
  const checked = (before[0] && lastChecked.get(before[0])) ?? []
  const isPaired = changed.length === before.length && changed.every((item, at) => takesPlaceOf(item, before[at]!))
  const known = isPaired ? undefined : new Set(before)
  changed.forEach((item, at) => {
    const isKnown = item && (item === before[at] || item === checked[at] || known?.has(item))
    if (!isKnown) checkOptions('An item of its history', itemSchema(), item)
  })
  if (before[0]) lastChecked.set(before[0], changed)
  return isPaired ? changed : wellFormed(changed)
}

function takesPlaceOf(item: Item, other: Item): boolean {
  if (item === other) return true
  return item?.type === 'tool_result' && other.type === 'tool_result' && item.toolCallId === other.toolCallId
}

function checkToolChoice({ params: { toolChoice }, toolList }: StepPlan): void {
  const missing = typeof toolChoice === 'object' && chosenNames(toolChoice).find((name) => !toolList.byName.has(name))
  if (missing) throw new ConfigError(`toolChoice names "${missing}", which is not among the step's tools.`)
}

/** A later run finds the agent in charge by following the handoffs in each agent's own tools, and no others. */
function refuseStrayHandoffs(agent: Agent, { toolList }: StepPlan): void {
  const isOwn = ({ execute }: Tool): boolean => agent.tools.some((own) => own.execute === execute)
  const stray = toolList.tools.find((tool) => ownExecutor(tool)?.handoff && !isOwn(tool))
  if (stray) throw new ConfigError(`The handoff "${stray.name}" comes from a hook. Put it in the agent's own tools.`)
}

function chosenNames(choice: Exclude<ToolChoice, string>): readonly string[] {
  return 'name' in choice ? [choice.name] : choice.allow
}
