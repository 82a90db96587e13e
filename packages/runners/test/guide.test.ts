import { readFileSync } from 'node:fs'
import { createAgent, run, tool } from 'pawl'
import * as v from 'valibot'
import { expect, test } from 'vitest'
import { ollama } from '../../../examples/ollama.ts'
import { ask, failureOf, pdf, png, replying, user } from './support.ts'

const lines = (...payloads) => payloads.map((payload) => `${JSON.stringify(payload)}\n`).join('')
const reply = (message, done_reason = 'stop') =>
  lines({ message, done: false }, { done: true, done_reason, prompt_eval_count: 26, eval_count: 4 })

function connect(...replies) {
  const { fetch, requests } = replying(...replies)
  return { runner: ollama({ model: 'm', retries: 0, fetch, body: { options: { num_ctx: 8192 } } }), requests }
}

test('the guide shows the Ollama example as it is', () => {
  const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8')
  expect(read('docs/custom-runners.md')).toContain(read('examples/ollama.ts'))
})

test('the Ollama example completes a tool turn with a typed answer, whose schema is in the prompt', async () => {
  const call = { function: { name: 'weather', arguments: { city: 'Oran' } } }
  const { runner, requests } = connect(
    reply({ thinking: 'Hm', tool_calls: [call] }),
    reply({ content: '{"sky":"sun"}' }),
  )
  const weather = tool({
    name: 'weather',
    parameters: v.object({ city: v.string() }),
    execute: ({ city }) => `Sun in ${city}`,
  })
  const agent = createAgent({ runner, tools: [weather], output: v.object({ sky: v.string() }), temperature: 0 })

  expect(await run(agent, 'Weather?')).toMatchObject({
    output: { sky: 'sun' },
    usage: { inputTokens: 52, modelCalls: 2 },
  })
  const { messages, format, options } = requests[1].body
  expect({ format, options }).toEqual({ format: undefined, options: { num_ctx: 8192, temperature: 0 } })
  expect(messages).toEqual([
    { role: 'system', content: expect.stringContaining('"sky"') },
    { role: 'user', content: 'Weather?' },
    { role: 'assistant', content: '', tool_calls: [call] },
    { role: 'tool', tool_name: 'weather', content: 'Sun in Oran' },
  ])
})

test('the Ollama example sends a file as a note, and an image too once the model refuses it', async () => {
  const refused = () => Response.json({ error: 'this model is missing data required for image input' }, { status: 500 })
  const { runner, requests } = connect(({ body }) => (body.messages[0].images ? refused() : reply({ content: 'ok' })))
  const { events } = await ask(runner, { items: [user([png, pdf]), user('Well?')] })
  expect(
    events
      .filter(({ code }) => code === 'file_left_out')
      .map(({ message }) => message)
      .join(),
  ).toMatch(/a\.pdf.*refused/)
  expect(requests.map(({ body }) => body.messages[0].images)).toEqual([['AAAA'], ['AAAA'], undefined])
  expect(requests[0].body.messages[0].content).toBe('[a.pdf could not be attached]')
})

test("the Ollama example keeps the body option's fields where the step sets none", async () => {
  const { fetch, requests } = replying(reply({ content: 'ok' }))
  const runner = ollama({ model: 'm', fetch, body: { think: 'high', keep_alive: '1m' } })
  for (const params of [{}, { reasoningEffort: 'none' }]) await ask(runner, { params })
  expect(requests.map(({ body }) => body)).toMatchObject([{ think: 'high', keep_alive: '1m' }, { think: false }])
})

test.each([
  ['an unknown end', reply({ content: 'Hi' }, 'unload'), 'ended with "unload"'],
  ['an error in mid-stream', lines({ message: { content: 'Hi' } }, { error: 'out of memory' }), 'out of memory'],
])('the Ollama example fails on %s', async (_name, body, message) => {
  expect((await failureOf(ask(connect(body).runner))).message).toContain(message)
})
