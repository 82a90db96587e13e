import type { StopReason } from '../contracts/result.ts'
import type { Validated } from '../tools/tool.ts'
import type { Tool, ToolContext, TurnContext } from '../tools/types.ts'
import type { AgentOptions } from './agent.ts'
import type { AgentPlugin, StepParams, StepProgress } from './plugin.ts'
import type { StopCondition } from './stop-conditions.ts'

// The types by which `createAgent` works out an agent's type from its options. Nothing here exists at run time.

type Needs<Part> = Part extends { function: object } | { execute: unknown }
  ? NeedsOfTools<Part>
  : Part extends AgentPlugin<any>
    ? { [Hook in keyof Part]-?: NeedsOfHook<Part[Hook]> }[keyof Part]
    : never

/** What a hook's `ctx`, which is its last parameter, asks for, and what the tools that it gives do. */
type NeedsOfHook<Hook> = Hook extends (...args: infer Args) => infer Given
  ? | NeedsOfContext<Args[number]>
    | NeedsOfTools<Extract<Awaited<Given>, readonly unknown[]>[number] | StepToolsOf<Awaited<Given>>>
  : never

type NeedsOfContext<Argument> = Argument extends TurnContext<infer Context> ? Consumer<Context> : never

type NeedsOfTools<Given> = Given extends { execute?: (input: any, ctx: ToolContext<infer Context>) => unknown }
  ? Consumer<Context>
  : never

type Consumer<Context> = unknown extends Context ? never : (context: Context) => void

/** The context that satisfies every one of some tools and plugins. */
export type ContextOf<Part> = [Needs<Part>] extends [never]
  ? unknown
  : [Needs<Part>] extends [(context: infer Context) => void]
    ? Context
    : unknown

/** The tools that a `dynamicParams` hook gives, if it returns `Changes`. */
export type StepToolsOf<Changes> = Changes extends { tools?: readonly (infer Given)[] | undefined }
  ? 'tools' extends keyof Changes
    ? Given
    : never
  : never

/** TypeScript lets a function return keys that its type lacks. This makes each such key an error. */
type RefuseUnknownKeys<Changes, Key = UnknownKey<Changes>> = [Key] extends [never]
  ? unknown
  : { dynamicParams: { 'returns a key that is not an option': Key } }

type UnknownKey<Changes> = Changes extends object ? Exclude<keyof Changes, keyof StepParams> : never

/** The `Tool` that an agent makes of what it is given. */
export type MadeTool<Given> = Given extends Tool ? Given : Tool

/** A stop condition of an agent with these parts. Listing Pawl's own types keeps that of a custom one literal. */
export type Condition<Parts, Shape, Declared> = StopCondition<
  NoInfer<ContextOf<Parts>> & Declared,
  NoInfer<Shape>,
  StopReason | (string & {})
>

/** Marks the type that stands in for an option which was left out. */
export type NotGiven = { '~notGiven'?: never }

/** A stop condition must name one of the agent's tools, unless there are hooks, which may add any. */
type RefuseUnknownTools<Conditions, Tools, Name = Exclude<ToolNameIn<Conditions>, MadeTool<Tools>['name']>> = [
  Name,
] extends [never]
  ? unknown
  : | { stopConditions: { 'names a tool that the agent lacks': Name } }
    | { plugins: unknown }
    | { dynamicParams: unknown }

type ToolNameIn<Each> = Each extends { type: string; toolName?: infer Name extends string | undefined }
  ? string extends Name
    ? never
    : Name & string
  : never

/** The reasons that an agent's own stop conditions add. After a handoff another agent's apply, which may be any. */
export type OwnReasonOf<Tools, Conditions extends { type: string }> =
  | (keyof NotGiven extends keyof Conditions ? never : Exclude<Conditions['type'], StopReason | 'no_tool_calls'>)
  | (Tools extends unknown ? ('~handsOver' extends keyof Tools ? string : never) : never)

/** `AgentOptions`, in the form from which an agent's types are inferred. */
export type InferredOptions<Tools, Plugins, Output, Shape, Declared, Changes, Conditions> = Omit<
  AgentOptions<NoInfer<ContextOf<Tools | Plugins>> & Declared, NoInfer<Shape>>,
  'tools' | 'plugins' | 'output' | 'initialState' | 'dynamicParams' | 'stopConditions'
> & {
  tools?: readonly Tools[] | undefined
  plugins?: readonly Plugins[] | undefined
  output?: Output
  initialState?: Shape | undefined
  /** Runs before each model call, and may change that step. */
  dynamicParams?:
    | ((
        progress: StepProgress<NoInfer<ContextOf<Tools | Plugins>> & Declared, NoInfer<Shape>>,
      ) => Changes | PromiseLike<Changes>)
    | undefined
  stopConditions?: readonly Conditions[] | undefined
} & NoInfer<RefuseUnknownKeys<Changes> & RefuseUnknownTools<Conditions, Tools>>

/** An agent's final answer, given its `output` option. */
export type OutputOf<Output> = Output extends undefined ? string : Validated<Output, unknown>
