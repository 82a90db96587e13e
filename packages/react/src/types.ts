import type { AbstractChat, ChatInit, ChatStatus, UIDataTypes, UIMessage, UITools } from 'ai'
import type { Agent, Part, Source, Tool, ToolErrorCode, TurnView } from 'pawl'

/** What the handler puts in a message's `metadata`. A user's message has only `createdAt`. */
export interface ThreadMetadata {
  /** In epoch milliseconds. */
  createdAt?: number
  status?: TurnView['status']
  /** Why the turn paused or stopped, such as `cancelled` after a Stop, or the code of the error that interrupted it. */
  reason?: string | null
  /** For an interrupted turn, whether it is worth carrying on. */
  retryable?: boolean
  /** The name of the agent that spoke last. */
  agent?: string
  /** The ids of the calls to client tools that wait for the page. */
  clientCalls?: string[]
}

type Outcome = {
  toolCallId: string
  toolName: string
  output?: unknown
  errorText?: string
  code?: ToolErrorCode
  reason?: string
  editedArgs?: unknown
}

/** The data parts that the handler itself sends. */
type OwnData = {
  background: Outcome
  subagent: Partial<Outcome> & {
    path: string[]
    agent?: string
    input?: unknown
    text?: string
    sources?: Source[]
    files?: Part[]
  }
  'tool-progress': { toolCallId: string; toolName: string; path: string[]; data: unknown }
}

type ToolsOf<Each extends Tool> = string extends Each['name']
  ? UITools
  : {
      [One in Each as One['name']]: One extends Tool<infer Args, infer Output> ? { input: Args; output: Output } : never
    }

/**
 * A message of a thread, with a typed part for each of an agent's tools. `Data` types what `ctx.write` sends, by name,
 * and `Metadata` what the page attaches to its own messages.
 */
export type ThreadMessage<
  Of extends Pick<Agent, 'tools'> = Agent,
  Data extends UIDataTypes = {},
  Metadata extends object = {},
> = UIMessage<ThreadMetadata & Partial<Metadata>, OwnData & Data, ToolsOf<Of['tools'][number]>>

type Resolvable<Value> = Value | (() => Value | PromiseLike<Value>)

/** The options of `useThread`. `onToolCall` is given only calls to client tools, in the tab that began their turn. */
export interface UseThreadOptions<Message extends UIMessage = ThreadMessage> extends Pick<
  ChatInit<Message>,
  'onToolCall' | 'onData' | 'onFinish' | 'onError' | 'generateId'
> {
  /** The address of a `uiMessageHandler`. Defaults to `/api/chat`. */
  api?: string | undefined
  /** The thread's id. */
  id: string
  /** What to show until the history has come, as when a server renders the page. */
  messages?: Message[] | undefined
  /** Sent with every request. */
  headers?: Resolvable<HeadersInit> | undefined
  /** More fields for the body of every POST. */
  body?: Resolvable<object> | undefined
  credentials?: RequestCredentials | undefined
  fetch?: typeof fetch | undefined
  /** The least time between two renders, in milliseconds. */
  throttle?: number | undefined
  /** Where unsent messages outlive the page. Defaults to `localStorage`. With `false` they are kept only in memory. */
  storage?: Storage | false | undefined
}

/** What a page shows of a thread. */
export interface ThreadSnapshot<Message extends UIMessage = UIMessage> {
  messages: Message[]
  /** `streaming` whenever the thread runs, whichever tab began its turn. */
  status: ChatStatus
  error: Error | undefined
  /** The message that `error` refused, which is no longer in `messages`. */
  refused: Message | undefined
  /** Whether the history has yet to come. */
  isLoading: boolean
  /** Whether the server cannot be reached. The hook keeps trying. */
  isOffline: boolean
  /** Whether `loadOlder()` has more to give. */
  hasOlder: boolean
  /** The ids of the user's messages that the server does not have yet. */
  unsent: string[]
  /** The ids of the messages that the server has, and that wait for their turn. */
  queued: string[]
}

/** What a page can do to a thread. */
export interface ThreadActions<Message extends UIMessage = UIMessage> extends Pick<
  AbstractChat<Message>,
  | 'sendMessage'
  | 'regenerate'
  | 'stop'
  | 'resumeStream'
  | 'addToolOutput'
  | 'addToolResult'
  | 'addToolApprovalResponse'
  | 'clearError'
> {
  /** Puts the page of history before the first message into `messages`. */
  loadOlder(): Promise<void>
  /** Changes what this page shows, and not the thread. An unsent message that is taken out is never sent. */
  setMessages(messages: Message[] | ((messages: Message[]) => Message[])): void
}

/** What `useThread` gives. */
export interface UseThreadHelpers<Message extends UIMessage = ThreadMessage>
  extends ThreadSnapshot<Message>, ThreadActions<Message> {
  id: string
}

/** The options as the hook's parts see them: the latest, with their default address. */
export type Settings = UseThreadOptions<any> & { api: string }
