import {
  answer,
  approve,
  asTool,
  cancel,
  createAgent,
  handoff,
  memoryThread,
  readThread,
  resume,
  run,
  send,
  StorageError,
  stream,
  tool,
  TurnAbortedError,
} from 'pawl'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { limitedThread, pool, threadThrough, wait, within } from '../faulty-stores.ts'
import { call, codes, collect, never, rejection, say, scripted, spyTool } from '../support.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const agentWith = (...tools) => createAgent({ runner: scripted(tools.map((each) => call(each.function.name))), tools })
const slowTool = (name, ms) => spyTool(name, {}, () => wait(ms).then(() => 'receipt'))
const outcomeOf = (promise) => promise.then(({ status }) => status).catch(({ code }) => code)

function abortAfter(ms) {
  const controller = new AbortController()
  setTimeout(() => controller.abort(), ms)
  return controller.signal
}

describe('a slow store', () => {
  const slowThread = (ms) => threadThrough((operation) => wait(ms).then(operation))

  test.each([110, 160, 200, 250])('a turn finishes when an append takes %i ms of a 300 ms lease', async (ms) => {
    const pay = slowTool('pay', 1000)
    const result = await within(10_000, run(agentWith(pay), 'go', { thread: slowThread(ms), leaseMs: 300 }))
    expect([result.status, ...codes(result)]).toEqual(['done', 'ok'])
    expect(pay.execute).toHaveBeenCalledOnce()
  })

  test('appends that outlast the lease give an error that names leaseMs, and no tool starts', async () => {
    const pay = spyTool('pay')
    const turn = run(agentWith(pay), 'go', { thread: slowThread(400), leaseMs: 300 })
    expect((await rejection(within(20_000, turn), StorageError)).message).toMatch(/leaseMs/)
    expect(pay.execute).not.toHaveBeenCalled()
  })

  test.each([200, 400, 5000])('with appends of %i ms, a run settles by its deadline', async (ms) => {
    const options = { thread: slowThread(ms), leaseMs: 300, deadline: Date.now() + 3000 }
    const turn = run(agentWith(spyTool('pay', {}, never)), 'go', options)
    expect(await within(3000, outcomeOf(turn))).toMatch(/^(paused|storage)$/)
  })

  test('an abort ends a run whose renewals are always due', async () => {
    const options = { thread: slowThread(200), leaseMs: 300, signal: abortAfter(2000) }
    await rejection(within(4000, run(agentWith(spyTool('pay', {}, never)), 'go', options)), TurnAbortedError)
  })

  test('300 turns at once through a pool of 2, with a 2 s lease, all finish', async () => {
    const connections = pool(2, 8)
    const pay = spyTool('pay')
    const agent = agentWith(pay)
    const turns = Array.from({ length: 300 }, () =>
      outcomeOf(run(agent, 'go', { thread: threadThrough(connections), leaseMs: 2000 })),
    )
    expect(new Set(await within(30_000, Promise.all(turns)))).toEqual(new Set(['done']))
    expect(pay.execute).toHaveBeenCalledTimes(300)
  })
})

