import { approve, createAgent, hasToolCall, memoryThread, readThread, resume, run, RunnerError } from 'pawl'
import * as v from 'valibot'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { within } from '../faulty-stores.ts'
import { afterCrash, call, expectWellFormed, never, rejection, reopen, say, scripted, spyTool } from '../support.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const fail = (error) => Promise.reject(error)
const userTexts = (items) => items.filter(({ role }) => role === 'user').map(({ content }) => content)
const refusal = (kind) => new RunnerError('The provider refused the request.', { kind, status: 400 })

/** A model that refuses any request with "POISON" in it. It calls `fetch` when it is asked to. */
function picky(error = refusal('invalid_request')) {
  const runner = async ({ items }) => {
    expectWellFormed(items)
    runner.calls++
    if (runner.outage) throw runner.outage
    if (JSON.stringify(items).includes('POISON')) throw error
    runner.accepted = items
    return { items: [items.at(-1).content === 'fetch' ? call('fetch') : say('ok')] }
  }
  runner.calls = 0
  return runner
}

describe('after a request that the provider refuses for good', () => {
  const tools = [spyTool('fetch', {}, () => 'POISON')]

  describe.each([
    ['invalid_request', refusal('invalid_request')],
    ['context_overflow', refusal('context_overflow')],
    ['too_large', refusal('too_large')],
    ["a moderator's 403", new RunnerError('Your input was flagged.', { kind: 'auth', status: 403 })],
    ['an error of a custom runner', new Error('400 Bad Request')],
  ])('with %s', (_kind, error) => {
    test.each(['POISON', 'fetch'])('the message after "%s" is answered, and the log keeps all', async (text) => {
      const runner = picky(error)
      const agent = createAgent({ runner, tools })
      const { thread } = await run(agent, 'My name is Ada.')
      await rejection(run(agent, text, { thread }), RunnerError)
      expect((await run(agent, 'Never mind', { thread })).text).toBe('ok')
      expect(userTexts(runner.accepted)).toEqual(expect.arrayContaining(['My name is Ada.', 'Never mind']))
      expect(JSON.stringify(await thread.read())).toContain('POISON')
      expect((await readThread(thread)).turns[1].input).toMatchObject([{ content: text }])
    })
  })

  test('what was refused is not sent again, by any process', async () => {
    const runner = picky()
    const agent = createAgent({ runner })
    const thread = memoryThread()
    await rejection(run(agent, 'POISON', { thread }))
    await run(agent, 'Never mind', { thread })
    runner.calls = 0
    await run(agent, 'Thanks', { thread: await reopen(thread) })
    expect(runner.calls).toBe(1)
    expect(userTexts(runner.accepted)).toEqual(expect.arrayContaining(['Never mind', 'Thanks']))
  })

  test('several refused turns in a row, and another one later, are all got past', async () => {
    const agent = createAgent({ runner: picky(), tools })
    const thread = memoryThread()
    for (const texts of [['POISON 1', 'fetch', 'POISON 2'], ['POISON 3']]) {
      for (const text of texts) await rejection(run(agent, text, { thread }), RunnerError)
      expect((await run(agent, 'Never mind', { thread })).text).toBe('ok')
    }
  })

  test.each([
    ['a wrong model name', new RunnerError('No such model.', { kind: 'invalid_request', status: 404 })],
    ['a wrong key', new RunnerError('Bad key.', { kind: 'auth', status: 401 })],
    ['a key without rights', new RunnerError('Forbidden.', { kind: 'auth', status: 403 })],
    ['an outage', new RunnerError('Overloaded.', { kind: 'server', retryable: true })],
  ])('%s loses no message', async (_cause, outage) => {
    const runner = Object.assign(picky(), { outage })
    const agent = createAgent({ runner })
    const thread = memoryThread()
    for (const text of ['one', 'two', 'three']) await rejection(run(agent, text, { thread }), RunnerError)
    runner.outage = undefined
    await run(agent, 'four', { thread })
    expect(userTexts(runner.accepted)).toEqual(['one', 'two', 'three', 'four'])
  })

  test('a passing error in the next turn drops nothing', async () => {
    const runner = Object.assign(picky(), { outage: refusal('invalid_request') })
    const thread = memoryThread()
    await rejection(run(createAgent({ runner }), 'one', { thread }))
    runner.outage = undefined
    const flaky = vi.fn(runner).mockRejectedValueOnce(new RunnerError('Busy.', { kind: 'server', retryable: true }))
    await rejection(run(createAgent({ runner: flaky }), 'two', { thread }), RunnerError)
    await run(createAgent({ runner }), resume(), { thread })
    expect(userTexts(runner.accepted)).toEqual(['one', 'two'])
  })

  test('a message is answered when the refused text came in a turn that an outage had ended', async () => {
    const runner = Object.assign(picky(), { outage: new RunnerError('Busy.', { kind: 'server', retryable: true }) })
    const agent = createAgent({ runner })
    const thread = memoryThread()
    await rejection(run(agent, 'POISON', { thread }))
    runner.outage = undefined
    expect((await run(agent, 'Never mind', { thread })).text).toBe('ok')
  })

  test('a message is answered when the refused result came in a turn that stopped before it was sent', async () => {
    const agent = createAgent({ runner: picky(), tools, stopConditions: [hasToolCall('fetch')] })
    const { thread, status } = await run(agent, 'fetch')
    expect(status).toBe('stopped')
    expect((await run(agent, 'Never mind', { thread })).text).toBe('ok')
  })
})

