import { ConfigError, PawlError, resume, run, tool } from 'pawl'
import { guard } from 'pawl/plugins'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop, slowTool } from './shop.ts'

const as = (user: string) => ({ headers: { 'x-user': user } })
const caller = (request: Request) => request.headers.get('x-user') ?? undefined
const context = (request: Request) => `${caller(request)} by request`
const contextFor = (user: string | undefined) => `${user} by id`

describe.each([agui, ui])('$name', ({ create, chat, message, approve }) => {
  const hi = chat([message('Hi')])

  /** A customer's payment that waits for a manager. `paidAs` has the caller and the context of each payment. */
  async function waitingPayment(options: object) {
    const paidAs: unknown[] = []
    const execute = (_input: unknown, ctx: any) => paidAs.push([ctx.caller, ctx.context])
    const app = shop([tool({ name: 'pay', parameters: v.object({}), approval: true, execute })])
    const server = createServer(
      create,
      { caller, canDecide: (request: Request) => caller(request) === 'm7', ...options },
      app,
    )
    server.model.enqueueToolCall('pay').enqueueResponse({ content: 'Paid.' })
    await server.post(hi, as('u1'))
    return { ...server, paidAs, approval: approve((await server.view()).pending[0]!.id) }
  }

  test('context needs caller, which must then name somebody', async () => {
    const { agent, thread } = shop()
    expect(() => create(agent, { thread, context } as never)).toThrow(ConfigError)
    for (const nobody of [undefined, '', null, 7]) {
      const { post, onError, stored } = createServer(create, { context, caller: () => nobody })
      expect([(await post(hi)).status, await stored().read()]).toEqual([500, []])
      expect(onError.mock.calls[0]?.[0].message).toContain('"caller" must return')
    }
  })

  test.each([{ contextFor }, { contextFor, context }])(
    "a manager's approval is paid as the customer (%o)",
    async (options) => {
      const { post, approval, paidAs, view } = await waitingPayment(options)
      expect((await post(approval, as('m7'))).text).toContain('Paid.')
      expect(paidAs).toEqual([['u1', 'u1 by id']])
      expect(await view()).toMatchObject({ turns: [{ caller: 'u1' }], decisions: [{ by: 'm7' }] })
    },
  )

  test("beside contextFor, context serves the request's own caller", async () => {
    const { post, approval, paidAs } = await waitingPayment({ context, contextFor, canDecide: () => true })
    await post(approval, as('u1'))
    expect(paidAs).toEqual([['u1', 'u1 by request']])
  })

  test.each([
    ['has a value', context, 'u1 by request'],
    ['is undefined', () => undefined, null],
  ])(
    "with only a context that %s, the approval is stored, and paid in the customer's request",
    async (_name, context, own) => {
      const { post, get, approval, paidAs, view, onError } = await waitingPayment({ context })
      for (const body of [approval, approval, chat([])]) {
        expect(await post(body, as('m7'))).toEqual({ status: 200, text: expect.stringContaining('"status":"paused"') })
      }
      expect([paidAs, onError.mock.calls, (await view()).pending]).toEqual([[], [], []])
      expect(JSON.parse((await get()).text).isDue).toBe(true)
      expect((await post(chat([]), as('u1'))).text).toContain('Paid.')
      expect([paidAs, (await view()).decisions]).toMatchObject([[['u1', own]], [{ by: 'm7' }]])
    },
  )

  test("a message never steers another caller's turn", async () => {
    const { slow, started, release } = slowTool()
    const { post, model, view } = createServer(create, { caller, context, whileBusy: 'steer' }, shop([slow]))
    model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    const first = post(hi, as('m7'))
    await started
    const second = post(chat([message('Pay me', 'next')]), as('u1'))
    await vi.waitFor(async () => expect((await view()).inbox).toHaveLength(1))
    release()
    await Promise.all([first, second])
    expect((await view()).turns.map((turn) => turn.caller)).toEqual(['m7', 'u1'])
  })

  test("a manager cannot have a customer's words run again with the manager's rights", async () => {
    const { post, view, model } = await waitingPayment({ contextFor, edits: true })
    await post({ threadId: 't', cancel: true }, as('u1'))
    const again = { ...hi, trigger: 'regenerate-message', forwardedProps: { regenerate: true } }
    for (const body of [again, chat([message('Other words')])]) expect((await post(body, as('m7'))).status).toBe(403)
    expect([model.requests.length, (await post(again, as('u1'))).status]).toEqual([1, 200])
    expect((await view()).turns.map((turn) => turn.caller)).toEqual(['u1', 'u1'])
  })

  test("a manager's page adds neither tools nor words to a customer's turn", async () => {
    const { post, approval, model } = await waitingPayment({ contextFor, clientTools: true })
    const page = { tools: [{ name: 'MANAGERS_tool' }], context: [{ description: 'Queue', value: 'MANAGERS list' }] }
    expect((await post({ ...approval, ...page }, as('m7'))).text).toContain('Paid.')
    expect(JSON.stringify(model.requests.map(({ items, tools }) => [items, tools]))).not.toContain('MANAGERS')
  })

  test('a thread that its store forbids is 403 on every route', async () => {
    const forbidden = () => Promise.reject(Object.assign(new PawlError('SECRET'), { code: 'forbidden' }))
    const { post, get, request, onError } = createServer(create, {
      thread: () => ({ id: 't', read: forbidden, append: forbidden }),
    })
    const following = await request({}, '?threadId=t&follow')
    for (const response of [await post(hi), await get(), await post({ threadId: 't', cancel: true })]) {
      expect(response).toEqual({ status: 403, text: expect.not.stringContaining('SECRET') })
    }
    expect([following.status, onError.mock.calls]).toEqual([403, []])
  })

  test.each(['wait', 'steer'])('a guard keeps a card number out of the log on every road (%s)', async (whileBusy) => {
    const { slow, started, release } = slowTool()
    const plugins = [guard({ input: (text) => text.replace(/4111\d*/g, '[card]') })]
    const app = shop([slow], { plugins })
    const { agent, post, model, view, stored } = createServer(create, { whileBusy, edits: true }, app)
    model.enqueueToolCall('slow')
    for (let count = 0; count < 6; count++) model.enqueueResponse({ content: 'Fine.' })
    const first = post(chat([message('first 41111', 'a')]))
    await started
    const waiting = post(chat([message('waiting 41112', 'b')]))
    await vi.waitFor(async () => expect((await view()).inbox).toHaveLength(1))
    release()
    await Promise.all([first, waiting])
    await post(chat([message('earlier 41113', 'c'), message('later 41114', 'd')]))
    await post(chat([message('plain', 'e')]))
    await post(chat([message('edited 41115', 'e')]))
    await run(agent, resume(), { thread: stored() })
    expect(JSON.stringify(await stored().read())).not.toMatch(/ 4111/)
    expect(JSON.stringify((await view()).items).match(/\w+(?= \[card\])/g)).toEqual([
      'first',
      'waiting',
      'earlier',
      'later',
      'edited',
    ])
  })
})
