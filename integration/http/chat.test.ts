import { asTool, createAgent, record, run, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { falseStart, shop, showAll, slowTool } from '../../packages/http/test/shop.ts'
import { Chat, protocols, timeless } from './clients.ts'
import { eventually, forbidClientWarnings, visit } from './serving.ts'

forbidClientWarnings()

const saying = (content: unknown) => ({ items: [{ type: 'message', role: 'assistant', content }] })

describe.each(protocols)('$name', (protocol) => {
  const isChat = protocol.name === 'useChat'

  /** The values of the parts of one type, which AG-UI has as activities. */
  const partsOf = (tab: any, wanted: string) =>
    tab.messages().flatMap(({ parts, activityType, content }: any) => {
      if (!isChat) return activityType === wanted ? [content] : []
      return parts.flatMap(({ type, ...part }: any) => (type === wanted ? [part.data ?? part] : []))
    })

  test('what a tool writes shows at once, from inside a hidden sub-agent, and its last value after a reload', async () => {
    const { slow, release } = slowTool()
    async function execute(_input: unknown, ctx: any) {
      ctx.write({ name: 'document', id: 'd', data: { text: 'Dear' } })
      await slow.execute()
      ctx.write({ name: 'document', id: 'd', data: { text: 'Dear Sir' } })
      throw new Error('The printer is out of ink.')
    }
    const call = { type: 'tool_call', id: 'inner', name: 'draft', arguments: '{}' }
    const runner: any = async ({ items }: any) => (items.length === 1 ? { items: [call] } : saying('Drafted.'))
    const writer = createAgent({ name: 'HIDDEN', runner, tools: [{ name: 'draft', description: 'Drafts.', execute }] })
    const { tab, newTab, model } = await visit(
      protocol,
      {},
      shop([asTool(writer, { name: 'writer', description: 'Writes.' })]),
    )
    model.enqueueToolCall('writer', { input: 'Go' }).enqueueResponse({ content: 'Done.' })
    const answering = tab.say('Write')
    await eventually(() => expect(partsOf(tab, 'data-document')).toEqual([{ text: 'Dear' }]))
    release()
    await answering
    await tab.carryOn()
    for (const each of [tab, await newTab()]) {
      expect(partsOf(each, 'data-document')).toEqual([{ text: 'Dear Sir' }])
      expect(JSON.stringify(each.messages())).not.toMatch(/HIDDEN|inner/)
    }
  })

  test("a model's picture reaches the page, unless its address could run code", async () => {
    const picture = { url: 'data:image/png;base64,AAAA', mediaType: 'image/png' }
    const parts = [
      { type: 'text', text: 'Here.' },
      { type: 'image', ...picture },
      { type: 'file', url: 'javascript:0' },
    ]
    const { tab, newTab } = await visit(protocol, {}, shop([], { runner: async () => saying(parts) }))
    await tab.say('Draw')
    await tab.carryOn()
    for (const each of [tab, await newTab()]) expect(partsOf(each, 'file')).toEqual([picture])
  })

  test("a hosted call shows with its result, once, although its model's call is tried again", async () => {
    const hosted = {
      id: 'h',
      name: 'web_search',
      arguments: '{"query":"kites"}',
      outcome: { ok: true, output: 'found' },
    }
    async function runner({ emit, instructions }: any) {
      emit({ type: 'tool.hosted', ...hosted })
      if (instructions === 'false start') throw new Error('The connection was lost.')
      emit({ type: 'text.delta', delta: 'Found.' })
      return { items: [{ type: 'opaque', hosted }, ...saying('Found.').items] }
    }
    const { tab, newTab } = await visit(protocol, {}, shop([], { runner, plugins: [falseStart] }))
    await tab.say('Search')
    for (const each of [tab, await newTab()]) {
      expect([each.outputs(), each.lines().at(-1)]).toEqual([['found'], 'assistant: Found.'])
      if (isChat) expect(partsOf(each, 'tool-web_search')).toMatchObject([{ providerExecuted: true }])
    }
    await tab.carryOn()
    expect(tab.outputs()).toEqual(['found'])
  })

  test("an exposed sub-agent's text streams", async () => {
    const { slow, release } = slowTool()
    async function runner({ emit }: any) {
      emit({ type: 'text.delta', delta: 'So far' })
      return saying(`So far ${await slow.execute()}`) as any
    }
    const helper = asTool(createAgent({ runner }), { name: 'helper', description: 'Helps.' })
    const { tab, model } = await visit(protocol, showAll, shop([helper]))
    model.enqueueToolCall('helper', { input: 'Go' }).enqueueResponse({ content: 'Done.' })
    const answering = tab.say('Go')
    await eventually(() => expect(JSON.stringify(tab.messages())).toContain('"So far"'))
    release()
    await answering
  })

  describe('an imported conversation', () => {
    const items = [
      { role: 'system', content: 'SECRET' },
      { role: 'user', content: 'Where is it?' },
      { type: 'tool_call', id: 'c1', name: 'refund', arguments: '{}' },
      { type: 'tool_call', id: 'c2', name: 'refund', arguments: '{}' },
      {
        type: 'tool_result',
        toolCallId: 'c1',
        toolName: 'refund',
        durationMs: 0,
        ok: true,
        output: { depot: 'North' },
      },
      { role: 'assistant', content: 'See the card.' },
      { role: 'user', content: 'Thanks.' },
    ] as any[]
    const lines = ['user: Where is it?', 'assistant: See the card.', 'user: Thanks.']

    test.each(['recorded', 'given with a message'])(
      'shows in order with its calls, which never run (%s)',
      async (how) => {
        const { agent, model, stored, newTab, paid } = await visit(protocol)
        model.enqueueResponse({ content: 'Welcome.' })
        await run(agent, how === 'recorded' ? record(items) : items, { thread: stored() })
        await run(agent, record([{ role: 'assistant', content: 'An operator here.' }]), { thread: stored() })
        const tab = await newTab()
        expect(tab.lines()).toEqual([
          ...lines,
          ...(how === 'recorded' ? [] : ['assistant: Welcome.']),
          'assistant: An operator here.',
        ])
        expect([tab.outputs(), tab.asked(), paid]).toEqual([[{ depot: 'North' }], [], []])
        expect(JSON.stringify(tab.messages())).not.toContain('SECRET')
      },
    )

    test('can be edited from its middle', async () => {
      const { agent, model, stored, newTab } = await visit(protocol, { edits: true })
      model.enqueueResponse({ content: 'Edited.' })
      await run(agent, record(items), { thread: stored() })
      const tab = await newTab()
      await tab.edit(tab.messages()[0].id, 'Hello?')
      expect(model.requests[0]?.items).toMatchObject([{ content: 'SECRET' }, { content: 'Hello?' }])
      expect((await newTab()).lines()).toEqual(['user: Hello?', 'assistant: Edited.'])
    })
  })

  test('every message of the history says when it was made', async () => {
    const { tab, newTab, model } = await visit(protocol)
    model.enqueueResponse({ content: 'Hello.' })
    const start = Date.now()
    await tab.say('Hi')
    const times = (await newTab()).messages().map(({ metadata }: any) => metadata.createdAt)
    expect(times.map((time: number) => time >= start && time <= Date.now())).toEqual([true, true])
  })

  describe('onMessage', () => {
    test('hears of each new or edited message once, and what it writes is in the answer', async () => {
      const onMessage = vi.fn(
        ({ isFirst, write }) => void (isFirst && write({ name: 'title', data: { text: 'Greetings' } })),
      )
      const { tab, newTab, model, stored } = await visit(protocol, { onMessage, edits: true })
      for (const content of ['One.', 'Two.', 'Edited.']) model.enqueueResponse({ content })
      await tab.say('a')
      expect(partsOf(tab, 'data-title')).toEqual([{ text: 'Greetings' }])
      await tab.carryOn()
      await tab.say('b')
      await tab.edit('b', 'B')
      expect(onMessage.mock.calls.map(([{ message, isFirst }]) => [message.id, message.content, isFirst])).toEqual([
        ['a', 'a', true],
        ['b', 'b', false],
        ['b', 'B', false],
      ])
      expect(onMessage.mock.calls[0]?.[0]).toMatchObject({ request: expect.any(Request), thread: stored() })
      const reloaded = await newTab()
      for (const each of [tab, reloaded]) expect(partsOf(each, 'data-title')).toEqual([{ text: 'Greetings' }])
      expect(JSON.stringify([reloaded.messages()[0], model.requests])).not.toContain('Greetings')
    })

    test('can go on writing while the answer streams', async () => {
      const { slow, started, release } = slowTool()
      const onMessage = ({ write }: any) => void started.then(() => write({ name: 'title', data: { text: 'Late' } }))
      const { tab, model } = await visit(protocol, { onMessage }, shop([slow]))
      model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
      const answering = tab.say('a')
      await eventually(() => expect(partsOf(tab, 'data-title')).toEqual([{ text: 'Late' }]))
      release()
      await answering
    })

    test('refuses a message with a Response, and that message cannot come in behind the next', async () => {
      const onMessage = ({ message }: any) =>
        message.content === 'spam' ? new Response('Slow down.', { status: 429 }) : undefined
      const { tab, model, stored } = await visit(protocol, { onMessage })
      await expect(tab.say('spam')).rejects.toThrow('Slow down.')
      expect(await stored().read()).toEqual([])
      model.enqueueResponse({ content: 'Hello.' })
      await tab.say('Hi')
      expect(JSON.stringify(await stored().read())).not.toContain('spam')
    })
  })
})

test('useChat answers a client tool with no canDecide, and keeps what it attaches to a message', async () => {
  const where = tool({ name: 'where', parameters: v.object({}), client: true })
  const { url, model, newTab, view } = await visit(protocols[0]!, { canDecide: undefined }, shop([where]))
  model.enqueueToolCall('where').enqueueResponse({ content: 'Sunny.' })
  const parts = [
    { type: 'text', text: 'Weather?' },
    { type: 'data-selection', id: 's', data: { quote: 'clause seven' } },
  ]
  const message = { id: 'm', role: 'user', metadata: { model: 'fast' }, parts }
  await (await fetch(url, { method: 'POST', body: JSON.stringify({ id: 't', messages: [message] }) })).text()
  const tab = await newTab()
  expect(timeless(tab.messages())[0]).toEqual(message)
  await tab.answer((await view()).pending[0]!, 'Oran')
  expect([tab.outputs(), tab.lines().at(-1)]).toEqual([['Oran'], 'assistant: Sunny.'])
  expect(JSON.stringify(model.requests.map(({ items }) => items))).not.toMatch(/clause|fast/)
})

test('a useChat tab that only joins a turn is shown its client tool, and is not asked to run it', async () => {
  const { slow, started, release } = slowTool()
  const where = tool({ name: 'where', parameters: v.object({}), client: true })
  const { url, model } = await visit(protocols[0]!, {}, shop([slow, where]))
  model.enqueueToolCall('slow').enqueueToolCall('where')
  const called = { own: [] as string[], other: [] as string[] }
  const [own, other] = [called.own, called.other].map(
    (names) => new Chat(url, { onToolCall: ({ toolCall }: any) => void names.push(toolCall.toolName) }),
  )
  const answering = own!.sendMessage({ text: 'Go' })
  await started
  const joining = other!.resumeStream()
  await eventually(() => expect(called.other).toEqual(['slow']))
  release()
  await Promise.all([answering, joining])
  expect(called).toEqual({ own: ['slow', 'where'], other: ['slow'] })
  expect(other!.lastMessage.parts.at(-1)).toMatchObject({ type: 'tool-where', state: 'input-available' })
})
