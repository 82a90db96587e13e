// What the client, the workflow and the activity exchange. It is stored in Temporal's histories, so it may only grow.
import type { AgentInput, PendingRequest, TurnResult } from 'pawl'

/** The names that Temporal knows the workflow and its handlers by. */
export const names = { workflow: 'pawlThread', send: 'send', wait: 'wait', pending: 'pending' } as const

/** One input on its way to a thread. */
export interface Delivery {
  /** Also the id of the turn that a message begins, unless `turnId` is set. */
  id: string
  input: AgentInput | readonly AgentInput[]
  turnId?: string
}

/** The argument of the workflow. */
export interface WorkflowInput {
  threadId: string
  timeLimitMs: number
  heartbeatTimeoutMs: number
  /** Left by the execution that this one continues. */
  queue?: Delivery[]
  pending?: PendingRequest[]
}

/** The argument of the activity. */
export type ActivityInput = Pick<WorkflowInput, 'threadId' | 'timeLimitMs'> & Delivery

type WithoutItems<Result> = Result extends unknown ? Omit<Result, 'thread' | 'items' | 'toolResults'> : never

/** A `TurnResult` without `thread`, `items` and `toolResults`, which `readThread` gives. */
export type TurnReport<Output = unknown> = WithoutItems<TurnResult<Output>>

/** What the activity returns. `pending` is the thread's, whereas a repeated input reports on its own, older, turn. */
export type ActivityResult = { report: TurnReport; pending: PendingRequest[] } | { busyMs: number }

/** The details of a failure that is not tried again. */
export interface FailureDetails {
  code: string
  pending?: PendingRequest[]
}

/** How a delivery ended. */
export type Outcome = { report: TurnReport } | { error: { code: string; message: string } }

/** What a worker registers. */
export interface TurnActivities {
  runPawlTurn(input: ActivityInput): Promise<ActivityResult>
}
