import { after } from 'next/server'
import { uiMessageHandler } from 'pawl/http'
import { agent } from '@/lib/agent'
import { currentUser } from '@/lib/auth'
import { database } from '@/lib/database'
import { isOverLimit } from '@/lib/rate-limit'

export const maxDuration = 300

async function handle(request: Request): Promise<Response> {
  const user = await currentUser()
  if (!user) return new Response('Reload the page to sign in.', { status: 401 })
  const chats = database().store.scope({ user })

  return uiMessageHandler(agent, {
    thread: (_request, id) => chats.thread(id),
    caller: () => user,
    // The scope lets users reach only their own chats, and each approves their own emails.
    canDecide: () => true,
    edits: true,
    // The writer's words are the document.
    expose: ({ type, path }) => path.length === 0 || type === 'text.delta',
    waitUntil: after,
    timeLimitMs: maxDuration * 1000,
    async onMessage({ thread, text, isFirst }) {
      if (await isOverLimit(user)) return new Response('That is too many messages. Wait a minute.', { status: 429 })
      if (!isFirst) return
      const title = text.slice(0, 60).toWellFormed().trim() || 'Attachment'
      await chats.setLabels(thread.id, { title })
    },
  })(request)
}

export { handle as GET, handle as POST }
