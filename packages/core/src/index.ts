export { content, isContent, type Content } from './model/content.ts'
export {
  ConfigError,
  DecisionError,
  DuplicateToolError,
  MaxToolIterationsError,
  NoProgressError,
  OutputError,
  PawlError,
  PluginError,
  RunnerError,
  StorageError,
  ThreadBusyError,
  ThreadPausedError,
  ToolInputValidationError,
  ToolOutputValidationError,
  TurnAbortedError,
  TurnConflictError,
  type RunnerErrorKind,
} from './model/errors.ts'
export type { AgentEvent } from './model/events.ts'
export type {
  Item,
  MessageItem,
  OpaqueItem,
  Part,
  ReasoningItem,
  ToolCallItem,
  ToolErrorCode,
  ToolOutcome,
  ToolResultItem,
} from './model/items.ts'
export type { Json, Jsonified, JsonSchema } from './model/json.ts'
export { checkOptions } from './model/options.ts'
export type { PendingRequest, TurnResult } from './model/result.ts'
export type {
  FinishReason,
  ModelParams,
  Runner,
  RunnerContext,
  RunnerEvent,
  RunnerResult,
  ToolChoice,
  ToolDefinition,
} from './model/runner.ts'
export type { Entry, Thread } from './model/thread.ts'
export type { Usage } from './model/usage.ts'
