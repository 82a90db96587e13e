import type { PawlErrorCode } from './errors.ts'
import type { Item, ToolResultItem } from './items.ts'
import type { Thread } from './thread.ts'
import type { Usage, UsageByModel } from './usage.ts'

/** A call that waits for a person's approval, or for its output to be supplied. */
export interface PendingRequest {
  /** Random, and known only to the log. Give it to `approve`, `deny` or `answer`. */
  id: string
  kind: 'approval' | 'answer'
  toolName: string
  toolCallId: string
  /** The name of the agent that asks, if it has one. */
  agent?: string
  /** Whose work it is. */
  caller?: string
  /** The validated input, as JSON. An approval covers exactly this. */
  input: unknown
  /** The ids of the calls that lead to the agent that asks: `[]` for the root. */
  path: readonly string[]
  /** Epoch milliseconds after which an approval comes too late. */
  expiresAt?: number
  /** Set if its call waits in the background, so that it holds up no turn. */
  background?: true
  /** Set if the user's page is to run the tool, and give its output to `answer`. */
  client?: true
}

/** Something that was changed or left out, without failing the turn. Branch on `code`; the message is for people. */
export interface Warning {
  code: string
  message: string
}

type TurnSummary = {
  /** The assistant text of the last step. */
  text: string
  /** What this agent produced in the whole turn, across resumes. Holds no inputs. */
  items: Item[]
  /** The results among `items`. `resultsOf` gives one tool's, typed. */
  toolResults: ToolResultItem[]
  /** This agent's model calls in the turn. */
  iterations: number
  /** The total of this agent and all its sub-agents. */
  usage: Usage
  /** The same total, by model. `costOf` prices it. */
  usageByModel: UsageByModel
  /** The requests that nobody has decided. A turn that has ended lists those in the background. */
  pending: PendingRequest[]
  /** What was changed or left out in the turn, by this agent or its sub-agents. */
  warnings: Warning[]
  /** The name of the agent in charge, if it has one. A handoff changes it. */
  agent?: string
  /** While a durable tool of the paused turn sleeps: when the first such sleep ends, in epoch milliseconds. */
  wakeAt?: number
  thread: Thread
  turnId: string
}

/**
 * Why Pawl stopped a turn. `superseded`: a message came, and its open calls went to the background. `pending`: it was
 * begun for a background call that gave no result. An error's code is the reason only in that error's `result`.
 */
export type StopReason =
  | 'budget'
  | 'length'
  | 'filtered'
  | 'blocked'
  | 'cancelled'
  | 'superseded'
  | 'pending'
  | 'step_count'
  | 'has_tool_call'
  | 'has_tool_error'
  | 'repeated_calls'
  | PawlErrorCode

/** How a `run` call came to its end. */
export type Ending<Output = unknown, OwnReason extends string = string> =
  | { status: 'done'; reason?: undefined; output: Output }
  | { status: 'paused'; reason: 'pending' | 'deadline' | 'sleep'; output?: undefined }
  | { status: 'stopped'; reason: StopReason | OwnReason; output?: undefined }

/** Where a turn stands. Only a `done` turn has an `output`. `OwnReason` is the `type` of the agent's own stop conditions. */
export type TurnResult<Output = unknown, OwnReason extends string = string> = TurnSummary & Ending<Output, OwnReason>
