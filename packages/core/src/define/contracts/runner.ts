import type { HostedCall, Item } from './items.ts'
import type { JsonSchema } from './json.ts'
import type { Usage } from './usage.ts'

/** A tool as a model sees it. */
export interface ToolDefinition {
  type: 'function'
  function: { name: string; description?: string; parameters: JsonSchema; strict?: boolean }
}

/** A tool that its provider defines, as a runner gets it. */
export interface ProviderToolDefinition {
  /** The agent's name for it, which its calls and events must have. */
  name: string
  /** In the provider's own form. */
  definition: Readonly<Record<string, unknown>>
  /** Whether the provider runs it. The calls of any other are returned as `tool_call` items. */
  hosted: boolean
}

/** Which tools the model may call. The core enforces it whether or not the provider does. */
export type ToolChoice = 'auto' | 'none' | 'required' | { name: string } | { allow: readonly string[] }

/** How hard a model thinks before it answers. Each runner sends the nearest level that its provider has. */
export type ReasoningEffort = 'none' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max'

/** Settings of one model call. Send only those that are set. */
export interface ModelParams {
  model?: string | undefined
  toolChoice?: ToolChoice | undefined
  temperature?: number | undefined
  reasoningEffort?: ReasoningEffort | undefined
  maxOutputTokens?: number | undefined
  /** The final answer must be JSON text that fits this schema. */
  outputSchema?: JsonSchema | undefined
  /** Further fields of the request, over those of the runner's `body` option. */
  body?: Readonly<Record<string, unknown>> | undefined
}

/** What a runner may report while the model is still answering. `toolCallId` is the `id` of the call it will return. */
export type RunnerEvent =
  | { type: 'text.delta'; delta: string }
  | { type: 'reasoning.delta'; delta: string }
  | { type: 'tool.delta'; toolCallId: string; toolName: string; delta: string }
  /** A call's arguments are whole. Emit it in call order, with the very text that the returned call will have. */
  | { type: 'tool.ready'; toolCallId: string; toolName: string; arguments: string }
  /** The provider runs a call. Emit it as soon as that begins, and again when its arguments or its outcome are known. */
  | ({ type: 'tool.hosted' } & HostedCall)
  /** All that this attempt has used so far. It counts if the attempt gives no result. */
  | { type: 'usage'; usage: Partial<Usage>; model?: string | undefined }
  /** The attempt has failed and another begins, so its output is void. */
  | { type: 'restart' }
  /** The request that is sent differs from the one that was asked for. */
  | { type: 'warning'; code: string; message: string }

/** One request to a model. Items and tools are never changed and keep their identity, so they can key a `WeakMap`. */
export interface RunnerContext {
  instructions: string
  /** Always well formed: a response's calls are followed by exactly one result each, in call order. */
  items: readonly Item[]
  /** The messages that this turn was given, which must never be left out to get an answer. */
  input?: readonly Item[] | undefined
  tools: readonly ToolDefinition[]
  /** A runner leaves out, with a warning, those that are another provider's. */
  providerTools?: readonly ProviderToolDefinition[] | undefined
  params: ModelParams
  /** When it aborts, stop the request and reject. */
  signal: AbortSignal
  /** The core always gives it. It is optional only so that a request can be made by hand. */
  threadId?: string | undefined
  turnId: string
  /** Optional to call, and never throws. */
  emit(event: RunnerEvent): void
  /**
   * Restates a request for a provider that can load tools in the middle of a conversation, or gives nothing if it
   * cannot be restated. A runner may ignore it, since the request is complete as it is.
   */
  deferTools?: ((request: RunnerContext) => DeferredRequest | undefined) | undefined
}

/** What to send in place of a request's `items` and `tools`, when the provider itself defers tools. */
export interface DeferredRequest extends Pick<RunnerContext, 'items' | 'tools'> {
  /** The tools that the model must not see until a result loads them. */
  deferred: readonly ToolDefinition[]
  /** The tools that a result loads, by its `toolCallId`. */
  loads: ReadonlyMap<string, readonly ToolDefinition[]>
}

/** Every reason for which a model can stop. */
export const finishReasons = ['stop', 'length', 'filtered', 'continue'] as const

/** Why the model stopped. No call runs after `length` or `filtered`; `continue` asks for another model call. */
export type FinishReason = 'stop' | 'length' | 'filtered' | 'continue'

/** One response of a model. */
export interface RunnerResult {
  /** Assistant messages, reasoning, tool calls and opaque items, in the model's order. Never tool results. */
  items: Item[]
  /** Defaults to `stop`, which is also right for a response with tool calls. */
  finishReason?: FinishReason | undefined
  /** `modelCalls` defaults to 1. */
  usage?: Partial<Usage> | undefined
  /** The same as `usage.cacheWriteTokens`, where hooks will find it. */
  cacheWriteTokens?: number | undefined
  /** For a hook that also called other models: their share of `usage`, by name. The rest is billed to `model`. */
  usageByModel?: Record<string, Partial<Usage>> | undefined
  /** The model that answered, for tracing and cost. */
  model?: string | undefined
  /** Who serves that model, such as `openai`, for tracing. */
  provider?: string | undefined
}

/**
 * Makes one model call. It runs no tools and keeps no conversation.
 * It rejects unless the response is complete, best with a `RunnerError`; anything else is wrapped in one.
 */
export type Runner = ((context: RunnerContext) => Promise<RunnerResult>) & {
  /** Set if it adds hosted tools of its own. Its calls may then have effects, so they never go ahead of the store. */
  hasHostedTools?: boolean | undefined
}
