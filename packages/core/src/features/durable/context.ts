import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { storable } from '../../define/contracts/content.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import type { DataPart } from '../../define/contracts/items.ts'
import { toJson, type Jsonified, type JsonSchema } from '../../define/contracts/json.ts'
import { checkOptions, flag, once, timerMs, wholeNumber } from '../../define/contracts/options.ts'
import { signalOf, type Stopper } from '../../define/contracts/stopper.ts'
import { compileSchema } from '../../define/schema/compile.ts'
import { defineTool, toTool } from '../../define/tools/define.ts'
import type { Validated } from '../../define/tools/tool.ts'
import type { Tool, ToolContext, ToolLike, ToolOptions } from '../../define/tools/types.ts'

/** The options of `ctx.step`. They mean what they do on a tool. */
export type StepOptions = Pick<ToolOptions, 'idempotent' | 'readOnly' | 'retries' | 'timeoutMs'>

/** A `Tool` also has the shape of a plain object. This keeps one with the wrong input from passing as such. */
type Untyped<Given> = [Given] extends [Tool] ? never : unknown

/**
 * What a durable tool's `execute` works with. It runs again from the top on each resume, so it has no state and no
 * context, which would differ by then. Each `key` names one inner call, and must be unique within the tool's call.
 */
export interface DurableContext<Context = unknown> {
  /** Calls a tool, with its validation, approval and hooks. Gives its output, or throws a `ToolCallError`. */
  call<Args, Output>(key: string, tool: Tool<Args, Output, Context>, input: NoInfer<Args>): Promise<Output>
  call<Output>(key: string, tool: Tool<Record<string, never>, Output, Context>): Promise<Output>
  call<Given extends ToolLike<Context>>(key: string, tool: Given & Untyped<Given>, input?: unknown): Promise<unknown>
  /** Runs a function once, as a call of its own, and gives the JSON of what it returned. */
  step<Returned>(
    key: string,
    work: (ctx: ToolContext<Context>) => Returned | PromiseLike<Returned>,
    options?: StepOptions,
  ): Promise<Jsonified<Returned>>
  /** Pauses with a request that shows `input`, until `answer()` gives a value that fits `schema`. */
  ask<Schema extends StandardSchemaV1 | JsonSchema | undefined = undefined>(
    key: string,
    input: unknown,
    schema?: Schema,
  ): Promise<Jsonified<Validated<Schema, unknown>>>
  /** Pauses for `ms`. Something must resume the turn afterwards, such as `wake`. */
  sleep(key: string, ms: number): Promise<void>
  /** The time of the last result that was delivered, or of the call's start. It is the same on every replay. */
  now(): number
  /** Emits a `tool.progress` event, except during a replay. */
  progress(data: unknown): void
  /** Sends and stores a data part, as a tool's `ctx.write` does, except during a replay. */
  write(part: DataPart): void
  /** Aborts when the work is no longer wanted, which includes a pause and a return. */
  readonly signal: AbortSignal
  /** Unique to the tool's call. Each inner call has one of its own. */
  readonly idempotencyKey: string
}

/** A durable tool's `execute`. */
export type DurableBody = (input: any, ctx: DurableContext<any>) => unknown

/** What `execute` has asked for under one key. */
export interface InnerRequest {
  name: string
  /** JSON text, made at the moment of asking. */
  arguments: string
  /** A sleep has none. */
  tool?: Tool
  sleepMs?: number
  /** Whether approval and `wrapTool` hooks pass it by. */
  skipsHooks?: boolean
}

/** What stands behind a `DurableContext`. */
export interface DurableHost extends Pick<DurableContext, 'now' | 'progress' | 'write' | 'idempotencyKey'> {
  toolName: string
  /** Stops on a pause or a return. */
  life: Stopper
  /** Asks for an inner call. If `describe` throws, the tool ends. */
  issue(key: string, describe: () => InnerRequest): Promise<any>
}

const stepOptionsSchema = once(() =>
  v.strictObject({
    idempotent: flag(),
    readOnly: flag(),
    retries: v.optional(wholeNumber(0)),
    timeoutMs: v.optional(timerMs()),
  }),
)

const anyInputTool = once(() => defineTool({ name: 'inner', parameters: v.unknown() }))

/** The `ctx` of a durable tool. */
export function durableContext(host: DurableHost): DurableContext<any> {
  const { toolName, life, now, progress, write, idempotencyKey } = host
  const nameOf = (key: string): string => `${toolName}.${key}`
  /** Set while a step's function is on the stack. No web standard can follow it past an `await`. */
  let currentStep: string | undefined

  function issue(key: string, describe: () => InnerRequest): Promise<any> {
    if (currentStep === undefined) return host.issue(key, describe)
    const problem = `The step "${currentStep}" made the inner call "${key}", which a replay would skip.`
    throw new ConfigError(`${problem} Make that call outside the step.`)
  }

  function asStep<Returned>(key: string, work: () => Returned): Returned {
    currentStep = key
    try {
      return work()
    } finally {
      currentStep = undefined
    }
  }

  return {
    call: (key: string, given: ToolLike, input: unknown = {}) =>
      issue(key, () => {
        const tool = toTool(given)
        return { name: tool.name, arguments: argumentsOf(key, input), tool }
      }),
    step: (key, work, options = {}) =>
      issue(key, () => {
        checkOptions('ctx.step()', v.function(), work)
        const checked = checkOptions('The options of ctx.step()', stepOptionsSchema(), options)
        const execute: Tool['execute'] = (_input, ctx) => asStep(key, () => work(ctx))
        return { name: nameOf(key), arguments: '{}', tool: innerTool(nameOf(key), { ...checked, execute }) }
      }),
    ask: (key, input, schema) =>
      issue(key, () => {
        const output = schema && compileSchema(schema, { owner: 'The schema of ctx.ask()', describe: false })
        const tool = innerTool(nameOf(key), { '~schemas': { ...anyInputTool()['~schemas'], output } })
        return { name: tool.name, arguments: argumentsOf(key, input ?? {}), tool, skipsHooks: true }
      }),
    sleep: (key, ms) =>
      issue(key, () => {
        checkOptions('ctx.sleep()', v.custom(Number.isFinite, 'must be a finite number of milliseconds'), ms)
        return { name: nameOf(key), arguments: '{}', sleepMs: ms }
      }),
    now,
    progress,
    write,
    get signal() {
      return signalOf(life)
    },
    idempotencyKey,
  }
}

function argumentsOf(key: string, input: unknown): string {
  const owner = `the input of its call "${key}"`
  if (['function', 'symbol'].includes(typeof input)) throw new ConfigError(`${owner} is not JSON. Pass plain data.`)
  return JSON.stringify(storable(owner, toJson, input))
}

/** A tool that no model sees, so that its name need not be one that providers take. */
function innerTool(name: string, fields: Partial<Tool>): Tool {
  const base = anyInputTool()
  return { ...base, name, function: { ...base.function, name }, ...fields }
}
