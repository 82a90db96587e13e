import { PawlError, resume, run } from 'pawl'
import { wake } from 'pawl/storage'
import { serveCustomer } from './customer.ts'
import { serveManager } from './manager.ts'
import { supportFor, type Env, type Platform } from './support.ts'

export default {
  async fetch(request: Request, env: Env, platform: Platform): Promise<Response> {
    const serve = new URL(request.url).pathname.startsWith('/manager/') ? serveManager : serveCustomer
    return serve(request, env, platform).catch(toFailure)
  },

  /** Finishes the turns that a crash or an outage left undone, with no page open. */
  async scheduled(_trigger: unknown, env: Env): Promise<void> {
    const { agent, store, maxQueries, contextFor } = supportFor(env)
    // A cron trigger may run for 15 minutes. Take threads during the first, and leave the rest for their turns.
    const deadline = Date.now() + 14 * 60_000
    const { failed } = await wake(store, ({ thread }) => run(agent, resume(), { thread, contextFor, deadline }), {
      deadline: Date.now() + 60_000,
      // Waking a thread takes up to about twenty queries.
      limit: Math.ceil(maxQueries / 25),
    })
    for (const { id, error } of failed) console.error(`The thread ${id} could not be carried on.`, error)
  },
}

/** Answers a failed list as Pawl's handlers would: with the error's code, and without its text. */
function toFailure(error: unknown): Response {
  console.error(error)
  // When the database is down, `list` throws the driver's own error.
  return Response.json({ error: { code: error instanceof PawlError ? error.code : 'storage' } }, { status: 500 })
}
