// Runs one scenario, named by the path, on D1 or inside a Durable Object. Each answers with what it saw, as JSON.
import { resume, run } from 'pawl'
import { d1, durableObject, wake } from 'pawl/storage'
import { checkThread } from 'pawl/testing'
import { refundAgent } from '../agents.ts'
import { converse } from '../conversation.ts'

const scenarios = {
  conversation: (open) => converse(open()),

  async check(open) {
    await checkThread(open({ index: false }))
    await checkThread(open())
    return 'passed'
  },

  async largest(open) {
    const thread = open().thread('語'.repeat(256))
    const largest = { v: 1, type: 'x'.repeat(thread.maxEntryBytes - '{"v":1,"type":""}'.length) }
    await thread.append(0, [largest, largest])
    const error = await thread.append(2, [{ ...largest, v: 10 }]).catch((error) => error)
    const lengths = (await thread.read()).map((entry) => JSON.stringify(entry).length)
    await open({ index: false }).delete(thread.id)
    return { lengths, tooLarge: error.tooLarge }
  },

  async scope(open) {
    const [mine, theirs] = ['u1', 'u2'].map((user) => open().scope({ user }))
    await mine.setLabels('mine', { title: 'A' })
    await run(refundAgent(), 'Refund A', { thread: mine.thread('mine') })
    await mine.notes('u1').set('n', 'Likes tea')
    const tries = [theirs.thread('mine').read(), theirs.delete('mine'), theirs.setLabels('mine', { title: 'B' })]
    const seen = {
      codes: await Promise.all(tries.map((tried) => tried.catch(({ code }) => code))),
      labels: (await mine.list()).threads.map(({ labels }) => labels),
      calls: [(await mine.usage()).fake.modelCalls, await theirs.usage()],
      notes: [await mine.notes('u1').list(), await theirs.notes('u1').list()],
    }
    await mine.delete('mine')
    return seen
  },

  async wake(open) {
    const store = open()
    await run(refundAgent(), 'Refund A', { thread: open({ index: false }).thread('late'), deadline: Date.now() })
    const reindexed = await store.reindex({ labels: () => ({ tenant: 'acme' }) })
    const woken = await wake(store, ({ thread }) => run(refundAgent(), resume(), { thread }))
    return { ...reindexed, ...woken, ...(await store.list({ labels: { tenant: 'acme' } })) }
  },
}

async function play(request: Request, open): Promise<Response> {
  const scenario = scenarios[new URL(request.url).pathname.split('/').at(-1)]
  return Response.json(await scenario(open).catch(String))
}

export class Threads {
  storage
  constructor(ctx) {
    this.storage = ctx.storage
  }
  fetch(request: Request): Promise<Response> {
    return play(request, (options) => durableObject(this.storage, options))
  }
}

export default {
  fetch(request: Request, env): Promise<Response> {
    if (request.url.includes('/D1/')) return play(request, (options) => d1(env.DB, options))
    return env.THREADS.get(env.THREADS.idFromName('only')).fetch(request)
  },
}
