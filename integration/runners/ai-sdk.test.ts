import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { createOpenAI } from '@ai-sdk/openai'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { content, RunnerError } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { describe, expect, test } from 'vitest'
import {
  apis,
  ask,
  call,
  definition,
  failureOf,
  png,
  replying,
  result,
  saved,
  user,
} from '../../packages/runners/test/support.ts'
import { expectedSummary, expectValidRequest, recordings, summary, waitForClient } from './wire.ts'

const apiKey = 'sk-test-0123456789'
const models = {
  chat: (fetch) => createOpenAICompatible({ name: 'any', baseURL: 'https://any.test/v1', apiKey, fetch })('m'),
  responses: (fetch) => createOpenAI({ apiKey, fetch }).responses('gpt-5'),
  messages: (fetch) => createAnthropic({ apiKey, fetch })('claude-sonnet-4-5'),
}
const named = (name) => recordings.find((recording) => recording.name === name)

/** Recordings that the AI SDK's own provider package reads differently from the provider's client. */
const readDifferently = [
  // It wants a finish reason.
  'chat/snowflake-no-finish-reason',
  // It reads only deltas, and only summaries of reasoning.
  'responses/lmstudio-reasoning-tool-call',
  'responses/openai-phase-trimmed',
  ...waitForClient,
]

test.each(recordings.filter(({ name }) => !readDifferently.includes(name)))(
  '$name gives its expected values',
  async ({ api, responses }) => {
    for (const { expected, text } of responses) {
      const asked = ask(aiSdk(models[api](replying(text).fetch), { retries: 0 }))
      if (!expected.error) expect(summary(await asked)).toEqual(expectedSummary(expected))
      else
        expect(await failureOf(asked)).toMatchObject({
          name: 'RunnerError',
          message: expect.stringContaining(expected.error.message ?? ''),
        })
    }
  },
)

async function replay(name, options) {
  const {
    api,
    responses: [{ text }],
  } = named(name)
  const { fetch, requests } = replying(text)
  const runner = aiSdk(models[api](fetch), options)
  const first = await ask(runner)
  const answers = first.items.filter(({ type }) => type === 'tool_call').map(({ id }) => result(id))
  await ask(runner, { items: [user('Hi'), ...saved(first.items), ...answers, user('More')] })
  return { first, request: requests[1], recorded: text }
}

test("Anthropic's signature and usage survive", async () => {
  const { first, request, recorded } = await replay('messages/anthropic-thinking')
  const { usage } = named('messages/anthropic-thinking').responses[0].expected
  expect(request.body.messages[1].content[0]).toMatchObject({
    type: 'thinking',
    signature: /"signature":"([^"]+)"/.exec(recorded)[1],
  })
  expect(first).toMatchObject({
    provider: 'anthropic',
    usage: { inputTokens: usage.input_tokens, outputTokens: usage.output_tokens },
  })
})

test("OpenAI's encrypted reasoning survives", async () => {
  const { request, recorded } = await replay('responses/openai-reasoning-tool-loop', {
    providerOptions: { openai: { store: false } },
  })
  const done = JSON.parse(/^data: (.*"response.output_item.done".*)$/m.exec(recorded)[1]).item
  expect(request.body.input[1]).toMatchObject({ type: 'reasoning', encrypted_content: done.encrypted_content })
  expectValidRequest(request)
})

test('a hosted tool is offered, never run by the core, and replayed with its result', async () => {
  const hostedTools = { web_search: createAnthropic({ apiKey }).tools.webSearch_20250305() }
  const { first, request } = await replay('messages/anthropic-web-search', { hostedTools })
  expect(first.items.filter(({ type }) => type !== 'opaque')).toMatchObject([{ type: 'message' }])
  expect(request.body.tools).toMatchObject([{ type: 'web_search_20250305' }])
  expect(request.body.messages[1].content.map(({ type }) => type)).toEqual([
    'server_tool_use',
    'web_search_tool_result',
    'text',
  ])
})

