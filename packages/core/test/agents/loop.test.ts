import {
  approve,
  callModel,
  ConfigError,
  createAgent,
  hasToolCall,
  hasToolError,
  MaxToolIterationsError,
  memoryThread,
  OutputError,
  PluginError,
  readThread,
  repeatedCalls,
  resultsOf,
  resume,
  run,
  RunnerError,
  stepCountIs,
  stream,
  TurnAbortedError,
  user,
} from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { call, codes, collect, deferred, never, rejection, reopen, say, scripted, spyTool, tick } from '../support.ts'

const looping = () => scripted(...Array.from({ length: 20 }, () => call('a')))

describe('a turn', () => {
  test('gives what it produced, and the next turn sees it', async () => {
    const [a, b] = [spyTool('a'), spyTool('b')]
    const runner = scripted([say('Looking.'), call('a'), call('b')])
    const agent = createAgent({ runner, tools: [a, b], instructions: 'Be brief.' })
    const first = await run(agent, 'one')
    expect(first).toMatchObject({ status: 'done', text: 'done', output: 'done', iterations: 2, pending: [] })
    expect(first.usage).toEqual({
      inputTokens: 20,
      outputTokens: 2,
      cachedInputTokens: 0,
      cacheWriteTokens: 0,
      reasoningTokens: 0,
      modelCalls: 2,
    })
    expect(resultsOf(first, b)).toMatchObject([{ output: 'b ran' }])
    const second = await run(agent, { role: 'user', content: 'two' }, { thread: first.thread })
    expect(runner.requests[2]).toMatchObject({
      instructions: 'Be brief.',
      items: [user('one'), ...first.items, user('two')],
    })
    expect([second.items.length, second.usage.modelCalls]).toEqual([6, 2])
  })

  test('gets unique ids for calls whose ids are empty or repeated', async () => {
    const runner = scripted([call('a', {}, ''), call('a', {}, 'x'), call('a', {}, 'x')], call('a', {}, 'x'))
    const { toolResults } = await run(createAgent({ runner, tools: [spyTool('a')] }), 'go')
    expect(new Set(toolResults.map(({ toolCallId }) => toolCallId)).size).toBe(4)
    expect(toolResults[1].toolCallId).toBe('x')
  })

  test('never runs a call in imported history, and pairs it up', async () => {
    const [a, runner] = [spyTool('a'), scripted()]
    const result = { type: 'tool_result', toolCallId: 'x', toolName: 'a', ok: true, output: 'old' }
    const history = [call('a', {}, 'x'), user('hm'), call('a', {}, 'x'), user('well?'), result, user('go')]
    await run(createAgent({ runner, tools: [a] }), history)
    expect(a.execute).not.toHaveBeenCalled()
    const sent = runner.requests[0].items.filter(({ type }) => type === 'tool_result')
    expect(sent).toMatchObject([{ code: 'cancelled' }, { output: 'old' }])
  })

  test.each(['length', 'filtered'])('runs no call from a response cut short by %s', async (finishReason) => {
    const a = spyTool('a')
    const result = await run(
      createAgent({ runner: async () => ({ items: [call('a')], finishReason }), tools: [a] }),
      'go',
    )
    expect(result).toMatchObject({ status: 'stopped', reason: finishReason, toolResults: [{ code: 'cancelled' }] })
    expect(a.execute).not.toHaveBeenCalled()
  })

  test('calls the model again on "continue"', async () => {
    const runner = mockRunner()
      .enqueueResponse({ content: 'a', finishReason: 'continue' })
      .enqueueResponse({ content: 'b' })
    expect(await run(createAgent({ runner }), 'go')).toMatchObject({ status: 'done', text: 'b', iterations: 2 })
    expect(runner.requests[1].items).toEqual([user('go'), say('a')])
  })

  test('can be one call of callModel', async () => {
    const runner = scripted(call('a'))
    const tools = [spyTool('a', {}, (_, ctx) => ctx.context)]
    const stopConditions = [{ type: 'no_tool_calls' }]
    const result = await callModel({ runner, model: 'm', messages: [user('go')], tools, stopConditions, context: 7 })
    expect(result).toMatchObject({ status: 'done', toolResults: [{ output: 7 }] })
    expect(runner.requests[0].params).toEqual({ model: 'm' })
    await rejection(callModel({ runner, messages: 'go', maxSteps: 3 }), ConfigError)
  })
})

