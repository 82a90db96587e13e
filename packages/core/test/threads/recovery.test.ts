import {
  asTool,
  createAgent,
  memoryThread,
  NoProgressError,
  readThread,
  resume,
  run,
  StorageError,
  ThreadBusyError,
  TurnAbortedError,
  TurnConflictError,
} from 'pawl'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { afterCrash, call, codes, deferred, never, rejection, scripted, spyTool, tick } from '../support.ts'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => vi.useRealTimers())

const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const steps = (count) => scripted(...Array.from({ length: count }, (_, n) => call('a', { n })))

async function within(ms, promise) {
  await Promise.all([Promise.allSettled([promise]), vi.advanceTimersByTimeAsync(ms)])
  return promise
}

/** Runs until nothing more happens, then gives the thread as a kill at that moment would leave it. */
async function killed(agent, input = 'go', thread = memoryThread()) {
  void run(agent, input, { thread })
  await vi.advanceTimersByTimeAsync(0)
  return afterCrash(thread)
}

describe('a kill between an effect and its record', () => {
  test.each([
    [false, false, 'outcome_unknown'],
    [false, true, 'outcome_unknown'],
    [true, false, 'outcome_unknown'],
    [true, true, 'ok'],
  ])('with idempotent %s then and %s now gives %s', async (then, now, code) => {
    const [before, after] = [spyTool('a', { idempotent: then }, never), spyTool('a', { idempotent: now })]
    const runner = steps(1)
    const thread = await killed(createAgent({ runner, tools: [before] }))
    expect((await readThread(thread)).status).toBe('interrupted')
    expect(codes(await run(createAgent({ runner, tools: [after] }), resume(), { thread }))).toEqual([code])
    const keys = (tool) => tool.execute.mock.calls.map(([, ctx]) => ctx.idempotencyKey)
    expect(keys(after)).toEqual(code === 'ok' ? keys(before) : [])
    expect(runner.requests).toHaveLength(2)
  })

  test('inside a sub-agent resumes the child where it was', async () => {
    const [done, runner] = [spyTool('done'), scripted(call('done'), call('a'))]
    const tools = [asTool(createAgent({ runner, tools: [done, spyTool('a', {}, never)] }), { name: 'child' })]
    const agent = createAgent({ runner: scripted(call('child', { input: 'x' })), tools })
    expect(codes(await run(agent, resume(), { thread: await killed(agent) }))).toEqual(['ok'])
    expect(runner.requests.map(({ items }) => items.at(-1).code)).toEqual([undefined, undefined, 'outcome_unknown'])
    expect(done.execute).toHaveBeenCalledOnce()
  })

  test('ends an idempotent call after three starts', async () => {
    const a = spyTool('a', { idempotent: true }, never)
    const agent = createAgent({ runner: steps(1), tools: [a] })
    const thread = await killed(agent, resume(), await killed(agent, resume(), await killed(agent)))
    expect(codes(await run(agent, resume(), { thread }))).toEqual(['outcome_unknown'])
    expect(a.execute).toHaveBeenCalledTimes(3)
  })
})

describe('leases', () => {
  test('a running turn renews its lease and keeps others out', async () => {
    const agent = createAgent({ runner: steps(1), tools: [spyTool('a', {}, () => wait(10_000))] })
    const thread = memoryThread()
    const turn = run(agent, 'go', { thread, leaseMs: 900 })
    await vi.advanceTimersByTimeAsync(5000)
    expect((await rejection(run(agent, 'me too', { thread, whileBusy: 'refuse' }), ThreadBusyError)).retryAfterMs).toBe(
      700,
    )
    expect((await readThread(thread)).status).toBe('running')
    expect(codes(await within(5000, turn))).toEqual(['ok'])
    expect(vi.getTimerCount()).toBe(0)
  })

  test('a writer that stalls after logging a start, and is taken over, never runs the tool', async () => {
    const [a, thread, stall] = [spyTool('a'), memoryThread(), deferred()]
    const agent = createAgent({ runner: steps(1), tools: [a] })
    const append = async (at, entries) => {
      const written = await thread.append(at, entries)
      if (entries.some(({ type }) => type === 'start')) await stall.promise
      return written
    }
    const stalled = run(agent, 'go', { thread: { ...thread, append } })
    await vi.advanceTimersByTimeAsync(30_000)
    expect(codes(await run(agent, resume(), { thread }))).toEqual(['outcome_unknown'])
    stall.resolve()
    await rejection(stalled, ThreadBusyError)
    expect(a.execute).not.toHaveBeenCalled()
  })

  test('the fifth takeover without progress is refused, and a new message carries on', async () => {
    const agent = createAgent({ runner: never })
    let thread = await killed(agent)
    for (const _ of [1, 2, 3, 4]) thread = await killed(agent, resume(), thread)
    await rejection(run(agent, resume(), { thread }), NoProgressError)
    expect((await run(createAgent({ runner: scripted() }), 'again', { thread })).status).toBe('done')
  })
})

