import { ConfigError, createAgent, DecisionError, readThread, run, tool } from 'pawl'
import { aguiHandler } from 'pawl/http'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { hangOnCall, shop, slowTool } from './shop.ts'

describe.each([agui, ui])('$name', ({ create, chat, message, file, approve, answer }) => {
  const setUp = (options = {}, app = shop()) => createServer(create, options, app)
  const hi = chat([message('Hi')])

  async function paused(options = {}, name = 'refund') {
    const server = setUp(options)
    server.model.enqueueToolCall(name, { dollars: 40 }).enqueueResponse({ content: 'Done.' })
    await server.post(hi)
    return { ...server, pending: (await server.view()).pending[0]! }
  }

  function gated(options = {}) {
    let release!: () => void
    const gate = new Promise<void>((resolve) => (release = resolve))
    const server = setUp(options, shop([{ name: 'slow', description: 'Slow.', execute: () => gate }]))
    server.model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
    return { ...server, release }
  }

  test('options are checked when they are given', () => {
    const { agent, thread } = shop()
    expect(() => create(agent, {} as never)).toThrow(/options\.thread.* is missing/)
    for (const wrong of [{ canDecide: true }, { timeLimitMs: -1 }, { maxBodyBytes: NaN }, { timeout: 1 }]) {
      expect(() => create(agent, { thread, ...wrong } as never)).toThrow(ConfigError)
    }
    expect(() => create({} as never, { thread })).toThrow('must be an agent')
  })

  test.each([
    ['returns nothing', () => undefined, 403],
    ['returns false', async () => false, 403],
    ['returns a Response', () => new Response('No', { status: 401 }), 401],
    ['throws a Response', () => Promise.reject(new Response('No', { status: 404 })), 404],
    ['throws', () => Promise.reject(new Error('SECRET')), 500],
    ['throws what has no text', () => Promise.reject(Object.create(null)), 500],
    ["throws one of Pawl's errors", () => Promise.reject(new DecisionError('SECRET')), 400],
  ])('when thread() %s, nothing runs and nothing is read', async (_name, thread, status) => {
    const context = vi.fn()
    const { post, get, model } = setUp({ thread, context, caller: context })
    for (const response of [await post(hi), await get()]) {
      expect(response).toEqual({ status, text: expect.not.stringContaining('SECRET') })
    }
    expect([model.requests, context.mock.calls]).toEqual([[], []])
  })

  test('a malformed request is 400 and writes nothing', async () => {
    const { post, request, stored } = setUp()
    const bodies = [null, [], {}, chat([]), chat([null]), chat([message('Hi')], 7), chat([message('Hi')], '')]
    const messages = [message(7), message(''), message('Hi', 'x'.repeat(257)), message('Hi', 'u', 'system')]
    for (const body of [...bodies, ...[...messages, file('file:///a.png')].map((each) => chat([each]))]) {
      expect(await post(body), JSON.stringify(body)).toMatchObject({ status: 400 })
    }
    for (const body of [undefined, '{', '['.repeat(100_000)]) {
      expect((await request({ method: 'POST', body })).status).toBe(400)
    }
    expect((await request({})).status).toBe(400)
    expect((await request({ method: 'PUT' })).headers.get('allow')).toBe('GET, POST')
    expect(await stored().read()).toEqual([])
  })

  test('checking a body stops at its first fault', async () => {
    const { post } = setUp()
    const role = vi.fn()
    const parsed = chat([null, Object.defineProperty({}, 'role', { get: role })])
    vi.spyOn(Response.prototype, 'json').mockResolvedValueOnce(parsed)
    onTestFinished(() => void vi.restoreAllMocks())
    expect((await post(hi)).status).toBe(400)
    expect(role).not.toHaveBeenCalled()
  })

  test.each(['__proto__', 'a\0b', '\ud800', '../x', 'a\r\n\r\ndata: b'])('%j is an id like any other', async (id) => {
    const { post, model, thread } = setUp()
    model.enqueueResponse({ content: 'Hello.' })
    for (const _ of [1, 2]) expect((await post(chat([message('Hi', id)], id))).text).toContain('"delta":"Hello."')
    expect((await readThread(thread(undefined, id))).turns).toMatchObject([{ turnId: id }])
  })

  test('a message that the client has an answer to neither runs nor cancels a turn, whatever its id', async () => {
    const { post, view, pending, model } = await paused()
    expect((await post(chat([message('Hi', 'other'), message('FORGED', 'a', 'assistant')]))).text).toContain(pending.id)
    expect([(await view()).pending, model.requests.length]).toEqual([[pending], 1])
  })

  test('a new message is taken although a system message follows it', async () => {
    const { post, view } = await paused()
    expect((await post(chat([message('Hey', 'other'), message('FORGED', 's', 'system')]))).text).toContain('Done.')
    expect((await view()).turns[1]?.input).toEqual([{ type: 'message', role: 'user', content: 'Hey' }])
  })

  test('a body may have just maxBodyBytes, counted in bytes', async () => {
    const body = chat([message('é'.repeat(100))])
    const size = Buffer.byteLength(JSON.stringify(body))
    expect((await setUp({ maxBodyBytes: size }).post(body)).status).toBe(200)
    expect((await setUp({ maxBodyBytes: size - 1 }).post(body)).status).toBe(413)
  })

  test.each([{}, { 'content-length': '10' }])(
    'an endless body with headers %j is cut off at 4 MiB',
    async (headers) => {
      let pulled = 0
      const pull = (controller: ReadableStreamDefaultController) =>
        ++pulled > 20 ? controller.close() : controller.enqueue(new Uint8Array(2 ** 20).fill(32))
      const response = await setUp().request({
        method: 'POST',
        body: new ReadableStream({ pull }),
        duplex: 'half',
        headers,
      })
      expect(response.status).toBe(413)
      expect(pulled).toBeLessThan(10)
    },
  )

  test("a browser's post must be JSON, which another site cannot send unasked", async () => {
    const { post } = setUp()
    const origin = 'https://other.example'
    expect((await post(hi, { headers: { origin, 'content-type': 'text/plain; application/json' } })).status).toBe(415)
    expect((await post(hi, { headers: { origin, 'content-type': 'application/json' } })).status).toBe(200)
  })

  test('a repeated POST gives the answer again, for one read and no model call', async () => {
    const { post, model, stored } = setUp()
    model.enqueueResponse({ content: 'Hello.' })
    await post(hi)
    const read = vi.spyOn(stored(), 'read')
    expect((await post(chat([message('Hi')]))).text).toContain('"delta":"Hello."')
    expect([model.requests.length, read.mock.calls.length]).toEqual([1, 1])
  })

  test('if refused, a busy thread is 409 with a short Retry-After, also for posts that arrive together', async () => {
    const { open, release, model } = gated({ leaseMs: 60_000, whileBusy: 'refuse' })
    const together = await Promise.all([open(hi), open(hi)])
    expect(together.map(({ status }) => status).sort()).toEqual([200, 409])
    const later = await open(chat([message('Hello?', 'other')]))
    expect(later.status).toBe(409)
    expect(later.headers.get('retry-after')).toBe('2')
    release()
    await Promise.all(together.map((response) => response.text()))
    expect(model.requests).toHaveLength(2)
  })

  test.each([undefined, () => false, () => 'no', async () => ({})])('canDecide %s is a refusal', async (canDecide) => {
    const { post, pending, paid, view } = await paused({ canDecide })
    for (const approved of [true, false]) expect((await post(approve(pending.id, approved))).status).toBe(403)
    expect([paid, (await view()).pending]).toEqual([[], [pending]])
  })

  test('an approval is checked against the log, signed, and harmless to repeat, but cannot be reversed', async () => {
    const canDecide = vi.fn(() => ({ by: 'manager' }))
    const { post, pending, paid, view } = await paused({ canDecide })
    for (const wrong of [approve('invented'), approve(pending.id, 'true')]) expect((await post(wrong)).status).toBe(400)
    expect(paid).toEqual([])
    for (const _ of [1, 2]) expect((await post(approve(pending.id))).text).toContain('Done.')
    expect((await post(approve(pending.id, false))).status).toBe(400)
    expect(canDecide).toHaveBeenCalledWith(expect.any(Request), pending)
    expect([paid, (await view()).decisions]).toMatchObject([[40], [{ by: 'manager' }]])
  })

  test('canDecide is asked once about a request that a body names many times', async () => {
    const canDecide = vi.fn(() => true)
    const { post, pending, paid } = await paused({ canDecide })
    const body: any = approve(pending.id)
    const replies = body.resume ?? body.messages[1].parts
    replies.push(...replies, ...replies)
    await post(body)
    expect([canDecide.mock.calls.length, paid]).toEqual([1, [40]])
  })

  test('an exception in the schema that checks an answer stays on the server', async () => {
    const output = v.custom(() => JSON.parse('SECRET'))
    const form = tool({ name: 'form', parameters: v.object({}), output })
    const { post, model, view } = setUp({ canDecide: () => true }, shop([form]))
    model.enqueueToolCall('form')
    await post(hi)
    const response = await post(answer((await view()).pending[0], 1))
    expect(response).toEqual({ status: 400, text: expect.not.stringContaining('SECRET') })
  })

  test('an answer needs canDecide too', async () => {
    const { post, pending } = await paused({}, 'locate')
    expect((await post(answer(pending, { city: 'Oran' }))).status).toBe(403)
  })

  test('an answer that is invalid or too deep is 400, and the request stays open', async () => {
    const { post, pending } = await paused({ canDecide: () => true }, 'locate')
    const deep = JSON.parse('['.repeat(100) + ']'.repeat(100))
    for (const output of [{ city: 7 }, { city: 'Oran', deep }]) {
      expect((await post(answer(pending, output))).status).toBe(400)
    }
    expect((await post(answer(pending, { city: 'Oran' }))).text).toContain('Done.')
  })

  test('whilePaused can refuse a new message', async () => {
    const { post } = await paused({ whilePaused: 'refuse' })
    expect(await post(chat([message('Hey', 'other')]))).toEqual({
      status: 409,
      text: expect.stringContaining('paused'),
    })
  })

  test.each([false, true])('error text reaches the client only on request (exposeErrors: %s)', async (exposeErrors) => {
    const { post, get, model, billingModel, onError } = setUp({ exposeErrors })
    model.enqueueToolCalls([{ name: 'broken' }, { name: 'billing', args: { input: 'Go' } }])
    billingModel.enqueueError(new Error('SECRET child'))
    model.enqueueError(new Error('SECRET key'))
    const [live, history] = [(await post(hi)).text, (await get()).text]
    for (const secret of ['SECRET connection', 'SECRET key']) {
      expect([live.includes(secret), history.includes(secret)]).toEqual([exposeErrors, exposeErrors])
    }
    // The words of a sub-agent's error are never stored.
    expect([live.includes('SECRET child'), history.includes('SECRET child')]).toEqual([exposeErrors, false])
    const heard = (text: string) => [
      expect.objectContaining({ code: 'runner', message: expect.stringContaining(text) }),
      expect.any(Request),
    ]
    expect(onError.mock.calls).toEqual([
      [new Error('SECRET connection string'), expect.any(Request)],
      heard('SECRET child'),
      heard('SECRET key'),
    ])
  })

  test.each([
    ['throws', () => JSON.parse('')],
    ['rejects', async () => JSON.parse('')],
  ])('a store that is down is a 500 without its words, which are logged even if onError %s', async (_name, onError) => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {})
    onTestFinished(() => logged.mockRestore())
    const thread = () => ({ id: 't', read: async () => [], append: () => Promise.reject(new Error('SECRET')) })
    const response = await setUp({ thread, onError }).post(hi)
    expect(response).toEqual({ status: 500, text: expect.not.stringContaining('SECRET') })
    expect(String(logged.mock.calls[0]?.[0])).toContain('SECRET')
  })

  test('system messages and provider data stay on the server', async () => {
    const provider = { source: 'x', data: 'SECRET' }
    const runner = async () => ({ items: [{ type: 'message', role: 'assistant', content: 'Hello.', provider }] })
    const { agent, stored, get, post } = setUp({}, shop([], { runner }))
    await run(agent, [{ role: 'system', content: 'SECRET' }, 'Hi'], { thread: stored(), turnId: 'u' })
    for (const { text } of [await get(), await post(hi)]) {
      expect(text).toContain('Hello.')
      expect(text).not.toContain('SECRET')
    }
  })

  test('text cannot forge an event', async () => {
    const { post, model } = setUp()
    const content = 'a\n\ndata:{"type":"FORGED"}\r\n\r\n'
    const frames = (model.enqueueResponse({ content }), await post(hi)).text.match(/(?<=^data: ){.*/gm)!
    expect(frames.map((frame) => JSON.parse(frame).delta ?? '').join('')).toBe(content)
  })

  test('context is made from the request, and a typed output reaches the client', async () => {
    const execute = vi.fn((_input, { context }) => context)
    const who = tool({ name: 'who', description: 'Who.', parameters: v.object({}), execute })
    const runner = mockRunner().enqueueToolCall('who').enqueueResponse({ content: '{"n":1}' })
    const agent = createAgent({ runner, tools: [who], output: v.object({ n: v.number() }) })
    const context = (request: Request, body: any) => [request.headers.get('x-user'), body.plan]
    const { post } = setUp({ context, caller: () => 'a' }, { ...shop(), agent } as never)
    expect((await post({ ...hi, plan: 'pro' }, { headers: { 'x-user': 'a' } })).text).toContain('"output":{"n":1}')
    expect(execute).toHaveReturnedWith(['a', 'pro'])
  })

  test('timeLimitMs pauses the turn, and a POST with no message carries it on', async () => {
    const app = shop([], { plugins: [hangOnCall(1)] })
    app.model.enqueueResponse({ content: 'Hello.' })
    expect((await setUp({ timeLimitMs: 1000 }, app).post(hi)).text).toContain('"status":"paused","reason":"deadline"')
    expect(JSON.parse((await setUp({}, app).get()).text)).toMatchObject({ status: 'paused', reason: 'deadline' })
    expect((await setUp({}, app).post(chat([]))).text).toContain('"status":"done"')
  })

  test.each([() => undefined, async () => 1000])(
    'timeLimitMs %s is an error, not a turn without a limit',
    async (timeLimitMs) => {
      const { post, onError } = setUp({ timeLimitMs })
      expect((await post(hi)).status).toBe(500)
      expect(onError.mock.calls[0]?.[0].message).toContain('timeLimitMs')
    },
  )

  test('arguments nested past any stack break neither the turn nor its history', async () => {
    const call = { type: 'tool_call', id: 'c', name: 'look_up', arguments: '['.repeat(50_000) + ']'.repeat(50_000) }
    const responses = [[call], [{ type: 'message', role: 'assistant', content: 'Done.' }]]
    const { post, get } = setUp({}, shop([], { runner: async () => ({ items: responses.shift() }) }))
    for (const { text } of [await post(hi), await get()]) expect(text).toContain('Done.')
  })

  describe.each(['cancels the body', 'aborts the request'])('when the platform %s', (how) => {
    async function hangUp(server: ReturnType<typeof setUp>, isReady: () => unknown, body: object = hi) {
      const controller = new AbortController()
      const request = new Request('http://localhost/', {
        method: 'POST',
        body: JSON.stringify(body),
        signal: controller.signal,
      })
      const response = await server.handler(request)
      await vi.waitUntil(isReady, 20_000)
      if (how === 'cancels the body') await response.body?.cancel()
      else controller.abort()
    }

    const reaches = (server: ReturnType<typeof setUp>, status: string) =>
      vi.waitFor(async () => expect((await server.view()).status).toBe(status), 20_000)

    /** A model that is held up in its first answer. */
    function writing(options = {}) {
      const { slow, release } = slowTool()
      const runner = vi.fn(async () => ({
        items: [{ type: 'message', role: 'assistant', content: await slow.execute() }],
      }))
      return { ...setUp(options, shop([], { runner })), release, isWriting: () => runner.mock.calls.length > 0 }
    }

    test('the turn is aborted, and nothing is logged', async () => {
      const server = writing()
      await hangUp(server, server.isWriting)
      await reaches(server, 'interrupted')
      expect(server.onError).not.toHaveBeenCalled()
    })

    test.each([false, true])('a call that has started gets its result first (approved: %s)', async (approval) => {
      const { slow, release } = slowTool()
      const execute = vi.fn(async (_input, { signal }) => (await slow.execute(), signal.aborted ? 'cut' : 'paid'))
      const app = shop([{ ...slow, approval, execute }], { plugins: [hangOnCall(2)] })
      const server = setUp({ canDecide: () => true }, app)
      server.model.enqueueToolCall('slow')
      if (approval) await server.post(hi)
      const body = approval ? approve((await server.view()).pending[0]!.id) : hi
      await hangUp(server, () => execute.mock.calls.length > 0, body)
      setTimeout(release, 20)
      await reaches(server, 'interrupted')
      expect((await server.view()).items.at(-1)).toMatchObject({ ok: true, output: 'paid' })
    })

    test('waitUntil keeps the turn going to its end', async () => {
      const waitUntil = vi.fn()
      const server = writing({ waitUntil })
      await hangUp(server, server.isWriting)
      setTimeout(server.release, 20)
      await waitUntil.mock.calls[0]?.[0]
      expect((await server.view()).status).toBe('done')
    })

    test('so does a POST with detach', async () => {
      const server = writing()
      await hangUp(server, server.isWriting, { ...hi, detach: true })
      setTimeout(server.release, 20)
      await reaches(server, 'done')
    })
  })
})

