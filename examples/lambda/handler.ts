import { aguiHandler } from 'pawl/http'
import { postgres } from 'pawl/storage'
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

/** Serves AG-UI behind an API Gateway HTTP API, whose JWT authorizer has verified the caller. */
export async function handler(
  event: HttpApiEvent,
  context: { getRemainingTimeInMillis(): number },
): Promise<HttpApiResult> {
  const jwt = event.requestContext.authorizer?.jwt
  const userId = jwt?.claims.sub
  if (!userId) return toResult(new Response('Sign in first.', { status: 401 }))
  const isManager = jwt.claims.scope?.split(' ').includes('refunds/approve') ?? false

  const serve = aguiHandler(agent, {
    // A thread's id is USER/TICKET. Managers may open any.
    thread: (_request, id) => (isManager || id.startsWith(`${userId}/`)) && store.thread(id),
    canDecide: () => isManager && { by: userId },
    context: () => ({ pay: payInto(pool) }),
    timeLimitMs: () => context.getRemainingTimeInMillis(),
  })
  return toResult(await serve(toRequest(event)))
}
