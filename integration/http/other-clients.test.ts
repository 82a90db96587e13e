import { HttpAgent } from '@ag-ui/client'
import { CopilotKitCore } from '@copilotkit/core'
import { toolDefinition } from '@tanstack/ai'
import { ChatClient, fetchServerSentEvents } from '@tanstack/ai-client'
import { asTool, createAgent, readThread, tool } from 'pawl'
import { aguiHandler } from 'pawl/http'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { shop, slowTool } from '../../packages/http/test/shop.ts'
import { serve } from './loopback.ts'
import { eventually } from './serving.ts'

const declared = { name: 'open_cart', description: 'Opens the cart.' }
const openCart = tool({ ...declared, parameters: z.object({}), client: true })

async function site(options = {}, app = shop()) {
  const url = await serve(aguiHandler(app.agent, { thread: app.thread, ...options }))
  const done = () => eventually(async () => expect((await readThread(app.stored())).status).toBe('done'))
  return { ...app, url, done }
}

function copilotKit(url: string, handler: () => unknown, toolOptions = {}) {
  const agent: any = new HttpAgent({ agentId: 'default', url, threadId: 't' })
  const tools = [{ ...declared, parameters: z.object({}), handler: async () => handler(), ...toolOptions }]
  const page = new CopilotKitCore({ agents__unsafe_dev_only: { default: agent }, tools })
  function say(content: string) {
    agent.addMessage({ id: content, role: 'user', content })
    return page.runAgent({ agent })
  }
  const join = () => page.runAgent({ agent, forwardedProps: { join: true } })
  return { page, say, join, shown: () => JSON.stringify(agent.messages) }
}

function tanStack(url: string, handler: () => unknown, options = {}) {
  const tools = [toolDefinition({ ...declared, inputSchema: z.object({}) }).client(async () => handler())]
  const page = new ChatClient({ threadId: 't', connection: fetchServerSentEvents(url), tools, ...options })
  return { page, say: (text: string) => page.sendMessage(text), shown: () => JSON.stringify(page.getMessages()) }
}

describe.each([
  ['CopilotKit', copilotKit],
  ['TanStack AI', tanStack],
])('%s', (_name, open) => {
  test.each([
    ['that the agent has', {}, [openCart]],
    ['that only the page declares', { clientTools: true }, []],
  ])('runs a tool %s, once, and the turn goes on', async (_which, options, tools) => {
    const { url, model, done } = await site(options, shop(tools))
    model
      .enqueueToolCall('open_cart')
      .enqueueResponse({ content: 'It is open.' })
      .enqueueResponse({ content: 'Welcome.' })
    const handler = vi.fn(() => ({ items: 2 }))
    const { say, shown } = open(url, handler)
    await say('Open it')
    await done()
    await eventually(() => expect(shown()).toContain('It is open.'))
    expect(model.requests[1]?.items.at(-1)).toMatchObject({ ok: true, output: { items: 2 } })
    await say('Thanks')
    await eventually(() => expect(shown()).toContain('Welcome.'))
    expect([handler.mock.calls.length, model.requests.length]).toEqual([1, 3])
  })

  test('runs the tool of a sub-agent that it is not shown', async () => {
    const runner = mockRunner()
      .enqueueToolCalls([{ id: 'inner', name: 'open_cart' }])
      .enqueueResponse({ content: 'Opened.' })
    const helper = asTool(createAgent({ runner, tools: [openCart] }), { name: 'helper', description: 'Helps.' })
    const { url, model, done } = await site({}, shop([helper]))
    model.enqueueToolCall('helper', { input: 'Go' }).enqueueResponse({ content: 'Done.' })
    await open(url, () => ({ items: 2 })).say('Open it')
    await done()
    expect(runner.requests[1]?.items.at(-1)).toMatchObject({ output: { items: 2 } })
  })

  test('has its tools ignored without clientTools', async () => {
    const { url, model, done } = await site()
    model.enqueueResponse({ content: 'Hello.' })
    await open(url, () => 'ok').say('Hi')
    await done()
    expect(JSON.stringify(model.requests[0]?.tools)).not.toContain('open_cart')
  })
})

test.each([
  ['that the agent has', {}, [openCart]],
  ['that only the page declares', { clientTools: true }, []],
])('a tab that joins a turn does not run a tool %s', async (_which, options, tools) => {
  const { slow, started, release } = slowTool()
  const { url, model, done } = await site(options, shop([slow, ...tools]))
  model.enqueueToolCall('slow').enqueueToolCall('open_cart').enqueueResponse({ content: 'It is open.' })
  const [own, elsewhere] = [vi.fn(() => 'ok'), vi.fn(() => 'wrong')]
  const saying = copilotKit(url, own, { handler: () => new Promise((end) => setTimeout(end, 1500)).then(own) }).say(
    'Open it',
  )
  await started
  const [kit, stack] = [copilotKit(url, elsewhere), tanStack(url, elsewhere, { forwardedProps: { join: true } })]
  const joining = [kit.join(), stack.say('Open it')]
  await eventually(() => expect([kit.shown(), stack.shown()]).toEqual(Array(2).fill(expect.stringContaining('slow'))))
  release()
  await Promise.all([saying, ...joining])
  await done()
  expect([own.mock.calls.length, elsewhere.mock.calls]).toEqual([1, []])
})

test("CopilotKit's context reaches the model as the user's words, and is not stored", async () => {
  const { url, model, stored } = await site({ clientTools: true })
  model.enqueueResponse({ content: 'Hello.' })
  const { page, say } = copilotKit(url, () => 'ok')
  page.addContext({ description: 'The cart', value: 'two kites' })
  await say('Hi')
  expect(model.requests[0]?.items).toMatchObject([
    { role: 'user', content: expect.stringContaining('two kites') },
    { content: 'Hi' },
  ])
  expect(JSON.stringify(await stored().read())).not.toContain('kites')
})

test("the output of CopilotKit's tool with no follow-up comes with the next message", async () => {
  const { url, model } = await site({}, shop([openCart]))
  model.enqueueToolCall('open_cart')
  for (const content of ['Welcome.', 'It is open.']) model.enqueueResponse({ content })
  const { say, shown } = copilotKit(url, () => 'two kites', { followUp: false })
  await say('Open it')
  await say('Thanks')
  expect([shown(), JSON.stringify(model.requests.at(-1)?.items)]).toEqual([
    expect.stringContaining('Welcome.'),
    expect.stringContaining('two kites'),
  ])
})

test('TanStack AI resolves an approval', async () => {
  const { url, model, paid, done } = await site({ canDecide: () => true })
  model.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Paid.' })
  const { page, say, shown } = tanStack(url, () => 'ok')
  await say('Refund me')
  const [interrupt]: any = page.getInterrupts()
  interrupt.resolveInterrupt({ approved: true })
  await done()
  await eventually(() => expect([paid, shown()]).toEqual([[40], expect.stringContaining('Paid.')]))
})
