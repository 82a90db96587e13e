import fc from 'fast-check'
import { createAgent, run, RunnerError, stepCountIs } from 'pawl'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { responses } from 'pawl/responses'
import { describe, expect, test } from 'vitest'
import { ask, bodyOf, failureOf, harness, replying, result, saved, user } from '../../packages/runners/test/support.ts'
import {
  expectedSummary,
  expectValidRequest,
  paragraphs,
  recordings,
  streamed,
  summary,
  waitForClient,
} from './wire.ts'

const runners = { chat, responses, messages: anthropic }
const read = (api, body) => ask(runners[api]({ model: 'm', retries: 0, fetch: replying(body).fetch }))

function* cut(text, seed) {
  const bytes = Buffer.from(text)
  const sizes = fc.sample(fc.noBias(fc.integer({ min: 1, max: 200 })), { seed, numRuns: 97 })
  for (let at = 0, count = 0; at < bytes.length; count++) yield bytes.subarray(at, (at += sizes[count % sizes.length]))
}

function expectedUsage({ api, name }, usage) {
  if (!usage) return undefined
  if (usage.iterations) {
    const sum = (field) => usage.iterations.reduce((count, pass) => count + pass[field], 0)
    usage = { ...usage, input_tokens: sum('input_tokens'), output_tokens: sum('output_tokens') }
  }
  const input = usage.input_tokens_details ?? usage.prompt_tokens_details
  const output = usage.output_tokens_details ?? usage.completion_tokens_details
  const reasoningTokens = output?.reasoning_tokens ?? output?.thinking_tokens ?? 0
  const cachedInputTokens = input?.cached_tokens ?? usage.cache_read_input_tokens ?? 0
  const cache = api === 'messages' ? cachedInputTokens + (usage.cache_creation_input_tokens ?? 0) : 0
  return {
    inputTokens: (usage.input_tokens ?? usage.prompt_tokens) + cache,
    outputTokens:
      (usage.output_tokens ?? usage.completion_tokens) + (name.startsWith('chat/xai') ? reasoningTokens : 0),
    cachedInputTokens,
    reasoningTokens,
  }
}

async function expectRecorded(recording, expected, body) {
  if (expected.error) {
    const error = await failureOf(read(recording.api, body))
    expect(error).toBeInstanceOf(RunnerError)
    if (expected.error.kind) expect(error.kind).toBe(expected.error.kind)
    else expect(error.message).toContain(expected.error.message)
    return
  }
  const got = await read(recording.api, body)
  expect(summary(got)).toEqual(expectedSummary(expected))
  // What is billed beyond these has tests of its own.
  const { cacheWriteTokens, hostedCalls, cost, ...counts } = got.usage ?? {}
  expect(got.usage && counts).toEqual(expectedUsage(recording, expected.usage))
  expect(cacheWriteTokens ?? 0).toBe(expected.usage?.cache_creation_input_tokens ?? 0)
  expect(cost).toBe(expected.usage?.cost ?? (expected.usage?.cost_in_usd_ticks / 1e10 || undefined))
  if (!expected.deltasIncomplete)
    expect(streamed(got)).toEqual({ text: paragraphs(got), reasoning: expected.reasoning })
  const ready = got.events
    .filter(({ type }) => type === 'tool.ready')
    .map((event) => [event.toolCallId, event.arguments])
  expect(ready).toEqual(got.items.filter(({ type }) => type === 'tool_call').map((item) => [item.id, item.arguments]))
}

test('all the recordings are there', () => {
  expect(recordings.length).toBeGreaterThanOrEqual(70)
})

describe.each(recordings.filter(({ name }) => !waitForClient.includes(name)))('$name', (recording) => {
  test('gives its expected values, whole and cut anywhere, with each kind of line end', async () => {
    for (const { expected, text } of recording.responses) {
      for (const [seed, lineEnd] of ['\n', '\r\n', '\r'].entries()) {
        const framed = text.replaceAll('\n', lineEnd)
        await expectRecorded(recording, expected, framed)
        await expectRecorded(recording, expected, bodyOf(cut(framed, seed)))
      }
    }
  })

  if (recording.responses[0].expected.error) return

  test('gives the same items through run', async () => {
    for (const { expected, text } of recording.responses) {
      const runner = runners[recording.api]({ model: 'm', fetch: replying(text).fetch })
      const { items } = await run(createAgent({ runner, stopConditions: [stepCountIs(1)] }), 'Hi')
      expect(summary({ items })).toEqual({ ...expectedSummary(expected), finishReason: undefined })
    }
  })

  test('is replayed validly, with its provider data for that provider alone', async () => {
    const items = [user('Hi')]
    for (const { text } of recording.responses) {
      const got = saved((await read(recording.api, text)).items)
      items.push(...got, ...got.filter(({ type }) => type === 'tool_call').map(({ id }) => result(id)))
    }
    items.push(user('More'))
    for (const [api, create] of Object.entries(runners)) {
      const own = await harness(create.name).send({ items })
      // Mistral's thinking parts are its own addition to the API.
      if (!own.text.includes('"thinking":[')) expectValidRequest(own)
      const bare = await harness(create.name).send({ items: items.map(({ provider, ...item }) => item) })
      const elsewhere = await harness(create.name).send({ items }, { baseURL: 'https://elsewhere.test/v1' })
      expect(elsewhere.body.messages ?? elsewhere.body.input).toEqual(bare.body.messages ?? bare.body.input)
      if (api !== recording.api) expect(own.text).toBe(bare.text)
    }
  })
})