test("Gemini's own API gets tools, media and its thought signature", async () => {
  const part = { functionCall: { name: 'look', args: { q: 'x' } }, thoughtSignature: 'signed' }
  const { fetch, requests } = replying([
    { candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] },
  ])
  const runner = aiSdk(createGoogleGenerativeAI({ apiKey, fetch })('gemini-3-pro'))
  const { items } = await ask(runner, { tools: [definition()] })
  await ask(runner, { tools: [definition()], items: [user([png]), ...saved(items), result(items[0].id)] })
  expect(items).toMatchObject([{ type: 'tool_call', name: 'look', arguments: '{"q":"x"}' }])
  expect(requests[1].body).toMatchObject({
    tools: [{ functionDeclarations: [{ name: 'look' }] }],
    contents: [
      { parts: [{ inlineData: { mimeType: 'image/png', data: 'AAAA' } }] },
      { parts: [part] },
      { parts: [{ functionResponse: { name: 'look' } }] },
    ],
  })
})

test("Anthropic's package is asked to cache, and gets its container back", async () => {
  const { request, recorded } = await replay('messages/anthropic-programmatic-loop')
  expect(request.body.messages.at(-1).content.at(-1).cache_control).toEqual({ type: 'ephemeral' })
  expect(request.body.container).toBe(/"container":\{"id":"([^"]+)"/.exec(recorded)[1])
})

test("OpenAI's package gets the cache key and the effort", async () => {
  const { fetch, requests } = replying(apis[1].stream({ text: 'ok' }))
  await ask(aiSdk(models.responses(fetch)), { threadId: 'thread', params: { reasoningEffort: 'low' } })
  expect(requests[0].body).toMatchObject({ prompt_cache_key: expect.any(String), reasoning: { effort: 'low' } })
})

test('media that a package cannot convert becomes a note', async () => {
  const { fetch, requests } = replying(apis[2].stream({ text: 'ok' }))
  await ask(aiSdk(models.messages(fetch)), { items: [user([{ type: 'file', url: 'data:audio/mpeg;base64,AAAA' }])] })
  expect(requests[0].text).toContain('could not be attached')
})

test.each(['UNEXPECTED_TOOL_CALL', 'OTHER'])("Gemini's %s is no answer", async (finishReason) => {
  const { fetch } = replying([{ candidates: [{ content: { role: 'model', parts: [{ text: 'So' }] }, finishReason }] }])
  const error = await failureOf(ask(aiSdk(createGoogleGenerativeAI({ apiKey, fetch })('gemini-3-pro'))))
  expect(error.message).toContain(finishReason)
})

describe.each(Object.keys(models).map((api, at) => ({ api, stream: apis[at].stream })))(
  'through the $api package',
  ({ api, stream }) => {
    test('tools, a choice and media in a result reach the provider', async () => {
      const { fetch, requests } = replying(stream({ text: 'ok' }))
      const items = [user('Hi'), call('a'), result('a', content([png]))]
      await ask(aiSdk(models[api](fetch)), {
        items,
        tools: [definition('look')],
        params: { toolChoice: { name: 'look' } },
      })
      expectValidRequest(requests[0])
      expect(JSON.stringify(requests[0].body.tools)).toContain('"q"')
      expect(JSON.stringify(requests[0].body.tool_choice)).toContain('look')
      expect(requests[0].text).toContain('AAAA')
    })

    test('a rate limit is retried, and a refusal is classified without the key', async () => {
      const refuse = (status, headers) => () =>
        Response.json({ error: { message: `No, ${apiKey}` } }, { status, headers })
      const { fetch, requests } = replying(
        refuse(429, { 'retry-after': '0' }),
        refuse(401, { 'x-request-id': 'req_1' }),
      )
      const error = await failureOf(ask(aiSdk(models[api](fetch))))
      expect(error).toMatchObject({ kind: 'auth', status: 401, requestId: 'req_1', cause: undefined })
      expect(error.message).toContain('No, [redacted]')
      expect(requests).toHaveLength(2)
    })

    test('a stream that just stops is an error', async () => {
      const { fetch } = replying(stream({ text: 'ok' }).slice(0, -2))
      expect(await failureOf(ask(aiSdk(models[api](fetch))))).toBeInstanceOf(RunnerError)
    })
  },
)