describe('bad use is refused with its cause', () => {
  test.each([
    [{ runner: undefined }, /"runner" is missing/],
    [{ maxSteps: 3 }, /"maxSteps" is not an option/],
    [{ maxToolIterations: 0 }, /"maxToolIterations"/],
    [{ budget: { calls: 1 } }, /"budget.calls"/],
    [{ stopConditions: [{ type: 'custom' }] }, /needs a check/],
    [{ plugins: [{ name: 'p', approve() {} }] }, /"plugins.0.approve" is not an option/],
  ])('createAgent with %o', (options, message) => {
    expect(() => createAgent({ runner: scripted(), ...options })).toThrow(message)
  })

  test.each([
    [[], {}, /empty/],
    [undefined, {}, /Input 1 must be a string/],
    [{ prompt: 'hi' }, {}, /Input 1 must be a string/],
    [{ role: 'tool', content: 'x' }, {}, /"role"/],
    [{ role: 'assistant', content: '', tool_calls: [] }, {}, /tool_call items/],
    [{ type: 'tool_result', toolCallId: 'x', toolName: 'a', ok: true }, {}, /no such call/],
    [['hi', resume()], {}, /two runs/],
    [resume(), {}, /no such turn/],
    ['hi', { deadline: 30_000 }, /not a duration/],
    ['hi', { abortSignal: AbortSignal.abort() }, /"abortSignal" is not an option/],
    ['hi', { thread: 'id' }, /"thread"/],
  ])('run with %j and %j', async (input, options, message) => {
    const error = await rejection(run(createAgent({ runner: scripted() }), input, options), ConfigError)
    expect(error.message).toMatch(message)
  })

  test.each([
    [undefined],
    [{ items: [user('x')] }],
    [{ items: [], toolCalls: [] }],
    [{ items: [], usage: { promptTokens: 1 } }],
    [{ items: [{ ...call('a'), arguments: {} }] }],
    [{ items: [], usage: { inputTokens: NaN } }],
  ])('a runner that returns %j', async (returned) => {
    const error = await rejection(run(createAgent({ runner: async () => returned }), 'go'), RunnerError)
    expect(error.kind).toBe('protocol')
  })
})

describe('limits', () => {
  test('at the iteration limit the work is on the error and in the thread, and a new message carries on', async () => {
    const agent = createAgent({ runner: looping(), tools: [spyTool('a')] })
    const { result, code } = await rejection(run(agent, 'go'), MaxToolIterationsError)
    expect([code, result.iterations, result.toolResults.length]).toEqual(['max_tool_iterations', 20, 20])
    const thread = await reopen(result.thread)
    expect((await rejection(run(agent, resume(), { thread }), MaxToolIterationsError)).result.iterations).toBe(20)
    const runner = scripted()
    await run(createAgent({ runner }), 'more', { thread })
    expect(runner.requests[0].items).toEqual([user('go'), ...result.items, user('more')])
  })

  test.each([
    [stepCountIs(5), 'step_count', 5],
    [hasToolCall('a'), 'has_tool_call', 1],
    [repeatedCalls(), 'repeated_calls', 3],
    [{ type: 'custom', check: async ({ usage, context }) => usage.inputTokens >= context }, 'custom', 2],
  ])('%o stops the turn after its tools have run', async (condition, reason, iterations) => {
    const stopConditions = [hasToolCall('other'), hasToolError(), condition]
    const result = await run(createAgent({ runner: looping(), tools: [spyTool('a')], stopConditions }), 'go', {
      context: 20,
    })
    expect(result).toMatchObject({ status: 'stopped', reason, iterations })
    expect(result.toolResults).toHaveLength(iterations)
  })

  test('repeatedCalls counts within each turn, also when turns share it or are resumed', async () => {
    const stopConditions = [repeatedCalls()]
    const agent = (options) => createAgent({ runner: looping(), tools: [spyTool('a', options)], stopConditions })
    const together = await Promise.all([run(agent(), 'go'), run(agent(), 'go')])
    expect(together.map(({ iterations }) => iterations)).toEqual([3, 3])

    let result = await run(agent({ approval: true }), 'go')
    while (result.status === 'paused') {
      result = await run(agent({ approval: true }), approve(result.pending[0].id), { thread: result.thread })
    }
    expect(result).toMatchObject({ reason: 'repeated_calls', iterations: 3 })
  })

  test('hasToolError can name a tool, and a final answer beats any condition', async () => {
    const agent = (condition) => createAgent({ runner: scripted(call('missing')), stopConditions: [condition] })
    expect((await run(agent(hasToolError('missing')), 'go')).reason).toBe('has_tool_error')
    expect((await run(agent(hasToolError('other')), 'go')).status).toBe('done')
    expect((await run(agent(stepCountIs(2)), 'go')).status).toBe('done')
  })

  test('a token budget stops the turn', async () => {
    const result = await run(createAgent({ runner: looping(), tools: [spyTool('a')], budget: { tokens: 22 } }), 'go')
    expect(result).toMatchObject({ status: 'stopped', reason: 'budget', iterations: 2 })
  })
})