describe('what the expected values leave out', () => {
  const first = (name) => {
    const {
      api,
      responses: [{ text }],
    } = recordings.find((recording) => recording.name === name)
    return read(api, text)
  }

  test("the tokens of Anthropic's own compaction are counted", async () => {
    expect((await first('messages/anthropic-compaction')).usage.inputTokens).toBe(60_997)
  })

  test.each(['chat/perplexity-text', 'responses/openai-web-search', 'messages/anthropic-web-search'])(
    '%s has sources',
    async (name) => {
      const { sources } = (await first(name)).items.findLast(({ type }) => type === 'message')
      expect(sources.length).toBeGreaterThan(1)
      for (const { url } of sources) expect(url).toMatch(/^https:/)
    },
  )
})

describe('what a provider needs back is replayed unchanged', () => {
  async function replayOf(name) {
    const {
      api,
      responses: [{ text }],
    } = recordings.find((recording) => recording.name === name)
    const items = saved((await read(api, text)).items)
    const answers = items.filter(({ type }) => type === 'tool_call').map(({ id }) => result(id))
    const { body } = await harness(runners[api].name).send({ items: [user('Hi'), ...items, ...answers] })
    const payloads = [...text.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json))
    return { body, payloads }
  }

  test.each(
    recordings.filter(({ api, responses: [first] }) => api === 'messages' && first.expected.outputTypes?.length),
  )('$name: every block, in order', async ({ name, responses: [{ expected }] }) => {
    const { body } = await replayOf(name)
    expect(body.messages[1].content.map(({ type }) => type)).toEqual(
      expected.outputTypes.filter((_type, at) => !isBlank(name, at)),
    )
  })

  /** Whether a block of a recording's first response is text with nothing in it but white space. */
  function isBlank(name, index) {
    const { text } = recordings.find((recording) => recording.name === name).responses[0]
    const events = [...text.matchAll(/^data: (.*)$/gm)]
      .map(([, json]) => JSON.parse(json))
      .filter((event) => event.index === index)
    return events[0]?.content_block.type === 'text' && !events.some(({ delta }) => delta?.text?.trim())
  }

  test('the encrypted reasoning of output_item.done, before the call that followed it', async () => {
    const { body, payloads } = await replayOf('responses/openai-reasoning-tool-loop')
    const [reasoning, { id, call_id }] = payloads
      .filter(({ type }) => type === 'response.output_item.done')
      .map(({ item }) => item)
    expect(body.input.slice(1)).toEqual([
      reasoning,
      expect.objectContaining({ id, call_id }),
      expect.objectContaining({ call_id }),
    ])
  })

  test('a hosted program, and the caller of its call on both call and output', async () => {
    const { body } = await replayOf('responses/openai-programmatic-call')
    const caller = { type: 'program', caller_id: body.input[2].call_id }
    expect(body.input.slice(1)).toMatchObject([{ type: 'reasoning' }, { type: 'program' }, { caller }, { caller }])
  })

  test('the container in which hosted code waits', async () => {
    const { body, payloads } = await replayOf('messages/anthropic-programmatic-loop')
    expect(body.container).toBe(payloads.find(({ type }) => type === 'message_delta').delta.container.id)
  })

  test('a compaction summary', async () => {
    const { body, payloads } = await replayOf('messages/anthropic-compaction')
    expect(body.messages[1].content[0]).toEqual({
      type: 'compaction',
      content: payloads.find(({ delta }) => delta).delta.content,
    })
  })

  test("OpenRouter's reasoning, joined with its late signature", async () => {
    const { body } = await replayOf('chat/openrouter-reasoning-signature')
    const text = 'This is a simple arithmetic question. 2+2 equals 4.'
    expect(body.messages[1].reasoning_details).toMatchObject([{ text, signature: expect.stringMatching(/^Et0B/) }])
  })
})
