import { createAgent, memoryThread, run, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { answer, candidate, connect, read, refusal, send } from './gemini-support.ts'
import { ask, failureOf, result, saved, user } from './support.ts'

const look = (more) => ({ functionCall: { name: 'look', args: { q: 'a' }, ...more } })

test('thoughts, text and parallel calls are streamed, and returned in order with their usage', async () => {
  const usageMetadata = {
    promptTokenCount: 100,
    toolUsePromptTokenCount: 20,
    cachedContentTokenCount: 60,
    candidatesTokenCount: 7,
    thoughtsTokenCount: 30,
  }
  const { items, events, ...details } = await read([
    candidate([{ text: 'Hm.', thought: true }, { text: 'On ' }]),
    { ...candidate([{ text: 'it.' }, look(), look({ args: undefined })], 'STOP'), usageMetadata },
    { usageMetadata: { trafficType: 'ON_DEMAND' }, modelVersion: 'gemini-3-flash-001' },
  ])
  expect(items).toMatchObject([
    { type: 'reasoning', text: 'Hm.' },
    { type: 'message', content: 'On it.' },
    { type: 'tool_call', name: 'look', arguments: '{"q":"a"}' },
    { type: 'tool_call', name: 'look', arguments: '{}' },
  ])
  expect(items[2].id).not.toBe(items[3].id)
  expect(events.filter(({ type }) => type !== 'tool.delta').map(({ type }) => type)).toEqual([
    'reasoning.delta',
    'text.delta',
    'text.delta',
    'tool.ready',
    'tool.ready',
  ])
  expect(details).toEqual({
    finishReason: 'stop',
    usage: { inputTokens: 120, outputTokens: 37, cachedInputTokens: 60, reasoningTokens: 30 },
    model: 'gemini-3-flash-001',
    provider: 'gcp.gemini',
  })
})

test('only the first candidate is read', async () => {
  const other = { index: 1, content: { parts: [{ text: 'B' }] }, finishReason: 'SAFETY' }
  const first = { content: { parts: [{ text: 'A' }] }, finishReason: 'STOP' }
  expect(await read([{ candidates: [other, first] }])).toMatchObject({
    items: [{ content: 'A' }],
    finishReason: 'stop',
  })
})

describe('how a response ends', () => {
  async function turnEndingWith(reply) {
    const execute = vi.fn()
    const tools = [tool({ name: 'look', parameters: v.object({}), execute })]
    const outcome = await run(createAgent({ runner: connect([reply]).runner, tools }), 'Hi').catch((error) => error)
    expect(execute).not.toHaveBeenCalled()
    return outcome
  }

  test.each([
    ...['MAX_TOKENS', 'CONTINUATION'].map((reason) => [reason, 'length']),
    ...['SAFETY', 'RECITATION', 'LANGUAGE', 'BLOCKLIST', 'PROHIBITED_CONTENT', 'SPII', 'IMAGE_SAFETY'].map((reason) => [
      reason,
      'filtered',
    ]),
  ])('%s stops the turn as %s, and no call runs', async (finishReason, reason) => {
    expect(await turnEndingWith([candidate([look()], finishReason)])).toMatchObject({ status: 'stopped', reason })
  })

  test.each(['MALFORMED_FUNCTION_CALL', 'UNEXPECTED_TOOL_CALL', 'TOO_MANY_TOOL_CALLS', 'OTHER', 'A_NEW_REASON'])(
    '%s fails the turn with what Gemini said, and no call runs',
    async (reason) => {
      const error = await turnEndingWith([candidate([look()]), candidate([], reason, { finishMessage: 'Bad call' })])
      expect(error).toMatchObject({ kind: reason.includes('CALL') ? 'protocol' : 'server', retryable: true })
      expect(error.message).toContain(`${reason}: Bad call`)
    },
  )

  test('a blocked prompt stops the turn as filtered', async () => {
    const reply = [{ promptFeedback: { blockReason: 'OTHER' } }]
    expect(await turnEndingWith(reply)).toMatchObject({ status: 'stopped', reason: 'filtered' })
  })

  test.each([
    ['no finish reason', [candidate([look()])]],
    ['an unspecified one', [candidate([look()], 'FINISH_REASON_UNSPECIFIED')]],
    ['more text after a STOP', [candidate([look()], 'STOP'), candidate([{ text: 'And th' }])]],
  ])('a stream with %s is cut short', async (_name, reply) => {
    expect(await turnEndingWith(reply)).toMatchObject({ kind: 'network', retryable: true })
  })

  test('a later STOP does not undo a cut, and an empty part does not undo a STOP', async () => {
    const [cut, stop] = [candidate([{ text: 'A' }], 'MAX_TOKENS'), candidate([{ text: 'A' }], 'STOP')]
    expect(await read([cut, stop])).toMatchObject({ finishReason: 'length' })
    expect(await read([stop, candidate([{ text: '' }])])).toMatchObject({ finishReason: 'stop' })
  })

  test('a call that comes in pieces is refused, and does not run without its arguments', async () => {
    const error = await turnEndingWith(answer(look({ args: undefined, willContinue: true })))
    expect(error.message).toContain('Remove "streamFunctionCallArguments"')
  })

  test('an event of the wrong shape is an unreadable response that names the field', async () => {
    const error = await failureOf(read([candidate([{ text: 5 }], 'STOP')]))
    expect(error).toMatchObject({ kind: 'protocol', message: expect.stringContaining('content.parts.0.text') })
  })
})

describe('what Gemini wants back', () => {
  const code = { executableCode: { language: 'PYTHON', code: 'print(1)' } }
  const image = { inlineData: { mimeType: 'image/png', data: 'AAAA' } }
  const signed = (part, thoughtSignature = 'c2ln') => ({ ...part, thoughtSignature })

  test.each([
    ['the first of parallel calls', [signed(look({ id: 'a' })), look({ id: 'b' })]],
    ['text', [signed({ text: 'Hi' })]],
    ['an empty text part after text', [{ text: 'Hi' }, signed({ text: '' })]],
    ['an empty text part after a signed call', [signed(look()), signed({ text: '' }, 'dHdv')]],
    ['an empty text part alone', [signed({ text: '' })]],
    ['a thought', [signed({ text: 'Hm', thought: true }), { text: 'Hi' }]],
    [
      "a hosted tool's part",
      [{ text: 'Wait.' }, signed(code), { codeExecutionResult: { output: '1' } }, { text: '1' }],
    ],
    ['an image that the model made', [{ text: 'Here.' }, signed(image)]],
  ])('a signature on %s goes back in its place, after the thread was stored', async (_name, parts) => {
    const { items } = await read([...parts.map((part) => candidate([part])), candidate([{ text: '' }], 'STOP')])
    const results = items.flatMap(({ type, id }) => (type === 'tool_call' ? result(id) : []))
    const { body } = await send({ items: [user('Hi'), ...saved(items), ...results, user('More')] })
    expect(body.contents[1]).toEqual({ role: 'model', parts })
  })

  test('neither a second signature nor a thought breaks a message in two', async () => {
    const thought = { text: 'Hm', thought: true }
    const { items } = await read(answer(signed({ text: '{"a"' }), thought, signed({ text: ':1}' }, 'dHdv')))
    const { body } = await send({ items: [user('Hi'), ...items] })
    expect(body.contents[1].parts).toEqual([signed({ text: '{"a":1}' }), signed({ text: '' }, 'dHdv')])
  })

  test('an image that the model made is a message that the app can show', async () => {
    const { items } = await read(answer(image))
    expect(items).toMatchObject([
      { role: 'assistant', content: [{ type: 'image', url: 'data:image/png;base64,AAAA' }] },
    ])
  })

  test('another endpoint gets no signature, id or hosted part', async () => {
    const { items } = await read(answer(signed(code), signed(look({ id: 'a' }))))
    const { body } = await send({ items: [user('Hi'), ...items, result('a')] }, { baseURL: 'https://other.test/v1' })
    expect(body.contents[1].parts).toEqual([signed(look(), 'skip_thought_signature_validator')])
  })

  test.each([
    ['text', { text: 'One' }],
    ["a hosted tool's part", code],
  ])('a refused signature on %s is left out, then and on later turns', async (_name, part) => {
    const strict = ({ text }) =>
      text.includes('c3RhbGU=') ? refusal('Corrupted thought signature.')() : answer({ text: 'ok' })
    const { runner, requests } = connect([answer(signed(part, 'c3RhbGU='), { text: '.' }), strict])
    const thread = memoryThread()
    for (const message of ['One', 'Two', 'Three']) await run(createAgent({ runner }), message, { thread })
    expect(requests.map(({ text }) => text.includes('c3RhbGU='))).toEqual([false, true, false, false])
  })
})

test('text around a hosted tool is kept apart, and grounding becomes sources', async () => {
  const web = { uri: 'https://a.test', title: 'A' }
  const groundingChunks = [
    { web },
    { web },
    { maps: { uri: 'https://b.test' } },
    { retrievedContext: { title: 'No link' } },
  ]
  const citationMetadata = { citationSources: [{ uri: 'https://c.test', startIndex: 1 }] }
  const { items } = await read([
    candidate([{ text: "I'll search." }, { toolCall: { toolType: 'GOOGLE_SEARCH_WEB' } }, { text: 'It is sunny' }]),
    candidate([], 'STOP', { groundingMetadata: { groundingChunks }, citationMetadata }),
  ])
  expect(items).toMatchObject([{ content: "I'll search." }, { type: 'opaque' }, { content: 'It is sunny' }])
  expect(items[2].sources).toEqual([
    { url: 'https://a.test', title: 'A' },
    { url: 'https://b.test' },
    { url: 'https://c.test' },
  ])
})

test('a rate limit is waited out for as long as its body asks', async () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const details = [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '34s' }]
  const limited = refusal('You exceeded your current quota.', 429, { status: 'RESOURCE_EXHAUSTED', details })
  expect(await failureOf(read(limited))).toMatchObject({ kind: 'rate_limit', retryAfterMs: 34_000 })

  const { runner, requests } = connect([limited, answer({ text: 'ok' })], { retries: 1 })
  const answered = ask(runner)
  await vi.advanceTimersByTimeAsync(33_000)
  expect(requests).toHaveLength(1)
  await vi.advanceTimersByTimeAsync(2000)
  expect(await answered).toMatchObject({ items: [{ content: 'ok' }] })
})
