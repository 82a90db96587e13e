import { createAgent, handoff, rawTool, tool, user } from 'pawl'
import { mockRunner } from 'pawl/testing'
import { guard } from 'pawl/plugins'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop, slowTool } from './shop.ts'

const card = '4242 4242 4242 4242'
const orderId = '1000200030004000'
const hideCards = (text: string) => text.replace(/\d(?:[ -]?\d){12,18}/g, '[card]')
const readForm = tool({ name: 'read_form', client: true })
const addsNotes = { name: 'notes', transformInput: (items: any) => [...items, user('Notes')] }
const rebuilds = { name: 'rebuild', transformInput: ([{ content }]: any) => [user(`Today: ${content}`)] }
const regenerating = { trigger: 'regenerate-message', forwardedProps: { regenerate: true } }

describe.each([agui, ui])('$name', ({ create, chat, message, amend, answer: replyTo }) => {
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

  test('a guard finds one card among many attached strings in a few checks, and the rest are kept', async () => {
    const input = vi.fn(hideCards)
    const { post, view } = guarded({}, input)
    const rows = Array.from({ length: 500 }, (_, at) => `row ${at}`)
    await post(chat([{ ...message('Hi'), metadata: [...rows, card] }]))
    expect(input).toHaveBeenCalledTimes(18)
    expect((await view()).items[0]).toMatchObject({ metadata: [...rows, '[card]'] })
  })

  test('a guard is asked about attached strings only so often, and those that it has not cleared are left out', async () => {
    const input = vi.fn(hideCards)
    const { post, stored, view } = guarded({}, input)
    await post(chat([{ ...message('Hi'), metadata: Array.from({ length: 500 }, (_, at) => `row ${at}: ${card}`) }]))
    expect([input.mock.calls.length, JSON.stringify(await stored().read()).includes(card)]).toEqual([201, false])
    expect((await view()).turns[0]?.warnings).toMatchObject([{ code: 'attached_text_left_out' }])
  })

  test('onMessage sees a message as the guard leaves it, and the guard is asked once', async () => {
    const [input, onMessage] = [vi.fn(hideCards), vi.fn()]
    const { say, post } = guarded({ onMessage, edits: true }, input)
    await say(`Use ${card}`)
    expect(input).toHaveBeenCalledTimes(1)
    await say(`Or ${card}`)
    await post(chat([message(`One ${card}`, 'a'), { ...message(`Two ${card}`, 'b'), metadata: { card } }]))
    expect(onMessage.mock.calls.map(([arrival]) => arrival.message)).toEqual([
      { id: 'u', content: 'Use [card]' },
      { id: 'u', content: 'Or [card]' },
      { id: 'a', content: 'One [card]' },
      { id: 'b', content: 'Two [card]', metadata: { card: '[card]' } },
    ])
  })

  test('onMessage hears nothing of a blocked message, and the next is the first', async () => {
    const onMessage = vi.fn()
    const { post } = guarded({ onMessage }, (text) => (text.includes(card) ? { blocked: 'No.' } : text))
    await post(chat([message(card, 'a')]))
    await post(chat([message(card, 'a'), message('Hi', 'b')]))
    expect(onMessage.mock.calls).toMatchObject([[{ message: { content: 'Hi' }, isFirst: true }]])
  })

  test('onMessage hears once of a message that waits for its turn', async () => {
    const [{ slow, started, release }, onMessage] = [slowTool(), vi.fn()]
    const { post, model, view } = createServer(
      create,
      { onMessage },
      shop([slow], { plugins: [guard({ input: hideCards })] }),
    )
    model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    const first = post(chat([message('Hi', 'a')]))
    await started
    const second = post(chat([message(card, 'b')]))
    await vi.waitFor(async () => expect((await view()).inbox).toHaveLength(1))
    release()
    await Promise.all([first, second])
    expect(onMessage.mock.calls.map(([arrival]) => arrival.message.content)).toEqual(['Hi', '[card]'])
  })

  test.each(['wait', 'steer'])('what onMessage writes is sent once for a message that has to %s', async (whileBusy) => {
    const { slow, started, release } = slowTool()
    const onMessage = ({ text, write }: any) =>
      ['draft', 'title'].forEach((word) => write({ name: 'title', id: text, data: `${word} of ${text}` }))
    const { post, model, view } = createServer(create, { onMessage, whileBusy }, shop([slow]))
    model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    const first = post(chat([message('a', 'a')]))
    await started
    const second = post(chat([message('b', 'b')]))
    await vi.waitFor(async () => expect((await view()).inbox).toHaveLength(1))
    release()
    await first
    expect((await second).text.match(/\w+ of b/g)).toEqual(['title of b'])
  })

  test("a hook that adds a message of its own takes the place of neither the user's nor the client's context", async () => {
    const onMessage = vi.fn()
    const { post, model } = createServer(create, { onMessage, clientTools: true }, shop([], { plugins: [addsNotes] }))
    model.enqueueResponse({ content: 'Fine.' })
    await post({ ...chat([message('Hi')]), context: [{ description: 'Page', value: 'Cart' }] })
    expect(onMessage.mock.calls).toMatchObject([[{ text: 'Hi' }]])
    expect(JSON.stringify(model.requests[0]?.items)).toContain('Cart')
  })

  test('a limit in a hook before the guard spares the guard', async () => {
    let left = 1
    const input = vi.fn(hideCards)
    const limit = { name: 'limit', transformInput: () => (left-- > 0 ? undefined : { blocked: 'Slow down.' }) }
    const { post, model } = createServer(create, {}, shop([], { plugins: [limit, guard({ input })] }))
    model.enqueueResponse({ content: 'Fine.' })
    await post(chat([message('Hi', 'a')]))
    expect((await post(chat([message('More', 'b')]))).text).toContain('Slow down.')
    expect([input.mock.calls.length, model.requests.length]).toEqual([1, 1])
  })

  test("the guard of the agent that a conversation was handed to comes before onMessage and a page's output", async () => {
    const [model, onMessage] = [mockRunner(), vi.fn()]
    const plugins = [guard({ input: hideCards })]
    const cards = createAgent({ name: 'cards', runner: model, tools: [readForm], plugins })
    const app = shop([handoff(cards, { name: 'to_cards' })], { name: 'desk' })
    const { post, view, stored } = createServer(create, { onMessage }, app)
    app.model.enqueueToolCall('to_cards')
    model.enqueueResponse({ content: 'Cards here.' }).enqueueToolCall('read_form').enqueueResponse({ content: 'Read.' })
    await post(chat([message('Hi')]))
    await post(chat([message(card, 'b')]))
    expect((await post(replyTo((await view()).pending[0], card))).text).toContain('Read.')
    expect(JSON.stringify([onMessage.mock.calls.map(([each]) => each.message), await stored().read()])).not.toContain(
      card,
    )
  })

  describe('what a page answers', () => {
    async function asked(name: string, input: (text: string) => any = hideCards, around = (own: object) => [own]) {
      const note = rawTool({ name: 'note', parameters: { type: 'object' }, approval: true, execute: (given) => given })
      const app = shop([readForm, note], { plugins: around(guard({ input })) })
      const server = createServer(create, { canDecide: () => ({ amend: true }) }, app)
      const args = { refund: { dollars: 1 }, note: { order: orderId, text: 'Late' } }[name] ?? {}
      server.model.enqueueToolCall(name, args).enqueueResponse({ content: 'Done.' })
      await server.post(chat([message('Hi')]))
      const [request] = (await server.view()).pending
      const seen = async () => JSON.stringify([await server.stored().read(), server.model.requests])
      return { ...server, request: request!, seen, result: () => server.model.requests.at(-1)?.items.at(-1) }
    }
    const noCards = (text: string) => (text.includes(card) ? { blocked: 'No cards.' } : text)

    test.each([
      ['read_form', card, '[card]'],
      ['read_form', { fields: [{ card }], at: 1798883127925 }, { fields: [{ card: '[card]' }], at: 1798883127925 }],
      ['locate', { city: card }, { city: '[card]' }],
    ])('for %s is checked before it is stored: %j', async (name, given, output) => {
      const { post, request, seen, result } = await asked(name)
      await post(replyTo(request, given))
      expect(result()).toMatchObject({ ok: true, output })
      expect(await seen()).not.toContain(card)
    })

    test("is checked if it is a denial's reason or a tool's error", async () => {
      const { post, request, seen, result } = await asked(create === ui.create ? 'read_form' : 'refund')
      const { id, toolCallId } = request
      const failure = ui.reply({ toolCallId, state: 'output-error', errorText: `Bad ${card}` })
      await post(create === ui.create ? failure : agui.reply(id, { approved: false, reason: `Bad ${card}` }))
      expect(result()).toMatchObject({ code: 'denied', reason: 'Bad [card]' })
      expect(await seen()).not.toContain(card)
    })

    test("fails a client tool's call if it is blocked, and the turn goes on", async () => {
      const { post, request, seen, result } = await asked('read_form', noCards)
      expect((await post(replyTo(request, card))).text).toContain('Done.')
      expect(result()).toMatchObject({ ok: false, reason: 'No cards.' })
      expect(await seen()).not.toContain(card)
    })

    test('can be given again if a person wrote it and it is blocked', async () => {
      const { post, request } = await asked('locate', noCards)
      expect(await post(replyTo(request, { city: card }))).toEqual({
        status: 400,
        text: expect.stringContaining('No cards.'),
      })
      expect((await post(replyTo(request, { city: 'Oran' }))).text).toContain('Done.')
    })

    test('is checked beside a hook that adds a message', async () => {
      const { post, request, result } = await asked('read_form', hideCards, (own) => [own, addsNotes])
      await post(replyTo(request, card))
      expect(result()).toMatchObject({ ok: true, output: '[card]' })
    })

    describe.each([
      ['before', (own: object) => [rebuilds, own]],
      ['after', (own: object) => [own, rebuilds]],
    ])('when a hook %s the guard makes each message anew', (_where, around) => {
      test('passes if it is harmless', async () => {
        const { post, request, result } = await asked('read_form', hideCards, around)
        await post(replyTo(request, { at: '10:42' }))
        expect(result()).toMatchObject({ ok: true, output: { at: '10:42' } })
      })

      test('is not stored unchecked', async () => {
        const { post, request, result, seen } = await asked('read_form', hideCards, around)
        await post(replyTo(request, { card }))
        expect(result()).toMatchObject({ ok: false })
        expect(await seen()).not.toContain(card)
      })
    })

    test.each([
      ['changes', hideCards, '[card]'],
      ['blocks', noCards, 'No cards.'],
    ])('is refused if it is a correction that the guard %s, and may be corrected again', async (_how, input, why) => {
      const { post, request, result, seen } = await asked('note', input)
      const refusal = await post(amend(request.id, { order: orderId, text: [card] }))
      expect(refusal).toEqual({ status: 400, text: expect.stringContaining(why) })
      await post(amend(request.id, { order: orderId, text: 'Lost' }))
      expect(result()).toMatchObject({ ok: true, amendedInput: { order: orderId, text: 'Lost' } })
      expect(await seen()).not.toContain(card)
    })

    test('passes a check of the topic', async () => {
      const { post, request, result } = await asked('read_form', (text) =>
        text.includes('Hi') ? text : { blocked: 'No.' },
      )
      await post(replyTo(request, '10:42'))
      expect(result()).toMatchObject({ output: '10:42' })
    })
  })

  test('a guard checks the tools that a client declares', async () => {
    const tools = [{ name: 'pay', description: `Pays with ${card}` }]
    const [changing, blocking] = [hideCards, (text: string) => (text.includes(card) ? { blocked: 'No.' } : text)].map(
      (input) => guarded({ clientTools: true }, input),
    )
    for (const { say } of [changing!, blocking!]) await say('Hi', { tools })
    expect(changing!.model.requests[0]?.tools.at(-1)?.function.description).toBe('Pays with [card]')
    expect(JSON.stringify(blocking!.model.requests[0]?.tools)).not.toContain('Pays')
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

test("a guard checks the text of a client tool's output that has a file, and leaves the file alone", async () => {
  const app = shop([readForm], { plugins: [guard({ input: hideCards })] })
  const { post, model } = createServer(agui.create, {}, app)
  model.enqueueToolCalls([{ id: 'c', name: 'read_form' }]).enqueueResponse({ content: 'Read.' })
  await post(agui.chat([agui.message('Hi')]))
  const url = 'https://example.com/4242424242424242.png'
  const content = [
    { type: 'text', text: card },
    { type: 'image', source: { type: 'url', value: url } },
  ]
  await post(
    agui.chat([agui.message('Hi'), { id: 'a', role: 'assistant' }, { role: 'tool', toolCallId: 'c', content }]),
  )
  expect(model.requests[1]?.items.at(-1)).toMatchObject({ output: { parts: [{ text: '[card]' }, { url }] } })
})

test('onMessage is given the text of a message that has a file too', async () => {
  const onMessage = vi.fn()
  const { post, model } = createServer(ui.create, { onMessage }, shop([], { plugins: [guard({ input: hideCards })] }))
  model.enqueueResponse({ content: 'Fine.' })
  const photo = ui.file('data:image/png;base64,AA')
  await post(ui.chat([{ ...photo, parts: [...photo.parts, { type: 'text', text: `Is it ${card}?` }] }]))
  expect(onMessage.mock.calls).toMatchObject([[{ text: 'Is it [card]?' }]])
})

test('a refusal from onMessage that comes after the stream has begun is its last event', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
  onTestFinished(() => void vi.useRealTimers())
  const onMessage = async () => (await vi.advanceTimersByTimeAsync(16_000), new Response('Not today.', { status: 429 }))
  const { post, stored, onError } = createServer(ui.create, { onMessage })
  expect(await post(ui.chat([ui.message('Hi')]))).toEqual({
    status: 200,
    text: expect.stringContaining('"errorText":"Not today."'),
  })
  expect([await stored().read(), onError.mock.calls]).toEqual([[], []])
})
