import type { MessageItem, PendingRequest, ThreadView, TurnView } from 'pawl'
import type { Failure } from './failures.ts'
import type { Update } from './updates.ts'

/** What differs between the protocols: how a request is read, and how a turn is written. */
export interface Protocol {
  /** The name of its handler. */
  owner: string
  /** Response headers besides those of any event stream. */
  headers?: Record<string, string>
  /** The data of a last event, after the encoder's. */
  terminator?: string
  /** Throws a `Refusal` if the body is malformed. */
  read(body: unknown): Submission
  /** The answer to a GET. */
  history(record: ThreadRecord): object
}

/** A thread as it stood when the request came. */
export interface ThreadRecord extends ThreadView {
  /** What a client may know of one of its turns. */
  updatesOf(turn: TurnView): Update[]
}

/** All that is taken from a POST. */
export interface Submission {
  threadId: string
  /** The last user message. Its id names its turn, which is what makes a repeated POST harmless. */
  message?: {
    id: string
    content: MessageItem['content']
    /** Whether the client holds some of an answer to it. */
    isAnswered: boolean
  }
  replies: Reply[]
  encoder(record: ThreadRecord, turnId: string): Encoder
}

/** A client's reply to a pending request, not yet checked against the log. */
export type Reply =
  | { type: 'resolve'; id: string; payload: unknown }
  | { type: 'cancel'; id: string }
  | { type: 'output'; toolCallId: string; output: unknown; error?: string }

/** Where a turn stands at the end of a response. */
export interface Standing {
  status: string
  reason?: string
  /** Only that of an agent with an `output` schema. */
  output?: unknown
  pending: PendingRequest[]
}

/** Writes one response, as the protocol's events. */
export interface Encoder<Frame = object> {
  /** `stored` is what the turn did in earlier requests. The client may have all of it, some, or none. */
  begin(stored: Update[]): Frame[]
  update(update: Update): Frame[]
  end(standing: Standing): Frame[]
  fail(failure: Failure): Frame[]
}
