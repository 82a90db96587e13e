import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { DataPart, Item } from '../contracts/items.ts'
import type { JsonSchema } from '../contracts/json.ts'
import type { Warning } from '../contracts/result.ts'
import type { ProviderToolDefinition, ToolDefinition } from '../contracts/runner.ts'
import type { State } from '../contracts/state.ts'
import type { Schema } from '../schema/compile.ts'

/** What every tool and hook is told about the turn it runs in. */
export interface TurnContext<Context = unknown> {
  /** Aborts when the work is no longer wanted: on an abort, a timeout, the deadline or a lost lease. */
  readonly signal: AbortSignal
  readonly threadId: string
  readonly turnId: string
  /** Unique to this `run` call. A turn that resumes has several, and after a takeover two may overlap. */
  readonly runId: string
  /** The ids of the calls that lead to this agent: `[]` for the root. */
  readonly path: readonly string[]
  /** This agent's name, if it has one. */
  readonly agent?: string | undefined
  /** Whose turn it is: the `caller` that came with its message. */
  readonly caller?: string | undefined
  /** What the caller gave to `run`. It is never stored or sent. */
  readonly context: Context
  readonly state: State
  /** Says that something was changed or left out. It is stored, sent as an event, and put in `result.warnings`. */
  warn(warning: Warning): void
}

/** A tool's view of its call. Annotate it as `ToolContext<YourContext>` and `run` will require that context. */
export interface ToolContext<Context = unknown> extends TurnContext<Context> {
  readonly toolCallId: string
  /** Unique to the call, and the same on every attempt and after a resume. Pass it to the service you call. */
  readonly idempotencyKey: string
  /** This agent's conversation as the thread holds it, whatever hooks have shown to the model. It begins at the summary if some has been unloaded. */
  readonly history: readonly Item[]
  /** The same with all that has been unloaded, which takes a read of the whole thread. */
  loadHistory(): Promise<readonly Item[]>
  /**
   * Replaces top-level keys of the thread's state. It is committed with the result, unless `execute` fails.
   * A function is given the state as it is then, so that parallel calls lose no update. It must have no effects.
   */
  setState<Shape = State>(patch: object | ((state: Shape) => object)): void
  /** Emits a `tool.progress` event. */
  progress(data: unknown): void
  /** Sends a `data` event at once. The last value for each name and id is stored, however the call ends. */
  write(part: DataPart): void
}

/** How a tool's calls are run. */
export interface ToolOptions<Input = any, Context = any> {
  /** The limit of one attempt. The loop moves on even if `execute` ignores its signal. */
  timeoutMs?: number | undefined
  /** Further attempts after a throw or a timeout. Setting it declares that repeating is safe. */
  retries?: number | undefined
  /** Equal arguments reuse a successful result, within one thread. */
  cache?: (boolean | { ttlMs: number }) | undefined
  /** Pause for a person's approval first. */
  approval?: (boolean | ((input: Input, ctx: ToolContext<Context>) => boolean | PromiseLike<boolean>)) | undefined
  /** How long a request for approval stays valid. */
  approvalTtlMs?: number | undefined
  /** Safe to run again, with the same `idempotencyKey`, when a crash left its outcome unknown. */
  idempotent?: boolean | undefined
  /** Has no side effects. Implies `idempotent`, and may start while the model is still streaming. */
  readOnly?: boolean | undefined
  /** Runs alone, in call order. */
  sequential?: boolean | undefined
  /** When the call has to wait, it goes on in the background and the turn does not pause. */
  background?: boolean | undefined
  /** The user's page runs it, so it has no `execute`. A new message cancels a call that the page has not answered. */
  client?: boolean | undefined
}

/** What a definition holds besides its schemas. */
export type ToolBody<Input = any, Returned = unknown, Context = any> = ToolOptions<Input, Context> & {
  /** 1 to 64 letters, digits, `_` or `-`. */
  name: string
  /** Tells the model when to call it. */
  description?: string | undefined
  /** Ask the provider to enforce the schema. */
  strict?: boolean | undefined
  /** Does the work. A throw becomes a failed result. Without it, the turn pauses until `answer()` gives the output. */
  execute?: (input: Input, ctx: ToolContext<Context>) => Returned | PromiseLike<Returned>
}

/** A tool. `Args` is what its schema accepts, `Input` what the schema makes of that, and `Output` the JSON it gives. */
export interface Tool<Args = any, Output = unknown, Context = any, Input = any, Name extends string = string>
  extends ToolDefinition, ToolOptions<Input, Context> {
  /** The same as `function.name`. */
  readonly name: Name
  /** The JSON Schema of its `output`, if it has one that can be described. */
  readonly outputSchema?: JsonSchema | undefined
  execute?: (input: Input, ctx: ToolContext<Context>) => unknown
  /** Set for a tool from `providerTool`, which a model is never sent as a function. */
  readonly provider?: ProviderToolDefinition['definition'] | undefined
  /** Validates, executes and validates the output. There is no model, approval, timeout, retry or cache. */
  run(input: Args, ...ctx: WithContext<Context, Partial<Omit<ToolContext, 'context'>>>): Promise<Output>
  /** Internal. It is an ordinary property so that `{ ...tool, approval: true }` is still the same tool. */
  readonly '~schemas': ToolSchemas
}

/** A tool's schemas, ready for use. Not an interface, which the declaration of a user's copied tool could not name. */
export type ToolSchemas = {
  input: Schema
  output?: Schema | undefined
  /** The `output` option as it was given. Few tools ever need its JSON form, so that is made on demand. */
  outputSource?: unknown
}

/** A last argument of `Options` and a `context`, which is required when something has asked for one. */
export type WithContext<Context, Options> = undefined extends Context
  ? [options?: Options & { context?: Context }]
  : [options: Options & { context: Context }]

type AnySchema = JsonSchema | StandardSchemaV1

/** A `Tool`, or a plain object in either of the two usual shapes. */
export type ToolLike<Context = any> =
  | Tool<any, unknown, Context>
  | (ToolBody<any, unknown, Context> & { parameters?: AnySchema; output?: AnySchema })
  | (Omit<ToolBody<any, unknown, Context>, 'name' | 'description' | 'strict'> & {
      /** Always `'function'`. Typed wider so that an object in a variable needs no `as const`. */
      type: 'function' | (string & {})
      function: { name: string; description?: string; parameters?: AnySchema; strict?: boolean }
      output?: AnySchema
    })
