import { createAgent, run, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { chat } from 'pawl/chat'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { candidate, read as readGemini } from './gemini-support.ts'
import {
  ask,
  blockStream,
  chunk,
  failureOf,
  finishPart,
  harness,
  modelOf,
  outputMessage,
  outputStream,
  replying,
} from './support.ts'

const cutCall = chunk({ tool_calls: [{ index: 0, id: 'a', function: { name: 'wipe', arguments: '' } }] })
const ending = (finish_reason, native_finish_reason) => ({
  choices: [{ delta: {}, finish_reason, native_finish_reason }],
})
const outcomeOf = (asked) =>
  asked.then(
    ({ finishReason }) => finishReason,
    ({ kind }) => `error: ${kind}`,
  )

describe('why a response ended', () => {
  const endings = [
    ...['eos', 'eos_token', 'end_turn', 'STOP', 'stop_sequence', 'COMPLETE', 'normal', 'tool_use'].map((word) => [
      word,
      'stop',
    ]),
    ...['model_context_window_exceeded', 'MAX_TOKENS', 'max_output_tokens'].map((word) => [word, 'length']),
    ...['sensitive', 'SAFETY', 'content_filter: PROHIBITED_CONTENT', 'guardrail_intervened'].map((word) => [
      word,
      'filtered',
    ]),
    ...[
      'network_error',
      'abort',
      'function_call_filter: MALFORMED_FUNCTION_CALL',
      'UNEXPECTED_TOOL_CALL',
      'OTHER',
      'unheard_of',
    ].map((word) => [word, 'error: server']),
  ]

  test.each(endings)('"%s" means %s', async (word, outcome) => {
    expect(await outcomeOf(harness('chat').read([cutCall, ending(word), '[DONE]']))).toBe(outcome)
    expect(await outcomeOf(harness('anthropic').read(blockStream([], word)))).toBe(outcome)
    expect(await outcomeOf(ask(aiSdk(modelOf([[finishPart('other', word)]]), { retries: 0 })))).toBe(outcome)
  })

  test.each([
    ['length', 'length'],
    ['max_output_tokens', 'length'],
    ['MALFORMED_FUNCTION_CALL', 'error: server'],
    ['incomplete', 'length'],
    ...['failed', 'cancelled', 'OTHER', 'insufficient_system_resource'].map((word) => [word, 'error: server']),
    ['unheard_of', 'stop'],
  ])("a gateway's tool_calls over the native %s means %s", async (native, outcome) => {
    expect(await outcomeOf(harness('chat').read([cutCall, ending('tool_calls', native)]))).toBe(outcome)
  })

  test('the text "null" is not yet a reason', async () => {
    expect(await outcomeOf(harness('chat').read([chunk({ content: 'Hi' }, 'null'), ending('stop')]))).toBe('stop')
  })

  test('a completed response with an incomplete call was cut', async () => {
    const item = { type: 'function_call', call_id: 'a', name: 'wipe', arguments: '', status: 'incomplete' }
    expect(await outcomeOf(harness('responses').read(outputStream([item])))).toBe('length')
  })

  test('a completed response that says why it is incomplete was cut', async () => {
    const stream = outputStream([], { incomplete_details: { reason: 'max_output_tokens' } })
    expect(await outcomeOf(harness('responses').read(stream))).toBe('length')
  })

  test.each(['network_error', 'sensitive'])('a call that was cut by %s never runs', async (word) => {
    const execute = vi.fn()
    const runner = chat({ model: 'm', retries: 0, fetch: replying([cutCall, ending(word), '[DONE]']).fetch })
    const agent = createAgent({ runner, tools: [tool({ name: 'wipe', parameters: v.object({}), execute })] })
    expect(await run(agent, 'Go').catch((error) => error)).not.toMatchObject({ status: 'done' })
    expect(execute).not.toHaveBeenCalled()
  })

  test('the error quotes the word', async () => {
    expect((await failureOf(harness('chat').read([ending('abort')]))).message).toContain('"abort"')
  })
})

describe('sources', () => {
  const [a, b] = [{ url: 'https://a.test', title: 'A' }, { url: 'https://b.test' }]
  const cited = [a, b, a]

  test.each([
    ['chat', [{ ...chunk({ content: 'So' }, 'stop'), citations: [a.url, b.url], search_results: [a] }]],
    [
      'chat',
      [
        chunk(
          { content: 'So', annotations: cited.map((url_citation) => ({ type: 'url_citation', url_citation })) },
          'stop',
        ),
      ],
    ],
    [
      'responses',
      outputStream([outputMessage('', { content: [{ text: 'So', annotations: [...cited, { file_id: 'f' }] }] })]),
    ],
    [
      'anthropic',
      blockStream([
        { type: 'text', text: 'So', deltas: cited.map((citation) => ({ type: 'citations_delta', citation })) },
      ]),
    ],
  ])('%s gives each once (%#)', async (name, reply) => {
    expect((await harness(name).read(reply)).items[0].sources).toEqual([a, b])
  })

  test('aiSdk() gives each once', async () => {
    const parts = [
      ...cited.map((source) => ({ type: 'source', ...source })),
      { type: 'text-delta', id: '0', delta: 'So' },
    ]
    expect((await ask(aiSdk(modelOf([[...parts, finishPart()]])))).items[0].sources).toEqual([a, b])
  })
})

describe('pieces that must not run together', () => {
  const streamed = ({ events }) => events.map(({ delta }) => delta).join('')
  const text = (id, delta) => ({ type: 'text-delta', id, delta })

  test('text around a hosted call', async () => {
    const blocks = [
      { type: 'text', text: "I'll search." },
      { type: 'server_tool_use' },
      { type: 'text', text: 'It is ' },
      { type: 'text', text: 'sunny' },
    ]
    const items = [
      outputMessage("I'll search."),
      { type: 'web_search_call' },
      outputMessage('It is sunny', { id: 'msg_2' }),
    ]
    const hosted = { type: 'tool-call', toolCallId: 'a', input: '{}', providerExecuted: true }
    const parts = [text('0', "I'll search."), hosted, text('1', 'It is '), text('2', 'sunny'), finishPart()]
    const results = [
      await harness('anthropic').read(blockStream(blocks)),
      await harness('responses').read(outputStream(items)),
      await ask(aiSdk(modelOf([parts]))),
    ]
    for (const got of results) {
      expect(streamed(got)).toBe("I'll search.\n\nIt is sunny")
      expect(got.items.flatMap((item) => item.content ?? [])).toEqual(["I'll search.", 'It is sunny'])
    }
  })

  test('summaries of reasoning', async () => {
    const events = outputStream([{ type: 'reasoning', id: 'rs_1', summary: [{ text: 'First' }, { text: 'Second' }] }])
    const delta = (summary_index, piece) => ({
      type: 'response.reasoning_summary_text.delta',
      output_index: 0,
      summary_index,
      delta: piece,
    })
    const got = await harness('responses').read(
      events.toSpliced(2, 0, delta(0, 'Fir'), delta(0, 'st'), delta(1, 'Second')),
    )
    expect([streamed(got), got.items[0].text]).toEqual(['First\n\nSecond', 'First\n\nSecond'])
  })

  test('summaries of reasoning through OpenRouter', async () => {
    const piece = (index, summary) =>
      chunk({ reasoning: summary, reasoning_details: [{ type: 'reasoning.summary', index, summary }] })
    const got = await harness('chat').read([piece(0, 'Fir'), piece(0, 'st'), piece(1, 'Second'), ending('stop')])
    expect([streamed(got), got.items[0].text]).toEqual(['First\n\nSecond', 'First\n\nSecond'])
  })
})

describe('usage', () => {
  test("all of Anthropic's iterations count, and another model's are named", async () => {
    const events = blockStream([])
    const iterations = [
      { type: 'compaction', input_tokens: 1000, output_tokens: 100, cache_creation_input_tokens: 7 },
      { type: 'advisor_message', model: 'wise', input_tokens: 200, output_tokens: 20 },
      { type: 'message', model: 'm', input_tokens: 30, output_tokens: 3 },
    ]
    events[1].usage = { input_tokens: 30, output_tokens: 3, iterations }
    const { usage, usageByModel } = await harness('anthropic').read(events)
    expect([usage.inputTokens, usage.outputTokens, usage.cacheWriteTokens]).toEqual([1237, 123, 7])
    expect(usageByModel).toEqual({ wise: expect.objectContaining({ inputTokens: 200, outputTokens: 20 }) })
  })

  test('tokens written to the cache are given apart', async () => {
    const details = { cache_write_tokens: 7 }
    const results = [
      await harness('chat').read([{ ...ending('stop'), usage: { prompt_tokens_details: details } }]),
      await harness('responses').read(outputStream([], { usage: { input_tokens_details: details } })),
      await ask(aiSdk(modelOf([[{ ...finishPart(), usage: { inputTokens: { total: 9, cacheWrite: 7 } } }]]))),
    ]
    expect(results.map(({ usage }) => usage.cacheWriteTokens)).toEqual([7, 7, 7])
  })
})

test('a signature on an empty text part goes back with the answer', async () => {
  const providerMetadata = { google: { thoughtSignature: 's' } }
  const model = modelOf([
    [{ type: 'text-delta', id: '0', delta: 'Hi' }, { type: 'text-start', id: '1', providerMetadata }, finishPart()],
  ])
  await ask(aiSdk(model), { items: (await ask(aiSdk(model))).items })
  expect(model.calls[1].prompt[0].content).toEqual([{ type: 'text', text: 'Hi', providerOptions: providerMetadata }])
})

test('listeners get a blank line between two reasoning items', async () => {
  const thoughts = ['One.', 'Two.']
  const summaries = thoughts.map((text) => ({ type: 'reasoning', id: text, summary: [{ text }] }))
  const parts = thoughts.map((delta) => ({ type: 'reasoning-delta', id: delta, delta }))
  for (const { events } of [
    await harness('anthropic').read(blockStream(thoughts.map((thinking) => ({ type: 'thinking', thinking })))),
    await harness('responses').read(outputStream(summaries)),
    await ask(aiSdk(modelOf([[...parts, finishPart()]]))),
  ]) {
    expect(events.map(({ delta }) => delta).join('')).toBe('One.\n\nTwo.')
  }
})

test('a citation that would run code is no source', async () => {
  const citations = [' Java\nScript:alert(1)', 'data:text/html,x', 'https://a.test']
  const { items } = await harness('chat').read([{ ...chunk({ content: 'So' }, 'stop'), citations }])
  expect(items[0].sources).toEqual([{ url: 'https://a.test' }])
})

test('an unknown finish reason has one kind on every runner', async () => {
  const errors = await Promise.all(
    [
      harness('chat').read([ending('novel')]),
      harness('responses').read(outputStream([], { status: 'incomplete', incomplete_details: { reason: 'novel' } })),
      harness('anthropic').read(blockStream([], 'novel')),
      readGemini([candidate([], 'NOVEL')]),
      ask(aiSdk(modelOf([[finishPart('other', 'novel')]]), { retries: 0 })),
    ].map(failureOf),
  )
  expect(errors.map(({ kind }) => kind)).toEqual(Array(5).fill('server'))
})

test.each([
  [{ cost: 0.25 }, 0.25],
  [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 2 } }, 2.25],
  [{ cost: { total_cost: 0.5 } }, 0.5],
  [{ cost_in_usd_ticks: 5e9 }, 0.5],
  [{ cost: 'free' }, undefined],
])('the usage %j was billed at %s', async (usage, cost) => {
  expect((await harness('chat').read([{ ...ending('stop'), usage }])).usage.cost).toBe(cost)
})

test("Claude's usage has its searches and its writes for an hour", async () => {
  const events = blockStream([])
  events[1].usage = {
    cache_creation_input_tokens: 9,
    cache_creation: { ephemeral_1h_input_tokens: 4 },
    server_tool_use: { web_search_requests: 7, web_fetch_requests: 0 },
  }
  const { usage } = await harness('anthropic').read(events)
  expect([usage.cacheWriteTokens, usage.cacheWrite1hTokens, usage.hostedCalls]).toEqual([9, 4, { web_search: 7 }])
})
