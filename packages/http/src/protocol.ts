import type { PendingRequest, ThreadView } from 'pawl'
import type { Exchange } from './exchanges.ts'
import type { Failure } from './failures.ts'
import type { History } from './history.ts'
import type { Retraction, Update } from './narrator.ts'
import type { Awaitable } from './options.ts'
import type { SentMessage } from './user-message.ts'

/** What differs between the protocols: how a request is read, and how a turn is written. */
export interface Protocol {
  /** The name of its handler. */
  owner: string
  /** Response headers besides those of any event stream. */
  headers?: Record<string, string>
  /** The data of a last event, after the encoder's. */
  terminator?: string
  /** Reads a POST. Throws a `Refusal` if the body is malformed. */
  read(body: unknown): Submission
  /** Reads a GET that asks to join the running turn. Any other GET gives nothing. */
  readJoin?(url: URL): Submission | undefined
  /** The protocol's own fields in the answer to a GET for history. */
  history(history: History): { messages: { id: string }[] }
}

/** All that is taken from a request that is answered with a stream. */
export interface Submission {
  threadId: string
  /** The last user message. Its id names its turn, which is what makes a repeated POST harmless. */
  message?: SentMessage & {
    /** Whether the client holds some of an answer to it. */
    isAnswered: boolean
    /** The user messages right before it, oldest first. The thread may lack them, if they were refused. */
    earlier: SentMessage[]
    /** The ids of queued messages whose own requests the client has lost. They are answered first. */
    after?: string[]
  }
  replies: Reply[]
  /** What the client says that it wants. `resend` is a message that it has posted before, perhaps with new content. */
  action?: 'resend' | 'regenerate' | 'join'
  /** The turn to carry on, if it is not the message's own. */
  turnId?: string
  /** Whether the client has a Stop of its own, so that a closed connection does not mean one. */
  detach?: boolean
  encoder(setting: Setting): Encoder
}

/** A client's reply to a pending request, not yet checked against the log. */
export type Reply =
  | { type: 'resolve'; id: string; payload: unknown }
  | { type: 'cancel'; id: string }
  | {
      type: 'output'
      toolCallId: string
      output: unknown
      /** The text that `output` was parsed from, which may itself be what the tool gave. */
      text?: string
      error?: string | undefined
      /** Set where the protocol answers any other request in another way. */
      isForClientTool?: boolean
    }

/** What an encoder knows of the turn that it writes. */
export interface Setting {
  turnId: string
  /** The id of the user message that the turn answers. */
  messageId: string
  /** Missing for a turn that this request began with a new message. */
  exchange?: Exchange | undefined
  decisions: ThreadView['decisions']
  /** For a client that joins a turn, or is not its caller: the names of the client tools, which are for the tab that began the turn to run. */
  othersTools?: string[] | undefined
  /** When the turn began, in epoch milliseconds. */
  createdAt: number
  /** Reads the thread's latest page of history. */
  history(): Promise<History>
}

/** Where a turn stands at the end of a response. */
export interface Standing {
  status: string
  reason?: string | undefined
  /** For an interrupted turn, whether it is worth carrying on. */
  retryable?: boolean | undefined
  /** Only that of an agent with an `output` schema. */
  output?: unknown
  pending: PendingRequest[]
}

/** How a stored turn stands. One that has failed or stalled has its error's code as the reason, as when a client sees it fail. */
export function standingOf({
  status,
  reason,
  error,
}: Pick<ThreadView, 'status' | 'reason' | 'error'>): Omit<Standing, 'pending'> {
  return { status, reason: error?.code ?? reason, retryable: error?.retryable }
}

/** Writes one response, as the protocol's events. */
export interface Encoder<Frame = object> {
  /** `stored` is what the turn did in earlier requests. The client may have all of it, some, or none. */
  begin(stored: Update[]): Awaitable<Frame[]>
  update(update: Update): Frame[]
  retract(retraction: Retraction): Awaitable<Frame[]>
  end(standing: Standing): Frame[]
  fail(failure: Failure): Frame[]
}
