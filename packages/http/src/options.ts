import {
  checkOptions,
  type AgentEvent,
  type MessageItem,
  type PendingRequest,
  type RunOptions,
  type Thread,
} from 'pawl'
import * as v from 'valibot'

/** A value, or a promise of it. */
export type Awaitable<T> = T | PromiseLike<T>

type ContextOptions<Context> = {
  /** Who sends the request, such as a user's id. It is stored with their messages, and never sent to a page or a model. */
  caller?: ((request: Request) => Awaitable<string | undefined>) | undefined
  /** Makes the context for the work of this request's own `caller`. `body` is the JSON that the client wrote. */
  context?: ((request: Request, body: unknown) => Awaitable<Context>) | undefined
  /** Makes the context for any caller's work, as when a manager approves a customer's call. */
  contextFor?: ((caller: string | undefined, info: { threadId: string }) => Awaitable<Context>) | undefined
}

type WithContext<Context> =
  | { context: {}; caller: {} }
  | { context?: undefined; contextFor: {} }
  | (undefined extends Context ? { context?: undefined } : never)

/** A yes from `canDecide`, with details. An object with neither `by` nor `amend: true` is a no. */
export type Permission = {
  /** Who decides, for the log. */
  by?: string | undefined
  /** Whether they may also approve the call with other arguments. */
  amend?: boolean | undefined
}

/** What `onMessage` is given. */
export interface MessageArrival {
  request: Request
  thread: Thread
  /** As it will be stored, once the agent's guards have seen it. */
  message: Pick<MessageItem, 'content' | 'metadata'> & { id: string }
  /** What the message says, without its files. */
  text: string
  /** Whether the thread has no message yet. */
  isFirst: boolean
  /** Whether the client asks for another answer. `message` is then the stored question, and nothing new is stored. */
  isRegenerate: boolean
  /** Adds the part `data-NAME` to the answer. What is written once `onMessage` has returned is sent, and not stored. */
  write(part: { name: string; id?: string | undefined; data: unknown }): void
}

type Verdict = boolean | (Permission & ({ by: string } | { amend: true }))

/** The options that do not depend on the agent. */
export type CommonOptions = Pick<RunOptions, 'leaseMs' | 'whileBusy' | 'whilePaused'> & {
  /**
   * Authenticates the request and gives its thread. The client chooses `threadId`, so check that the user owns it.
   * To refuse, return nothing (403), or return or throw a `Response`.
   */
  thread: (request: Request, threadId: string) => Awaitable<Thread | Response | false | null | undefined>
  /** Whether this client may approve, deny or answer `pending`. By default, no client may. */
  canDecide?: ((request: Request, pending: PendingRequest) => Awaitable<Verdict>) | undefined
  /** Runs after the guards, before a message is stored or an answer regenerated, as for rate limits and titles. Return a `Response` to refuse it. */
  onMessage?: ((arrival: MessageArrival) => Awaitable<Response | void>) | undefined
  /** Also offers the model the tools that a client declares, and shows it the client's `context`. Off by default. */
  clientTools?: boolean | undefined
  /** Lets a client edit its messages, and have an answer before the last written again. Off by default. */
  edits?: boolean | undefined
  /** Whether this client is sent an event, live and in history. By default it is sent the root agent's own. */
  expose?: ((event: AgentEvent, request: Request) => boolean) | undefined
  /** How many turns a page of history holds. Defaults to 50. */
  historyTurns?: number | undefined
  /** How long a request may take, from its arrival. The turn pauses shortly before, and the client can carry it on. */
  timeLimitMs?: number | ((request: Request) => number) | undefined
  /** The platform's way to keep work alive. With it every turn outlives a closed connection. */
  waitUntil?: ((work: Promise<unknown>) => unknown) | undefined
  /** A larger body is refused with 413. Defaults to 4 MiB. */
  maxBodyBytes?: number | undefined
  /** Hears of each error that is the server's fault, also one that failed only a call. Defaults to `console.error`. */
  onError?: ((error: unknown, request: Request) => unknown) | undefined
  /** Sends the reason that was given for a denial to the client. Off by default. */
  exposeDenials?: boolean | undefined
  /** Sends the text of errors, and of failed tool calls, to the client. For development. */
  exposeErrors?: boolean | undefined
}

/** The options of both handlers. If the agent's tools ask for a context, give `context` with `caller`, or `contextFor`. */
export type HandlerOptions<Context = unknown> = CommonOptions & ContextOptions<Context> & WithContext<Context>

const callback = v.optional(v.function())
const flag = v.optional(v.boolean())
const positive = v.pipe(v.number(), v.gtValue(0))

/** Checks how many turns a page is to hold. */
export const pageSizeSchema: v.GenericSchema<unknown, number> = v.custom<number>(
  (size) => (Number.isSafeInteger(size) || size === Infinity) && Number(size) > 0,
  'must be a whole number of at least 1',
)

/** Checks a handler's arguments. */
export const argumentsSchema: v.GenericSchema<unknown, unknown> = v.object({
  agent: v.custom((agent) => Array.isArray(Object(agent).tools) && 'state' in Object(agent), 'must be an agent'),
  options: v.strictObject({
    thread: v.function(),
    caller: callback,
    context: callback,
    contextFor: callback,
    canDecide: callback,
    onMessage: callback,
    clientTools: flag,
    edits: flag,
    expose: callback,
    historyTurns: v.optional(pageSizeSchema),
    timeLimitMs: v.optional(v.union([positive, v.function()])),
    waitUntil: callback,
    maxBodyBytes: v.optional(positive),
    onError: callback,
    exposeDenials: flag,
    exposeErrors: flag,
    leaseMs: v.optional(v.pipe(positive, v.ltValue(2 ** 31))),
    whileBusy: v.optional(v.picklist(['refuse', 'wait', 'steer'])),
    whilePaused: v.optional(v.picklist(['cancel', 'refuse', 'keep'])),
  }),
})

/** The `deadline` for a request that has just arrived. */
export function deadlineOf({ timeLimitMs }: CommonOptions, request: Request): number | undefined {
  if (timeLimitMs === undefined) return undefined
  const limitMs = typeof timeLimitMs === 'function' ? timeLimitMs(request) : timeLimitMs
  return Date.now() + checkOptions('What timeLimitMs() returned', v.number(), limitMs)
}

/** Whether a request waits for a thread that another one holds, rather than being refused. */
export function waitsWhileBusy({ whileBusy }: CommonOptions): boolean {
  return whileBusy !== 'refuse'
}
