import { durableTool, run, RunnerError, send, type Thread } from 'pawl'
import { compaction } from 'pawl/plugins'
import * as v from 'valibot'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop, slowTool } from './shop.ts'

const stop = { threadId: 't', cancel: true }
const saying = (content: string) => ({ items: [{ type: 'message', role: 'assistant', content }] })

describe.each([agui, ui])('$name', ({ create, chat, message, approve, answer }) => {
  const setUp = (options = {}, app = shop()) => createServer(create, options, app)
  const hi = chat([message('Hi')])

  test('a reader that falls behind gets every delta, in a few chunks', async () => {
    async function runner({ emit }: any) {
      for (let count = 0; count < 1000; count++) emit({ type: 'text.delta', delta: `${count} ` })
      return saying('Done.')
    }
    const waitUntil = vi.fn()
    const response = await setUp({ waitUntil }, shop([], { runner })).open(hi)
    await waitUntil.mock.calls[0]?.[0]
    const chunks: string[] = []
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) chunks.push(chunk)
    expect(
      chunks
        .join('')
        .match(/(?<="delta":")\d+/g)
        ?.map(Number),
    ).toEqual([...Array(1000).keys()])
    expect(chunks.length).toBeLessThan(4)
  })

  test('a message that waits long gets its headers and a heartbeat meanwhile', async () => {
    const { slow, started, release } = slowTool()
    const { open, model, view } = setUp({ whileBusy: 'wait', leaseMs: 600_000 }, shop([slow]))
    model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' }).enqueueResponse({ content: 'Two.' })
    await open(hi)
    await started
    vi.useFakeTimers({ toFake: ['setTimeout', 'setInterval', 'clearTimeout', 'clearInterval'] })
    onTestFinished(() => void vi.useRealTimers())
    const waiting = open(chat([message('Next', 'next')]))
    await vi.waitFor(async () => expect((await view()).inbox).toHaveLength(1))
    await vi.advanceTimersByTimeAsync(31_000)
    const text = (await waiting).text()
    release()
    await vi.waitFor(async () => expect((await view()).turns[1]?.status).toBe('done'), 20_000)
    expect(await text).toMatch(/^:\n\n[^]*Two\./)
  })

  describe('history', () => {
    async function withTurns(count: number, options = {}) {
      const server = setUp(options, shop([], { runner: async () => saying('Yes.') }))
      for (let at = 1; at <= count; at++) await server.post(chat([message('Hi', `m${at}`)]))
      async function page(query = '') {
        const { messages, before } = await (await server.request({}, `?threadId=t${query}`)).json()
        return { ids: messages.flatMap(({ id, role }: any) => (role === 'user' ? id : [])), before }
      }
      return { ...server, page }
    }

    test('comes in pages that lead back to its start', async () => {
      const { page } = await withTurns(4, { historyTurns: 2 })
      expect(await page()).toEqual({ ids: ['m3', 'm4'], before: 'm3' })
      expect(await page('&before=m3')).toEqual({ ids: ['m1', 'm2'], before: undefined })
      expect(await page('&before=m4&last=1')).toEqual({ ids: ['m3'], before: 'm3' })
    })

    test('holds 50 turns, unless historyTurns says otherwise', async () => {
      const { page, stored } = await withTurns(51)
      expect(await page()).toMatchObject({ ids: { length: 50 }, before: 'm2' })
      const { text } = await setUp({ historyTurns: Infinity, thread: stored }).get()
      expect(text).toContain('"m1"')
    })

    test('holds fewer turns when they would pass 4 MB, and always one', async () => {
      const { agent, stored, page } = await withTurns(1)
      for (const turnId of ['a', 'b']) await run(agent, 'é'.repeat(1_100_000), { thread: stored(), turnId })
      expect(await page()).toEqual({ ids: ['b'], before: 'b' })
      expect(await page('&before=b')).toEqual({ ids: ['m1', 'a'], before: undefined })
      await run(agent, 'x'.repeat(4_100_000), { thread: stored(), turnId: 'c' })
      expect(await page()).toEqual({ ids: ['c'], before: 'c' })
    })

    test('has full pages although turns were edited away', async () => {
      const { page, post } = await withTurns(5, { edits: true })
      await post(chat([message('Edited', 'm3')]))
      const { ids, before } = await page('&last=2')
      expect([ids, (await page(`&last=2&before=${before}`)).ids]).toEqual([['m2', 'm3'], ['m1']])
    })

    test.each(['last=0', 'last=many', 'last=1.5', 'before=unknown'])('with %s is a bad request', async (query) => {
      const { request, onError } = await withTurns(1)
      expect([(await request({}, `?threadId=t&${query}`)).status, onError.mock.calls]).toEqual([400, []])
    })

    test('is that of the first threadId in the query', async () => {
      const thread = vi.fn(() => undefined)
      await setUp({ thread }).request({}, '?threadId=mine&threadId=other')
      expect(thread).toHaveBeenCalledWith(expect.any(Request), 'mine')
    })

    test('says when a sleeping turn can go on', async () => {
      const nap = durableTool({
        name: 'nap',
        description: 'Sleeps.',
        parameters: v.object({}),
        execute: (_input, ctx) => ctx.sleep('rest', 3_600_000),
      })
      const { post, get, model } = setUp({}, shop([nap]))
      model.enqueueToolCall('nap')
      expect((await post(hi)).text).toContain('"status":"paused","reason":"sleep"')
      expect(JSON.parse((await get()).text).wakeAt).toBeGreaterThan(Date.now())
    })

    test('says why a turn was interrupted, without the words of its error', async () => {
      const { post, get, model } = setUp()
      model.enqueueError(new RunnerError('SECRET', { kind: 'rate_limit', retryable: true }))
      expect((await post(hi)).text).toContain('"retryable":true')
      const { text } = await get()
      expect(JSON.parse(text)).toMatchObject({ status: 'interrupted', error: { code: 'runner', retryable: true } })
      expect(text).not.toContain('SECRET')
    })
  })

  test('one more message reads only from the last checkpoint, and an old one is still answered from the log', async () => {
    const summariser = async () => saying('A summary.')
    const plugins = [compaction({ maxTokens: 600, unload: true, runner: summariser })]
    const runner = vi.fn(async ({ turnId }: any) => saying(`Answer to ${turnId}. ${'word '.repeat(60)}`))
    const app = shop([], { runner, plugins, tools: [] })
    for (let at = 1; at <= 40; at++) await run(app.agent, 'Hi', { thread: app.stored(), turnId: `m${at}` })
    const read = vi.fn<Thread['read']>(async (from, hint) => {
      const entries = await app.stored().read(from)
      return entries.slice(hint?.fromCheckpoint ? entries.findLastIndex(({ type }) => type === 'checkpoint') : 0)
    })
    const { post } = setUp({ thread: () => ({ ...app.stored(), read }) }, app)

    expect((await post(chat([message('Hi', 'new')]))).text).toContain('Answer to new.')
    expect(read.mock.calls).toEqual([[0, { fromCheckpoint: true }]])
    runner.mockClear()
    expect((await post(chat([message('Hi', 'm1')]))).text).toContain('Answer to m1.')
    expect(runner).not.toHaveBeenCalled()
  })

  test("a thread's limit and index reach the run", async () => {
    const app = shop()
    const append = vi.fn(app.stored().append)
    const { post, model } = setUp(
      { thread: () => ({ ...app.stored(), append, indexed: true, maxEntryBytes: 2000 }) },
      app,
    )
    expect((await post(chat([message('x'.repeat(3000))]))).status).toBe(413)
    model.enqueueResponse({ content: 'Hello.' })
    await post(hi)
    expect(append.mock.lastCall?.[2]).toMatchObject({ status: 'done' })
  })

  test('a message in the inbox, or in an earlier turn, does not keep a decision from being taken', async () => {
    const { post, model, view, paid, stored } = setUp({ whilePaused: 'keep', canDecide: () => true })
    model
      .enqueueToolCall('refund', { dollars: 40 })
      .enqueueResponse({ content: 'Welcome.' })
      .enqueueResponse({ content: 'Paid.' })
    await post(hi)
    await post(chat([message('Thanks', 'next')]))
    await send(stored(), 'Queued', { turnId: 'queued' })
    const body: any = approve((await view()).pending[0]!.id)
    expect([(await post(body)).status, paid]).toEqual([200, [40]])
    body.messages[0] = message('Queued', 'queued')
    expect((await post(body)).status).toBe(200)
  })

  test('a client that repeats a waiting approval does not store it again once it is withdrawn', async () => {
    const app = shop()
    const { agent, stored, model, paid } = app
    model.enqueueToolCall('refund', { dollars: 40 })
    const { id } = (await run(agent, 'Hi', { thread: stored(), turnId: 'u' })).pending[0]!
    // The customer's request reads the thread with the manager's approval in its inbox. Then that is withdrawn.
    const before = await stored().read()
    await send(stored(), { type: 'approve', id, by: 'manager' })
    const seen = await stored().read()
    const { v: version, id: inputId } = seen[before.length]!
    await stored().append(seen.length, [
      { v: version, type: 'withdraw', id: inputId, writer: 'm', after: seen.at(-1)!.writer, at: Date.now() },
    ])
    vi.spyOn(stored(), 'read').mockResolvedValueOnce(seen)
    const { post, view, onError } = setUp({}, app)
    expect([(await post(approve(id))).status, onError.mock.calls]).toEqual([200, []])
    expect([paid, await view()]).toMatchObject([[], { decisions: [], pending: [{ id }] }])
  })

  test.each(['wait', 'steer'])(
    'two quick messages behind a slow guard are stored once each (%s)',
    async (whileBusy) => {
      for (const delays of [
        { a: 60, b: 0 },
        { a: 60, b: 60 },
      ] as Record<string, number>[]) {
        let isFirstSight = true
        async function transformInput([{ content }]: any) {
          const ms = content === 'a' && !isFirstSight ? delays.b : delays[content]
          isFirstSight = false
          await new Promise((done) => setTimeout(done, ms))
          return [{ type: 'message', role: 'user', content: `${content}!` }]
        }
        const app = shop([], { runner: async () => saying('Yes.'), plugins: [{ name: 'guard', transformInput }] })
        const { post, view } = setUp({ whileBusy }, app)
        const first = post(chat([message('a', 'a')]))
        await vi.waitUntil(() => !isFirstSight, { interval: 1 })
        const statuses = await Promise.all([first, post(chat([message('a', 'a'), message('b', 'b')]))])
        const said = (await view()).items.flatMap((item: any) => (item.role === 'user' ? item.content : []))
        expect([said, statuses]).toMatchObject([
          ['a!', 'b!'],
          [{ status: 200 }, { status: 200 }],
        ])
      }
    },
  )

  test.each(['wait', 'refuse'])(
    'a message that got 409 reaches the model ahead of the next (%s)',
    async (whileBusy) => {
      const { slow, started, release } = slowTool()
      const app = shop([slow])
      app.model.enqueueToolCall('slow')
      for (const content of ['One.', 'Two.', 'Three.']) app.model.enqueueResponse({ content })
      const busy = run(app.agent, 'first', { thread: app.stored() })
      await started
      expect((await setUp({ whileBusy, timeLimitMs: 300 }, app).post(chat([message('a', 'a')]))).status).toBe(409)
      release()
      await busy
      await setUp({ whileBusy }, app).post(chat([message('a', 'a'), message('b', 'b')]))
      const said = app.model.requests.at(-1)?.items.flatMap((item: any) => (item.role === 'user' ? item.content : []))
      expect(said).toEqual(['first', 'a', 'b'])
    },
  )

  test('a repeated POST follows the running turn, and has ended by timeLimitMs', async () => {
    const { slow, started, release } = slowTool()
    const { agent, stored, model, post } = setUp({ timeLimitMs: 5000 }, shop([slow]))
    model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
    const turn = run(agent, 'Hi', { thread: stored(), turnId: 'u', leaseMs: 600_000 })
    await started
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const ended = vi.fn()
    void post(hi).then(ended)
    for (let ms = 0; ms < 4900; ms += 100) await vi.advanceTimersByTimeAsync(100)
    expect(ended).toHaveBeenCalledWith({
      status: 200,
      text: expect.stringMatching(/"status":"running"[^\n]*\s*(data: .DONE.\s*)?$/),
    })
    vi.useRealTimers()
    release()
    await turn
  })

  test('a full inbox is 429 with a Retry-After, and a waiting message that is too large is 413', async () => {
    const { slow, started, release } = slowTool()
    const app = shop([slow])
    const thread = () => ({ ...app.stored(), maxEntryBytes: 2000 })
    const { open, model } = setUp({ thread, whileBusy: 'wait' }, app)
    model.enqueueToolCall('slow').enqueueResponse({ content: 'One.' })
    const answering = await open(hi)
    await started
    expect((await open(chat([message('x'.repeat(3000), 'large')]))).status).toBe(413)
    for (let count = 0; count < 256; count++) await send(app.stored(), 'Hello?')
    const { status, headers } = await open(chat([message('One more', 'more')]))
    expect([status, headers.get('retry-after')]).toEqual([429, '2'])
    release()
    await answering.text()
  })

  test('an answer that is too large for the store is 413, and its request stays open', async () => {
    const app = shop()
    const thread = () => ({ ...app.stored(), maxEntryBytes: 2000 })
    const { post, model, view } = setUp({ thread, canDecide: () => true }, app)
    model.enqueueToolCall('locate').enqueueResponse({ content: 'Nice.' })
    await post(hi)
    const [request] = (await view()).pending
    expect((await post(answer(request, { city: 'x'.repeat(3000) }))).status).toBe(413)
    expect((await post(answer(request, { city: 'Oslo' }))).text).toContain('Nice.')
  })

  test('an async expose is an error, and shows nothing', async () => {
    const { post, model, onError } = setUp({ expose: async () => false })
    model.enqueueResponse({ content: 'SECRET' })
    expect((await post(hi)).text).not.toContain('SECRET')
    expect(onError.mock.calls[0]?.[0].message).toContain('not a promise')
  })

  test("a sub-agent's failure reaches onError once, and the turn goes on", async () => {
    const { post, get, model, billingModel, onError } = setUp()
    model.enqueueToolCall('billing', { input: 'Go' }).enqueueResponse({ content: 'Sorry.' })
    billingModel.enqueueError(new Error('SECRET host'))
    for (const { text } of [await post(hi), await post(hi), await get()]) {
      expect(text).toContain('Sorry.')
      expect(text).not.toContain('SECRET')
    }
    expect(onError.mock.calls).toEqual([
      [expect.objectContaining({ message: expect.stringContaining('SECRET') }), expect.any(Request)],
    ])
  })

  test.each([
    ['keep', false, 200, 0],
    ['refuse', false, 403, 1],
    ['refuse', true, 200, 0],
  ])(
    'under whilePaused %s, a Stop by one whose canDecide is %s gets %i',
    async (whilePaused, mayDecide, status, left) => {
      const { post, model, view } = setUp({ whilePaused, canDecide: () => mayDecide })
      model.enqueueToolCall('refund', { dollars: 40 })
      await post(hi)
      expect([(await post(stop)).status, (await view()).pending.length]).toEqual([status, left])
    },
  )

  test('a Stop needs the thread, and does nothing to an empty one', async () => {
    expect((await setUp({ thread: () => undefined }).post(stop)).status).toBe(403)
    const { post, stored } = setUp()
    expect([await post(stop), await stored().read()]).toEqual([{ status: 200, text: '{"cancelled":false}' }, []])
  })
})

test('an AG-UI message that is posted again with its cancellations does not deny what was kept', async () => {
  const { post, model, view } = createServer(agui.create, { whilePaused: 'keep', canDecide: () => true })
  model.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Welcome.' })
  await post(agui.chat([agui.message('Hi')]))
  const resume = [{ interruptId: (await view()).pending[0]?.id, status: 'cancelled' }]
  for (const _ of [1, 2]) await post({ ...agui.chat([agui.message('Thanks', 'next')]), resume })
  expect(await view()).toMatchObject({ pending: [{ background: true }], decisions: [] })
})

describe.each(['a%20b/stream', '?threadId=a%20b&join'])('joining at %s', (address) => {
  test('goes through thread(), and is 204 when nothing runs', async () => {
    const thread = vi.fn(() => undefined)
    expect((await createServer(ui.create, { thread }).request({}, address)).status).toBe(403)
    expect(thread).toHaveBeenCalledWith(expect.any(Request), 'a b')
    expect((await createServer(ui.create).request({}, address)).status).toBe(204)
  })

  test.each([2 ** 31 + 60_000, Number.MAX_SAFE_INTEGER, Infinity])(
    'follows the turn to its end with a timeLimitMs of %d',
    async (timeLimitMs) => {
      const { slow, started, release } = slowTool()
      const { agent, model, thread, request } = createServer(ui.create, { timeLimitMs }, shop([slow]))
      model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
      const turn = run(agent, 'Hi', { thread: thread(undefined, 'a b') })
      await started
      const response = await request({}, address)
      setTimeout(release, 20)
      expect(await response.text()).toContain('Done.')
      await turn
    },
  )

  test('ends at timeLimitMs, and leaves the turn running', async () => {
    const { slow, started, release } = slowTool()
    const { agent, model, thread, request } = createServer(ui.create, { timeLimitMs: 200 }, shop([slow]))
    model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
    const turn = run(agent, 'Hi', { thread: thread(undefined, 'a b') })
    await started
    expect(await (await request({}, address)).text()).toMatch(/"toolName":"slow"[^]*"finish".*"status":"running"/)
    release()
    expect((await turn).status).toBe('done')
  })
})
