import { symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { asTool, createAgent, memoryThread, resume, run, tool } from 'pawl'
import { chat } from 'pawl/chat'
import { mockRunner } from 'pawl/testing'
import { afterEach, expect, test, vi } from 'vitest'
import { saveSamples } from './samples.ts'

const folder = saveSamples('docs/recipes.md')
saveSamples('docs/debugging.md', folder)
symlinkSync(resolve('node_modules'), join(folder, 'node_modules'))
const recipe = (name) => import(join(folder, `${name}.ts`))

afterEach(() => void vi.restoreAllMocks())

test('the guardrails block a password, and hide cards both ways', async () => {
  const runner = mockRunner().enqueueResponse({ content: 'It is 4242-4242-4242-4242.' })
  const agent = (await recipe('guardrails')).guardedAgent(runner)
  expect(await run(agent, 'My password is x')).toMatchObject({ reason: 'blocked' })
  expect((await run(agent, 'Mine is 4242 4242 4242 4242')).text).toBe('It is [card].')
  expect(runner.requests.map(({ items }) => items[0].content)).toEqual(['Mine is [card]'])
})

test('a turn is priced, and cut once it has spent half a dollar', async () => {
  const usage = { inputTokens: 100_000, outputTokens: 10_000 }
  const call = { type: 'tool_call', id: 'call', name: 'search', arguments: '{}' }
  const { askWithinHalfADollar } = await recipe('cost')
  const asked = await askWithinHalfADollar(async () => ({ items: [call], usage, model: 'my-model' }), 'Why?')
  expect(asked).toEqual({ text: '', isCut: true, dollars: expect.closeTo(0.6) })
})

test("citations are the agent's and its sub-agents', each once", async () => {
  const [tides, moon] = [{ url: 'https://tides.example', title: 'Tides' }, { url: 'https://moon.example' }]
  const citing = (...sources) => ({ items: [{ type: 'message', role: 'assistant', content: 'So.', sources }] })
  const researcher = createAgent({ name: 'researcher', runner: async () => citing(tides, moon) })
  const delegating = mockRunner().enqueueToolCall('researcher', { input: 'Tides?' })
  const runner = async (request) => (request.items.length === 1 ? delegating(request) : citing(moon))
  const result = await run(createAgent({ runner, tools: [asTool(researcher)] }), 'Tides?')
  expect((await recipe('citations')).citationsOf(result)).toEqual([tides, moon])
})

test('a webhook finishes the call whose job it names, and a repeat is harmless', async () => {
  const { renderTool, onRendered } = await recipe('webhook')
  const startJob = vi.fn(async () => 'job-1')
  const runner = mockRunner().enqueueToolCall('render', { scene: 'sea' })
  runner.enqueueResponse({ content: 'Started.' }).enqueueResponse({ content: 'Ready.' })
  const [agent, thread] = [createAgent({ runner, tools: [renderTool(startJob)] }), memoryThread()]
  await run(agent, 'Render the sea', { thread })

  expect(await onRendered(thread, 'job-2', 'other.mp4')).toBe(false)
  expect(await onRendered(thread, 'job-1', 'sea.mp4')).toBe(true)
  const result = await run(agent, resume(), { thread })
  expect(result).toMatchObject({ text: 'Ready.', toolResults: [{ output: { url: 'sea.mp4' } }] })
  expect(await onRendered(thread, 'job-1', 'sea.mp4')).toBe(true)
  expect(startJob.mock.calls).toEqual([['sea', thread.id]])
})

test('the critic has the writer revise its own draft, until it is content', async () => {
  const runner = mockRunner()
  const verdict = (isGood) => JSON.stringify({ isGood, advice: 'Shorter.' })
  for (const content of ['Long.', verdict(false), 'Short.', verdict(true)]) runner.enqueueResponse({ content })
  const { polishTool } = await recipe('critic')
  expect(await polishTool(runner).run({ brief: 'A poem.' })).toBe('Short.')
  expect(runner.requests[2].items.map(({ content }) => content)).toEqual(['A poem.', 'Long.', 'Shorter.'])
})

test("the debugging plugin logs a warning, and the very error that a sub-agent's tool threw", async () => {
  const [warned, logged] = ['warn', 'error'].map((name) => vi.spyOn(console, name).mockImplementation(() => {}))
  const thrown = new Error('No printer.')
  const print = tool({
    name: 'print',
    execute: (_input, ctx) => (ctx.warn({ code: 'low', message: 'Low on ink.' }), Promise.reject(thrown)),
  })
  const runner = mockRunner().enqueueToolCall('clerk', { input: 'Print.' }).enqueueToolCall('print')
  runner.enqueueResponse({ content: 'Failed.' }).enqueueResponse({ content: 'Sorry.' })
  const tools = [asTool(createAgent({ name: 'clerk', runner, tools: [print] }))]
  const { thread } = await run(
    createAgent({ runner, tools, plugins: [(await recipe('log-trouble')).logTrouble] }),
    'Print.',
  )
  expect([warned.mock.calls, logged.mock.calls]).toEqual([
    [[thread.id, 'low', 'Low on ink.']],
    [[thread.id, 'print', thrown]],
  ])
})

test('the debugging fetch prints the request, without the key', async () => {
  const printed = vi.spyOn(console, 'log').mockImplementation(() => {})
  const answer = { choices: [{ message: { role: 'assistant', content: 'Hi.' }, finish_reason: 'stop' }] }
  vi.spyOn(globalThis, 'fetch').mockResolvedValue(Response.json(answer))
  const runner = chat({ model: 'small', apiKey: 'secret-key', fetch: (await recipe('loud-fetch')).loudFetch })
  expect((await run(createAgent({ runner, instructions: 'Be brief.' }), 'Hello')).text).toBe('Hi.')
  expect(printed.mock.calls).toEqual([[expect.stringContaining('Be brief.')]])
  expect(String(printed.mock.calls)).not.toContain('secret-key')
})