describe('the store', () => {
  test('is read once, and N steps with one tool cost 2N + 2 appends', async () => {
    const thread = memoryThread()
    const [read, append] = [vi.spyOn(thread, 'read'), vi.spyOn(thread, 'append')]
    await run(createAgent({ runner: steps(4), tools: [spyTool('a')] }), 'go', { thread })
    expect([read.mock.calls.length, append.mock.calls.length]).toEqual([1, 10])
  })

  test.each(['before', 'after'])('may throw %s each write, to no effect', async (when) => {
    const [a, thread] = [spyTool('a'), memoryThread()]
    let tries = 0
    const append = async (at, entries) => {
      if (tries++ % 2) return thread.append(at, entries)
      if (when === 'after') await thread.append(at, entries)
      throw new Error('reset')
    }
    const result = await run(createAgent({ runner: steps(2), tools: [a] }), 'go', { thread: { ...thread, append } })
    expect((await readThread(thread)).turns).toMatchObject([{ status: 'done', items: result.items }])
    expect(a.execute).toHaveBeenCalledTimes(2)
  })

  test('that stays down is a StorageError, and nothing runs unlogged', async () => {
    const [a, thread, cause] = [spyTool('a'), memoryThread(), new Error('down')]
    const append = (at, entries) => (at ? Promise.reject(cause) : thread.append(at, entries))
    const turn = run(createAgent({ runner: steps(1), tools: [a] }), 'go', { thread: { ...thread, append } })
    expect((await rejection(within(35_000, turn), StorageError)).cause).toBe(cause)
    expect(a.execute).not.toHaveBeenCalled()
  })

  test('that refuses one entry does not keep the thread busy', async () => {
    const thread = memoryThread()
    const append = (at, entries) =>
      entries.some(({ type }) => type === 'result')
        ? Promise.reject(new StorageError('Too large'))
        : thread.append(at, entries)
    const agent = createAgent({ runner: steps(1), tools: [spyTool('a')] })
    await rejection(run(agent, 'go', { thread: { ...thread, append } }), StorageError)
    expect(codes(await run(agent, resume(), { thread }))).toEqual(['outcome_unknown'])
  })
})

test('a retried request gets the stored result of its own turn, unless its input differs', async () => {
  const runner = steps(1)
  const agent = createAgent({ runner, tools: [spyTool('a')] })
  const thread = memoryThread()
  const first = await run(agent, 'one', { thread, turnId: '1' })
  const second = await run(agent, 'two', { thread, turnId: '2' })
  const entries = await thread.read()
  expect(await run(agent, { role: 'user', content: 'one' }, { thread, turnId: '1' })).toEqual(first)
  expect(await run(agent, resume(), { thread })).toEqual(second)
  await rejection(run(agent, 'other', { thread, turnId: '1' }), TurnConflictError)
  expect(await thread.read()).toEqual(entries)
  expect(runner.requests).toHaveLength(4)
})

