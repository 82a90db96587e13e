import type { PawlError } from './errors.ts'
import type { Item, Source, ToolResultItem } from './items.ts'
import type { TurnResult, Warning } from './result.ts'
import type { FinishReason, RunnerEvent } from './runner.ts'
import type { Usage } from './usage.ts'

/** An event before it is given its origin. */
export type EventBody<Output = unknown> =
  | { type: 'turn.start'; input?: Item[] }
  /** A message that was sent to steer the turn has joined it. `id` is the `turnId` that it was sent with. */
  | { type: 'input'; id: string; items: Item[] }
  | { type: 'step.start'; iteration: number; agent?: string }
  | Exclude<RunnerEvent, { type: 'tool.ready' }>
  | { type: 'tool.call'; toolCallId: string; toolName: string; arguments: string }
  | { type: 'tool.progress'; toolCallId: string; toolName: string; data: unknown }
  /** A live event has as `error` whatever was thrown, like the result's `cause`. It is not enumerable. */
  | { type: 'tool.result'; toolCallId: string; toolName: string; result: ToolResultItem; readonly error?: any }
  | {
      type: 'step.end'
      iteration: number
      finishReason: FinishReason
      usage: Usage
      sources?: Source[]
      agent?: string
    }
  | ({ type: 'warning' } & Warning)
  | { type: 'turn.end'; result: TurnResult<Output>; error?: PawlError }

/**
 * Something that happened in a turn. `turn.start` and `turn.end` come once for each `run` call, from the root;
 * `turn.end` has `error` when `run` is about to reject. A resumed turn does not repeat earlier events.
 */
export type AgentEvent<Output = unknown> = EventBody<Output> & {
  turnId: string
  /** The ids of the calls that lead to the agent it came from: `[]` for the root. */
  path: readonly string[]
}
