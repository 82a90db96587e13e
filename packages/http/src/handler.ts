import { checkOptions, ConfigError, type Agent, type PendingRequest, type Thread } from 'pawl'
import { readJson } from './body.ts'
import { checkSent, describeFailure, Refusal, type Failure } from './failures.ts'
import { intentOf } from './intent.ts'
import { argumentsSchema, deadlineOf, type HandlerOptions } from './options.ts'
import type { Protocol } from './protocol.ts'
import { readRecord } from './record.ts'
import { respond } from './respond.ts'
import { idSchema } from './user-message.ts'

/** A function from a web `Request` to its `Response`. */
export type Handler = (request: Request) => Promise<Response>

const uncached = { 'cache-control': 'no-store' }

/** All of a handler but its encoding. */
export function createHandler(protocol: Protocol, agent: Agent, options: HandlerOptions<any>): Handler {
  checkOptions(protocol.owner, argumentsSchema, { agent, options })
  const { exposeErrors, leaseMs, whilePaused } = options

  async function open(request: Request, threadId: string): Promise<Thread> {
    const thread = await options.thread(request, threadId)
    if (thread instanceof Response) throw thread
    if (!thread) throw new Refusal(403, 'forbidden', 'You may not use this thread.')
    if (typeof thread.append === 'function') return thread
    throw new ConfigError(`${protocol.owner}: "thread" must return a thread, such as store.thread(threadId).`)
  }

  function canDecide(request: Request, pending: PendingRequest): unknown {
    if (options.canDecide) return options.canDecide(request, pending)
    throw new Refusal(403, 'forbidden', 'No client may decide a request, as the handler has no canDecide.')
  }

  async function get(request: Request): Promise<Response> {
    const threadId = new URL(request.url).searchParams.get('threadId') ?? undefined
    const thread = await open(request, checkSent('The query parameter "threadId"', idSchema, threadId))
    const { record } = await readRecord(thread, exposeErrors)
    const { status, reason } = record
    return Response.json({ status, reason, ...protocol.history(record) }, { headers: uncached })
  }

  async function post(request: Request): Promise<Response> {
    const deadline = deadlineOf(options, request)
    const body = await readJson(request, options.maxBodyBytes)
    const submission = protocol.read(body)
    const { record, pinned } = await readRecord(await open(request, submission.threadId), exposeErrors)
    const { input, turnId } = await intentOf(submission, record, (pending) => canDecide(request, pending))
    const context = await options.context?.(request, body)
    const runOptions = { thread: pinned, turnId, deadline, context, leaseMs, whilePaused }
    return respond({ protocol, options, request, submission, record, agent, input, runOptions, report })
  }

  function report(error: unknown, request: Request): Failure {
    const failure = describeFailure(error, exposeErrors)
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
      const { status, code, message, headers } = report(error, request)
      return Response.json({ error: { code, message } }, { status, headers: { ...uncached, ...headers } })
    }
  }
}
