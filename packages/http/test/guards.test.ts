import { guard } from 'pawl/plugins'
import { describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop } from './shop.ts'

const card = '4242 4242 4242 4242'
const hideCards = (text: string) => text.replace(/\d(?:[ -]?\d){12,18}/g, '[card]')
const regenerating = { trigger: 'regenerate-message', forwardedProps: { regenerate: true } }

describe.each([agui, ui])('$name', ({ create, chat, message }) => {
  function guarded(options: object, input: (text: string) => any = hideCards) {
    const server = createServer(create, options, shop([], { plugins: [guard({ input })] }))
    for (const number of [1, 2, 3]) server.model.enqueueResponse({ content: `Answer${number}.` })
    return { ...server, say: (text: string, fields = {}) => server.post({ ...chat([message(text)]), ...fields }) }
  }

  test("a guard keeps a card number out of metadata, a title and the client's context", async () => {
    const onMessage = ({ message, write }: any) => write({ name: 'title', data: message.content })
    const { post, stored, model, view } = guarded({ onMessage, clientTools: true })
    const metadata = { form: [{ card }], model: 'fast', sentAt: 1798883127925 }
    await post({ ...chat([{ ...message(`Use ${card}`), metadata }]), context: [{ description: 'Form', value: card }] })
    expect(JSON.stringify([await stored().read(), model.requests[0]?.items])).not.toContain(card)
    expect(model.requests[0]?.items[0]).toMatchObject({ content: expect.stringContaining('Form:\n[card]') })
    expect((await view()).items[0]).toMatchObject({ metadata: { ...metadata, form: [{ card: '[card]' }] } })
  })

  test('a context that a guard blocks is left out, with a warning', async () => {
    const { say, model, view } = guarded({ clientTools: true }, (text) =>
      text.includes(card) ? { blocked: 'No.' } : text,
    )
    await say('Hi', { context: [{ description: 'Form', value: card }] })
    expect(model.requests[0]?.items).toMatchObject([{ content: 'Hi' }])
    expect((await view()).turns[0]?.warnings).toMatchObject([{ code: 'client_context_left_out' }])
  })

  test('a check of the topic does not refuse a message for its metadata', async () => {
    const { post } = guarded({}, (text) => (text.includes('order') ? text : { blocked: 'Orders only.' }))
    expect((await post(chat([{ ...message('My order'), metadata: { model: 'fast' } }]))).text).toContain('Answer1.')
  })

  test('a guard is asked about only so many attached strings, and the rest are emptied', async () => {
    const input = vi.fn(hideCards)
    const { post, stored, view } = guarded({}, input)
    const metadata = { rows: [...Array.from({ length: 500 }, (_, at) => `row ${at}`), card] }
    await post(chat([{ ...message('Hi'), metadata }]))
    expect([input.mock.calls.length, JSON.stringify(await stored().read()).includes(card)]).toEqual([102, false])
    expect((await view()).turns[0]?.warnings).toMatchObject([{ code: 'attached_text_left_out' }])
  })

  test.each(['Never mind', `Do not use ${card}`])(
    'a message that a guard changed can be edited to "%s"',
    async (text) => {
      const { say, view } = guarded({ edits: true })
      for (const _ of [1, 2]) expect((await say(`Use ${card}`)).text).toContain('Answer1.')
      for (const _ of [1, 2]) expect((await say(text)).text).toContain('Answer2.')
      expect((await view()).items).toMatchObject([{ content: hideCards(text) }, { content: 'Answer2.' }])
    },
  )

  test.each([
    ['adds to it', (text: string, count: number) => `${text} (day ${Math.min(count, 2)})`],
    ['rewrites it anew', (_text: string, count: number) => `Wording ${count}`],
  ])('a repeat is no edit when a hook %s', async (_how, change) => {
    let count = 0
    const { say } = guarded({ edits: true }, (text) => change(text, ++count))
    for (const _ of [1, 2]) expect((await say('Hi')).text).toContain('Answer1.')
  })

  test('the answer to a message that a guard changed can be regenerated', async () => {
    const { say } = guarded({})
    await say(`Use ${card}`)
    expect((await say(`Use ${card}`, regenerating)).text).toContain('Answer2.')
  })

  test('a rate limit in onMessage covers regenerating', async () => {
    let left = 2
    const onMessage = vi.fn((_arrival: unknown) =>
      left-- > 0 ? undefined : new Response('Slow down.', { status: 429 }),
    )
    const { say, model } = guarded({ onMessage })
    const responses = [await say('Hi'), await say('Hi', regenerating), await say('Hi', regenerating)]
    expect([responses.map(({ status }) => status), model.requests.length]).toEqual([[200, 200, 429], 2])
    expect(onMessage.mock.calls[1]?.[0]).toMatchObject({
      isRegenerate: true,
      isFirst: false,
      message: { id: 'u', content: 'Hi' },
    })
  })
})

test("a guard checks a user's data parts and the names of files", async () => {
  const { post, model, stored } = createServer(ui.create, {}, shop([], { plugins: [guard({ input: hideCards })] }))
  model.enqueueResponse({ content: 'Fine.' })
  const file = { type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AA', filename: `${card}.png` }
  await post(ui.chat([{ id: 'u', role: 'user', parts: [file, { type: 'data-form', data: { card } }] }]))
  expect(JSON.stringify(await stored().read()).match(/4242 |\[card\]/g)).toEqual(['[card]', '[card]'])
})
