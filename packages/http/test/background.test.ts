import { describe, expect, test } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop, showAll } from './shop.ts'

/** A thread in which a refund waits, and is asked for again. */
async function askedTwice({ create, chat, message }: typeof ui | typeof agui, through: 'root' | 'billing') {
  const server = createServer(create, { canDecide: () => true, ...showAll }, shop())
  const { model, billingModel, post } = server
  for (const id of ['first', 'again']) {
    if (through === 'billing') model.enqueueToolCall('billing', { input: id })
    ;(through === 'root' ? model : billingModel).enqueueToolCalls([{ id, name: 'refund', args: { dollars: 40 } }])
  }
  for (const each of [model, billingModel])
    each.enqueueResponse({ content: 'It waits.' }).enqueueResponse({ content: 'Paid.' })
  await post(chat([message('Refund me', 'a')]))
  const { text } = await post(chat([message('Refund me', 'b')]))
  return { ...server, live: text }
}

describe('a repeat of a call that waits in the background', () => {
  const said = 'This repeats a call that was already waiting, so it was not made.'

  test('is closed at once for useChat, and the first call stays open until it is decided', async () => {
    const { live, get, post, view, paid } = await askedTwice(ui, 'root')
    const parts = async () =>
      JSON.parse((await get()).text).messages.flatMap(({ parts }: any) => parts.filter((part: any) => part.toolCallId))
    const repeat = { state: 'output-error', errorText: said, resultProviderMetadata: { pawl: { code: 'pending' } } }
    expect(live).toContain('"type":"tool-output-error","toolCallId":"again"')
    expect(await parts()).toMatchObject([{ state: 'approval-requested' }, repeat])
    await post(ui.approve((await view()).pending[0]!.id))
    expect([await parts(), paid]).toMatchObject([[{ state: 'output-available' }, repeat], [40]])
  })

  test.each([agui, ui])('is closed in a sub-agent too, by $name', async (protocol) => {
    const { live, get } = await askedTwice(protocol, 'billing')
    for (const text of [live, (await get()).text]) expect(text).toContain(said)
  })

  test('has a result in AG-UI, and the first call has none', async () => {
    const { messages } = JSON.parse((await (await askedTwice(agui, 'root')).get()).text)
    expect(messages.filter(({ role }: any) => role === 'tool')).toMatchObject([{ toolCallId: 'again', error: said }])
  })
})

test.each([agui, ui])(
  '$name shows the outcome of a call though the turn that had it was edited away',
  async (protocol) => {
    const { create, chat, message, approve } = protocol
    const { post, get, view, model } = createServer(create, { canDecide: () => true, edits: true })
    model.enqueueToolCall('refund', { dollars: 40 })
    for (const content of ['Hello.', 'HIDDEN', 'Edited.']) model.enqueueResponse({ content })
    await post(chat([message('Hi')]))
    await post(chat([message('Thanks', 'b')]))
    await post(approve((await view()).pending[0]!.id))
    await post(chat([message('Thank you', 'b')]))
    const { text } = await get()
    expect(text).toMatch(/paid\\?":40.*Thank you.*Edited/)
    expect(text).not.toMatch(/HIDDEN|input-available/)
  },
)
