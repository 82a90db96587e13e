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
  /** The validated input, as JSON. An approval covers exactly this. */
  input: unknown
  /** The ids of the calls that lead to the agent that asks: `[]` for the root. */
  path: readonly string[]
  /** Epoch milliseconds after which an approval comes too late. */
  expiresAt?: number
  /** Set if its call waits in the background, so that it holds up no turn. */
  background?: true
}

/** Something that was changed or left out, without failing the turn. Branch on `code`; the message is for people. */
export interface Warning {
  code: string
  message: string
}

interface TurnSummary {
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

/** How a `run` call came to its end. */
export type Ending<Output = unknown> =
  | { status: 'done'; reason?: undefined; output: Output }
  | { status: 'paused'; reason: 'pending' | 'deadline' | 'sleep'; output?: undefined }
  | { status: 'stopped'; reason: string; output?: undefined }

/**
 * Where a turn stands. Only a `done` turn has an `output`. A `stopped` one gives as its `reason` a stop condition's
 * type, `budget`, `length`, `filtered`, `blocked`, `cancelled`, `superseded` (by a message that kept its calls), `pending` (begun
 * for a background call that gave no result) or, on an error, the error's code.
 */
export type TurnResult<Output = unknown> = TurnSummary & Ending<Output>
