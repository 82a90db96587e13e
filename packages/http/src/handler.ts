import { checkOptions, ConfigError, type Agent } from 'pawl'
import * as v from 'valibot'
import { createAudience } from './audience.ts'
import { readJson } from './body.ts'
import { withClientTools } from './client-tools.ts'
import { checkSent, describeFailure, Refusal, type Failure } from './failures.ts'
import { follow } from './follow.ts'
import { overviewOf, readHistory } from './history.ts'
import { callerOf, checkIdentityOptions, checkSenderTag, identityOf, senderTagOf } from './identity.ts'
import { intentOf } from './intent.ts'
import { createWrites } from './on-message.ts'
import { argumentsSchema, deadlineOf, pageSizeSchema, type HandlerOptions } from './options.ts'
import type { Protocol, Submission } from './protocol.ts'
import { createReader } from './record.ts'
import { respond } from './respond.ts'
import { readStop, stopTurn } from './stop.ts'
import { running, shortlyBefore, watching } from './turn-events.ts'
import { idSchema } from './user-message.ts'
import type { Visit } from './visit.ts'

/** A function from a web `Request` to its `Response`. */
export type Handler = (request: Request) => Promise<Response>

const uncached = { 'cache-control': 'no-store' }

const querySchema = v.object({
  threadId: idSchema,
  last: v.optional(
    v.pipe(
      v.string(),
      v.transform((text): unknown => Number(text)),
      pageSizeSchema,
    ),
  ),
  before: v.optional(v.string()),
})

/** All of a handler but its encoding. */
export function createHandler(protocol: Protocol, agent: Agent, options: HandlerOptions<any>): Handler {
  checkOptions(protocol.owner, argumentsSchema, { agent, options })
  checkIdentityOptions(protocol.owner, options)

  async function admit(request: Request, threadId: string): Promise<Visit> {
    const thread = await options.thread(request, threadId)
    if (thread instanceof Response) throw thread
    if (!thread) throw new Refusal(403, 'forbidden', 'You may not use this thread.')
    if (typeof thread.append !== 'function') {
      throw new ConfigError(`${protocol.owner}: "thread" must return a thread, such as store.thread(threadId).`)
    }
    const reader = createReader(thread)
    const audience = createAudience(options, request, reader)
    let caller: Promise<string | undefined> | undefined
    return {
      protocol,
      agent,
      options,
      request,
      thread,
      caller: () => (caller ??= callerOf(options, request)),
      audience,
      reader,
      writes: createWrites(),
      report: (error) => report(error, request),
    }
  }

  async function get(request: Request): Promise<Response> {
    const url = new URL(request.url)
    const submission = protocol.readJoin?.(url)
    if (submission) return join(request, submission)
    // Of a repeated parameter the first counts, as it does for an app that has checked `searchParams.get()`.
    const query = checkSent('The query', querySchema, Object.fromEntries([...url.searchParams].reverse()))
    const page = { last: query.last ?? options.historyTurns, before: query.before }
    const followsUntil = url.searchParams.has('follow') && shortlyBefore(deadlineOf(options, request))
    const visit = await admit(request, query.threadId)
    if (followsUntil) return follow(visit, page.last, followsUntil, await senderTagOf(options, request))
    const history = await readHistory(visit.reader.found, visit.audience, page)
    return Response.json({ ...overviewOf(history), ...protocol.history(history) }, { headers: uncached })
  }

  async function join(request: Request, submission: Submission): Promise<Response> {
    const deadline = deadlineOf(options, request)
    const visit = await admit(request, submission.threadId)
    const { status } = await visit.reader.latest()
    if (status === 'running') return respond(watching(visit, shortlyBefore(deadline)), submission, visit)
    return new Response(null, { status: 204, headers: uncached })
  }

  async function post(request: Request): Promise<Response> {
    const deadline = deadlineOf(options, request)
    const body = await readJson(request, options.maxBodyBytes)
    const stop = readStop(body)
    if (stop) {
      const cancelled = await stopTurn(stop.messageId, await admit(request, stop.threadId))
      return Response.json({ cancelled }, { headers: uncached })
    }
    const submission = protocol.read(body)
    const visit = await admit(request, submission.threadId).catch(async (refusal: unknown) => {
      // Told only that the thread is forbidden, a page would give one user's message back to the next.
      await checkSenderTag(body, options, request).catch((error: unknown) => {
        if (error instanceof Refusal) throw error
      })
      throw refusal
    })
    await checkSenderTag(body, options, request)
    if (submission.action === 'join') return respond(watching(visit, shortlyBefore(deadline)), submission, visit)
    const equipped = options.clientTools ? withClientTools(body, visit, await visit.caller()) : agent
    const identity = await identityOf(options, visit, body)
    const intent = await intentOf(submission, visit, identity)
    const { leaseMs, whileBusy, whilePaused } = options
    const runOptions = { thread: visit.reader.live, deadline, ...identity, leaseMs, whileBusy, whilePaused }
    return respond(running(equipped, intent, runOptions, visit), submission, visit)
  }

  function report(error: unknown, request: Request): Failure {
    const failure = describeFailure(error, options.exposeErrors)
    // Left unhandled, the rejection of an async `onError` would end the process.
    const log = async (): Promise<unknown> => (options.onError ? options.onError(error, request) : console.error(error))
    if (failure.status === 500) log().catch((thrown) => console.error(error, thrown))
    return failure
  }

  return async (request) => {
    try {
      // Not `instanceof`: a framework may bring a Request class of its own.
      if (typeof request?.headers?.get !== 'function') {
        throw new ConfigError(`${protocol.owner}: the handler takes a web Request. Convert your framework's first.`)
      }
      if (request.method === 'POST') return await post(request)
      if (request.method === 'GET') return await get(request)
      throw new Refusal(405, 'method_not_allowed', 'Use POST to run a turn, or GET for history.', {
        allow: 'GET, POST',
      })
    } catch (error) {
      if (error instanceof Response) return error
      const { status, code, message, retryable, headers } = report(error, request)
      return Response.json({ error: { code, message, retryable } }, { status, headers: { ...uncached, ...headers } })
    }
  }
}
