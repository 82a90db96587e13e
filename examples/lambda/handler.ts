import { resume, run } from 'pawl'
import { aguiHandler } from 'pawl/http'
import { postgres, wake } from 'pawl/storage'
import pg from 'pg'
import { supportAgent } from '../refund/agent.ts'
import { toRequest, toResult, type HttpApiEvent, type HttpApiResult } from './http-api.ts'
import { payInto } from './payments.ts'

// Made once for each instance. An instance serves one request at a time, so it needs few connections.
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 2, connectionTimeoutMillis: 5000 })
// A connection can die while the instance is frozen, and an error with no listener would end the process.
pool.on('error', (error) => console.error(`An idle database connection was lost: ${error.message}`))
const store = postgres(pool)
const agent = supportAgent()
// It is given the caller whose turn it is. A real app would give them a way to refund their own orders only.
const contextFor = () => ({ pay: payInto(pool) })

/** What is used of Lambda's context. */
interface Invocation {
  getRemainingTimeInMillis(): number
}

/** Serves AG-UI behind an API Gateway HTTP API, whose JWT authorizer has verified the caller. */
export async function handler(event: HttpApiEvent, invocation: Invocation): Promise<HttpApiResult> {
  const jwt = event.requestContext.authorizer?.jwt
  const userId = jwt?.claims.sub
  if (!userId) return toResult(new Response('Sign in first.', { status: 401 }))
  const isManager = jwt.claims.scope?.split(' ').includes('refunds/approve') ?? false

  const serve = aguiHandler(agent, {
    thread: (_request, id) => (isManager ? store : store.scope({ user: userId })).thread(id),
    caller: () => userId,
    contextFor,
    canDecide: () => isManager,
    // The gateway gives up after 30 seconds, but this function goes on. A client that sends again follows the turn.
    timeLimitMs: () => invocation.getRemainingTimeInMillis(),
  })
  return toResult(await serve(toRequest(event)))
}

/** Runs every minute, and finishes the turns that a crash, a deadline or an outage left undone. */
export async function wakeThreads(_event: unknown, invocation: Invocation): Promise<void> {
  const deadline = Date.now() + invocation.getRemainingTimeInMillis()
  const { failed } = await wake(store, ({ thread }) => run(agent, resume(), { thread, contextFor, deadline }), {
    // Take threads only during the first minute, which leaves the rest of the time for their turns.
    deadline: Math.min(deadline, Date.now() + 60_000),
  })
  for (const { id, error } of failed) console.error(`The thread ${id} could not be carried on.`, error)
}
