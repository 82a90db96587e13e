import { ConfigError, type RunOptions } from 'pawl'
import { Refusal } from './failures.ts'
import type { HandlerOptions } from './options.ts'
import type { Visit } from './visit.ts'

/** Who a run acts for, and with what. */
export type Identity = Pick<RunOptions, 'caller' | 'context' | 'contextFor'>

/** A context that is made from a request belongs to its sender, and a thread can tell senders apart only by `caller`. */
export function checkIdentityOptions(
  owner: string,
  { context, caller }: { context?: unknown; caller?: unknown },
): void {
  if (!context || caller) return
  throw new ConfigError(
    `${owner}: "context" needs "caller", so that nobody's work runs with another's context. Add caller: (request) => the user's id.`,
  )
}

/** Who sends a request. */
export async function callerOf(options: HandlerOptions<any>, request: Request): Promise<string | undefined> {
  const caller: unknown = await options.caller?.(request)
  if ((typeof caller === 'string' && caller !== '') || (caller === undefined && !options.context)) return caller
  throw new ConfigError('"caller" must return a string that is not empty. Refuse a stranger in "thread".')
}

/** A digest by which a browser tells its users apart, without being sent a `caller`. It grants nothing. */
export async function senderTagOf(
  { caller }: Pick<HandlerOptions<any>, 'caller'>,
  request: Request,
): Promise<string | undefined> {
  const name = await caller?.(request)
  if (!name) return undefined
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(`pawl:sender:${name}`))
  return new DataView(digest).getBigUint64(0).toString(36)
}

/** A body that has waited in a browser says who wrote it, as somebody else may have signed in since. */
export async function checkSenderTag(body: unknown, options: HandlerOptions<any>, request: Request): Promise<void> {
  const { senderTag } = Object(body)
  if (senderTag === undefined || senderTag === ((await senderTagOf(options, request)) ?? null)) return
  const message =
    senderTag === null
      ? 'This was written before the page knew who is signed in. Send it again.'
      : 'This was written by another user than the one who is signed in now.'
  throw new Refusal(403, 'wrong_sender', message)
}

/** The identity of a request's run. With both options, `context` serves the sender and `contextFor` everybody else. */
export async function identityOf(options: HandlerOptions<any>, visit: Visit, body: unknown): Promise<Identity> {
  const { contextFor } = options
  const caller = await visit.caller()
  // A run with no context at all may do anybody's work, so one that is `undefined` must not pass for that.
  const context = options.context && ((await options.context(visit.request, body)) ?? null)
  if (!contextFor) return { caller, context }
  // Guards may need a context before the run does, and the app is asked once.
  const contexts = new Map<string | undefined, unknown>(options.context && [[caller, context]])
  return {
    caller,
    contextFor(other, info) {
      if (!contexts.has(other)) contexts.set(other, contextFor(other, info))
      return contexts.get(other)
    },
  }
}
