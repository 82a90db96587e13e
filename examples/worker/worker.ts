import { chat } from 'pawl/chat'
import { aguiHandler } from 'pawl/http'
import { d1, type D1Client, type Store } from 'pawl/storage'
import { supportAgent, type Refund } from '../refund/agent.ts'
import { authenticate, type AuthSettings } from './authenticate.ts'
import { typingModel } from './typing-model.ts'

interface Env extends AuthSettings {
  DB: D1Client
  /** With these two, an OpenAI model takes the scripted one's place. */
  MODEL?: string
  OPENAI_API_KEY?: string
}

// Kept while the isolate is warm, so that it checks for its table only once.
let store: Store | undefined

/** Stands in for a payment service: the key makes a second delivery harmless. */
async function pay(db: D1Client, { orderId, dollars }: Refund, key: string): Promise<{ receipt: string }> {
  await db.batch([
    db.prepare('CREATE TABLE IF NOT EXISTS payments (key TEXT PRIMARY KEY, order_id TEXT, dollars REAL)'),
    db.prepare('INSERT OR IGNORE INTO payments VALUES (?, ?, ?)').bind(key, orderId, dollars),
  ])
  return { receipt: `R-${key.slice(0, 8)}` }
}

export default {
  async fetch(request: Request, env: Env, ctx: { waitUntil(work: Promise<unknown>): void }): Promise<Response> {
    if (new URL(request.url).pathname !== '/agent') return new Response('Not found', { status: 404 })
    const user = await authenticate(request, env)
    if (user instanceof Response) return user

    const runner = env.MODEL ? chat({ model: env.MODEL, apiKey: env.OPENAI_API_KEY }) : typingModel
    const handler = aguiHandler(supportAgent(runner), {
      // The client picks the thread's id, so it names a thread only among this user's own.
      thread: (_request, threadId) => (store ??= d1(env.DB)).thread(JSON.stringify([user.name, threadId])),
      canDecide: () => user.isManager && { by: user.name },
      context: () => ({ pay: (refund, key) => pay(env.DB, refund, key) }),
      waitUntil: (work) => ctx.waitUntil(work),
      // Cloudflare ends a Worker 30 seconds after its client has gone. The page carries a paused turn on.
      timeLimitMs: 28_000,
    })
    return handler(request)
  },
}
