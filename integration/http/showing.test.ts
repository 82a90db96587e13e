import { asTool, createAgent, durableTool, handoff, RunnerError, tool } from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { breakingOff, falseStart, longTurn, shop, showAll, slowTool } from '../../packages/http/test/shop.ts'
import { protocols } from './clients.ts'
import { eventually, forbidClientWarnings, visit } from './serving.ts'

forbidClientWarnings()

describe.each(protocols)('$name', (protocol) => {
  const isChat = protocol.name === 'useChat'

  test('a model call that is tried again leaves nothing of its first try', async () => {
    const [model, childModel] = [mockRunner(), mockRunner()]
    const child = createAgent({ runner: breakingOff(childModel), plugins: [falseStart] })
    const helper = asTool(child, { name: 'helper', description: 'Helps.' })
    const app = shop([helper], { runner: breakingOff(model), plugins: [falseStart] })
    const { tab } = await visit(protocol, showAll, app)
    model.enqueueResponse({ content: 'Hello.' }).enqueueToolCall('helper', { input: 'Go' })
    model.enqueueResponse({ content: 'It is approved.' })
    childModel.enqueueResponse({ content: 'Helped.' })
    await tab.say('Hi')
    await tab.say('Refund?')
    expect(tab.lines()).toEqual(['user: Hi', 'assistant: Hello.', 'user: Refund?', 'assistant: It is approved.'])
    expect([tab.outputs(), JSON.stringify(tab.messages())]).toEqual([['Helped.'], expect.not.stringContaining('VOID')])
  })

  test.each([false, true])(
    'sources come with their answer, if they are web pages (before a call: %s)',
    async (hasCall) => {
      const page = { url: 'https://example.com/returns', title: 'Returns' }
      const cited = {
        type: 'message',
        role: 'assistant',
        content: '30 days.',
        sources: [page, { url: 'javascript:0' }],
      }
      const call = { type: 'tool_call', id: 'c', name: 'look_up', arguments: '{}' }
      const responses = hasCall ? [[cited, call], [{ ...cited, sources: undefined }]] : [[cited]]
      const { tab, newTab } = await visit(
        protocol,
        {},
        shop([], { runner: async () => ({ items: responses.shift() }) }),
      )
      await tab.say('Returns?')
      for (const each of [tab, await newTab()]) {
        const { parts, metadata } = each.messages()[1] as any
        expect(isChat ? parts.filter(({ type }: any) => type === 'source-url') : metadata.sources).toMatchObject([page])
      }
    },
  )

  test('a request that all but never expires can be approved', async () => {
    const patient = { name: 'patient', description: 'Waits.', approval: true, approvalTtlMs: Number.MAX_SAFE_INTEGER }
    const { tab, newTab, model, url } = await visit(protocol, {}, shop([{ ...patient, execute: () => 'done' }]))
    model.enqueueToolCall('patient').enqueueResponse({ content: 'Done.' })
    await tab.say('Go')
    expect(await (await fetch(`${url}?threadId=t`)).text()).not.toMatch(/"expiresAt":"/)
    await tab.approve((await newTab()).asked()[0])
    expect(tab.outputs()).toEqual(['done'])
  })

  describe('expose', () => {
    test("keeps a sub-agent's work from the client, live and in history", async () => {
      const { tab, newTab, model, billingModel } = await visit(protocol, {
        expose: ({ path }: any) => path.length === 0,
      })
      model.enqueueToolCall('billing', { input: 'Go' }).enqueueResponse({ content: 'Done.' })
      billingModel.enqueueToolCall('look_up').enqueueResponse({ content: 'On its way.' })
      await tab.say('Go')
      for (const each of [tab, await newTab()]) {
        expect([each.outputs(), JSON.stringify(each.messages())]).toEqual([
          ['On its way.'],
          expect.not.stringMatching(/shipped|look_up/),
        ])
      }
    })

    test('that hides only a result leaves its call closed and empty', async () => {
      const { tab, newTab, model } = await visit(protocol, { expose: ({ type }: any) => type !== 'tool.result' })
      model.enqueueToolCall('look_up').enqueueResponse({ content: 'Done.' })
      await tab.say('Go')
      expect([tab.outputs(), (await newTab()).outputs()]).toEqual([[null], [null]])
    })

    test('that hides a call hides its streamed arguments, its progress and its result too', async () => {
      const { tab, newTab, model } = await visit(protocol, { expose: ({ type }: any) => type !== 'tool.call' })
      model.enqueueToolCall('look_up', { note: 'PRIVATE' }).enqueueResponse({ content: 'Done.' })
      await tab.say('Go')
      for (const each of [tab, await newTab()])
        expect(JSON.stringify(each.messages())).not.toMatch(/PRIVATE|look_up|shipped/)
    })

    test.each([false, true])(
      "shows a hidden call's request only to a client that may decide it (%s)",
      async (mayDecide) => {
        const options = { expose: ({ path }: any) => path.length === 0, canDecide: () => mayDecide }
        const { tab, newTab, paid } = await visit(protocol, options, longTurn())
        await tab.say('Go')
        for (const each of [tab, await newTab()]) expect(each.asked()).toHaveLength(Number(mayDecide))
        if (mayDecide) await tab.approve(tab.asked()[0])
        expect(paid).toEqual(mayDecide ? [40] : [])
        expect(JSON.stringify(tab.messages())).not.toMatch(/paid\\?":40|approval-responded/)
      },
    )
  })

  test('each text says which agent wrote it, and the first words after a handoff stream', async () => {
    const { slow, release } = slowTool()
    async function runner({ emit }: any) {
      emit({ type: 'text.delta', delta: 'Billing ' })
      await slow.execute()
      emit({ type: 'text.delta', delta: 'here.' })
      return { items: [{ type: 'message', role: 'assistant', content: 'Billing here.' }] }
    }
    const transfer = handoff(createAgent({ name: 'accounts', runner }), {
      name: 'transfer',
      description: 'Hands over.',
    })
    const { tab, newTab, model } = await visit(protocol, {}, shop([transfer], { name: 'triage' }))
    model.enqueueResponse({ content: 'Hello.' }).enqueueToolCall('transfer')
    await tab.say('Hi')
    const answering = tab.say('My bill')
    await eventually(() => expect(tab.lines().at(-1)).toBe('assistant: Billing '))
    release()
    await answering
    for (const each of [tab, await newTab()]) {
      const texts = each
        .messages()
        .flatMap((message: any) => (message.role === 'assistant' ? (message.parts ?? message) : []))
      const speakers = texts.flatMap(({ text, content, name, providerMetadata }: any) =>
        text || content ? (name ?? providerMetadata.pawl.agent) : [],
      )
      expect(speakers).toEqual(['triage', 'accounts'])
    }
    if (isChat) expect([tab.ending().agent, (await newTab()).ending().agent]).toEqual(['accounts', 'accounts'])
  })

  test("a blocked message gets the guard's words, and never reaches the model", async () => {
    const transformInput = (items: any[]) => (JSON.stringify(items).includes('4111') ? { blocked: 'No cards.' } : items)
    const { tab, model } = await visit(protocol, {}, shop([], { plugins: [{ name: 'guard', transformInput }] }))
    model.enqueueResponse({ content: 'Hello.' })
    await tab.say('4111')
    expect(tab.ending()).toMatchObject({ status: 'stopped', reason: 'blocked' })
    await tab.say('Hi')
    expect(tab.lines()).toEqual(['user: 4111', 'assistant: No cards.', 'user: Hi', 'assistant: Hello.'])
    expect(JSON.stringify(model.requests[0]?.items)).not.toContain('4111')
  })

  test("a durable tool's inner calls show, and one of them can be approved", async () => {
    const pay = tool({ name: 'pay', parameters: v.object({}), approval: true, execute: () => 'RECEIPT' })
    const giveBack = durableTool({
      name: 'give_back',
      description: 'Takes a return.',
      parameters: v.object({}),
      async execute(_input, ctx) {
        await ctx.step('label', () => 'LABEL')
        await ctx.call('pay', pay, {})
        return 'returned'
      },
    })
    const { tab, newTab, model } = await visit(protocol, showAll, shop([giveBack]))
    model.enqueueToolCall('give_back').enqueueResponse({ content: 'Done.' })
    await tab.say('Return it')
    await tab.approve(tab.asked()[0])
    for (const each of [tab, await newTab()]) {
      expect(JSON.stringify(each.messages())).toMatch(/LABEL.*RECEIPT/)
      expect([each.outputs(), each.lines().at(-1)]).toEqual([expect.arrayContaining(['returned']), 'assistant: Done.'])
    }
  })

  describe("a durable tool's question", () => {
    async function asked(background: boolean) {
      const inspect = durableTool({
        name: 'inspect',
        description: 'Waits for a parcel.',
        parameters: v.object({}),
        background,
        async execute(_input, ctx) {
          const { intact } = await ctx.ask('arrived', { label: 'LABEL' }, v.object({ intact: v.boolean() }))
          await ctx.sleep('rest', 0)
          return ctx.step('note', () => `intact: ${intact}`)
        },
      })
      const site = await visit(protocol, showAll, shop([inspect]))
      site.model.enqueueToolCall('inspect')
      if (background) site.model.enqueueResponse({ content: 'I will tell you.' })
      await site.tab.say('Return it')
      return { ...site, request: (await site.view()).pending[0]! }
    }

    test.each([false, true])('is answered after a reload (background: %s)', async (background) => {
      const { model, newTab, request } = await asked(background)
      model.enqueueResponse({ content: 'Done.' })
      const tab = await newTab()
      expect(JSON.stringify(tab.messages())).toContain('LABEL')
      await expect(tab.answer(request, { intact: 'yes' })).rejects.toThrow('decision')
      await tab.answer(request, { intact: true })
      for (const each of [tab, await newTab()]) {
        expect(each.outputs()).toContain('intact: true')
        expect(each.lines().at(-1)).toBe('assistant: Done.')
      }
    })

    test('is answered in the background after the user has chatted on', async () => {
      const { model, tab, newTab, request, view } = await asked(true)
      model.enqueueResponse({ content: 'Welcome.' }).enqueueResponse({ content: 'Done.' })
      await tab.say('thanks')
      await tab.answer(request, { intact: true })
      expect((await view()).pending).toEqual([])
      for (const each of [tab, await newTab()]) {
        expect(JSON.stringify(each.messages())).toContain('intact: true')
        expect(each.lines().filter((line) => /Welcome|Done/.test(line))).toHaveLength(2)
      }
    })
  })

  test('a sub-agent that interrupts the turn reaches onError once, and is carried on', async () => {
    const runner = mockRunner().enqueueError(new RunnerError('SECRET host', { kind: 'server', retryable: true }))
    runner.enqueueResponse({ content: 'Helped.' })
    const helper = asTool(createAgent({ runner }), { name: 'helper', description: 'Helps.', onError: 'interrupt' })
    const { tab, model, onError } = await visit(protocol, {}, shop([helper]))
    model.enqueueToolCall('helper', { input: 'Go' }).enqueueResponse({ content: 'Done.' })
    await expect(tab.say('Go')).rejects.toThrow('The server could not finish the request (runner).')
    await tab.carryOn()
    expect([tab.outputs(), tab.lines().at(-1), onError.mock.calls.length]).toEqual([['Helped.'], 'assistant: Done.', 1])
  })

  test("a sub-agent's sources come with its text", async () => {
    const sources = [{ url: 'https://example.com/returns' }]
    const runner = async () => ({
      items: [{ type: 'message', role: 'assistant', content: '30 days.', sources } as const],
    })
    const helper = asTool(createAgent({ runner }), { name: 'helper', description: 'Helps.' })
    const { tab, newTab, model } = await visit(protocol, showAll, shop([helper]))
    model.enqueueToolCall('helper', { input: 'Go' }).enqueueResponse({ content: 'A month.' })
    await tab.say('Returns?')
    for (const each of [tab, await newTab()]) {
      const pieces = each.messages().flatMap((message: any) => message.parts ?? message)
      const own = pieces.find(({ data, subagentRunId }: any) => data?.text || subagentRunId)
      expect((own.data ?? own.metadata).sources).toEqual(sources)
    }
  })

  test('a client keeps the turns that it holds from before the page of history', async () => {
    const { tab, newTab, model } = await visit(protocol, { historyTurns: 1 })
    model
      .enqueueResponse({ content: 'One.' })
      .enqueueToolCall('refund', { dollars: 40 })
      .enqueueResponse({ content: 'Paid.' })
    await tab.say('a')
    await tab.say('b')
    await tab.approve(tab.asked()[0])
    expect(tab.lines()).toEqual(['user: a', 'assistant: One.', 'user: b', 'assistant: Paid.'])
    expect((await newTab()).lines()).toEqual(['user: b', 'assistant: Paid.'])
  })
})
