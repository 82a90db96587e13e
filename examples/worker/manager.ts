import { approve, DecisionError, deny, readThread, resume, run, send, type Thread } from 'pawl'
import { inspector } from 'pawl/inspect'
import * as v from 'valibot'
import { authenticate } from './authenticate.ts'
import { pageOf, supportFor, timeLimitMs, type Env, type Platform } from './support.ts'

const decisionSchema = v.variant('type', [
  v.object({
    type: v.literal('approve'),
    corrected: v.optional(v.object({ orderId: v.string(), dollars: v.pipe(v.number(), v.gtValue(0)) })),
  }),
  v.object({ type: v.literal('deny'), reason: v.optional(v.pipe(v.string(), v.maxLength(200))) }),
])

/** What the manager's page posts. */
export type ManagerDecision = v.InferOutput<typeof decisionSchema>

/** Everything under `/manager/`, the page itself included. A manager may open any thread, and decide. */
export async function serveManager(request: Request, env: Env, platform: Platform): Promise<Response> {
  const manager = await authenticate(request, env, 'manager')
  if (manager instanceof Response) return manager
  const { agent, store, contextFor } = supportFor(env)
  const { pathname, searchParams } = new URL(request.url)
  const thread = store.thread(searchParams.get('thread') ?? '')

  switch (`${request.method} ${pathname}`) {
    case 'GET /manager/waiting': {
      const page = await pageOf(store, { pending: true, cursor: searchParams.get('cursor') })
      return page instanceof Response ? page : Response.json(page)
    }
    case 'GET /manager/outcome':
      return Response.json(await outcomeOf(thread, searchParams.get('call')))
    case 'GET /manager/inspect':
      // Only a manager gets this far.
      return inspector(store, { authorize: () => true })(request)
    case 'PUT /manager/decision': {
      // Another site's form cannot make a browser send a PUT, so it cannot use a manager's password.
      const given = v.safeParse(decisionSchema, await request.json().catch(() => undefined))
      if (!given.success) return Response.json({ error: { code: 'bad_request' } }, { status: 400 })
      if (!(await storeDecision(thread, searchParams.get('request') ?? '', given.output, manager))) {
        return Response.json({ error: { code: 'decision' } }, { status: 409 })
      }
      // The refund is paid with its customer's context. If this run is cut off, the cron trigger finishes it.
      const deadline = Date.now() + timeLimitMs
      platform.waitUntil(run(agent, resume(), { thread, contextFor, deadline }).catch(console.error))
      return Response.json({})
    }
    default:
      return env.ASSETS.fetch(request)
  }
}

/** Gives `false` if the request is closed, or was decided otherwise. The same decision may be sent any number of times. */
async function storeDecision(thread: Thread, id: string, decision: ManagerDecision, by: string): Promise<boolean> {
  try {
    const isApproval = decision.type === 'approve'
    await send(thread, isApproval ? approve(id, { by, input: decision.corrected }) : deny(id, decision.reason, { by }))
    return true
  } catch (error) {
    if (error instanceof DecisionError) return false
    throw error
  }
}

/** What has become of a call that is no longer waiting. */
async function outcomeOf(thread: Thread, toolCallId: string | null): Promise<object> {
  const calls = (await readThread(thread)).turns.flatMap(({ steps }) => steps.flatMap((step) => step.calls))
  const { result, decision } = calls.find((call) => call.toolCallId === toolCallId) ?? {}
  return {
    code: result?.code,
    output: result?.output,
    editedArgs: result?.amendedInput,
    reason: decision?.type === 'deny' ? decision.reason : undefined,
    by: decision?.by,
  }
}
