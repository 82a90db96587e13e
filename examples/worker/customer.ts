import { uiMessageHandler } from 'pawl/http'
import { authenticate } from './authenticate.ts'
import { pageOf, supportFor, timeLimitMs, type Env, type Platform } from './support.ts'

/** A customer's own chats. The handler has no `canDecide`, so nobody can approve a refund through it. */
export async function serveCustomer(request: Request, env: Env, platform: Platform): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url)
  if (pathname !== '/chats' && pathname !== '/agent') return new Response('Not found', { status: 404 })
  const customer = await authenticate(request, env, 'customer')
  if (customer instanceof Response) return customer
  const { agent, store, contextFor } = supportFor(env)
  const chats = store.scope({ customer })

  if (pathname === '/chats') {
    const page = await pageOf(chats, { cursor: searchParams.get('cursor') })
    if (page instanceof Response) return page
    const rows = page.threads.map(({ id, labels, updatedAt, pending }) => ({
      id,
      title: labels.title ?? 'Chat',
      updatedAt,
      isWaiting: pending.length > 0,
    }))
    return Response.json({ chats: rows, cursor: page.cursor })
  }

  return uiMessageHandler(agent, {
    thread: (_request, id) => chats.thread(id),
    caller: () => customer,
    contextFor,
    waitUntil: (work) => platform.waitUntil(work),
    timeLimitMs,
    maxBodyBytes: 16_000,
    exposeDenials: true,
    // The page shows billing's refunds, but only the support agent speaks.
    expose: ({ type, path }) => path.length === 0 || type.startsWith('tool.'),
    async onMessage({ thread, text, isFirst }) {
      const title = text.slice(0, 80).toWellFormed()
      if (isFirst && title) await chats.setLabels(thread.id, { title })
    },
  })(request)
}