describe('a typed output', () => {
  const output = v.object({ n: v.pipe(v.string(), v.transform(Number)) })
  const answering = (...texts) => texts.reduce((runner, content) => runner.enqueueResponse({ content }), mockRunner())

  test('is sent as a schema, validated, and read again from a stored turn', async () => {
    const runner = scripted([say('Thinking aloud.'), say('{"n":"4"}')])
    const agent = createAgent({ runner, output })
    const { thread, output: value } = await run(agent, 'go')
    expect(value).toEqual({ n: 4 })
    expect(runner.requests[0].params.outputSchema).toMatchObject({ required: ['n'] })
    expect((await run(agent, resume(), { thread: await reopen(thread) })).output).toEqual({ n: 4 })
  })

  test('goes back to the model once', async () => {
    const runner = answering('{}', '{"n":"4"}')
    expect(await run(createAgent({ runner, output }), 'go')).toMatchObject({ output: { n: 4 }, iterations: 2 })
    expect(runner.requests[1].items.at(-1)).toMatchObject({ role: 'user', content: expect.stringMatching(/\bn\b/) })
    const error = await rejection(
      run(createAgent({ runner: answering('no', 'no', '{"n":"4"}'), output }), 'go'),
      OutputError,
    )
    expect(error.result.iterations).toBe(2)
  })
})

describe('state and context', () => {
  test('setState overlays agent.state for its thread alone, and context is never stored', async () => {
    const count = spyTool('a', {}, (_, ctx) => {
      ctx.setState({ n: ctx.state.n + 1, note: undefined })
      return ctx.state
    })
    const agent = createAgent({ runner: scripted(call('a')), tools: [count], initialState: { n: 0, note: 'x' } })
    const { thread } = await run(agent, 'go', { context: { key: 'sk-secret' } })
    agent.state.update((state) => ({ plan: `${state.note}!` }))
    const again = await run(agent, 'go', { thread: await reopen(thread) })
    expect(again.toolResults[0].output).toEqual({ n: 2, note: null, plan: 'x!' })
    expect((await run(agent, 'go')).toolResults[0].output.n).toBe(1)
    expect(agent.state.get()).toEqual({ n: 0, note: 'x', plan: 'x!' })
    expect(JSON.stringify(await thread.read())).not.toContain('sk-secret')
  })

  test('a tool that fails sets no state', async () => {
    const failing = spyTool('a', {}, (_, ctx) => Promise.reject(ctx.setState({ half: true })))
    const { thread } = await run(createAgent({ runner: scripted(call('a')), tools: [failing] }), 'go')
    expect((await readThread(thread)).state).toEqual({})
  })
})

describe('interruptions', () => {
  test('an abort in step 2 has one ending, with step 1 on the error', async () => {
    const controller = new AbortController()
    const first = scripted(call('a'))
    const runner = (request) => (first.requests.length ? (controller.abort('bored'), never()) : first(request))
    const events = []
    const options = { signal: controller.signal, onEvent: (event) => events.push(event) }
    const error = await rejection(run(createAgent({ runner, tools: [spyTool('a')] }), 'go', options), TurnAbortedError)
    expect(error.cause).toBe('bored')
    expect(error.result).toMatchObject({ toolResults: [{ ok: true }], usage: { inputTokens: 10, modelCalls: 1 } })
    expect(events.filter(({ type }) => type === 'turn.end')).toMatchObject([{ error }])
    expect(first.requests[0].signal.aborted).toBe(true)
    expect((await run(createAgent({ runner: scripted() }), 'next', { thread: error.result.thread })).status).toBe(
      'done',
    )
  })

  test('after an abort in a tool, a new message pairs every call', async () => {
    const controller = new AbortController()
    const tools = [spyTool('a', { sequential: true }, () => (controller.abort(), never())), spyTool('b')]
    const agent = createAgent({ runner: scripted([call('a'), call('b')]), tools })
    const { result } = await rejection(run(agent, 'go', { signal: controller.signal }), TurnAbortedError)
    const runner = scripted()
    await run(createAgent({ runner }), 'next', { thread: result.thread })
    expect(codes({ toolResults: runner.requests[0].items.slice(3, 5) })).toEqual(['outcome_unknown', 'cancelled'])
  })

  test('a signal that is already aborted writes nothing', async () => {
    const thread = memoryThread()
    await rejection(
      run(createAgent({ runner: scripted() }), 'go', { thread, signal: AbortSignal.abort() }),
      TurnAbortedError,
    )
    expect(await thread.read()).toEqual([])
  })

  test("a runner's error is wrapped, keeps the conversation out of logs, and leaves the turn resumable", async () => {
    const cause = new TypeError('socket')
    const runner = mockRunner().enqueueToolCall('a').enqueueError(cause).enqueueResponse({ content: 'ok' })
    const a = spyTool('a')
    const agent = createAgent({ runner, tools: [a] })
    const error = await rejection(run(agent, 'go'), RunnerError)
    expect(error.cause).toBe(cause)
    expect(JSON.stringify(error)).not.toContain('a ran')
    expect((await run(agent, resume(), { thread: error.result.thread })).text).toBe('ok')
    expect(a.execute).toHaveBeenCalledOnce()
  })
})

