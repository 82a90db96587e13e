import { createOpenAI } from '@ai-sdk/openai'
import { content, createAgent, memoryThread, record, regenerate, run, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { gemini } from 'pawl/gemini'
import { fromOpenAI } from 'pawl/import'
import { compaction } from 'pawl/plugins'
import { responses } from 'pawl/responses'
import * as v from 'valibot'
import { beforeAll, expect, test } from 'vitest'
import { answer } from '../../packages/runners/test/gemini-support.ts'
import {
  assistant,
  blockStream,
  chunk,
  harness,
  outputStream,
  pdf,
  png,
  replying,
  saved,
  user,
} from '../../packages/runners/test/support.ts'
import { geminiTypeErrors } from './gemini-types.ts'
import { expectValidRequest } from './wire.ts'

const chatCalls = (fields) => [
  chunk({ role: 'assistant', ...fields }),
  ...harness('chat').stream({ calls: ['a', 'b'].map((id) => ({ id, name: 'look', pieces: ['{}'] })) }),
]

/** Each runner, with a reply that holds reasoning signed in its name and two parallel calls. */
const providers = {
  gemini: {
    create: (fetch) => gemini({ model: 'gemini-3-flash-preview', fetch }),
    calls: answer(
      { text: 'Hm', thought: true },
      { functionCall: { name: 'look', args: {} }, thoughtSignature: 'signed-by-gemini' },
      { functionCall: { name: 'look', args: {} } },
    ),
    text: answer({ text: 'Seen.' }, { text: '', thoughtSignature: 'signed-by-gemini' }),
    expectValid: expectValidGeminiRequest,
  },
  anthropic: {
    create: (fetch) => anthropic({ model: 'claude-sonnet-4-5', fetch }),
    calls: blockStream(
      [
        { type: 'thinking', thinking: 'Hm', signature: 'signed-by-anthropic' },
        ...['a', 'b'].map((id) => ({ type: 'tool_use', id, name: 'look', input: {} })),
      ],
      'tool_use',
    ),
    text: harness('anthropic').stream({ text: 'Seen.' }),
    expectValid: expectValidMessagesRequest,
  },
  responses: {
    create: (fetch) => responses({ model: 'gpt-5', fetch }),
    calls: outputStream([
      {
        type: 'reasoning',
        id: 'rs_1',
        summary: [{ type: 'summary_text', text: 'Hm' }],
        encrypted_content: 'signed-by-responses',
      },
      ...['a', 'b'].map((id) => ({
        type: 'function_call',
        id: `fc_${id}`,
        call_id: id,
        name: 'look',
        arguments: '{}',
      })),
    ]),
    text: harness('responses').stream({ text: 'Seen.' }),
    expectValid: expectValidOpenAiRequest,
  },
  chat: {
    create: (fetch) => chat({ model: 'm', baseURL: 'https://openrouter.ai/api/v1', fetch }),
    calls: chatCalls({ reasoning: 'Hm', reasoning_details: [{ type: 'reasoning.encrypted', data: 'signed-by-chat' }] }),
    text: harness('chat').stream({ text: 'Seen.' }),
    expectValid: expectValidOpenAiRequest,
  },
  aiSdk: {
    create: (fetch) => aiSdk(createOpenAI({ apiKey: 'key', fetch }).chat('gpt-4o')),
    calls: chatCalls({}),
    text: harness('chat').stream({ text: 'Seen.' }),
    expectValid: expectValidOpenAiRequest,
  },
}

function expectValidOpenAiRequest(request) {
  expectValidRequest(request)
  const { messages, input = [] } = request.body
  const calls =
    messages?.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id) ??
    input.filter(({ type }) => type === 'function_call').map((item) => item.call_id)
  const results =
    messages?.flatMap((message) => message.tool_call_id ?? []) ??
    input.filter(({ type }) => type === 'function_call_output').map((item) => item.call_id)
  expect(results).toEqual(calls)
  expect(new Set(calls).size).toBe(calls.length)
}

/** Anthropic publishes no schema, so these are the rules of its API reference. */
function expectValidMessagesRequest({ body: { messages } }) {
  const ids = (message, type, field) =>
    (message?.content ?? []).flatMap((block) => (block.type === type ? block[field] : []))
  expect([messages[0].role, messages.at(-1).role]).toEqual(['user', 'user'])
  for (const [index, message] of messages.entries()) {
    expect(message.content.length).toBeGreaterThan(0)
    expect(message.content.filter((block) => block.type === 'text' && !block.text.trim())).toEqual([])
    expect(message.content.filter((block) => block.type === 'thinking' && !block.signature)).toEqual([])
    expect(ids(message, 'tool_result', 'tool_use_id')).toEqual(ids(messages[index - 1], 'tool_use', 'id'))
    for (const id of ids(message, 'tool_use', 'id')) expect(id).toMatch(/^[\w-]+$/)
  }
}

