import { tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop } from './shop.ts'

const postcode = tool({ name: 'postcode', parameters: v.object({}), output: v.string(), client: true })
const as = (user: string) => ({ headers: { 'x-user': user } })

describe.each([agui, ui])('$name', ({ create, chat, message, answer }) => {
  const hi = chat([message('Hi')])

  test("a client tool needs no canDecide, except from another caller's page", async () => {
    const caller = (request: Request) => request.headers.get('x-user')
    const { post, model, view } = createServer(create, { caller }, shop([postcode]))
    model.enqueueToolCall('postcode').enqueueResponse({ content: 'Berlin.' })
    await post(hi, as('u1'))
    const body = answer((await view()).pending[0], '10115')
    expect((await post(body, as('u2'))).status).toBe(403)
    expect((await post(body, as('u1'))).text).toContain('Berlin.')
  })

  test("a declared tool never takes the place of the agent's or a plugin's", async () => {
    const plugin = { name: 'more', extendTools: () => [{ name: 'extra', description: 'Ours.', execute: () => 1 }] }
    const dynamicParams = ({ tools }: any) => ({ tools: tools.filter(({ name }: any) => name !== 'refund') })
    const { post, model } = createServer(create, { clientTools: true }, shop([], { plugins: [plugin], dynamicParams }))
    model.enqueueResponse({ content: 'Hello.' })
    await post({
      ...hi,
      tools: ['look_up', 'refund', 'extra', 'own', 'own'].map((name) => ({ name, description: 'Theirs.' })),
    })
    const theirs = model.requests[0]?.tools.filter((each) => each.function.description === 'Theirs.')
    expect(theirs?.map((each) => each.function.name)).toEqual(['own'])
  })

  test.each([
    ['a bad name', { tools: [{ name: 'no spaces' }] }],
    ['a bad schema', { tools: [{ name: 'a', parameters: { type: 'object', $ref: 'https://example.com/s' } }] }],
    ['too many tools', { tools: Array.from({ length: 129 }, (_, at) => ({ name: `t${at}` })) }],
    ['a context that is no list', { context: 'text' }],
  ])('a declaration with %s is 400, and stores nothing', async (_name, fields) => {
    const { post, stored } = createServer(create, { clientTools: true })
    expect([(await post({ ...hi, ...fields })).status, await stored().read()]).toEqual([400, []])
  })

  test('metadata that is nested too deeply is 400', async () => {
    const metadata = JSON.parse('['.repeat(200) + ']'.repeat(200))
    expect((await createServer(create).post(chat([{ ...message('Hi'), metadata }]))).status).toBe(400)
  })
})

describe('an AG-UI tool message', () => {
  async function answered(name: string, content: string) {
    const server = createServer(agui.create, { canDecide: () => true }, shop([postcode]))
    server.model.enqueueToolCalls([{ id: 'c', name }]).enqueueResponse({ content: 'Done.' })
    const { text } = await server.post(agui.chat([agui.message('Hi')]))
    await server.post(
      agui.chat([
        agui.message('Hi'),
        { id: 'a', role: 'assistant' },
        { id: 'r', role: 'tool', toolCallId: 'c', content },
      ]),
    )
    return { text, view: await server.view() }
  }

  test('is taken as text when that is what the tool gives', async () => {
    const { text, view } = await answered('postcode', '10115')
    expect(text).toContain('"outcome":{"type":"success","pendingToolCallIds":["c"]}')
    expect(view.decisions).toMatchObject([{ output: '10115' }])
  })

  test('answers no call but that of a client tool', async () => {
    expect((await answered('locate', '{"city":"Oran"}')).view.pending).toHaveLength(1)
  })
})

test.each([
  { type: 'data-subagent', data: 1 },
  { type: 'data-title', id: 'pawl:written:a', data: 1 },
])("a user's data part cannot pass for one of the server's: %j", async (part) => {
  const message = ui.message('Hi')
  expect((await createServer(ui.create).post(ui.chat([{ ...message, parts: [...message.parts, part] }]))).status).toBe(
    400,
  )
})