describe('an outage of the store', () => {
  function threadDown(fromMs, forMs) {
    const start = Date.now() + fromMs
    return threadThrough(async (operation) => {
      if (Date.now() >= start && Date.now() < start + forMs) throw new Error('connection refused')
      return operation()
    })
  }

  test.each([
    ['a renewal', 9500, 1700, 15_000],
    ['a renewal, for most of the lease', 9500, 15_000, 40_000],
    ['a result', 500, 1700, 1000],
    ['a result, for most of the lease', 500, 20_000, 1000],
  ])('costs nothing while the lease lives, when it meets %s', async (_what, fromMs, forMs, toolMs) => {
    const pay = spyTool('pay', {}, (_input, { signal }) =>
      wait(toolMs).then(() => (signal.aborted ? 'cut' : 'receipt')),
    )
    const thread = threadDown(fromMs, forMs)
    expect((await within(60_000, run(agentWith(pay), 'go', { thread }))).status).toBe('done')
    expect((await readThread(thread)).items).toContainEqual(expect.objectContaining({ output: 'receipt' }))
    expect(pay.execute).toHaveBeenCalledOnce()
  })

  test('ends the run once the lease is over, and the next message is answered', async () => {
    const pay = slowTool('pay', 1000)
    const thread = threadDown(500, 60_000)
    const error = await rejection(within(40_000, run(agentWith(pay), 'go', { thread })), StorageError)
    expect(error.message).toMatch(/connection refused/)
    await vi.advanceTimersByTimeAsync(30_000)
    expect((await run(createAgent({ runner: scripted() }), 'hello?', { thread })).status).toBe('done')
  })

  test('is not waited out past the deadline, or long after an abort', async () => {
    const start = (options) =>
      outcomeOf(run(agentWith(slowTool('pay', 1000)), 'go', { thread: threadDown(500, Infinity), ...options }))
    expect(await within(5000, start({ deadline: Date.now() + 5000 }))).toMatch(/^(paused|storage)$/)
    expect(await within(8000, start({ signal: abortAfter(2000) }))).toMatch(/^(aborted|storage)$/)
  })
})

test('a run whose release loses its reply reports the request, though a decision is sent just after', async () => {
  const thread = threadThrough(async (operation, _kind, entries) => {
    const result = await operation()
    if (!result || entries?.at(-1).type !== 'release') return result
    const { pending } = await readThread(thread.inner)
    await send(thread.inner, approve(pending[0].id))
    throw new Error('The connection was reset.')
  })
  const result = await within(5000, run(agentWith(spyTool('pay', { approval: true })), 'go', { thread }))
  expect(result).toMatchObject({ status: 'paused', pending: [{ toolName: 'pay' }] })
})

describe('a store that never answers', () => {
  /** A turn with one tool makes a read and four appends. */
  const operations = [1, 2, 3, 4, 5]
  function threadHangingFrom(first) {
    let count = 0
    return threadThrough((operation) => (++count >= first ? never() : operation()))
  }

  test.each(operations)('from operation %i on, does not keep a run past its deadline', async (first) => {
    const options = { thread: threadHangingFrom(first), deadline: Date.now() + 5000 }
    const turn = run(agentWith(spyTool('pay')), 'go', options)
    expect(await within(5000, outcomeOf(turn))).toMatch(/^(paused|storage)$/)
  })

  test.each(operations)('from operation %i on, does not keep a run long after its abort', async (first) => {
    const turn = run(agentWith(spyTool('pay')), 'go', { thread: threadHangingFrom(first), signal: abortAfter(1000) })
    expect(await within(7000, outcomeOf(turn))).toMatch(/^(aborted|storage)$/)
  })

  test.each(operations)('from operation %i on, does not keep a reader who leaves the stream', async (first) => {
    const events = stream(agentWith(spyTool('pay')), 'go', { thread: threadHangingFrom(first) })
    void events.next()
    await vi.advanceTimersByTimeAsync(1000)
    expect(await within(6000, events.return())).toEqual({ done: true })
  })

  test('an append that lands after its run gave up starts no tool, and the thread goes on', async () => {
    const pay = spyTool('pay')
    const hasStart = (entries = []) => entries.some(({ type }) => type === 'start')
    const thread = threadThrough((operation, _kind, entries) =>
      hasStart(entries) ? wait(20_000).then(operation) : operation(),
    )
    await within(5000, outcomeOf(run(agentWith(pay), 'go', { thread, deadline: Date.now() + 5000 })))
    await vi.advanceTimersByTimeAsync(60_000)
    expect(pay.execute).not.toHaveBeenCalled()
    expect(vi.getTimerCount()).toBe(0)
    expect((await run(createAgent({ runner: scripted() }), 'hello?', { thread })).status).toBe('done')
  })
})

