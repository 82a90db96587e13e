import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { asTool, createAgent, memoryThread, run, stepCountIs, stream, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { chat } from 'pawl/chat'
import { checkRunner } from 'pawl/testing'
import * as v from 'valibot'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { apis, failureOf, png, saved, user } from '../../packages/runners/test/support.ts'
import { startLlama } from '../support/llama.ts'
import { expectValidRequest } from './wire.ts'

let llama
beforeAll(async () => {
  llama = await startLlama()
})
afterAll(() => llama.stop())

const viaAiSdk = ({ model, ...settings }) =>
  aiSdk(createOpenAICompatible({ name: 'llama', includeUsage: true, ...settings })(model))
const runners = [...apis, { name: 'aiSdk', create: viaAiSdk }]

/** A runner on the server, and the requests it has made. */
function connect(create, options) {
  const requests = []
  function spy(url, init) {
    requests.push({ url, body: JSON.parse(init.body) })
    return fetch(url, init)
  }
  return { runner: create({ model: 'tiny', baseURL: llama.baseURL, fetch: spy, ...options }), requests }
}

function weatherTool(options) {
  const asked = []
  const weather = tool({
    name: 'get_weather',
    description: 'The weather in a city.',
    parameters: v.object({ city: v.string() }),
    execute: (input) => ({ tempC: 20 + asked.push(input) }),
    ...options,
  })
  return { weather, asked }
}

describe.each(runners)('$name', ({ create }) => {
  test("streams a turn with a plugin's tool, in requests that fit the published schema", async () => {
    const { runner, requests } = connect(create, { baseURL: `${llama.baseURL}/` })
    const { weather, asked } = weatherTool({ strict: true })
    const agent = createAgent({
      instructions: 'Be brief.',
      runner,
      plugins: [{ name: 'weather', extendTools: () => [weather] }],
    })
    const events = []
    for await (const event of stream(agent, 'Weather in Oran?')) events.push(event)

    expect(asked).toEqual([{ city: 'a' }])
    expect(events.filter(({ type }) => type === 'text.delta').map(({ delta }) => delta)).toEqual([
      'All',
      ' done',
      ' now.',
    ])
    const { result } = events.at(-1)
    expect(result).toMatchObject({ status: 'done', text: 'All done now.', usage: { modelCalls: 2 } })
    expect(result.usage.inputTokens).toBeGreaterThan(100)
    expect(JSON.stringify(requests[1].body)).toContain('{\\"tempC\\":21}')
    requests.forEach(expectValidRequest)
  })

  test("completes a turn through a sub-agent's tool", async () => {
    const { runner, requests } = connect(create)
    const { weather, asked } = weatherTool()
    const helper = asTool(createAgent({ runner, tools: [weather] }), {
      name: 'ask_helper',
      description: 'Knows the weather.',
    })
    const result = await run(createAgent({ runner, tools: [helper] }), 'Weather in Oran?')
    expect(asked).toHaveLength(1)
    expect(result).toMatchObject({
      status: 'done',
      toolResults: [{ output: 'All done now.' }],
      usage: { modelCalls: 4 },
    })
    requests.forEach(expectValidRequest)
  })

  test('passes checkRunner', async () => {
    const { unverified } = await checkRunner(connect(create).runner)
    expect(unverified).not.toContain('sends the whole request')
  })

  test("reports the server's context overflow, and does not retry it", async () => {
    const { runner, requests } = connect(create)
    const error = await failureOf(run(createAgent({ runner }), 'x'.repeat(70_000)))
    expect(error).toMatchObject({ code: 'runner', kind: 'context_overflow', status: 400, retryable: false })
    expect(requests).toHaveLength(1)
  })
})

test('one saved thread moves through every runner and back', async () => {
  const { weather, asked } = weatherTool()
  let entries = []
  for (const [turn, { create }] of [...runners, runners[0]].entries()) {
    const { runner, requests } = connect(create)
    const result = await run(createAgent({ runner, tools: [weather] }), `Question ${turn}`, {
      thread: memoryThread(entries),
    })
    expect(result.text).toBe('All done now.')
    expect(JSON.stringify(requests[1].body).match(/tempC/g)).toHaveLength(turn + 1)
    requests.forEach(expectValidRequest)
    entries = saved(await result.thread.read())
  }
  expect(asked).toHaveLength(5)
})

test('the server enforces a typed output, also one that is not an object', async () => {
  const { runner, requests } = connect(chat)
  const object = await run(createAgent({ runner, output: v.object({ city: v.string() }) }), 'Where?')
  const scalar = await run(createAgent({ runner, output: v.boolean() }), 'Is it?')
  expect([object.output, scalar.output]).toEqual([{ city: 'a' }, true])
  requests.forEach(expectValidRequest)
})

test.each(apis)('$name reads the answer of a server that does not stream', async ({ create }) => {
  const { weather, asked } = weatherTool()
  const result = await run(
    createAgent({ runner: connect(create, { body: { stream: false } }).runner, tools: [weather] }),
    'Weather?',
  )
  expect([result.text, asked]).toEqual(['All done now.', [{ city: 'a' }]])
})

test.each(runners)(
  '$name fails the turn whose image the server refuses, and later turns go on without it',
  async ({ create }) => {
    const { runner, requests } = connect(create)
    const agent = createAgent({ runner })
    const { message, result } = await failureOf(run(agent, user([{ type: 'text', text: 'What is this?' }, png])))
    expect(message).toContain('image input is not supported')
    const { thread } = result
    expect(await run(agent, 'And now?', { thread })).toMatchObject({
      status: 'done',
      warnings: [{ code: 'file_left_out' }],
    })
    const asked = requests.length
    await run(agent, 'And then?', { thread })
    expect(requests.slice(asked).map((request) => JSON.stringify(request).includes('AAAA'))).toEqual([false])
  },
)

test('an agent with a typed output still calls its tool', async () => {
  const { weather, asked } = weatherTool()
  const output = v.object({ city: v.string() })
  await run(
    createAgent({ runner: connect(chat).runner, tools: [weather], output, stopConditions: [stepCountIs(1)] }),
    'Weather?',
  )
  expect(asked).toHaveLength(1)
})