describe('stream', () => {
  test('gives events in order, with text even from a runner that does not stream', async () => {
    const runner = scripted([{ type: 'reasoning', text: 'hm' }, call('a')])
    const agent = createAgent({ runner, tools: [spyTool('a', {}, (_, ctx) => ctx.progress(0.5))] })
    const events = await collect(stream(agent, 'go', { turnId: 't' }))
    expect(events.map(({ type }) => type).join(' ')).toBe(
      'turn.start step.start reasoning.delta tool.call tool.progress tool.result step.end step.start text.delta step.end turn.end',
    )
    for (const event of events) expect(event).toMatchObject({ turnId: 't', path: [] })
    expect(events.at(-1).result.text).toBe('done')
  })

  test("gives a repeated id's deltas the id that the call gets", async () => {
    const runner = mockRunner()
      .enqueueToolCalls([{ name: 'a', id: 'x' }])
      .enqueueToolCalls([{ name: 'a', id: 'x' }])
    const events = await collect(
      stream(createAgent({ runner, tools: [spyTool('a')], stopConditions: [stepCountIs(2)] }), 'go'),
    )
    const ids = events.flatMap(({ toolCallId }) => toolCallId ?? [])
    expect(ids).toEqual(['x', 'x', 'x', ids[3], ids[3], ids[3]])
    expect(ids[3]).not.toBe('x')
  })

  test('keeps every event for a reader that is slow, or asks for several at once', async () => {
    const events = stream(createAgent({ runner: scripted() }), 'go')
    const first = await Promise.all([events.next(), events.next()])
    await tick()
    const types = [...first.map(({ value }) => value), ...(await collect(events))].map(({ type }) => type)
    expect(types).toEqual(['turn.start', 'step.start', 'text.delta', 'step.end', 'turn.end'])
  })

  test('throws what run would', async () => {
    await rejection(collect(stream(createAgent({ runner: mockRunner() }), 'go')), RunnerError)
  })

  test('aborts the turn and frees the thread when it is left', async () => {
    const thread = memoryThread()
    let signal
    const runner = (request) => ((signal = request.signal), request.emit({ type: 'text.delta', delta: 'a' }), never())
    for await (const event of stream(createAgent({ runner }), 'go', { thread })) if (event.type === 'text.delta') break
    expect(signal.aborted).toBe(true)
    expect((await readThread(thread)).status).toBe('interrupted')
  })

  test('can be left while it waits for a stalled model', async () => {
    const called = deferred()
    const events = stream(createAgent({ runner: ({ signal }) => (called.resolve(signal), never()) }), 'go')
    const reading = collect(events)
    const signal = await called.promise
    await events.return()
    await reading
    expect(signal.aborted).toBe(true)
  })

  test('a listener that throws stops the turn', async () => {
    const a = spyTool('a')
    const onEvent = vi.fn(({ type }) => type === 'tool.call' && JSON.parse('{'))
    const error = await rejection(
      run(createAgent({ runner: scripted(call('a')), tools: [a] }), 'go', { onEvent }),
      PluginError,
    )
    expect(error).toMatchObject({ plugin: 'run', hook: 'onEvent' })
    expect(a.execute).not.toHaveBeenCalled()
  })
})
