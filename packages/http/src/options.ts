import { checkOptions, type PendingRequest, type RunOptions, type Thread } from 'pawl'
import * as v from 'valibot'

type Awaitable<T> = T | PromiseLike<T>

interface ContextOption<Context> {
  /** Makes the `context` of the run. `body` is the request's JSON, as the client wrote it. */
  context: (request: Request, body: unknown) => Awaitable<Context>
}

/** The options that do not depend on the agent. */
export interface CommonOptions extends Pick<RunOptions, 'leaseMs' | 'whilePaused'> {
  /**
   * Authenticates the request and gives its thread. The client chooses `threadId`, so check that the user owns it.
   * To refuse, return nothing (403), or return or throw a `Response`.
   */
  thread: (request: Request, threadId: string) => Awaitable<Thread | Response | false | null | undefined>
  /** Whether this client may approve, deny or answer `pending`. `{ by }` is a yes that is logged. Default: never. */
  canDecide?: ((request: Request, pending: PendingRequest) => Awaitable<boolean | { by: string }>) | undefined
  /** How long a request may take, from its arrival. The turn pauses shortly before, and the client can carry it on. */
  timeLimitMs?: number | ((request: Request) => number) | undefined
  /** The platform's way to keep work alive. With it a turn outlives a closed connection; without, it is aborted. */
  waitUntil?: ((work: Promise<unknown>) => unknown) | undefined
  /** A larger body is refused with 413. Defaults to 4 MiB. */
  maxBodyBytes?: number | undefined
  /** Hears of each error that is the server's fault. Defaults to `console.error`. */
  onError?: ((error: unknown, request: Request) => unknown) | undefined
  /** Sends the text of errors, and of failed tool calls, to the client. For development. */
  exposeErrors?: boolean | undefined
}

/** The options of both handlers. `context` is required when the agent's tools ask for one. */
export type HandlerOptions<Context = unknown> = CommonOptions &
  (undefined extends Context ? Partial<ContextOption<Context>> : ContextOption<Context>)

const callback = v.optional(v.function())
const positive = v.pipe(v.number(), v.gtValue(0))

/** Checks a handler's arguments. */
export const argumentsSchema: v.GenericSchema<unknown, unknown> = v.object({
  agent: v.custom((agent) => Array.isArray(Object(agent).tools) && 'state' in Object(agent), 'must be an agent'),
  options: v.strictObject({
    thread: v.function(),
    context: callback,
    canDecide: callback,
    timeLimitMs: v.optional(v.union([positive, v.function()])),
    waitUntil: callback,
    maxBodyBytes: v.optional(positive),
    onError: callback,
    exposeErrors: v.optional(v.boolean()),
    leaseMs: v.optional(v.pipe(positive, v.ltValue(2 ** 31))),
    whilePaused: v.optional(v.picklist(['cancel', 'refuse'])),
  }),
})

/** The `deadline` for a request that has just arrived. */
export function deadlineOf({ timeLimitMs }: CommonOptions, request: Request): number | undefined {
  if (timeLimitMs === undefined) return undefined
  const limitMs = typeof timeLimitMs === 'function' ? timeLimitMs(request) : timeLimitMs
  return Date.now() + checkOptions('What timeLimitMs() returned', v.number(), limitMs)
}