/** The rules that Gemini's types do not express. */
function expectValidGeminiRequest({ body: { contents } }) {
  const names = (turn, field) => (turn?.parts ?? []).flatMap((part) => part[field]?.name ?? [])
  expect([contents[0].role, contents.at(-1).role]).toEqual(['user', 'user'])
  for (const [index, turn] of contents.entries()) {
    expect(turn.parts.length).toBeGreaterThan(0)
    expect(names(turn, 'functionResponse')).toEqual(names(contents[index - 1], 'functionCall'))
    const firstCall = turn.parts.find((part) => part.functionCall)
    if (firstCall) expect([contents[index - 1].role, typeof firstCall.thoughtSignature]).toEqual(['user', 'string'])
  }
}

const names = Object.keys(providers)
const sent = Object.fromEntries(names.map((name) => [name, []]))

// Three laps of five turns. In the last, compaction has put a summary in place of the oldest.
beforeAll(async () => {
  const look = tool({
    name: 'look',
    parameters: v.object({}),
    execute: () => content([{ type: 'text', text: 'A picture' }, png]),
  })
  const summariser = async () => ({ items: [assistant('THE SUMMARY')] })
  let thread = memoryThread()
  for (const lap of [1, 2, 3]) {
    for (const name of names) {
      const { create, calls, text } = providers[name]
      const { fetch, requests } = replying(calls, text)
      const plugins = lap === 3 ? [compaction({ runner: summariser, maxTokens: 30_000 })] : []
      const agent = createAgent({ runner: create(fetch), instructions: 'Be brief.', tools: [look], plugins })
      const words = { type: 'text', text: lap === 1 ? 'Look. '.repeat(5000) : 'Look.' }
      expect(await run(agent, user([words, png, pdf]), { thread })).toMatchObject({
        text: 'Seen.',
        toolResults: [{ ok: true }, { ok: true }],
      })
      sent[name].push(...requests)
      thread = memoryThread(saved(await thread.read()))
    }
  }
})

test.each(names)('%s makes valid requests from a thread that all five runners wrote', (name) => {
  expect(sent[name]).toHaveLength(6)
  sent[name].forEach(providers[name].expectValid)
  for (const { text } of sent[name]) expect(text).toMatch(/AAAA.*BBBB/s)
  expect(sent[name].map(({ text }) => text.includes('THE SUMMARY'))).toEqual([false, false, false, false, true, true])
})

test.each(names)("%s gets its own signatures back, and no other's", (name) => {
  const signers = new Set(sent[name].flatMap(({ text }) => text.match(/(?<=signed-by-)\w+/g) ?? []))
  // The AI SDK's model for Chat Completions has no reasoning to sign.
  expect([...signers]).toEqual(name === 'aiSdk' ? [] : [name])
})

test.each(names)('%s makes valid requests from imports that reuse an id, across checkpoints', async (name) => {
  const { create, text, expectValid } = providers[name]
  const { fetch, requests } = replying(text)
  const plugins = [compaction({ runner: async () => ({ items: [assistant('THE SUMMARY')] }), maxTokens: 2500 })]
  const [agent, thread] = [createAgent({ runner: create(fetch), plugins }), memoryThread()]
  const imported = fromOpenAI([
    { role: 'user', content: 'Look. '.repeat(200) },
    { role: 'assistant', tool_calls: [{ id: 'call:0', type: 'function', function: { name: 'old', arguments: '{}' } }] },
    { role: 'tool', tool_call_id: 'call:0', content: 'Nothing' },
    { role: 'assistant', content: 'I saw nothing.' },
  ])
  for (let lap = 0; lap < 16; lap++) {
    for (const input of [record(imported), regenerate(), 'And?']) await run(agent, input, { thread })
  }
  expect((await thread.read()).some(({ type }) => type === 'checkpoint')).toBe(true)
  requests.forEach(expectValid)
})

test("Gemini's requests type-check against Google's client", () => {
  expect(geminiTypeErrors(sent.gemini.map(({ body }) => body))).toBe('')
})
