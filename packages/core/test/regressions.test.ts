import {
  asTool,
  createAgent,
  memoryThread,
  NoProgressError,
  readThread,
  resume,
  run,
  RunnerError,
  TurnAbortedError,
} from 'pawl'
import { afterEach, expect, test, vi } from 'vitest'
import { afterCrash, call, deferred, never, rejection, scripted, spyTool, tick } from './support.ts'

afterEach(() => vi.useRealTimers())

/** Like `runner`, but it announces its calls, all in one tick, and takes a while longer to end. */
const streaming = (runner) => async (request) => {
  const response = await runner(request)
  for (const { type, id, name, arguments: text } of response.items) {
    if (type === 'tool_call') request.emit({ type: 'tool.ready', toolCallId: id, toolName: name, arguments: text })
  }
  await tick()
  return response
}

test('a hook that outlives an abort cannot make the run store its release twice', async () => {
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

test("a sub-agent marked readOnly does not start early, outside the log and its parent's policy", async () => {
  const pay = spyTool('pay')
  const child = asTool(createAgent({ runner: scripted(call('pay')), tools: [pay] }), { name: 'child' })
  const agent = createAgent({
    runner: streaming(scripted(call('child', { input: 'go' }))),
    tools: [{ ...child, readOnly: true }],
    plugins: [{ name: 'policy', approval: ({ name }) => name === 'pay' }],
  })
  const { pending } = await run(agent, 'hi')
  expect(pending).toMatchObject([{ toolName: 'pay', path: ['child'] }])
  expect(pay.execute).not.toHaveBeenCalled()
})

test('a write does not get the key of an early read from a response that failed', async () => {
  const keys = []
  const keep = (_input, ctx) => keys.push(ctx.idempotencyKey)
  const tools = [spyTool('look', { readOnly: true }, keep), spyTool('pay', {}, keep)]
  const failing = (request) =>
    streaming(scripted(call('look', {}, 'call_0')))(request).then(() => Promise.reject(new Error('cut')))
  const thread = memoryThread()
  await rejection(run(createAgent({ runner: failing, tools }), 'hi', { thread }), RunnerError)
  await run(createAgent({ runner: scripted(call('pay', {}, 'call_0')), tools }), resume(), { thread })
  expect(new Set(keys).size).toBe(2)
})

test('an early read keeps its key after a crash, even if the calls before it were not announced', async () => {
  const keys = []
  const look = spyTool('look', { readOnly: true }, (_input, ctx) =>
    keys.push(ctx.idempotencyKey) > 1 ? 'ok' : never(),
  )
  const paying = deferred()
  const script = scripted([call('pay'), call('look')])
  const runner = (request) =>
    streaming(script)({ ...request, emit: (event) => event.toolName === 'look' && request.emit(event) })
  const agent = createAgent({ runner, tools: [spyTool('pay', {}, () => paying.resolve()), look] })
  const thread = memoryThread()
  const controller = new AbortController()
  const first = rejection(run(agent, 'hi', { thread, signal: controller.signal }), TurnAbortedError)
  await paying.promise
  await run(agent, resume(), { thread: await afterCrash(thread) })
  expect(keys).toEqual([keys[0], keys[0]])
  controller.abort()
  await first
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
