import { approve, asTool, createAgent, readThread, run, tool } from 'pawl'
import { largeResults, toolSearch } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { expect, test, vi } from 'vitest'
import { calling, done, model, namesIn } from './models.ts'
import { reloaded } from './restart.ts'

const refund = (more) =>
  tool({
    name: 'refund',
    description: 'Pays back',
    parameters: v.object({ cents: v.number() }),
    execute: () => 'paid',
    ...more,
  })
const weather = { name: 'weather', execute: () => 'sunny' }
const searching = (query = 'refund') => mockRunner().enqueueToolCall('search_tools', { query })
const keeping = (tools) => toolSearch(tools)
const refundCall = { name: 'refund', arguments: '{"cents":5}' }

test('a found tool is described in the result, and each request extends the one before, after a restart too', async () => {
  const runner = searching().enqueueToolCall('call_tool', refundCall).enqueueResponse(done).enqueueResponse(done)
  const agent = () => createAgent({ runner, plugins: [largeResults({ maxChars: 50 }), keeping([refund(), weather])] })
  const { thread, toolResults } = await run(agent(), 'Go')
  await run(agent(), 'Thanks', { thread: await reloaded(thread) })
  expect(runner.requests[1].items.at(-1).output.definitions).toMatchObject([
    { name: 'refund', description: 'Pays back', parameters: { required: ['cents'] } },
  ])
  expect(toolResults[1]).toMatchObject({ toolName: 'refund', output: 'paid' })
  expect(runner.requests[2].items.slice(-2)).toMatchObject([
    { name: 'call_tool', arguments: JSON.stringify(refundCall) },
    { toolName: 'call_tool', output: 'paid' },
  ])
  expect(JSON.stringify((await readThread(thread)).items)).not.toContain('call_tool')
  runner.requests.slice(1).forEach((request, at) => {
    const before = runner.requests[at]
    expect(namesIn(request)).toEqual(['search_tools', 'call_tool'])
    expect(request.items.slice(0, before.items.length)).toEqual(before.items)
  })
})

test("approvals, hooks and events see the real tool's name and input", async () => {
  const execute = vi.fn(() => 'paid')
  const approval = vi.fn(({ name }) => name === 'refund')
  const runner = searching().enqueueToolCall('call_tool', refundCall).enqueueResponse(done)
  const agent = () => createAgent({ runner, plugins: [{ name: 'policy', approval }, keeping([refund({ execute })])] })
  const events = []
  const paused = await run(agent(), 'Go', { onEvent: (event) => events.push(event) })
  expect(paused.pending).toMatchObject([{ toolName: 'refund', input: { cents: 5 } }])
  expect(execute).not.toHaveBeenCalled()
  expect(JSON.stringify(events)).not.toContain('call_tool')
  await run(agent(), approve(paused.pending[0].id), { thread: await reloaded(paused.thread) })
  expect(execute.mock.calls.map(([input]) => input)).toEqual([{ cents: 5 }])
})

test.each([
  ['an object for arguments', '{"arguments": {"cents": 5, "note": "}\\"{"}, "name": "refund"}', 'refund', 'paid'],
  ['a wrong type', '{"name":"refund","arguments":"{\\"cents\\":\\"five\\"}"}', 'refund', 'invalid_input'],
  ['broken JSON inside', '{"name":"refund","arguments":"{cents"}', 'refund', 'invalid_input'],
  ['no arguments', '{"name":"refund"}', 'refund', 'invalid_input'],
  [
    'a number that would be rounded',
    '{"name":"refund","arguments":{"cents":9007199254740993}}',
    'refund',
    'invalid_input',
  ],
  ['a tool that was not found', '{"name":"weather"}', 'weather', 'unknown_tool'],
  ['a tool that does not exist', '{"name":"zebra"}', 'call_tool', 'failed'],
  ['arguments beside the name', '{"name":"refund","cents":5}', 'call_tool', 'invalid_input'],
  ['broken JSON', '{"name":', 'call_tool', 'invalid_input'],
])('call_tool with %s', async (_what, text, toolName, outcome) => {
  const steps = [
    calling('search_tools', { query: 'refund' }, 1),
    { items: [{ type: 'tool_call', id: 'call_2', name: 'call_tool', arguments: text }] },
  ]
  const runner = model(() => steps.shift() ?? 'Done.')
  const [, result] = (await run(createAgent({ runner, plugins: [keeping([refund(), weather])] }), 'Go')).toolResults
  expect([result.toolName, result.code ?? result.output]).toEqual([toolName, outcome])
})

