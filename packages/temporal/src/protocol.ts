// What the client, the workflow and the activity exchange. It is stored in Temporal's histories, so it may only grow.
import type { AgentInput, PendingRequest, RunOptions, TurnResult } from 'pawl'

/** The names that Temporal knows the workflow and its handlers by. */
export const names = {
  workflow: 'pawlThread',
  holder: 'pawlInput',
  reader: 'pawlPending',
  input: 'input',
  release: 'release',
  send: 'send',
  wait: 'wait',
  pending: 'pending',
} as const

/** What an input does to a turn that is running or unfinished. */
export type Policies = Pick<RunOptions, 'whileBusy' | 'whilePaused'>

/** Who sent an input. */
export interface Sender {
  /** As on `run`: whose message it is, or who decides. */
  caller?: string | undefined
  /** The worker opens the thread through `store.scope(scope)`, so an input for anyone else's thread is `forbidden`. */
  scope?: Record<string, string>
}

/** A thread, and the scope through which it is opened. */
export type ScopedThreadId = Pick<Sender, 'scope'> & { threadId: string }

/** One input on its way to a thread. */
export interface Delivery extends Policies, Sender {
  /** Also the id of the turn that a message begins, unless `turnId` is set. */
  id: string
  input: AgentInput | readonly AgentInput[]
  turnId?: string
  /** The id of the workflow that holds a large input. `input` then has only the types of its parts. */
  heldBy?: string
  /** Set on a `resume()` from the workflow's own timer, which runs only if the thread is still due. */
  isWake?: true
  /** Set while the input waits behind another, until a worker has said whether it can act at once. */
  needsOffer?: boolean
}

/** What a thread is waiting for. */
export type Standing = {
  pending: PendingRequest[]
  /** When to wake it, or `null` for never. Workers of the first release leave this out. */
  dueAt?: number | null | undefined
}

/** The argument of the workflow. */
export interface WorkflowInput extends Partial<Standing> {
  threadId: string
  timeLimitMs: number
  heartbeatTimeoutMs: number
  /** Left by the execution that this one continues, as are `pending` and `dueAt`. */
  queue?: Delivery[]
}

/** The argument of `runPawlTurn`. */
export type ActivityInput = Pick<WorkflowInput, 'threadId' | 'timeLimitMs'> & Delivery

type WithoutItems<Result> = Result extends unknown ? Omit<Result, 'thread' | 'items' | 'toolResults'> : never

/** A `TurnResult` without `thread`, `items` and `toolResults`, which `readThread` gives. */
export type TurnReport<Output = unknown> = WithoutItems<TurnResult<Output>>

/**
 * What `runPawlTurn` returns. `pending` is the thread's, whereas a repeated input reports on its own, older, turn.
 * A wake that finds nothing due is `idle`.
 */
export type ActivityResult = (Standing & { report: TurnReport }) | { idle: Standing } | { busyMs: number }

/** The argument of `offerPawlInput`. */
export interface Offer extends Delivery {
  threadId: string
  /** If the workflow is running a message, the id of its turn, which may not have begun yet. */
  currentTurnId?: string | undefined
}

/**
 * A worker's answer to an offer. Unless it is refused, the input keeps its place in the queue: running an input that the
 * thread already has is harmless, and gives its outcome. `turnId` is the turn that a cancel was left for.
 */
export type OfferResult =
  { type: 'queue'; turnId?: string } | { type: 'ask_again' } | { type: 'refuse'; error: Failure }

/** The details of a failure that is not tried again. */
export interface FailureDetails extends Partial<Standing> {
  code: string
}

/** An error, as the caller of `run` is told it. */
export type Failure = {
  code: string
  message: string
}

/** How a delivery ended. */
export type Outcome = { report: TurnReport } | { error: Failure }

/** What `pawlPending` returns. */
export type PendingOutcome = { pending: PendingRequest[] } | { error: Failure }

/** What a worker registers. */
export interface TurnActivities {
  /** Gives an input to `run`. */
  runPawlTurn(input: ActivityInput): Promise<ActivityResult>
  /** Passes an input on to the turn that is running. */
  offerPawlInput(offer: Offer): Promise<OfferResult>
  /** Reads a thread's open requests. */
  readPawlPending(thread: ScopedThreadId): Promise<PendingRequest[]>
}
