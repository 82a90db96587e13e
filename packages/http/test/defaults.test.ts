import { approve, run, send } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop } from './shop.ts'

/** Asks for a refund, takes it back at "never mind", and otherwise only chats. */
async function runner({ items, tools }: any) {
  await new Promise((done) => setTimeout(done, 10))
  const said = items.at(-1).content
  const calling = (name: string, input: object) => ({
    items: [{ type: 'tool_call', id: name, name, arguments: JSON.stringify(input) }],
  })
  if (said === 'refund') return calling('refund', { dollars: 40 })
  if (said === 'never mind') return calling(tools.at(-1).function.name, { toolCallId: 'refund' })
  return { items: [{ type: 'message', role: 'assistant', content: `Re ${said ?? 'the result'}.` }] }
}

describe.each([agui, ui])('$name with no option', ({ create, chat, message }) => {
  async function askedForRefund() {
    const server = createServer(create, {}, shop([], { runner }))
    const say = (...texts: string[]) => server.post(chat(texts.map((text) => message(text, text))))
    await say('refund')
    return { ...server, say, id: (await server.view()).pending[0]!.id }
  }

  test('a customer chats on, sends two messages at once, and is paid once when a manager approves', async () => {
    const { agent, stored, say, get, id, paid } = await askedForRefund()
    await say('thanks')
    expect(await Promise.all([say('one'), say('two')])).toEqual([
      { status: 200, text: expect.stringContaining('Re one.') },
      { status: 200, text: expect.stringContaining('Re two.') },
    ])
    expect(paid).toEqual([])
    for (const _ of [1, 2]) await run(agent, approve(id), { thread: stored() })
    expect([paid, (await get()).text]).toEqual([[40], expect.stringContaining('Re the result.')])
  })

  test('a customer says "never mind", and nothing is paid', async () => {
    const { stored, say, view, id, paid } = await askedForRefund()
    expect((await say('never mind')).text).toContain('"code":"cancelled"')
    await expect(send(stored(), approve(id))).rejects.toMatchObject({ code: 'decision' })
    expect([paid, (await view()).pending]).toEqual([[], []])
  })

  test('a refund that a manager approved is paid although the customer closes the tab meanwhile', async () => {
    let started = false
    async function execute(_input: unknown, { signal }: any) {
      started = true
      await new Promise((done) => setTimeout(done, 100))
      return signal.aborted ? 'cut' : 'paid'
    }
    const app = shop([{ name: 'pay', description: 'Pays.', approval: true, background: true, execute }])
    const { model, post, open, stored, view } = createServer(create, {}, app)
    model.enqueueToolCall('pay')
    for (const content of ['Asked.', 'Not yet.', 'Paid.']) model.enqueueResponse({ content })
    await post(chat([message('Pay me')]))
    await send(stored(), approve((await view()).pending[0]!.id))
    const response = await open(chat([message('Any news?', 'next')]))
    await vi.waitUntil(() => started, { interval: 1 })
    await response.body!.cancel()
    await vi.waitFor(async () => expect(JSON.stringify(await stored().read())).toContain('"output":"paid"'), 5000)
  })
})

test.each([agui, ui])(
  'regenerating with $name hides a try that was sent back as invalid too',
  async ({ create, chat, message }) => {
    const { post, get, model } = createServer(create, {}, shop([], { output: v.object({ word: v.string() }) }))
    for (const content of ['INVALID', '{"word":"OLD"}', '{"word":"NEW"}']) model.enqueueResponse({ content })
    const body = chat([message('Hi')])
    await post(body)
    await post({ ...body, trigger: 'regenerate-message', forwardedProps: { regenerate: true } })
    expect((await get()).text.match(/INVALID|OLD|NEW/g)).toEqual(['NEW'])
  },
)
