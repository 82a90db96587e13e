import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { JsonSchema } from '../contracts/json.ts'
import type { ModelParams, Runner } from '../contracts/runner.ts'
import type { State } from '../contracts/state.ts'
import type { UsageByModel } from '../contracts/usage.ts'
import { compileSchema, type Schema } from '../schema/compile.ts'
import { listTools, type ToolList } from '../tools/list.ts'
import type { Validated } from '../tools/tool.ts'
import type { Tool, ToolContext, ToolLike } from '../tools/types.ts'
import { pluginSchema, type AgentPlugin, type Progress, type StepParams, type StepProgress } from './plugin.ts'
import type { StopCondition } from './stop-conditions.ts'
import * as v from 'valibot'
import {
  anyObject,
  callback,
  checkOptions,
  once,
  refuseSynonyms,
  wholeNumber,
  type Synonyms,
} from '../contracts/options.ts'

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
  /** This agent's model calls in one turn, across resumes. Defaults to 5. */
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

/** An agent. It holds no conversation, so one value at module scope can serve any number of users at once. */
export interface Agent<Output = unknown, Context = any, Shape = any> {
  readonly name?: string | undefined
  readonly state: AgentState<Shape>
  /** Its own tools, without those of plugins. */
  readonly tools: readonly Tool[]
  /** Internal. */
  readonly '~config': AgentConfig
  /** Types only. */
  readonly '~types'?: (context: Context) => Output
}

/** An agent's options, checked and ready for use. */
export interface AgentConfig extends Omit<AgentOptions<any>, 'tools' | 'output'> {
  plugins: readonly AgentPlugin<any>[]
  maxToolIterations: number
  toolConcurrency: number
  toolList: ToolList
  params: ModelParams
  output?: Schema
}

type Needs<Part> = Part extends { execute?: (input: any, ctx: ToolContext<infer Context>) => unknown; function: object }
  ? Consumer<Context>
  : Part extends { execute: (input: any, ctx: ToolContext<infer Context>) => unknown }
    ? Consumer<Context>
    : Part extends AgentPlugin<infer Context>
      ? Consumer<Context> | NeedsOfAddedTools<Part>
      : never

type NeedsOfAddedTools<Plugin> = Plugin extends { extendTools: (ctx: never) => infer Added }
  ? Needs<Extract<Awaited<Added>, readonly unknown[]>[number]>
  : never

type Consumer<Context> = unknown extends Context ? never : (context: Context) => void

/** The context that satisfies every one of some tools and plugins. */
export type ContextOf<Part> = [Needs<Part>] extends [never]
  ? unknown
  : [Needs<Part>] extends [(context: infer Context) => void]
    ? Context
    : unknown

/** `AgentOptions`, in the form from which an agent's types are inferred. */
export type InferredOptions<Tools, Plugins, Output, Shape, Declared = unknown> = Omit<
  AgentOptions<NoInfer<ContextOf<Tools | Plugins>> & Declared, NoInfer<Shape>>,
  'tools' | 'plugins' | 'output' | 'initialState'
> & {
  tools?: readonly Tools[] | undefined
  plugins?: readonly Plugins[] | undefined
  output?: Output
  initialState?: Shape | undefined
}

/** An agent's final answer, given its `output` option. */
export type OutputOf<Output> = Output extends undefined ? string : Validated<Output, unknown>

/** Makes an agent. Its output type comes from `output`, and its context type from its tools, plugins and callbacks. */
export function createAgent<
  Tools extends ToolLike = ToolLike,
  Plugins extends AgentPlugin<any> = AgentPlugin<any>,
  Output extends AgentOptions['output'] = undefined,
  Shape extends object = State,
  Declared = unknown,
>(
  options: InferredOptions<Tools, Plugins, Output, Shape, Declared>,
): Agent<OutputOf<Output>, ContextOf<Tools | Plugins> & NoInfer<Declared>, Shape>
export function createAgent(options: AgentOptions<any, any>): Agent {
  checkAgentOptions(options)
  const { tools = [], plugins = [], output, maxToolIterations = 5, toolConcurrency = Infinity, ...rest } = options
  const toolList = listTools([{ from: "the agent's tools", tools }])
  const schema = output && compileSchema(output, { owner: "The agent's output" })
  const { model, temperature, reasoningEffort, maxOutputTokens } = options
  return {
    name: options.name,
    state: createState({ ...options.initialState }),
    tools: toolList.tools,
    '~config': {
      ...rest,
      plugins: [...plugins],
      maxToolIterations,
      toolConcurrency,
      toolList,
      params: definedParams({ model, temperature, reasoningEffort, maxOutputTokens, outputSchema: schema?.json }),
      output: schema,
    },
  }
}

/** `params` without those that are `undefined`, which would hide an earlier value. */
export function definedParams(params: ModelParams): ModelParams {
  return Object.fromEntries(Object.entries(params).filter(([, value]) => value !== undefined))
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
    v.strictObject({ type: v.string(), check: callback() }),
    v.check(({ type, check }) => type === 'no_tool_calls' || !!check, 'needs a check function'),
  )
  const allowance = v.optional(wholeNumber(0))
  return v.strictObject({
    ...modelSettings(),
    runner: v.function(),
    name: v.optional(v.pipe(v.string(), v.nonEmpty('must not be empty'))),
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
export function checkAgentOptions(options: unknown): void {
  refuseSynonyms('createAgent()', options, synonyms)
  checkOptions('createAgent()', optionsSchema(), options)
}

/** Checks that a value is an agent. */
export const agentSchema = once(() =>
  v.custom((agent) => '~config' in Object(agent), 'must be an agent from createAgent()'),
)