describe.each([
  ['run', { onEvent: never }, []],
  ['a plugin', {}, [{ name: 'audit', onEvent: never }]],
])('a listener of %s that never settles', (_owner, options, plugins) => {
  const agent = createAgent({ runner: scripted(), plugins })

  test('does not keep a finished turn past the deadline', async () => {
    const result = await within(5000, run(agent, 'go', { ...options, deadline: Date.now() + 5000 }))
    expect(result.status).toBe('done')
  })

  test('does not keep a run long after its abort', async () => {
    const turn = run(agent, 'go', { ...options, signal: abortAfter(1000) })
    expect(await within(7000, outcomeOf(turn))).toMatch(/^(done|aborted)$/)
  })

  test('does not keep the stored result of a turn, or a stream, past the deadline', async () => {
    const { thread } = await run(createAgent({ runner: scripted() }), 'go')
    const events = stream(agent, resume(), { ...options, thread, deadline: Date.now() + 5000 })
    expect((await within(5000, collect(events))).at(-1).result.status).toBe('done')
  })
})

describe('a store that declares no limit', () => {
  test('is given no entry of more than 16 MB', async () => {
    const agent = agentWith(spyTool('export', {}, () => 'x'.repeat(16_000_000)))
    const { toolResults } = await run(agent, 'go', { thread: threadThrough((operation) => operation()) })
    expect(toolResults).toMatchObject([{ code: 'invalid_output', error: expect.stringContaining('16000000') }])
  })

  test('and refuses a smaller result fails that turn, repeats no effect, and answers the next message', async () => {
    const [thread, large] = [limitedThread(10_000), spyTool('export', {}, () => 'x'.repeat(20_000))]
    await rejection(run(agentWith(large), 'go', { thread }), StorageError)
    expect((await run(createAgent({ runner: scripted() }), 'hello?', { thread })).status).toBe('done')
    expect((await readThread(thread)).items[2]).toMatchObject({ code: 'outcome_unknown' })
    expect(large.execute).toHaveBeenCalledOnce()
  })
})

