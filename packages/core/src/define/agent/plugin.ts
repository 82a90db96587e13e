import * as v from 'valibot'
import { PluginError } from '../contracts/errors.ts'
import type { AgentEvent } from '../contracts/events.ts'
import type { Item, ToolOutcome, ToolResultItem } from '../contracts/items.ts'
import { callback, flag } from '../contracts/options.ts'
import type { ModelParams, Runner, RunnerContext, RunnerResult } from '../contracts/runner.ts'
import type { State } from '../contracts/state.ts'
import type { Usage } from '../contracts/usage.ts'
import type { Tool, ToolContext, ToolLike, TurnContext } from '../tools/types.ts'

type Awaitable<T> = T | PromiseLike<T>

/** How far an agent has come in this turn. */
export interface Progress<Context = unknown, Shape = State> extends TurnContext<Context> {
  readonly state: Readonly<Shape> & State
  /** What the agent has produced so far. */
  readonly items: readonly Item[]
  /** The agent's model calls so far. */
  readonly iterations: number
  /** The total of the agent and its sub-agents. */
  readonly usage: Usage
}

/** What `dynamicParams` may change, for one step. */
export interface StepParams<Context = any> extends Omit<ModelParams, 'outputSchema'> {
  runner?: Runner | undefined
  tools?: readonly ToolLike<Context>[] | undefined
  instructions?: string | undefined
  /** What the model is shown; the log is not changed. Calls and results are paired up again afterwards. */
  history?: readonly Item[] | undefined
}

/** A turn's context, in hooks that may write to the thread. */
export interface StepContext<Context = unknown> extends TurnContext<Context> {
  /** Replaces top-level keys of this agent's state in the thread. It is stored as soon as the hook waits or ends. */
  setState<Shape = State>(patch: object | ((state: Shape) => object)): void
  /**
   * Puts a summary in the place of this agent's history before `firstKept`, for good, so that later runs need not read
   * that part. Gives `false`, and does nothing, unless `firstKept` is a user's message from this turn's start or before.
   */
  unload(firstKept: Item, summary: string): boolean
}

/** What `dynamicParams` sees: the progress, and the step as earlier hooks have left it. */
export interface StepProgress<Context = unknown, Shape = State>
  extends Progress<Context, Shape>, StepContext<Context>, StepParams {
  readonly state: Readonly<Shape> & State
  setState<Given = Readonly<Shape> & State>(patch: object | ((state: Given) => object)): void
  tools: readonly Tool[]
  instructions: string
  history: readonly Item[]
}

/** A call, as hooks see it. */
export interface ToolCallInfo {
  name: string
  /** A JSON copy of the validated input. Changing it changes nothing. */
  input: unknown
  path: readonly string[]
  /** Set for a call of a tool from `asTool`, with its agent's name if it has one. */
  subAgent?: { name?: string | undefined }
}

/**
 * Hooks that extend an agent. They run in plugin order, a parent's before its sub-agent's, and may be async.
 * A throw in `approval` or `wrapTool` fails that call. A throw elsewhere is a `PluginError`.
 */
export interface AgentPlugin<Context = unknown> {
  name: string
  /**
   * Runs before a message is stored, and returns the items to store in its place, or `{ blocked }` with the text for
   * its sender. For a message from `send`, it runs when that becomes a turn.
   */
  transformInput?: (items: Item[], ctx: TurnContext<Context>) => Awaitable<readonly Item[] | { blocked: string } | void>
  /** Adds tools after the agent's own. Runs once for each turn, and again when it resumes. */
  extendTools?: (ctx: TurnContext<Context>) => Awaitable<readonly ToolLike<Context>[] | void>
  /** Adds a paragraph to the instructions. Runs when `extendTools` does. */
  extendInstructions?: (ctx: TurnContext<Context>) => Awaitable<string | void>
  /** Runs before each model call, after the agent's own. */
  dynamicParams?: (progress: StepProgress<Context>) => Awaitable<StepParams<Context> | void>
  /** `true` pauses the call for approval, even if its tool would not. Binds sub-agents. */
  approval?: (call: ToolCallInfo, ctx: ToolContext<Context>) => Awaitable<boolean | void>
  /**
   * Runs around each call, in sub-agents too, and returns the result of `next()` or one to replace it.
   * A second `next()` runs the tool again only if it failed, and never a sub-agent. `next()` rejects when the turn is
   * interrupted (with the code `paused` for a pause), and the interruption stands whatever this hook then does.
   */
  wrapTool?: (
    call: ToolCallInfo,
    next: () => Promise<ToolResultItem>,
    ctx: ToolContext<Context>,
  ) => Awaitable<ToolOutcome | { ok: false; error: string }>
  /** Runs around each model call, in sub-agents too. `next` takes a changed request, and may be called again. */
  wrapRunner?: (
    request: RunnerContext,
    next: (request?: RunnerContext) => Promise<RunnerResult>,
    ctx: StepContext<Context>,
  ) => Awaitable<RunnerResult>
  /** Puts its `wrapRunner` inside those of other plugins, so that they see a response only as it has left it. */
  innermost?: boolean
  /** Sees every event, those of sub-agents too. The turn does not wait for it, but `run` does before it settles. */
  onEvent?: (event: AgentEvent, ctx: TurnContext<Context>) => unknown
  /** For the app to release what the plugin holds, such as a connection. Pawl never calls it. */
  close?: () => Awaitable<void>
}

/** Checks a plugin. Other members are refused: a misspelt `approval` would otherwise let every call through. */
export function pluginSchema(): v.GenericSchema {
  const hooks = [
    'transformInput',
    'extendTools',
    'extendInstructions',
    'dynamicParams',
    'approval',
    'wrapTool',
    'wrapRunner',
    'onEvent',
    'close',
  ]
  return v.strictObject({ name: v.string(), ...v.entriesFromList(hooks, callback()), innermost: flag() })
}

/** Calls a hook, and blames its plugin for whatever it throws. */
export async function callHook<T>(plugin: string, hook: string, call: () => Awaitable<T>): Promise<T> {
  try {
    return await call()
  } catch (cause) {
    throw new PluginError(plugin, hook, cause)
  }
}
