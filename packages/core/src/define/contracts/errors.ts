import type { ToolErrorCode } from './items.ts'
import { toJson } from './json.ts'
import type { TurnResult } from './result.ts'

/** The `code` of each error that Pawl throws. A `ToolCallError` has that of its call's result. */
export type PawlErrorCode =
  | 'aborted'
  | 'config'
  | 'decision'
  | 'duplicate_tool'
  | 'forbidden'
  | 'inbox_full'
  | 'internal'
  | 'max_tool_iterations'
  | 'no_progress'
  | 'output'
  | 'paused'
  | 'plugin'
  | 'runner'
  | 'storage'
  | 'thread_busy'
  | 'thread_paused'
  | 'too_large'
  | 'turn_conflict'
  | ToolErrorCode

/** The base of every error that Pawl throws. Branch on `code`, which is stable; the message is for people. */
export class PawlError extends Error {
  override name = 'PawlError'
  readonly code: PawlErrorCode = 'internal'
  /** The turn so far, once it has begun. Not enumerable, so that logging an error does not log the conversation. */
  declare readonly result?: TurnResult
}

/** A definition, an option or an input is wrong. */
export class ConfigError extends PawlError {
  override name = 'ConfigError'
  override readonly code = 'config'
  /** Set if `run` has refused work because it has no context for the caller whose work it is. */
  declare readonly needsContext?: true
}

/** Two tools have one name. */
export class DuplicateToolError extends PawlError {
  override name = 'DuplicateToolError'
  override readonly code = 'duplicate_tool'
}

/** `tool.run` was given an input that does not fit the tool's `parameters`. */
export class ToolInputValidationError extends PawlError {
  override name = 'ToolInputValidationError'
  override readonly code = 'invalid_input'
}

/** In `tool.run`, the tool returned something that is not JSON or does not fit its `output`. */
export class ToolOutputValidationError extends PawlError {
  override name = 'ToolOutputValidationError'
  override readonly code = 'invalid_output'
}

/** A call that a durable tool made has failed. Its `code` is that of the call's result. */
export class ToolCallError extends PawlError {
  override name = 'ToolCallError'
  override readonly code: ToolErrorCode
  readonly toolName: string

  constructor(result: { toolName: string; code: ToolErrorCode; error: string; cause?: unknown }) {
    const { toolName, code, error, cause } = result
    super(error, cause === undefined ? {} : { cause })
    this.code = code
    this.toolName = toolName
  }
}

/** What went wrong in a model call, in terms that code can act on. */
export type RunnerErrorKind =
  | 'auth'
  | 'rate_limit'
  | 'quota'
  | 'context_overflow'
  | 'invalid_request'
  | 'server'
  | 'network'
  | 'timeout'
  | 'protocol'
  | 'too_large'
  | 'unknown'

/** A model call failed. The turn can be resumed. */
export class RunnerError extends PawlError {
  override name = 'RunnerError'
  override readonly code = 'runner'
  readonly kind: RunnerErrorKind = 'unknown'
  /** Whether the same request may succeed later. */
  readonly retryable: boolean = false
  /** The HTTP status, if there was a response. */
  declare readonly status?: number
  /** The provider's id for the request. */
  declare readonly requestId?: string
  /** The field of the request that the provider blames, if it names one. */
  declare readonly param?: string
  /** How long the provider asked to be left alone. */
  declare readonly retryAfterMs?: number

  constructor(
    message: string,
    details: Partial<
      Pick<RunnerError, 'kind' | 'retryable' | 'status' | 'requestId' | 'param' | 'retryAfterMs' | 'cause'>
    > = {},
  ) {
    super(message, details)
    const { cause, kind = this.kind, retryable = this.retryable, ...rest } = details
    Object.assign(this, { kind, retryable }, rest)
  }
}

/** The final answer did not fit the agent's `output` schema, even after the model was told why. */
export class OutputError extends PawlError {
  override name = 'OutputError'
  override readonly code = 'output'
}

/** The turn needs more model calls than `maxToolIterations` allows. */
export class MaxToolIterationsError extends PawlError {
  override name = 'MaxToolIterationsError'
  override readonly code = 'max_tool_iterations'
}

/** A hook threw. For a callback of the agent or of `run`, `plugin` is `agent` or `run`. */
export class PluginError extends PawlError {
  override name = 'PluginError'
  override readonly code = 'plugin'
  readonly plugin: string
  readonly hook: string

  constructor(plugin: string, hook: string, cause: unknown) {
    super(`The ${hook} hook of "${plugin}" failed: ${messageOf(cause)}`, { cause })
    this.plugin = plugin
    this.hook = hook
  }
}

/** A thread could not be read or written, or its log is damaged or from a newer version. */
export class StorageError extends PawlError {
  override name = 'StorageError'
  override readonly code = 'storage'
  /** The position of the entry at fault, if one is. */
  readonly position: number | undefined
  /** Whether the store was only down or slow, so that the same thing may work later. */
  readonly retryable: boolean = false
  /** Set when an entry was refused for its size, in bytes of JSON. */
  declare readonly tooLarge?: { bytes: number; maxBytes: number }

  constructor(
    message: string,
    details: { position?: number; cause?: unknown; tooLarge?: StorageError['tooLarge'] } = {},
  ) {
    super(message, details)
    this.position = details.position
    if (details.tooLarge) this.tooLarge = details.tooLarge
  }
}

/** A `StorageError` that may pass by itself: the store is down or slow, and has not refused anything. */
export class StoreUnavailableError extends StorageError {
  override readonly retryable = true
}

/** The caller's signal aborted the turn, which can be resumed. */
export class TurnAbortedError extends PawlError {
  override name = 'TurnAbortedError'
  override readonly code = 'aborted'
}

/** Another writer holds the thread. */
export class ThreadBusyError extends PawlError {
  override name = 'ThreadBusyError'
  override readonly code = 'thread_busy'
  /** When the other writer's lease lapses, unless it renews it. It may well finish sooner. */
  readonly retryAfterMs: number

  constructor(retryAfterMs: number) {
    super(`Another run holds this thread. Try again when it ends, or in ${retryAfterMs} ms.`)
    this.retryAfterMs = retryAfterMs
  }
}

/** A message was not stored, because too many are already waiting in the thread. */
export class InboxFullError extends PawlError {
  override name = 'InboxFullError'
  override readonly code = 'inbox_full'
}

/** A new message met an unfinished turn, and `whilePaused` is `refuse`. */
export class ThreadPausedError extends PawlError {
  override name = 'ThreadPausedError'
  override readonly code = 'thread_paused'
}

/** A `turnId` was used with an input that does not belong to it. */
export class TurnConflictError extends PawlError {
  override name = 'TurnConflictError'
  override readonly code = 'turn_conflict'
}

/** A decision does not match an open request. Nothing was written. */
export class DecisionError extends PawlError {
  override name = 'DecisionError'
  override readonly code = 'decision'
}

/** The turn keeps running out of time, or crashing, without getting further. */
export class NoProgressError extends PawlError {
  override name = 'NoProgressError'
  override readonly code = 'no_progress'
}

/** Describes anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  try {
    if (typeof thrown !== 'object' || thrown === null) return String(thrown)
    if ('message' in thrown && typeof thrown.message === 'string' && thrown.message) return thrown.message
    // Node gives an AggregateError with no message when it cannot connect to any of a host's addresses.
    if (thrown instanceof AggregateError && thrown.errors.length > 0) return messageOf(thrown.errors[0])
    return thrown instanceof Error ? thrown.name : JSON.stringify(toJson(thrown, () => {}))
  } catch {
    return 'an error that cannot be written as text'
  }
}
