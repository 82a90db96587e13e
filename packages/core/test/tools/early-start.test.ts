import { asTool, createAgent, memoryThread, resume, run, RunnerError, TurnAbortedError } from 'pawl'
import { expect, test } from 'vitest'
import { afterCrash, call, codes, deferred, never, rejection, say, scripted, spyTool, tick } from '../support.ts'

/** A turn whose first response reports `ready` calls, notes which have started, and then ends with `finish()`. */
function streaming(tools, ready, { finish = () => ({ items: ready }), ...options } = {}) {
  const startedEarly = []
  const runner = async ({ items, emit }) => {
    if (items.length > 1) return { items: [say('done')] }
    for (const { id, name, arguments: text } of ready)
      emit({ type: 'tool.ready', toolCallId: id, toolName: name, arguments: text })
    await tick()
    startedEarly.push(...tools.filter(({ execute }) => execute.mock.calls.length).map((tool) => tool.function.name))
    return finish()
  }
  return { startedEarly, turn: run(createAgent({ runner, tools, ...options }), 'go') }
}

const reader = (name, options, execute) => spyTool(name, { readOnly: true, ...options }, execute)
const callsOf = (tools) => tools.map((tool) => call(tool.function.name))

test('a readOnly call starts while the model is streaming, runs once, and keeps its state', async () => {
  const tools = [spyTool('write'), reader('read', {}, (_, ctx) => ctx.setState({ seen: 1 }))]
  const stopConditions = [{ type: 'seen', check: ({ state }) => state.seen === 1 }]
  const { startedEarly, turn } = streaming(tools, callsOf(tools), { stopConditions })
  expect(await turn).toMatchObject({ reason: 'seen', toolResults: [{ ok: true }, { ok: true }] })
  expect(startedEarly).toEqual(['read'])
  expect(tools[1].execute).toHaveBeenCalledOnce()
})

test.each([
  ['needs approval', () => [reader('a', { approval: true })], {}],
  ['needs approval by policy', () => [reader('a')], { plugins: [{ name: 'p', approval: () => true }] }],
  ['is not allowed in the step', () => [reader('a')], { dynamicParams: () => ({ toolChoice: 'none' }) }],
  ['follows a sequential call', () => [spyTool('w', { sequential: true }), reader('a')], {}],
  ['has no free slot', () => [spyTool('w'), reader('a')], { toolConcurrency: 1 }],
])('a call that %s does not start early', async (_, makeTools, options) => {
  const tools = makeTools()
  const { startedEarly, turn } = streaming(tools, callsOf(tools), options)
  await turn
  expect(startedEarly).toEqual([])
})

test('an early start is aborted when the response fails', async () => {
  const read = reader('a', {}, never)
  const { turn } = streaming([read], [call('a')], { finish: () => Promise.reject(new Error('cut')) })
  expect((await rejection(turn, RunnerError)).result.items).toEqual([])
  expect(read.execute.mock.calls[0][1].signal.aborted).toBe(true)
})

test('an early result is dropped when the response is cut short', async () => {
  const { turn } = streaming([reader('a')], [call('a')], {
    finish: () => ({ items: [call('a')], finishReason: 'length' }),
  })
  expect(codes(await turn)).toEqual(['cancelled'])
})

test('an early start is aborted and made again when the arguments change', async () => {
  const read = reader('a', {}, ({ n }) => (n === 1 ? never() : n))
  const { turn } = streaming([read], [call('a', { n: 1 })], { finish: () => ({ items: [call('a', { n: 2 })] }) })
  expect((await turn).toolResults).toMatchObject([{ output: 2 }])
  expect(read.execute.mock.calls[0][1].signal.aborted).toBe(true)
})

test('equal calls of a cached tool run once, and a different one starts early too', async () => {
  const read = reader('a', { cache: true }, ({ n }) => n)
  const calls = [1, 1, 2].map((n, index) => ({ ...call('a', { n }), id: `call_${index}` }))
  let early
  const finish = () => ((early = read.execute.mock.calls.map(([{ n }]) => n)), { items: calls })
  const { toolResults } = await streaming([read], calls, { finish }).turn
  expect(toolResults.map(({ output }) => output)).toEqual([1, 1, 2])
  expect(early).toEqual([1, 2])
  expect(read.execute).toHaveBeenCalledTimes(2)
})

test('an early start is aborted before a hook retries its failed response, and the retry makes its own', async () => {
  let responses = 0
  const read = reader('a', {}, () => (responses === 0 ? never() : 'second'))
  const finish = () => (++responses === 1 ? Promise.reject(new Error('cut')) : { items: [call('a')] })
  const abortedAtRetry = []
  const wrapRunner = (_, next) =>
    next().catch(() => (abortedAtRetry.push(read.execute.mock.calls[0][1].signal.aborted), next()))
  const { turn } = streaming([read], [call('a')], { finish, plugins: [{ name: 'retry', wrapRunner }] })
  expect((await turn).toolResults).toMatchObject([{ output: 'second' }])
  expect(abortedAtRetry).toEqual([true])
  expect(read.execute).toHaveBeenCalledTimes(2)
})

/** Like `runner`, but it announces its calls, all in one tick, and takes a while longer to end. */
const announcing = (runner) => async (request) => {
  const response = await runner(request)
  for (const { type, id, name, arguments: text } of response.items) {
    if (type === 'tool_call') request.emit({ type: 'tool.ready', toolCallId: id, toolName: name, arguments: text })
  }
  await tick()
  return response
}

test("a sub-agent marked readOnly does not start early, outside the log and its parent's policy", async () => {
  const pay = spyTool('pay')
  const child = asTool(createAgent({ runner: scripted(call('pay')), tools: [pay] }), { name: 'child' })
  const agent = createAgent({
    runner: announcing(scripted(call('child', { input: 'go' }))),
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
    announcing(scripted(call('look', {}, 'call_0')))(request).then(() => Promise.reject(new Error('cut')))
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
    announcing(script)({ ...request, emit: (event) => event.toolName === 'look' && request.emit(event) })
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