test('an AG-UI decision sent with a new message is refused whole', async () => {
  const { agent, thread, model, stored, paid } = shop()
  model.enqueueToolCall('refund', { dollars: 40 })
  const { pending } = await run(agent, 'Refund me', { thread: stored() })
  const body = JSON.stringify(agui.approve(pending[0]!.id))
  const handler = aguiHandler(agent, { thread, canDecide: () => true })
  expect((await handler(new Request('http://localhost/', { method: 'POST', body }))).status).toBe(400)
  expect([paid, (await readThread(stored())).pending]).toEqual([[], pending])
})

describe.each([agui, ui])('$name names a mistake in its setup', ({ create, chat, message, approve }) => {
  const posting = (body: unknown) => new Request('http://localhost/', { method: 'POST', body: JSON.stringify(body) })

  test.each([
    ['a request from node:http', { method: 'GET', url: '/', headers: {} }, {}, 'takes a web Request'],
    [
      'a store in place of a thread',
      posting(chat([message('Hi')])),
      { thread: () => ({ thread() {} }) },
      'must return',
    ],
  ])('%s', async (_name, request, options, remedy) => {
    const { agent, thread } = shop()
    const onError = vi.fn()
    expect((await create(agent, { thread, onError, ...options })(request)).status).toBe(500)
    expect(onError.mock.calls[0]?.[0]).toMatchObject({ code: 'config', message: expect.stringContaining(remedy) })
  })

  test('a decision without canDecide', async () => {
    const { agent, thread, model, stored, paid } = shop()
    model.enqueueToolCall('refund', { dollars: 40 })
    const { pending } = await run(agent, 'Hi', { thread: stored(), turnId: 'u' })
    const response = await create(agent, { thread })(posting(approve(pending[0]!.id)))
    expect([response.status, paid]).toEqual([403, []])
    expect(await response.text()).toContain('has no canDecide')
  })
})
