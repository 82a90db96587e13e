export { createAgent, withPlugins, type Agent, type AgentOptions, type AgentState } from './define/agent/agent.ts'
export { stateKey, type StateKey } from './define/agent/state-key.ts'
export type {
  AgentPlugin,
  Progress,
  StepContext,
  StepParams,
  StepProgress,
  ToolCallInfo,
} from './define/agent/plugin.ts'
export {
  hasToolCall,
  hasToolError,
  repeatedCalls,
  stepCountIs,
  type StopCondition,
} from './define/agent/stop-conditions.ts'
export { asTool, type AsToolOptions } from './features/sub-agent/as-tool.ts'
export { callModel } from './api/call-model.ts'
export { costOf } from './api/cost-of.ts'
export { durableTool } from './features/durable/durable-tool.ts'
export { handoff } from './features/handoff/handoff.ts'
export { readThread, type ThreadView, type TurnView } from './api/read-thread.ts'
export type { CallView, StepView } from './api/timeline.ts'
export { resultsOf } from './api/results-of.ts'
export { run } from './api/run.ts'
export { send } from './api/send.ts'
export { stream } from './api/stream.ts'
export { watch, type WatchedEvent } from './api/watch.ts'
export type { DurableContext } from './features/durable/context.ts'
export type { SubAgentResult } from './features/sub-agent/executor.ts'
export { memoryThread } from './kernel/log/memory-thread.ts'
export {
  answer,
  approve,
  cancel,
  deny,
  regenerate,
  resume,
  rewind,
  user,
  type AgentInput,
  type Decision,
  type MessageInput,
} from './define/contracts/input.ts'
export { record } from './define/contracts/sort-input.ts'
export { content, dataPart, isContent, type Content } from './define/contracts/content.ts'
export {
  ConfigError,
  DecisionError,
  DuplicateToolError,
  InboxFullError,
  MaxToolIterationsError,
  NoProgressError,
  OutputError,
  PawlError,
  PluginError,
  RunnerError,
  StorageError,
  ThreadBusyError,
  ThreadPausedError,
  ToolCallError,
  ToolInputValidationError,
  ToolOutputValidationError,
  TurnAbortedError,
  TurnConflictError,
  type PawlErrorCode,
  type RunnerErrorKind,
} from './define/contracts/errors.ts'
export type { AgentEvent } from './define/contracts/events.ts'
export type {
  HostedCall,
  DataPart,
  Item,
  MessageItem,
  OpaqueItem,
  Part,
  ReasoningItem,
  Source,
  ToolCallItem,
  ToolErrorCode,
  ToolOutcome,
  ToolResultItem,
} from './define/contracts/items.ts'
export type { Json, Jsonified, JsonSchema } from './define/contracts/json.ts'
export { checkOptions } from './define/contracts/options.ts'
export type { PendingRequest, StopReason, TurnResult, Warning } from './define/contracts/result.ts'
export type {
  DeferredRequest,
  FinishReason,
  ModelParams,
  ProviderToolDefinition,
  ReasoningEffort,
  Runner,
  RunnerContext,
  RunnerEvent,
  RunnerResult,
  ToolChoice,
  ToolDefinition,
} from './define/contracts/runner.ts'
export type { State } from './define/contracts/state.ts'
export type { Entry, Thread, ThreadSummary } from './define/contracts/thread.ts'
export { addUsage, type Usage, type UsageByModel } from './define/contracts/usage.ts'
export { toTool } from './define/tools/define.ts'
export { providerTool } from './define/tools/provider-tool.ts'
export { rawTool, tool } from './define/tools/tool.ts'
export type { Tool, ToolContext, ToolLike, ToolOptions, TurnContext } from './define/tools/types.ts'
export type { RunOptions } from './kernel/run/options.ts'
export { recover, type Recovery } from './kernel/step/recover.ts'
