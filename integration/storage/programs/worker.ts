// Runs one scenario, named by the path, on D1 or inside a Durable Object. Each answers with what it saw, as JSON.
import { cancel, readThread, resume, run, send, watch } from 'pawl'
import { uiMessageHandler } from 'pawl/http'
import { d1, durableObject, wake } from 'pawl/storage'
import { checkThread } from 'pawl/testing'
import { refundAgent, talker, textOf } from '../agents.ts'
import { converse } from '../conversation.ts'

const scenarios = {
  conversation: (open) => converse(open()),

  async check(open) {
    await checkThread(open({ index: false }), { safeDeletion: true })
    await checkThread(open(), { safeDeletion: true })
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

  // These three are played at the same time, each by a request of its own.
  async talk(open, { id }) {
    const times = []
    await run(talker({ onWord: () => times.push(Date.now()) }), 'Count', { thread: open().thread(id) })
    return { times, partialText: (await readThread(open().thread(id))).partialText }
  },

  async listen(open, { id }) {
    const events = []
    for await (const event of watch(open().thread(id), { follow: true })) {
      events.push({ ...event, result: undefined, at: Date.now() })
      if (event.type === 'turn.end') break
    }
    return { text: textOf(events), firstAt: events.find(({ delta }) => delta)?.at }
  },

  async stop(open, { id }) {
    await send(open().thread(id), cancel())
    return Date.now()
  },

  answer: async (open, { id }) => (await run(refundAgent(), 'Hi', { thread: open().thread(id) })).status,

  status: async (open, { id }) => (await readThread(open().thread(id))).status,

  async wake(open) {
    const store = open()
    await run(refundAgent(), 'Refund A', { thread: open({ index: false }).thread('late'), deadline: Date.now() })
    const reindexed = await store.reindex({ labels: () => ({ tenant: 'acme' }) })
    const woken = await wake(store, ({ thread }) => run(refundAgent(), resume(), { thread }))
    return { ...reindexed, ...woken, ...(await store.list({ labels: { tenant: 'acme' } })) }
  },
}

async function play(request: Request, open): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url)
  if (pathname.endsWith('/chat')) {
    return uiMessageHandler(talker(), { thread: (_request, id) => open().thread(id) })(request)
  }
  const scenario = scenarios[pathname.split('/').at(-1)]
  return Response.json(await scenario(open, Object.fromEntries(searchParams)).catch(String))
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
