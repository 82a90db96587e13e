import { resume, run } from 'pawl'
import { wake } from 'pawl/storage'
import { agent } from '@/lib/agent'
import { isAuthorizedAs } from '@/lib/auth'
import { database } from '@/lib/database'

export const maxDuration = 300

/** Finishes the turns that a crash or a time limit left undone, with no page open. Vercel sends `CRON_SECRET` itself. */
export async function GET(request: Request): Promise<Response> {
  const secret = process.env.CRON_SECRET
  if (!secret || !isAuthorizedAs(request, `Bearer ${secret}`)) return new Response('Send CRON_SECRET.', { status: 401 })

  const deadline = Date.now() + maxDuration * 1000
  const { woken, failed } = await wake(database().store, ({ thread }) => run(agent, resume(), { thread, deadline }), {
    // Take threads only during the first minute, which leaves the rest of the time for their turns.
    deadline: Date.now() + 60_000,
  })
  for (const { id, error } of failed) console.error(`The thread ${id} could not be carried on.`, error)
  return Response.json({ woken, failed: failed.length })
}