test('a read-only tool starts while the model is still writing, and its deltas have its own name', async () => {
  const execute = vi.fn(() => 'paid')
  const runner = model(async ({ emit }, count) => {
    if (count !== 2) return count === 1 ? calling('search_tools', { query: 'refund' }, 1) : 'Done.'
    const response = calling('call_tool', refundCall, 2)
    const call = { toolCallId: 'call_2', toolName: 'call_tool' }
    emit({ type: 'tool.delta', ...call, delta: response.items[0].arguments })
    emit({ type: 'tool.ready', ...call, arguments: response.items[0].arguments })
    await vi.waitFor(() => expect(execute).toHaveBeenCalled(), 20_000)
    return response
  })
  const deltas = []
  const agent = createAgent({ runner, plugins: [keeping([refund({ execute, readOnly: true })])] })
  await run(agent, 'Go', { onEvent: (event) => event.type === 'tool.delta' && deltas.push(event) })
  expect(deltas).toMatchObject([{ toolName: 'refund', delta: '{"cents":5}' }])
  expect(execute).toHaveBeenCalledOnce()
})

test('tools that initialState loads or toolChoice names are in the tool list', async () => {
  const runner = searching('refund weather').enqueueToolCall('refund', { cents: 5 }).enqueueResponse(done)
  const dynamicParams = ({ iterations }) => (iterations === 1 ? { toolChoice: { name: 'refund' } } : {})
  const initialState = { 'pawl.toolSearch.weather': true }
  await run(createAgent({ runner, dynamicParams, initialState, plugins: [keeping([refund(), weather])] }), 'Go')
  expect(runner.requests.map((request) => namesIn(request).slice(2))).toEqual([
    ['weather'],
    ['weather', 'refund'],
    ['weather'],
  ])
})

test("a sub-agent's requests are left alone, even if it has a tool of a hidden name", async () => {
  const inner = mockRunner().enqueueToolCall('weather').enqueueResponse(done)
  const child = asTool(createAgent({ runner: inner, tools: [weather] }), { name: 'child' })
  const runner = mockRunner().enqueueToolCall('child', { input: 'Go' }).enqueueResponse(done)
  await run(createAgent({ runner, tools: [child], plugins: [keeping([weather])] }), 'Go')
  expect(inner.requests[1].items[1].name).toBe('weather')
})

test('a provider that defers tools gets real names, every hidden tool, and what each result loads', async () => {
  const steps = [calling('search_tools', { query: 'refund' }, 1), calling('refund', { cents: 5 }, 2)]
  const runner = model(() => steps.shift() ?? 'Done.')
  const dynamicParams = ({ iterations, tools }) =>
    iterations === 2 ? { tools: tools.filter((each) => each.function.name !== 'refund') } : {}
  await run(createAgent({ runner, dynamicParams, plugins: [keeping([refund(), weather])] }), 'Go')
  const [first, second, third] = runner.requests.map((request) => request.deferTools(request))
  expect([namesIn(first), namesIn({ tools: first.deferred })]).toEqual([['search_tools'], ['refund', 'weather']])
  expect([second.tools, second.deferred]).toEqual([first.tools, first.deferred])
  expect(second.items.at(-1).output).toEqual({ loaded: ['refund'] })
  expect([...second.loads]).toEqual([['call_1', [first.deferred[0]]]])
  expect(third.items.slice(-2)).toMatchObject([{ name: 'refund' }, { toolName: 'refund', output: 'paid' }])
  expect(third.loads.size).toBe(0)
  expect(third.items[2]).not.toBe(second.items[2])
})