describe('a deadline', () => {
  const invoke = (agent, thread, ms = 1000) =>
    within(ms, run(agent, 'go', { thread, turnId: 't', deadline: Date.now() + ms }))

  test('with time for three of ten steps pauses, and repeated calls finish with no repeated work', async () => {
    const [a, runner, thread] = [spyTool('a', { timeoutMs: 250 }, () => wait(240)), steps(10), memoryThread()]
    const agent = createAgent({ runner, tools: [a], maxToolIterations: 11 })
    const endings = []
    for (const _ of [1, 2, 3, 4]) {
      const { status, reason, toolResults } = await invoke(agent, thread)
      endings.push(`${reason ?? status} ${toolResults.length}`)
      expect(await readThread(thread)).toMatchObject({ status })
    }
    expect(endings).toEqual(['deadline 3', 'deadline 6', 'deadline 9', 'done 10'])
    expect([a.execute.mock.calls.length, runner.requests.length]).toEqual([10, 11])
  })

  test.each([
    [false, 1],
    [true, 3],
  ])('ends a tool that always outlasts it (idempotent: %s) after %i starts', async (idempotent, starts) => {
    const [a, thread] = [spyTool('a', { idempotent }, never), memoryThread()]
    const agent = createAgent({ runner: steps(1), tools: [a] })
    for (let left = starts; left > 0; left--) expect((await invoke(agent, thread)).reason).toBe('deadline')
    expect(codes(await invoke(agent, thread))).toEqual(['outcome_unknown'])
    expect(a.execute).toHaveBeenCalledTimes(starts)
  })

  test('that never leaves time for the model throws the third time, and a longer one still works', async () => {
    const [thread, answer] = [memoryThread(), scripted()]
    const agent = createAgent({ runner: (request) => wait(2000).then(() => answer(request)) })
    for (const _ of [1, 2]) expect(await invoke(agent, thread)).toMatchObject({ reason: 'deadline', items: [] })
    expect((await readThread(thread)).error).toBeUndefined()
    await rejection(invoke(agent, thread), NoProgressError)
    expect(await readThread(thread)).toMatchObject({ reason: 'deadline', error: { code: 'no_progress' } })
    expect((await invoke(agent, thread, 5000)).status).toBe('done')
    expect((await readThread(thread)).error).toBeUndefined()
  })
})

test('a hook that outlives an abort cannot make the run store its release twice', async () => {
  vi.useRealTimers()
  const store = memoryThread()
  const controller = new AbortController()
  const closing = deferred()
  const thread = {
    ...store,
    async append(at, entries) {
      if (entries.some(({ type }) => type === 'release')) {
        const isFirst = !closing.seen
        closing.seen = true
        closing.resolve()
        if (isFirst) await tick()
      }
      return store.append(at, entries)
    },
  }
  const slow = {
    name: 'slow',
    async wrapRunner(_request, next) {
      controller.abort()
      await closing.promise
      return next()
    },
  }
  const agent = createAgent({ runner: scripted(), plugins: [slow] })
  await rejection(run(agent, 'hi', { thread, signal: controller.signal }), TurnAbortedError)
  expect((await store.read()).map(({ type }) => type)).toEqual(['lease', 'turn', 'release'])
  expect((await readThread(store)).status).toBe('interrupted')
})

/** Like `runner`, but it announces its calls, all in one tick, and takes a while longer to end. */
const streaming = (runner) => async (request) => {
  const response = await runner(request)
  for (const { type, id, name, arguments: text } of response.items) {
    if (type === 'tool_call') request.emit({ type: 'tool.ready', toolCallId: id, toolName: name, arguments: text })
  }
  await tick()
  return response
}

test('a tool that blocks past the lease does not let the next one begin on the old check', async () => {
  vi.useFakeTimers({ toFake: ['Date'] })
  const store = memoryThread()
  let leasedUntil = 0
  const thread = {
    ...store,
    async append(at, entries) {
      await tick()
      leasedUntil = entries.findLast(({ type }) => type === 'lease')?.until ?? leasedUntil
      return store.append(at, entries)
    },
  }
  const block = spyTool('block', { readOnly: true }, () => void vi.setSystemTime(Date.now() + 60_000))
  const next = spyTool('next', { readOnly: true }, () => (Date.now() < leasedUntil ? 'leased' : 'lapsed'))
  const agent = createAgent({ runner: streaming(scripted([call('block'), call('next')])), tools: [block, next] })
  const { toolResults } = await run(agent, 'hi', { thread })
  expect(toolResults[1].output).toBe('leased')
})

test('the error for too many takeovers carries the result so far, and ends the events', async () => {
  let thread = memoryThread()
  for (let crash = 0; crash < 5; crash++) {
    const controller = new AbortController()
    const asked = deferred()
    const agent = createAgent({ runner: () => (asked.resolve(), never()) })
    const running = rejection(run(agent, 'hi', { thread, turnId: 't', signal: controller.signal }), TurnAbortedError)
    await asked.promise
    thread = await afterCrash(thread)
    controller.abort()
    await running
  }
  const events = []
  const onEvent = ({ type }) => events.push(type)
  const error = await rejection(
    run(createAgent({ runner: scripted() }), resume(), { thread, onEvent }),
    NoProgressError,
  )
  expect(error.result).toMatchObject({ turnId: 't', status: 'stopped', reason: 'no_progress' })
  expect(events).toEqual(['turn.start', 'turn.end'])
})
