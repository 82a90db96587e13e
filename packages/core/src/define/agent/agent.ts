import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { defined, type JsonSchema } from '../contracts/json.ts'
import {
  anyObject,
  callback,
  checkOptions,
  once,
  optionalName,
  refuseSynonyms,
  wholeNumber,
  type Synonyms,
} from '../contracts/options.ts'
import type { ModelParams, Runner } from '../contracts/runner.ts'
import type { State } from '../contracts/state.ts'
import type { UsageByModel } from '../contracts/usage.ts'
import { compileSchema, type Schema } from '../schema/compile.ts'
import { listTools, type ToolList } from '../tools/list.ts'
import type { Tool, ToolLike } from '../tools/types.ts'
import type {
  Condition,
  ContextOf,
  InferredOptions,
  MadeTool,
  NotGiven,
  OutputOf,
  OwnReasonOf,
  StepToolsOf,
} from './inference.ts'
import { pluginSchema, type AgentPlugin, type Progress, type StepParams, type StepProgress } from './plugin.ts'
import type { StopCondition } from './stop-conditions.ts'

/** The options of `createAgent`. */
export interface AgentOptions<Context = unknown, Shape = State> extends Pick<
  StepParams,
  'model' | 'temperature' | 'reasoningEffort' | 'maxOutputTokens'
> {
  runner: Runner
  /** Stored with its steps and requests, so that no other agent can carry them on. It is `asTool`'s default name. */
  name?: string | undefined
  instructions?: string | undefined
  tools?: readonly ToolLike[] | undefined
  plugins?: readonly AgentPlugin<any>[] | undefined
  /** The start of `agent.state`. */
  initialState?: object | undefined
  /** A schema for the final answer. */
  output?: (StandardSchemaV1 | JsonSchema) | undefined
  stopConditions?: readonly StopCondition<Context, Shape>[] | undefined
  /** Runs before each model call, and may change that step. */
  dynamicParams?:
    ((progress: StepProgress<Context, Shape>) => StepParams | void | PromiseLike<StepParams | void>) | undefined
  /** How many calls of one step run at once. Unlimited by default. */
  toolConcurrency?: number | undefined
  /** No model call begins, here or in a sub-agent, once the turn has used this much. */
  budget?:
    | {
        tokens?: number | undefined
        modelCalls?: number | undefined
        /** Asked before each of those model calls. `true` stops the turn. */
        check?:
          | ((progress: Progress<Context, Shape> & { usageByModel: UsageByModel }) => boolean | PromiseLike<boolean>)
          | undefined
      }
    | undefined
  /** This agent's model calls in one turn, across resumes. Defaults to 20, or to the `n` of a `stepCountIs(n)` above that. */
  maxToolIterations?: number | undefined
}

/** Process-wide configuration, and the default state of every thread. Never put a user's data in it. */
export interface AgentState<Shape = State> {
  get(): Shape
  /** Replaces the whole state. */
  set(next: Shape): void
  /** Replaces the top-level keys that are given, or that the function returns. */
  update(change: Partial<Shape> | ((current: Shape) => Partial<Shape>)): void
}

/**
 * An agent. It holds no conversation, so one value at module scope can serve any number of users at once.
 * `Tools` is the union of its tools, and `OwnReason` the `type` of its own stop conditions.
 */
export interface Agent<
  Output = unknown,
  Context = any,
  Shape = any,
  Tools extends Tool = Tool,
  OwnReason extends string = string,
> {
  readonly name?: string | undefined
  readonly state: AgentState<Shape>
  /** Its own tools, without those of plugins. */
  readonly tools: readonly Tools[]
  /** Internal. */
  readonly '~config': AgentConfig
  /** Types only. */
  readonly '~types'?: (context: Context) => [Output, OwnReason]
}

/** Internal: an agent's options, checked and ready for use. Not an interface, which a user's declaration could not name. */
export type AgentConfig = Omit<AgentOptions<any>, 'tools' | 'output'> & {
  plugins: readonly AgentPlugin<any>[]
  /** Those of them that came from `withPlugins`, which the agents that it hands over to get as well. */
  addedPlugins?: readonly AgentPlugin<any>[]
  maxToolIterations: number
  toolConcurrency: number
  toolList: ToolList
  params: ModelParams
  output?: Schema
}

const defaultMaxToolIterations = 20

/** Makes an agent. Its output type comes from `output`, and its context type from its tools, plugins and callbacks. */
export function createAgent<
  Tools extends ToolLike = ToolLike,
  Plugins extends AgentPlugin<any> = AgentPlugin<any>,
  Output extends AgentOptions['output'] = undefined,
  Shape extends object = State,
  Declared = unknown,
  Changes extends StepParams | void = StepParams | void,
  Conditions extends Condition<Tools | Plugins, Shape, Declared> = Condition<Tools | Plugins, Shape, Declared> &
    NotGiven,
>(
  options: InferredOptions<Tools, Plugins, Output, Shape, Declared, Changes, Conditions>,
): NoInfer<
  Agent<
    OutputOf<Output>,
    ContextOf<Tools | Plugins | StepToolsOf<Changes>> & Declared,
    Shape,
    MadeTool<Tools>,
    OwnReasonOf<Tools, Conditions>
  >
