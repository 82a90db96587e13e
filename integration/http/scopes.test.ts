import { lastAssistantMessageIsCompleteWithApprovalResponses as isDecided } from 'ai'
import Database from 'better-sqlite3'
import { run } from 'pawl'
import { sqlite } from 'pawl/storage'
import { expect, test } from 'vitest'
import { agui, ui } from '../../packages/http/test/bodies.ts'
import { createServer } from '../../packages/http/test/server.ts'
import { Chat } from './clients.ts'
import { serve } from './loopback.ts'

test.each([agui, ui])(
  "$name answers 403 on every route to another scope's thread",
  async ({ create, chat, message }) => {
    const store = sqlite(new Database(':memory:'))
    const serving = (user: string) =>
      createServer(create, { thread: (_: unknown, id: string) => store.scope({ user }).thread(id), caller: () => user })
    const [owner, other] = [serving('u1'), serving('u2')]
    owner.model.enqueueToolCall('refund', { dollars: 40 })
    await owner.post(chat([message('Hi')]))
    const entries = await store.thread('t').read()

    const responses = [
      await other.post(chat([message('Mine now', 'next')])),
      await other.post({ threadId: 't', cancel: true }),
      await other.get(),
      await other.request({}, '?threadId=t&follow'),
      await other.request({}, '?threadId=t&join'),
    ]
    expect(responses.map(({ status }) => status)).toEqual(Array(5).fill(403))
    expect([await store.thread('t').read(), (await owner.get()).status, other.onError.mock.calls]).toEqual([
      entries,
      200,
      [],
    ])
  },
)

test('a decision that this page may not act on is not sent again and again by useChat', async () => {
  const server = createServer(ui.create, { caller: () => 'm7', context: () => ({}), canDecide: () => true })
  server.model.enqueueToolCall('refund', { dollars: 40 })
  const { pending } = await run(server.agent, 'Hi', { thread: server.stored(), caller: 'u1' })
  const { messages } = JSON.parse((await server.get()).text)
  const chat = new Chat(await serve(server.handler), { messages })
  await chat.addToolApprovalResponse({ id: pending[0]!.id, approved: true })
  expect(isDecided(chat)).toBe(true)
  await chat.sendMessage()
  expect([chat.error, isDecided(chat), server.paid, (await server.view()).inbox.length]).toEqual([
    undefined,
    false,
    [],
    1,
  ])
})
