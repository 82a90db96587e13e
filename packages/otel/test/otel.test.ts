import { context, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base'
import { approve, content, createAgent, deny, handoff, memoryThread, run, RunnerError, user } from 'pawl'
import { otel } from 'pawl/otel'
import { mockRunner } from 'pawl/testing'
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { calls, callsThenSays, lookUp, never, says, team, tracing } from './set-up.ts'

const teamTree = [
  'invoke_agent support > chat',
  'invoke_agent support > execute_tool billing > invoke_agent billing > chat',
  'invoke_agent support > execute_tool billing > invoke_agent billing > execute_tool look_up',
  'invoke_agent support > execute_tool billing > invoke_agent billing > chat',
  'invoke_agent support > execute_tool billing > invoke_agent billing',
  'invoke_agent support > execute_tool billing',
  'invoke_agent support > chat',
  'invoke_agent support',
]

afterEach(() => {
  trace.disable()
  context.disable()
})

test('a turn, its model calls and its tools have the names and attributes of the GenAI conventions', async () => {
  const { tracer, spans } = tracing()
  const usage = { inputTokens: 10, outputTokens: 4, cachedInputTokens: 6, reasoningTokens: 2 }
  const runner = async (request) => {
    request.emit({ type: 'text.delta', delta: 'Hm' })
    return { ...(await callsThenSays('look_up')(request)), usage, model: 'm-2026', provider: 'openai' }
  }
  const agent = createAgent({
    runner,
    tools: [lookUp()],
    plugins: [otel({ tracer })],
    initialState: { agentName: 'guide' },
    dynamicParams: ({ iterations }) => (iterations ? {} : { model: 'm', temperature: 0, maxOutputTokens: 50 }),
  })
  const deltas = []
  const { thread } = await run(agent, 'Hi', {
    turnId: 't',
    onEvent: (event) => event.delta && deltas.push(event.delta),
  })

  const common = { 'gen_ai.agent.name': 'guide', 'gen_ai.conversation.id': thread.id, 'pawl.turn.id': 't' }
  const tokens = (times) => ({
    'gen_ai.usage.input_tokens': 10 * times,
    'gen_ai.usage.output_tokens': 4 * times,
    'gen_ai.usage.cache_read.input_tokens': 6 * times,
    'gen_ai.usage.reasoning.output_tokens': 2 * times,
  })
  const chat = {
    ...common,
    ...tokens(1),
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'openai',
    'gen_ai.response.model': 'm-2026',
    'gen_ai.response.time_to_first_chunk': expect.any(Number),
  }
  const request = { 'gen_ai.request.model': 'm', 'gen_ai.request.temperature': 0, 'gen_ai.request.max_tokens': 50 }
  const call = { 'gen_ai.tool.name': 'look_up', 'gen_ai.tool.call.id': 'look_up', 'gen_ai.tool.type': 'function' }
  const byModel = { 'm-2026': { inputTokens: 20, outputTokens: 8, cachedInputTokens: 12, reasoningTokens: 4 } }
  const turn = {
    'gen_ai.operation.name': 'invoke_agent',
    'pawl.turn.status': 'done',
    'pawl.usage.by_model': JSON.stringify(byModel),
  }
  expect(spans().map(({ name, kind, attributes }) => [name, kind, attributes])).toEqual([
    ['chat m', SpanKind.CLIENT, { ...chat, ...request, 'gen_ai.response.finish_reasons': ['tool_call'] }],
    ['execute_tool look_up', SpanKind.INTERNAL, { ...common, ...call, 'gen_ai.operation.name': 'execute_tool' }],
    ['chat m-2026', SpanKind.CLIENT, { ...chat, 'gen_ai.response.finish_reasons': ['stop'] }],
    ['invoke_agent guide', SpanKind.INTERNAL, { ...common, ...tokens(2), ...turn }],
  ])
  expect(deltas).toEqual(['Hm', 'Hm'])
})

test('spans nest across sub-agents with no context manager, and once if the child has the plugin too', async () => {
  const { tracer, tree, named } = tracing()
  const plugin = otel({ tracer })
  await run(team(plugin, lookUp(), [plugin]), 'Hi')
  expect(tree()).toEqual(teamTree)
  expect(named('execute_tool look_up')[0].attributes['gen_ai.agent.name']).toBe('billing')
  expect(named('invoke_agent support')[0].attributes['gen_ai.usage.input_tokens']).toBe(40)
})

test("a turn joins its caller's trace, and a tool's own spans go beneath its call", async () => {
  const { provider, tracer, tree } = tracing()
  const agent = team(otel(), lookUp({ execute: () => tracer.startSpan('SELECT').end() }))
  trace.setGlobalTracerProvider(provider)
  context.setGlobalContextManager(new AsyncLocalStorageContextManager())
  await tracer.startActiveSpan('POST', (span) => run(agent, 'Hi').finally(() => span.end()))
  expect(tree()).toContain(
    'POST > invoke_agent support > execute_tool billing > invoke_agent billing > execute_tool look_up > SELECT',
  )
})

test('concurrent threads that share a plugin, a turnId and call ids keep to their own traces', async () => {
  const { tracer, spans, tree } = tracing()
  const agent = team(otel({ tracer }), lookUp({ execute: () => new Promise((done) => setTimeout(done, 5)) }))
  await Promise.all(Array.from({ length: 20 }, () => run(agent, 'Hi', { turnId: 'same' })))
  const pairs = new Set(spans().map((span) => span.spanContext().traceId + span.attributes['gen_ai.conversation.id']))
  expect(pairs.size).toBe(20)
  expect(tree().toSorted()).toEqual(Array(20).fill(teamTree).flat().toSorted())
})

test('overlapping retries of a finished turn each get a span, and count no tokens again', async () => {
  const { tracer, named } = tracing()
  const agent = team(otel({ tracer }), lookUp())
  const retry = { thread: memoryThread(), turnId: 't' }
  await run(agent, 'Hi', retry)
  await Promise.all([run(agent, 'Hi', retry), run(agent, 'Hi', retry)])
  const tokens = named('invoke_agent support').map((span) => span.attributes['gen_ai.usage.input_tokens'])
  expect(tokens).toEqual([40, undefined, undefined])
})

test('a pause in a sub-agent is no error, and each run counts only its own tokens', async () => {
  const { tracer, spans, named } = tracing()
  const agent = team(otel({ tracer }), lookUp({ approval: true }))
  const { thread, pending } = await run(agent, 'Hi')
  await run(agent, approve(pending[0].id), { thread })
  expect(named('invoke_agent support').map((span) => span.attributes)).toMatchObject([
    { 'pawl.turn.status': 'paused', 'pawl.turn.reason': 'pending', 'gen_ai.usage.input_tokens': 20 },
    { 'pawl.turn.status': 'done', 'gen_ai.usage.input_tokens': 20 },
  ])
  expect(named('execute_tool billing').map((span) => span.attributes['pawl.paused'])).toEqual([true, undefined])
  expect(spans().filter((span) => span.status.code === SpanStatusCode.ERROR)).toEqual([])
})

test('calls that never run have a failed span, in their own agent', async () => {
  const { tracer, tree, named } = tracing()
  const agent = team(otel({ tracer }), lookUp({ approval: true }))
  const { thread, pending } = await run(agent, 'Hi')
  await run(agent, deny(pending[0].id), { thread })
  expect(tree()).toContain('invoke_agent support > execute_tool billing > invoke_agent billing > execute_tool look_up')
  expect(named('execute_tool look_up')[0].attributes['error.type']).toBe('denied')

  await run(createAgent({ runner: callsThenSays('invented'), plugins: [otel({ tracer })] }), 'Hi')
  expect(named('execute_tool')[0].attributes).toMatchObject({
    'gen_ai.tool.name': 'invented',
    'error.type': 'unknown_tool',
  })
})

test('a failed model call fails its span and the turn with the kind of error', async () => {
  const { tracer, spans } = tracing()
  const runner = mockRunner().enqueueError(new RunnerError('Slow down', { kind: 'rate_limit' }))
  await expect(run(createAgent({ runner, plugins: [otel({ tracer })] }), 'Hi')).rejects.toBeInstanceOf(RunnerError)
  expect(spans().map(({ name, status, attributes }) => [name, status.code, attributes['error.type']])).toEqual([
    ['chat', SpanStatusCode.ERROR, 'rate_limit'],
    ['invoke_agent', SpanStatusCode.ERROR, 'rate_limit'],
  ])
})

test.each(['runner', 'tool', 'wrapTool'])('an abort ends every span though the %s never settles', async (stuck) => {
  const { tracer, spans } = tracing()
  const controller = new AbortController()
  const hang = () => (setTimeout(() => controller.abort()), never())
  const agent = createAgent({
    runner: stuck === 'runner' ? hang : callsThenSays('look_up'),
    tools: [lookUp({ execute: hang })],
    plugins: [otel({ tracer }), { name: 'inner', wrapTool: stuck === 'wrapTool' ? hang : undefined }],
  })
  await expect(run(agent, 'Hi', { signal: controller.signal })).rejects.toMatchObject({ code: 'aborted' })
  expect(
    spans()
      .slice(-2)
      .map((span) => span.attributes['error.type']),
  ).toEqual(['aborted', 'aborted'])
})

test('a model call dropped at the deadline is paused, not failed', async () => {
  const { tracer, spans } = tracing()
  vi.useFakeTimers()
  onTestFinished(() => vi.useRealTimers())
  const turn = run(createAgent({ runner: never, plugins: [otel({ tracer })] }), 'Hi', { deadline: Date.now() + 5000 })
  await vi.advanceTimersByTimeAsync(5000)
  await turn
  expect(spans()).toMatchObject([
    { status: { code: SpanStatusCode.UNSET }, attributes: { 'pawl.paused': true } },
    { status: { code: SpanStatusCode.UNSET }, attributes: { 'pawl.turn.reason': 'deadline' } },
  ])
})

async function secretTurn(options) {
  const runner = mockRunner()
    .enqueueToolCalls(['secret-a', 'secret-b', { secret: 1 }].map((city) => ({ name: 'look_up', args: { city } })))
    .enqueueResponse({ content: 'secret answer' })
    .enqueueError(new Error('secret refusal'))
  const execute = ({ city }) =>
    city === 'secret-a'
      ? content([{ type: 'image', url: 'data:image/png;base64,BYTES' }])
      : Promise.reject(new Error(city))
  const agent = createAgent({
    instructions: 'secret rule',
    runner,
    tools: [lookUp({ execute })],
    plugins: [otel(options)],
  })
  const question = user([
    { type: 'text', text: 'secret question' },
    { type: 'image', url: 'https://example.com/secret.png' },
  ])
  const { thread } = await run(agent, question)
  await expect(run(agent, 'secret again', { thread })).rejects.toThrow('secret refusal')
}

test('no prompt, argument, result or error message is recorded by default', async () => {
  const { tracer, spans } = tracing()
  await secretTurn({ tracer })
  expect(spans()).toHaveLength(8)
  const recorded = spans().map(({ name, attributes, events, status }) => [name, attributes, events, status])
  expect(JSON.stringify(recorded)).not.toContain('secret')
})

test("recordContent records them in the conventions' format, without inline bytes", async () => {
  const { tracer, spans, named } = tracing()
  await secretTurn({ tracer, recordContent: true })
  const read = (span, key) => JSON.parse(span.attributes[`gen_ai.${key}`])
  const second = named('chat')[1]
  const blob = [{ type: 'blob', modality: 'image', content: '' }]
  expect(read(second, 'system_instructions')).toEqual([{ type: 'text', content: 'secret rule' }])
  expect(read(second, 'tool.definitions')).toMatchObject([{ type: 'function', name: 'look_up' }])
  expect(read(second, 'input.messages')).toMatchObject([
    { role: 'user', parts: [{ content: 'secret question' }, { type: 'uri', uri: 'https://example.com/secret.png' }] },
    { role: 'assistant', parts: [{ type: 'tool_call', id: 'call_1', arguments: { city: 'secret-a' } }, {}, {}] },
    { role: 'tool', parts: [{ type: 'tool_call_response', id: 'call_1', response: blob }] },
    { role: 'tool', parts: [{ response: expect.stringContaining('secret-b') }] },
    { role: 'tool' },
  ])
  expect(read(second, 'output.messages')).toEqual([
    { role: 'assistant', parts: [{ type: 'text', content: 'secret answer' }], finish_reason: 'stop' },
  ])
  const call = (id) => spans().find((span) => span.attributes['gen_ai.tool.call.id'] === id)
  expect(read(call('call_1'), 'tool.call.arguments')).toEqual({ city: 'secret-a' })
  expect(read(call('call_1'), 'tool.call.result')).toEqual(blob)
  expect(call('call_2').status.message).toContain('secret-b')
  expect(JSON.stringify(spans().map((span) => span.attributes))).not.toContain('BYTES')
})

test.each(['{"city":', '['.repeat(20_000) + ']'.repeat(20_000)])(
  'bad arguments (%#) do not end a traced turn',
  async (args) => {
    const { tracer } = tracing()
    const runner = mockRunner().enqueueToolCall('look_up', args).enqueueResponse({ content: 'Sorry.' })
    const agent = createAgent({ runner, tools: [lookUp()], plugins: [otel({ tracer, recordContent: true })] })
    expect((await run(agent, 'Hi')).text).toBe('Sorry.')
  },
)

test('with no provider registered the turn runs as usual', async () => {
  expect((await run(team(otel({ recordContent: true }), lookUp()), 'Hi')).text).toBe('Done.')
})

test('a misspelt option or a provider in place of a tracer is refused', () => {
  expect(() => otel({ recordContents: true })).toThrow('"recordContents" is not an option')
  expect(() => otel({ tracer: new BasicTracerProvider() })).toThrow('tracer.startSpan')
})

test('on a slow store, where calls go ahead of their events, the spans nest as on a fast one', async () => {
  async function treeOn(thread) {
    const { tracer, tree } = tracing()
    const looks = [calls('invented'), calls('look_up'), says('Done.')]
    const returns = createAgent({
      name: 'returns',
      runner: async () => looks.shift(),
      tools: [lookUp({ readOnly: true })],
    })
    const both = { items: [...calls('made_up').items, ...calls('to_returns').items] }
    const tools = [handoff(returns, { name: 'to_returns' })]
    await run(createAgent({ name: 'desk', runner: async () => both, tools, plugins: [otel({ tracer })] }), 'Hi', {
      thread,
    })
    return tree().sort()
  }
  const stored = memoryThread()
  const append = (...args) => new Promise((resolve) => setTimeout(resolve, 20)).then(() => stored.append(...args))
  const fast = await treeOn(memoryThread())
  expect(fast).toContain('invoke_agent desk > invoke_agent returns > execute_tool look_up')
  expect(await treeOn({ id: stored.id, read: (...args) => stored.read(...args), append })).toEqual(fast)
})

test("a model call's span has its warnings and the tokens of every attempt, and a hosted call has a span", async () => {
  const { tracer, named } = tracing()
  const hosted = { id: 's', name: 'search', arguments: '{}', outcome: { ok: true, output: null } }
  async function runner({ emit }) {
    emit({ type: 'warning', code: 'setting_changed', message: 'A secret' })
    emit({ type: 'usage', usage: { inputTokens: 7 } })
    emit({ type: 'restart' })
    return { items: [{ type: 'opaque', hosted }], usage: { inputTokens: 3 } }
  }
  const { usage } = await run(createAgent({ runner, plugins: [otel({ tracer })] }), 'Hi')
  const [chat] = named('chat')
  expect([usage.inputTokens, chat.attributes['gen_ai.usage.input_tokens']]).toEqual([10, 10])
  expect(chat.events.map(({ attributes }) => attributes)).toEqual([{ 'pawl.warning.code': 'setting_changed' }])
  expect(named('execute_tool search')[0].attributes['gen_ai.tool.type']).toBe('extension')
})
