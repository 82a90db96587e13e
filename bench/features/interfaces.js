// The ways in which a turn is run or read. Each gives text that must hold the turn's last word.
import assert from 'node:assert/strict'
import { readThread, resume, run, send, stream, watch } from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'
import { wake } from 'pawl/storage'
import { lastWord } from './features.js'

/** The thread that every turn is on. */
export const threadId = 'ticket'

async function textOf(events) {
  let text = ''
  for await (const event of events) if (event.type === 'text.delta') text += event.delta
  return text
}

async function serve(createHandler, agent, store, init) {
  const handler = createHandler(agent, { thread: () => store.thread(threadId) })
  return (await handler(new Request(`http://127.0.0.1/?threadId=${threadId}`, init))).text()
}

function post(createHandler) {
  const message = { id: 'new', role: 'user', content: 'Go', parts: [{ type: 'text', text: 'Go' }] }
  const body = JSON.stringify({ id: threadId, threadId, runId: 'run', messages: [message] })
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body }
  return (agent, store) => serve(createHandler, agent, store, init)
}

/** These run the turn. */
export const runners = {
  async run(agent, store) {
    const { text, toolResults } = await run(agent, 'Go', { thread: store.thread(threadId) })
    assert.ifError(toolResults.find(({ ok, code }) => !ok && code !== 'pending')?.error)
    return text
  },
  stream: (agent, store) => textOf(stream(agent, 'Go', { thread: store.thread(threadId) })),
  useChat: post(uiMessageHandler),
  'AG-UI': post(aguiHandler),
  async wake(agent, store) {
    let text
    await send(store.thread(threadId), 'Go')
    await wake(store, async ({ thread }) => ({ text } = await run(agent, resume(), { thread })))
    return text
  },
}

/** These read it once it has ended. */
export const readers = {
  watch: (_agent, store) => textOf(watch(store.thread(threadId))),
  readThread: async (_agent, store) => (await readThread(store.thread(threadId))).items.at(-1).content,
  reload: (agent, store) => serve(uiMessageHandler, agent, store),
  list: async (_agent, store) => ((await store.list()).threads[0].status === 'done' ? lastWord : ''),
}