describe('after each error', () => {
  const isFirstTurn = ({ turnId }) => turnId === 'first'
  const inFirstTurn = (work) => (ctx) => (isFirstTurn(ctx) ? work(ctx) : undefined)
  const broken = inFirstTurn(() => fail(new Error('broken')))
  const model = (first) => (request) => (isFirstTurn(request) ? first(request) : { items: [say('{}')] })
  const withModel = (first, options) => ({ runner: model(first), tools: [spyTool('look')], ...options })
  const looking = (options) => withModel(scripted(call('look')), options)
  const withHook = (hooks) => looking({ plugins: [{ name: 'plugin', ...hooks }] })

  /** Each strikes the first turn however often it is resumed, and no other turn. */
  const lasting = [
    ...['auth', 'quota', 'invalid_request', 'context_overflow', 'too_large', 'unknown'].map((kind) => [
      `a RunnerError of the kind ${kind}`,
      'runner',
      withModel(() => fail(refusal(kind))),
    ]),
    ['a runner that returns nonsense', 'runner', withModel(async () => 'nonsense')],
    ['an answer that does not fit', 'output', withModel(scripted(), { output: v.object({}) })],
    ['too many steps', 'max_tool_iterations', withModel(async () => ({ items: [call('look')] }))],
    ['a throw in extendTools', 'plugin', withHook({ extendTools: broken })],
    ['a throw in extendInstructions', 'plugin', withHook({ extendInstructions: broken })],
    ['a throw in dynamicParams', 'plugin', withHook({ dynamicParams: broken })],
    ['a throw in wrapRunner', 'plugin', withHook({ wrapRunner: (request, next) => broken(request) ?? next() })],
    ['a throw in a stop condition', 'plugin', looking({ stopConditions: [{ type: 'custom', check: broken }] })],
    ['two tools of one name', 'duplicate_tool', withHook({ extendTools: inFirstTurn(() => [spyTool('look')]) })],
    [
      'a toolChoice that names no tool',
      'config',
      looking({ dynamicParams: inFirstTurn(() => ({ toolChoice: { name: 'gone' } })) }),
    ],
  ]

  describe.each(['cancel', 'refuse'])("with whilePaused: '%s', a message is answered", (whilePaused) => {
    test.each(lasting)('after %s', async (_cause, code, options) => {
      const agent = createAgent(options)
      const thread = memoryThread()
      expect((await rejection(run(agent, 'go', { thread, turnId: 'first' }))).code).toBe(code)
      expect((await run(agent, 'hello?', { thread: await reopen(thread), whilePaused })).status).toBe('done')
    })

    test('after five takeovers without progress', async () => {
      const agent = createAgent(withModel(never))
      let thread = memoryThread()
      for (let crashes = 0; crashes < 5; crashes++) {
        void run(agent, 'go', { thread, turnId: 'first' })
        await vi.advanceTimersByTimeAsync(1)
        thread = await afterCrash(thread)
      }
      expect((await rejection(run(agent, resume(), { thread }))).code).toBe('no_progress')
      expect((await run(agent, 'hello?', { thread, whilePaused })).status).toBe('done')
    })

    test('after three deadlines without progress', async () => {
      const agent = createAgent(withModel(never))
      const thread = memoryThread()
      const attempt = () => within(1000, run(agent, 'go', { thread, turnId: 'first', deadline: Date.now() + 1000 }))
      await attempt()
      await attempt()
      expect((await rejection(attempt())).code).toBe('no_progress')
      expect((await run(agent, 'hello?', { thread, whilePaused })).status).toBe('done')
    })

    test.each([
      ['decision', approve('forged'), {}],
      ['turn_conflict', 'other', { turnId: 'taken' }],
      ['config', resume(), { turnId: 'unknown' }],
      ['aborted', 'other', { signal: AbortSignal.abort() }],
    ])('after an input that was refused as %s', async (code, input, options) => {
      const agent = createAgent({ runner: scripted() })
      const { thread } = await run(agent, 'go', { turnId: 'taken' })
      expect((await rejection(run(agent, input, { thread, ...options }))).code).toBe(code)
      expect((await run(agent, 'hello?', { thread, whilePaused })).status).toBe('done')
    })
  })

  test.each([
    ['a retryable error', () => fail(new RunnerError('Busy.', { kind: 'rate_limit', retryable: true }))],
    ['an abort', (controller) => (controller.abort(), never())],
  ])("'refuse' still guards a turn that can go on after %s", async (_cause, interrupt) => {
    const controller = new AbortController()
    const agent = createAgent({ runner: vi.fn(scripted()).mockImplementationOnce(() => interrupt(controller)) })
    const options = { thread: memoryThread(), whilePaused: 'refuse' }
    await rejection(run(agent, 'go', { ...options, signal: controller.signal }))
    expect((await rejection(run(agent, 'hello?', options))).code).toBe('thread_paused')
    expect((await run(agent, resume(), options)).status).toBe('done')
    expect((await run(agent, 'hello?', options)).status).toBe('done')
  })

  test("'refuse' guards a turn again once it has got past a permanent error", async () => {
    const runner = vi.fn(scripted(call('pay'))).mockRejectedValueOnce(refusal('auth'))
    const agent = createAgent({ runner, tools: [spyTool('pay', { approval: true })] })
    const options = { thread: memoryThread(), whilePaused: 'refuse' }
    await rejection(run(agent, 'go', options), RunnerError)
    expect((await run(agent, resume(), options)).status).toBe('paused')
    expect((await rejection(run(agent, 'hello?', options))).code).toBe('thread_paused')
  })
})