>
export function createAgent(options: unknown): Agent {
  checkAgentOptions(options)
  const { tools = [], plugins = [], output, maxToolIterations, toolConcurrency = Infinity, ...rest } = options
  const { model, temperature, reasoningEffort, maxOutputTokens, stopConditions = [] } = options
  const toolList = listTools([{ from: "the agent's tools", tools }])
  const schema = output && compileSchema(output, { owner: "The agent's output" })
  const stepsNeeded = stopConditions.map(({ steps = 0 }) => steps)
  return {
    name: options.name,
    state: createState({ ...options.initialState }),
    tools: toolList.tools,
    '~config': {
      ...rest,
      plugins: [...plugins],
      stopConditions: options.stopConditions?.map((condition) => warningIfIdle(condition, options, toolList)),
      maxToolIterations: maxToolIterations ?? Math.max(defaultMaxToolIterations, ...stepsNeeded),
      toolConcurrency,
      toolList,
      params: defined({ model, temperature, reasoningEffort, maxOutputTokens, outputSchema: schema?.json }),
      output: schema,
    },
  }
}

/** The same agent with more plugins after its own, say for one request. The agents that it hands over to get them too. */
export function withPlugins<Given extends Agent>(
  agent: Given,
  plugins: readonly AgentPlugin<Given extends Agent<unknown, infer Context> ? Context : never>[],
): Given {
  checkOptions('withPlugins()', agentSchema(), agent)
  checkOptions('The plugins of withPlugins()', v.array(pluginSchema()), plugins)
  const config = agent['~config']
  const addedPlugins = [...(config.addedPlugins ?? []), ...plugins]
  return { ...agent, '~config': { ...config, plugins: [...config.plugins, ...plugins], addedPlugins } }
}

/** A condition on a misspelt tool would never match. Only an agent whose hooks can add no tool is sure to lack it. */
function warningIfIdle(
  condition: StopCondition<any>,
  { plugins = [], dynamicParams }: AgentOptions<any>,
  { byName }: ToolList,
): StopCondition<any> {
  const { type, toolName, check } = condition
  const mayGainTools = dynamicParams ?? plugins.some((plugin) => plugin.extendTools ?? plugin.dynamicParams)
  if (!check || toolName === undefined || byName.has(toolName) || mayGainTools) return condition
  const message = `A stop condition names "${toolName}", which is not among the agent's tools. Check its spelling.`
  return {
    type,
    check(progress) {
      if (progress.iterations === 1) progress.warn({ code: 'unknown_stop_tool', message })
      return check(progress)
    },
  }
}

function createState(current: State): AgentState {
  return {
    get: () => current,
    set(next) {
      current = next
    },
    update(change) {
      current = { ...current, ...(typeof change === 'function' ? change(current) : change) }
    },
  }
}

/** Checks the settings that an agent and `dynamicParams` have in common. */
export function modelSettings(): v.ObjectEntries {
  return {
    instructions: v.optional(v.string()),
    tools: v.optional(v.array(v.unknown())),
    model: v.optional(v.string()),
    temperature: v.optional(v.number()),
    reasoningEffort: v.optional(v.picklist(['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'])),
    maxOutputTokens: v.optional(wholeNumber(1)),
  }
}

const optionsSchema = once(() => {
  const stopCondition = v.pipe(
    v.strictObject({
      type: v.string(),
      check: callback(),
      toolName: v.optional(v.string()),
      steps: v.optional(wholeNumber(1)),
    }),
    v.check(({ type, check }) => type === 'no_tool_calls' || !!check, 'needs a check function'),
  )
  const allowance = v.optional(wholeNumber(0))
  return v.strictObject({
    ...modelSettings(),
    runner: v.function(),
    name: optionalName(),
    plugins: v.optional(v.array(pluginSchema())),
    initialState: v.optional(anyObject()),
    output: v.optional(v.unknown()),
    stopConditions: v.optional(v.array(stopCondition)),
    dynamicParams: callback(),
    toolConcurrency: v.optional(wholeNumber(1)),
    budget: v.optional(v.strictObject({ tokens: allowance, modelCalls: allowance, check: callback() })),
    maxToolIterations: v.optional(wholeNumber(1)),
  })
})

const synonyms: Synonyms = {
  provider: 'runner',
  llm: 'runner',
  system: 'instructions',
  systemPrompt: 'instructions',
  maxSteps: 'maxToolIterations',
  maxTurns: 'maxToolIterations',
  maxIterations: 'maxToolIterations',
  maxTokens: 'maxOutputTokens',
  stopWhen: 'stopConditions',
  prepareStep: 'dynamicParams',
  outputType: 'output',
  outputSchema: 'output',
  middleware: 'plugins',
}

/** Throws a `ConfigError` unless these are options of `createAgent`. */
function checkAgentOptions(options: unknown): asserts options is AgentOptions<any, any> {
  refuseSynonyms('createAgent()', options, synonyms)
  checkOptions('createAgent()', optionsSchema(), options)
}

/** Checks that a value is an agent. */
export const agentSchema = once(() =>
  v.custom((agent) => '~config' in Object(agent), 'must be an agent from createAgent()'),
)
