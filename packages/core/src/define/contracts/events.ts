import type { PawlError } from './errors.ts'
import type { DataPart, HostedCall, Item, Part, Source, ToolResultItem } from './items.ts'
import type { TurnResult, Warning } from './result.ts'
import type { FinishReason, RunnerEvent } from './runner.ts'
import type { Usage } from './usage.ts'

/** An event before it is given its origin. */
export type EventBody<Output = unknown, OwnReason extends string = string> =
  | { type: 'turn.start'; input?: Item[] }
  /** A message that was sent to steer the turn has joined it. `id` is the `turnId` that it was sent with. */
  | { type: 'input'; id: string; items: Item[] }
  | { type: 'step.start'; iteration: number; agent?: string }
  | Extract<RunnerEvent, { delta: string }>
  /** `hosted` marks a call that the provider runs. Like deltas, its events are void if the step starts again. */
  | { type: 'tool.call'; toolCallId: string; toolName: string; arguments: string; hosted?: true }
  | ({ type: 'data'; id: string; toolCallId: string } & DataPart)
  | { type: 'tool.progress'; toolCallId: string; toolName: string; data: unknown }
  /** A live event has as `error` whatever was thrown, like the result's `cause`. It is not enumerable. */
  | {
      type: 'tool.result'
      toolCallId: string
      toolName: string
      result: ToolResultItem
      hosted?: true
      /** The call only repeats one that waits in the background, and gets no later result. */
      repeated?: true
      readonly error?: any
    }
  | {
      type: 'step.end'
      iteration: number
      finishReason: FinishReason
      usage: Usage
      sources?: Source[]
      /** The images and files that the model made. They are also parts of its message. */
      files?: Exclude<Part, { type: 'text' }>[]
      agent?: string
    }
  | ({ type: 'warning' } & Warning)
  | { type: 'turn.end'; result: TurnResult<Output, OwnReason>; error?: PawlError }

/**
 * Something that happened in a turn. `turn.start` and `turn.end` come once for each `run` call, from the root;
 * `turn.end` has `error` when `run` is about to reject. A resumed turn does not repeat earlier events.
 */
export type AgentEvent<Output = unknown, OwnReason extends string = string> = EventBody<Output, OwnReason> & {
  turnId: string
  /** The ids of the calls that lead to the agent it came from: `[]` for the root. */
  path: readonly string[]
}

/** The events for as much of a hosted call as is given. */
export function hostedEvents({ id: toolCallId, name: toolName, arguments: text, outcome }: HostedCall): EventBody[] {
  const events: EventBody[] = []
  if (text !== undefined) events.push({ type: 'tool.call', toolCallId, toolName, arguments: text, hosted: true })
  const result = outcome && ({ type: 'tool_result', toolCallId, toolName, ...outcome, durationMs: 0 } as const)
  if (result) events.push({ type: 'tool.result', toolCallId, toolName, result, hosted: true })
  return events
}