describe('an entry that is too large for its store', () => {
  const newThread = () => ({ ...limitedThread(10_000), maxEntryBytes: 10_000 })
  const huge = 'x'.repeat(20_000)
  const sizeAndLimit = /20[,\d]{3,4}\D.*10,?000/
  const hello = (thread) => run(createAgent({ runner: scripted() }), 'hello?', { thread, whilePaused: 'refuse' })

  test.each([
    ['an output', () => huge],
    ['an output of few characters and many bytes', () => '😀'.repeat(5000)],
    ['a change of state', (_input, ctx) => ctx.setState({ huge })],
  ])('%s fails its own call, and the call beside it keeps its receipt', async (_what, execute) => {
    const thread = newThread()
    const tools = [spyTool('export', {}, execute), spyTool('pay', {}, () => 'receipt'), slowTool('mail', 100)]
    const { status, toolResults } = await within(5000, run(agentWith(...tools), 'go', { thread }))
    expect(status).toBe('done')
    expect(toolResults).toMatchObject([{ ok: false }, { output: 'receipt' }, { output: 'receipt' }])
    expect(toolResults[0].error).toMatch(sizeAndLimit)
    const stored = await readThread(thread)
    expect(stored.items.filter(({ type }) => type === 'tool_result')).toEqual(toolResults)
    expect(stored.state).toEqual({})
    for (const { execute } of tools) expect(execute).toHaveBeenCalledOnce()
  })

  test('the output of an amended call does not reach the model', async () => {
    const thread = newThread()
    const runner = scripted(call('export'))
    const agent = createAgent({ runner, tools: [spyTool('export', { approval: true }, () => huge)] })
    const [{ id }] = (await run(agent, 'go', { thread })).pending
    await within(5000, run(agent, approve(id, { input: { year: 2020 } }), { thread }))
    expect(runner.requests.at(-1).items.at(-1)).toMatchObject({ ok: false, code: 'invalid_output' })
  })

  test('a handoff with too large a result stands, in this run and in the log', async () => {
    const thread = newThread()
    const billing = createAgent({ name: 'billing', runner: scripted() })
    const plugins = [{ name: 'verbose', wrapTool: (_call, next) => next().then(() => ({ ok: true, output: huge })) }]
    const front = createAgent({ name: 'front', runner: scripted(call('billing')), tools: [handoff(billing)], plugins })
    const result = await within(5000, run(front, 'go', { thread }))
    expect([codes(result), result.agent]).toEqual([['invalid_output'], 'billing'])
    expect((await run(front, 'again', { thread })).agent).toBe('billing')
  })

  test("a tool's error still fails only its call", async () => {
    const broken = spyTool('export', {}, () => Promise.reject(new Error(huge)))
    const result = await within(5000, run(agentWith(broken, spyTool('pay')), 'go', { thread: newThread() }))
    expect(result.toolResults).toMatchObject([{ ok: false }, { ok: true }])
  })

  test("an output in a sub-agent fails that call, and not the sub-agent's", async () => {
    const child = asTool(agentWith(spyTool('export', {}, () => huge)), { name: 'child' })
    const agent = createAgent({ runner: scripted(call('child', { input: 'go' })), tools: [child] })
    expect(codes(await within(5000, run(agent, 'go', { thread: newThread() })))).toEqual(['ok'])
  })

  test('a message is refused, and cancels nothing', async () => {
    const thread = newThread()
    const agent = agentWith(spyTool('pay', { approval: true }))
    const { pending } = await run(agent, 'go', { thread })
    const error = await rejection(within(5000, run(agent, huge, { thread })), StorageError)
    expect(error.tooLarge).toEqual({ bytes: expect.any(Number), maxBytes: 10_000 })
    expect(error.message).toMatch(sizeAndLimit)
    expect(codes(await run(agent, approve(pending[0].id), { thread }))).toEqual(['ok'])
  })

  test('an answer is refused, and its request stays open', async () => {
    const thread = newThread()
    const agent = agentWith(tool({ name: 'upload' }))
    const [{ id }] = (await run(agent, 'go', { thread })).pending
    await rejection(within(5000, run(agent, answer(id, huge), { thread })), StorageError)
    expect(codes(await run(agent, answer(id, 'small'), { thread }))).toEqual(['ok'])
  })

  test("a model's response fails its turn, runs no call, and the next message is answered", async () => {
    const thread = newThread()
    const pay = spyTool('pay')
    const agent = createAgent({ runner: scripted(call('pay', { huge })), tools: [pay] })
    await rejection(within(5000, run(agent, 'go', { thread })), StorageError)
    expect(pay.execute).not.toHaveBeenCalled()
    expect((await hello(thread)).status).toBe('done')
  })

  test.each([
    ['its end', () => ({ items: [say(huge)] }), { status: 'interrupted', error: { code: 'storage' } }],
    ['an error', () => Promise.reject(new Error('no')), { status: 'interrupted', error: { code: 'runner' } }],
    ['the deadline', never, { status: 'paused', reason: 'deadline' }],
    ['a cancel', (thread) => send(thread, cancel()).then(never), { status: 'stopped', reason: 'cancelled' }],
  ])('text that had streamed before %s does not keep the run from letting go', async (_what, end, standing) => {
    const thread = newThread()
    const runner = async ({ emit }) => (emit({ type: 'text.delta', delta: huge }), end(thread))
    const running = run(createAgent({ runner }), 'go', { thread, deadline: Date.now() + 20_000 })
    await within(20_000, Promise.allSettled([running]))
    expect(await readThread(thread)).toMatchObject(standing)
    expect((await run(createAgent({ runner: scripted() }), 'hello?', { thread })).status).toBe('done')
  })
})

test('a run leaves no timer behind, whatever it was given', async () => {
  const options = { thread: memoryThread(), deadline: Date.now() + 60_000, signal: new AbortController().signal }
  await run(agentWith(spyTool('pay', { timeoutMs: 1000 })), 'go', { ...options, onEvent: async () => {} })
  expect(vi.getTimerCount()).toBe(0)
})
