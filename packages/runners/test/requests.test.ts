import { content } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { outputSchemaFor, rewriteSchema } from 'pawl/runner-kit'
import { describe, expect, test } from 'vitest'
import {
  apis,
  ask,
  assistant,
  call,
  definition,
  failed,
  finishPart,
  harness,
  modelOf,
  pdf,
  png,
  refusing,
  replying,
  result,
  user,
} from './support.ts'

const tools = [definition()]
const outputSchema = { type: 'object', properties: { answer: { type: 'string' } } }
const at = (baseURL, model = 'm') => ({ baseURL, model })
const local = at('http://local.test/v1')
const inline = (mediaType, bytes, more) => ({ type: 'file', url: `data:${mediaType};base64,${btoa(bytes)}`, ...more })
const system = (text) => ({ type: 'message', role: 'system', content: text })
const sent = (name, context, options) => harness(name).send(context, options)

async function sdkCall(identity, context, options) {
  const model = modelOf([[finishPart()]], identity)
  await ask(aiSdk(model, options), context)
  return model.calls[0]
}

describe.each(apis)('$name', ({ name }) => {
  const textFor = async (part) => (await sent(name, { items: [user([part])] })).text

  test.each(['image/heic', 'image/svg+xml', 'audio/mpeg', 'application/zip'])(
    '%s becomes a note, with a warning',
    async (mediaType) => {
      const { read, stream } = harness(name)
      const { events } = await read(
        stream({ text: 'ok' }),
        {},
        { items: [user([inline(mediaType, 'bytes!', { filename: 'it' })])] },
      )
      expect(events[0]).toMatchObject({ code: 'file_left_out', message: expect.stringContaining('"it"') })
      const text = await textFor(inline(mediaType, 'bytes!', { filename: 'it' }))
      expect(text).toContain('[it could not be attached]')
      expect(text).not.toContain(btoa('bytes!'))
    },
  )

  test.each([
    ['text/csv'],
    ['application/json'],
    ['application/octet-stream', 'notes.md'],
    ['application/octet-stream', 'main.py'],
    ['application/x-python'],
    ['Text/Plain;charset=utf-8'],
  ])('%s goes as text', async (mediaType, filename) => {
    expect(await textFor(inline(mediaType, 'the words', { filename }))).toContain('the words')
  })

  test.each([
    ['\xff\xd8\xff\xe0', 'image/jpeg'],
    ['GIF89a', 'image/gif'],
    ['RIFF\x01\x02\x03\xffWEBPVP8', 'image/webp'],
    ['%PDF-1.7', 'application/pdf'],
    ['\0\0\0\x18ftypheic', 'could not be attached'],
  ])('bytes that are labelled PNG are taken for what they are (%#)', async (bytes, expected) => {
    const text = await textFor(inline('image/png', bytes))
    expect(text).toContain(expected)
    expect(text).not.toContain('image/png')
  })

  test('a call that goes on in the background is no error', async () => {
    const { text } = await sent(name, { items: [user('Hi'), call('a'), { ...failed('a', 'Later'), code: 'pending' }] })
    expect(text).toContain('"Later"')
    expect(text).not.toMatch(/error/i)
  })

  test("the choice 'none' holds hosted tools back", async () => {
    const options = { body: { tools: [{ type: 'web_search' }] } }
    expect((await sent(name, {}, options)).body.tools).toHaveLength(1)
    expect((await sent(name, { params: { toolChoice: 'none' } }, options)).text).not.toContain('tool')
    expect((await sent(name, { tools, params: { toolChoice: 'none' } }, options)).text).toMatch(
      /"tool_choice":.{0,8}"none"/,
    )
  })
})

describe('media that one server does not take', () => {
  test.each([
    ['https://api.deepseek.com', png],
    ['https://api.deepseek.com', pdf],
    ['http://localhost:11434/v1', pdf],
    ['http://localhost:11434/v1', { type: 'image', url: 'https://a.test/b.png' }],
  ])('%s gets a note (%#)', async (baseURL, part) => {
    const { body } = await sent('chat', { items: [user([part])] }, { baseURL })
    expect(body.messages[0].content).toEqual([{ type: 'text', text: expect.stringContaining('could not be attached') }])
  })

  test('a Word file goes to responses(), and is a note for the others', async () => {
    const word = inline('application/vnd.openxmlformats-officedocument.wordprocessingml.document', 'bytes!')
    const context = { items: [user([word])] }
    expect((await sent('responses', context)).body.input[0].content).toEqual([
      { type: 'input_file', filename: 'file.docx', file_data: word.url },
    ])
    for (const name of ['chat', 'anthropic'])
      expect((await sent(name, context)).text).toContain('could not be attached')
  })

  test('Claude gets a note for an image over 10 MB', async () => {
    const sized = (length) => sent('anthropic', { items: [user([{ ...png, url: png.url + 'A'.repeat(length - 4) }])] })
    expect((await sized(10 * 2 ** 20)).body.messages[0].content[0].type).toBe('image')
    expect((await sized(10 * 2 ** 20 + 4)).body.messages[0].content[0].type).toBe('text')
  })
})

describe('chat() joins neighbours of one role', () => {
  test('text stays text', async () => {
    const { body } = await sent('chat', { instructions: 'A', items: [system('B'), user('C'), user('D')] })
    expect(body.messages).toEqual([
      { role: 'system', content: 'A\n\nB' },
      { role: 'user', content: 'C\n\nD' },
    ])
  })

  test("a tool's media joins the next message, across an empty answer", async () => {
    const { body } = await sent('chat', {
      items: [user('Hi'), call('a'), result('a', content([png])), assistant(''), user('So?')],
    })
    expect(body.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'user'])
    expect(body.messages[3].content.map(({ type }) => type)).toEqual(['text', 'image_url', 'text'])
  })
})

describe('a typed output beside tools', () => {
  const placeOf = (text) =>
    [/json_schema|"responseFormat"/.test(text) && 'format', /JSON Schema/.test(text) && 'prompt'].filter(Boolean).join()

  test.each([
    ['chat', {}, { tools }, 'format'],
    ['chat', local, { tools }, 'prompt'],
    ['chat', at('https://api.groq.com/openai/v1'), { tools }, 'prompt'],
    ['chat', local, {}, 'format'],
    ['chat', local, { tools, toolChoice: 'none' }, 'format'],
    ['chat', { body: { response_format: undefined } }, {}, 'prompt'],
    ['responses', {}, { tools }, 'format'],
    ['responses', local, { tools }, 'prompt'],
  ])('%s with %j (%#)', async (name, options, { toolChoice, ...context }, place) => {
    expect(placeOf((await sent(name, { ...context, params: { outputSchema, toolChoice } }, options)).text)).toBe(place)
  })

  test.each([
    ['gemini-2.5-flash', 'prompt'],
    ['gemini-3-pro', 'format'],
  ])('aiSdk() with %s', async (modelId, place) => {
    expect(placeOf(JSON.stringify(await sdkCall({ modelId }, { tools, params: { outputSchema } })))).toBe(place)
  })
})

describe('patterns', () => {
  const onWire = (pattern, strict) =>
    JSON.stringify(
      rewriteSchema(
        { type: 'object', properties: { q: { type: 'string', pattern } }, required: ['q'] },
        { dialect: 'openai', strict, owner: '' },
      ).schema,
    ).includes('pattern')

  test.each(['^[a-z[\\]]+$', '^\\p{L}+$', '[\\P{N}]', '(?<year>\\d+)', '\\u{1F600}', '[^]', '^[\\w-.]+$'])(
    '%s is kept off the wire',
    (pattern) => {
      expect([onWire(pattern, false), onWire(pattern, true)]).toEqual([false, false])
    },
  )

  test.each(['^[a-z\\[\\]]+$', '[a][b]', '[\\w-]\\d-\\d', '\\\\p', '\\{\\d\\}'])('%s is sent', (pattern) => {
    expect([onWire(pattern, false), onWire(pattern, true)]).toEqual([true, true])
  })

  test('keys that such a pattern allowed are still allowed', () => {
    const schema = {
      type: 'object',
      patternProperties: { '^\\p{L}$': { type: 'number' } },
      additionalProperties: false,
    }
    expect(rewriteSchema(schema, { dialect: 'anthropic', strict: false, owner: '' }).schema).toEqual({
      type: 'object',
      additionalProperties: { anyOf: [{ type: 'number' }] },
    })
  })
})

describe('mapping an answer back', () => {
  const list = { type: 'array', items: { type: 'number' } }

  test.each(['1e999', '9007199254740993'])('leaves %s for the core to refuse', (number) => {
    const { restore } = outputSchemaFor(list, { dialect: 'openai' })
    expect(restore(`{"value":[${number}]}`)).toContain(number)
    expect(restore(`{"value":["${number}",0.1234567890123456]}`)).toBe(`["${number}",0.1234567890123456]`)
  })

  test('looks inside a code fence', async () => {
    const { read, stream } = harness('chat')
    const { items } = await read(
      stream({ text: 'Here:\n```json\n{"value":[1]}\n```' }),
      {},
      { params: { outputSchema: list } },
    )
    expect(items[0].content).toBe('[1]')
  })
})

describe('reasoningEffort', () => {
  const adaptive = (effort) => ({ thinking: { type: 'adaptive' }, output_config: { effort }, max_tokens: 64_000 })
  test.each([
    ['chat', {}, 'xhigh', { reasoning_effort: 'xhigh' }],
    ['chat', at('https://openrouter.ai/api/v1'), 'low', { reasoning: { effort: 'low' } }],
    ['chat', { server: 'gemini' }, 'max', { reasoning_effort: 'high' }],
    ['chat', { server: 'deepseek' }, 'none', { thinking: { type: 'disabled' } }],
    [
      'responses',
      { body: { reasoning: { effort: 'low', summary: 'auto' } } },
      'high',
      { reasoning: { effort: 'high', summary: 'auto' } },
    ],
    ['anthropic', { model: 'claude-opus-4-6' }, 'minimal', adaptive('low')],
    ['anthropic', { model: 'claude-opus-4-6' }, 'none', { thinking: { type: 'disabled' } }],
    ['anthropic', { model: 'claude-opus-5-5' }, 'none', adaptive('low')],
    [
      'anthropic',
      { model: 'claude-sonnet-4-20250514' },
      'medium',
      { thinking: { type: 'enabled', budget_tokens: 8192 }, max_tokens: 24_576 },
    ],
    [
      'anthropic',
      { model: 'claude-haiku-4-5', body: { max_tokens: 4000 } },
      'max',
      { thinking: { budget_tokens: 2000 } },
    ],
  ])('%s with %j sends %s in its own form', async (name, options, reasoningEffort, fields) => {
    expect((await sent(name, { params: { reasoningEffort } }, options)).body).toMatchObject(fields)
  })

  test('aiSdk() passes it on, or warns that it cannot', async () => {
    const context = { params: { reasoningEffort: 'low' } }
    const warnings = []
    expect((await sdkCall({}, context)).reasoning).toBe('low')
    expect((await sdkCall({ specificationVersion: 'v2', provider: 'openai.chat' }, context)).providerOptions).toEqual({
      openai: { reasoningEffort: 'low' },
    })
    await sdkCall({ specificationVersion: 'v3' }, context, { onWarning: (warning) => warnings.push(warning) })
    expect(warnings).toMatchObject([{ feature: 'reasoningEffort' }])
  })
})

describe('prompt caching', () => {
  test.each(['chat', 'responses'])('%s gives OpenAI one key for all threads that begin alike', async (name) => {
    const keyOf = async (threadId, options) => (await sent(name, { threadId }, options)).body.prompt_cache_key
    expect(await keyOf('ann@example.com')).toMatch(/^pawl-\w{9}$/)
    expect(await keyOf('a')).toBe(await keyOf('b'))
    expect(await keyOf('a')).not.toBe(
      (await sent(name, { threadId: 'a', instructions: 'Other' })).body.prompt_cache_key,
    )
    expect(await keyOf('a', { body: { prompt_cache_key: 'mine' } })).toBe('mine')
    expect(await keyOf('a', local)).toBeUndefined()
  })

  test.each(['chat', 'responses'])('%s asks OpenRouter to cache for Claude alone', async (name) => {
    const markerOf = async (model, body) =>
      (await sent(name, {}, { ...at('https://openrouter.ai/api/v1', model), body })).body.cache_control
    expect(await markerOf('anthropic/claude-opus-5.5')).toEqual({ type: 'ephemeral' })
    expect(await markerOf('anthropic/claude-opus-5.5', { cache_control: undefined })).toBeUndefined()
    expect(await markerOf('openai/gpt-5.6')).toBeUndefined()
  })

  test('aiSdk() marks the system prompt and the last message for Claude, unless told not to', async () => {
    const context = { instructions: 'A', items: [user('B'), assistant('C'), user('D')] }
    const marks = async (modelId, options) =>
      (await sdkCall({ modelId }, context, options)).prompt.map((message) => 'providerOptions' in message)
    expect(await marks('us.anthropic.claude-opus-5-5')).toEqual([true, false, false, true])
    expect([...(await marks('claude-opus-5-5', { cache: false })), ...(await marks('gemini-3-pro'))]).not.toContain(
      true,
    )
  })
})

describe('what is known about a server', () => {
  test.each(['claude-sonnet-5-5', 'claude-mythos-5-1', 'claude-opus-6'])(
    '%s is not forced to call a tool, and keeps the usual cap',
    async (model) => {
      expect((await sent('anthropic', { tools, params: { toolChoice: 'required' } }, { model })).body).toMatchObject({
        tool_choice: { type: 'auto' },
        max_tokens: 16_384,
      })
    },
  )

  test('Bedrock always gets a tool and never the choice "none", or its package would drop the calls', async () => {
    const bedrock = { provider: 'amazon-bedrock' }
    const items = [user('Hi'), call('a'), result('a')]
    const hostedTools = { search: { type: 'provider', id: 'any.search' } }
    expect(await sdkCall(bedrock, { items, tools, params: { toolChoice: 'none' } }, { hostedTools })).toMatchObject({
      tools: [{ name: 'look' }],
      toolChoice: { type: 'auto' },
    })
    expect((await sdkCall(bedrock, { items })).tools).toHaveLength(1)
  })

  test('DeepSeek gets strict tools only under /beta', async () => {
    const isStrict = async (baseURL) =>
      (await sent('chat', { tools: [definition('look', { strict: true })] }, { baseURL })).text.includes('strict')
    expect([await isStrict('https://api.deepseek.com'), await isStrict('https://api.deepseek.com/beta')]).toEqual([
      false,
      true,
    ])
  })

  test.each([
    [at('https://a.openai.azure.com/openai/v1'), 'max_completion_tokens', 'api-key'],
    [at('https://a.services.ai.azure.com/openai/v1', 'Mistral-Large-3'), 'max_tokens', 'api-key'],
    [at('https://vm.westus.cloudapp.azure.com/v1'), 'max_tokens', 'authorization'],
  ])('%j gets %s, and its key in %s', async (options, cap, header) => {
    const { body, headers } = await sent('chat', { params: { maxOutputTokens: 9 } }, { ...options, apiKey: 'k' })
    expect([body[cap], header in headers]).toEqual([9, true])
  })

  test.each([
    ['a.openai.azure.com', 'azure.responses', 'azure.ai.openai'],
    ['generativelanguage.googleapis.com', 'google.generative-ai', 'gcp.gemini'],
    ['us-central1-aiplatform.googleapis.com', 'google.vertex.chat', 'gcp.vertex_ai'],
    ['bedrock-runtime.us-east-1.amazonaws.com', 'amazon-bedrock', 'aws.bedrock'],
    ['api.x.ai', 'xai.responses', 'x_ai'],
    ['api.mistral.ai', 'mistral.chat', 'mistral_ai'],
    ['api.groq.com', 'groq.chat', 'groq'],
  ])('%s and %s are the provider %s', async (host, provider, name) => {
    const { read, stream } = harness('chat')
    expect((await read(stream({ text: 'ok' }), { baseURL: `https://${host}/v1` })).provider).toBe(name)
    expect((await ask(aiSdk(modelOf([[finishPart()]], { provider })))).provider).toBe(name)
  })
})

describe("the provider's own deferred tools", () => {
  const [search, hidden, found] = [definition('search'), definition('hidden'), definition('found')]
  const items = [user('Hi'), call('a', '{}', 'search'), result('a'), user('More')]
  const native = { items, tools: [search], deferred: [hidden, found], loads: new Map([['a', [found]]]) }
  const context = { items, tools: [search, definition('call_tool')], deferTools: () => native }

  test('Claude gets them all, and a reference in the result that loads one', async () => {
    const { body } = await sent('anthropic', context, { model: 'claude-sonnet-4-5' })
    expect(body.tools.map((tool) => [tool.name, tool.defer_loading])).toEqual([
      ['search', undefined],
      ['hidden', true],
      ['found', true],
    ])
    expect(body.messages[2].content[0].content).toEqual([{ type: 'tool_reference', tool_name: 'found' }])
  })

  test('OpenAI gets one straight after the result that loads it', async () => {
    const { body } = await sent('responses', context, { model: 'gpt-5.4' })
    expect(body.tools).toMatchObject([{ name: 'search' }])
    expect(body.input.slice(2)).toMatchObject([
      { call_id: 'a' },
      { type: 'additional_tools', tools: [{ name: 'found' }] },
      { role: 'user' },
    ])
  })

  test.each([
    ['anthropic', 'claude-haiku-4-5'],
    ['responses', 'gpt-5.2'],
  ])('%s sends %s the request as it is', async (name, model) => {
    expect((await sent(name, context, { model })).text).toContain('call_tool')
  })

  test.each([
    [apis[1], 'gpt-5.6'],
    [apis[2], 'claude-opus-5-5'],
  ])('a server that refuses them is not sent them again in that thread (%#)', async ({ create, stream }, model) => {
    const { fetch, requests } = replying(({ text }) =>
      text.includes('"found"') ? refusing('Invalid input')() : stream({ text: 'ok' }),
    )
    const { items } = await ask(create({ model, fetch }), context)
    await ask(create({ model, fetch }), { ...context, items: [user('Hi'), ...items, user('More')] })
    expect(requests.map(({ text }) => text.includes('"found"'))).toEqual([true, true, false, false])
  })
})

describe('what a model wrote goes back safely', () => {
  const items = [user('Hi'), call('a', '{"id":4611686018427387905,"note":"a\\ud83c b \\ud83c\\udf0d"}'), result('a')]

  test.each(['chat', 'responses', 'anthropic'])(
    '%s keeps a long integer, and mends half a surrogate pair',
    async (name) => {
      const { text } = await sent(name, { items })
      expect(text).toMatch(/id\\?":4611686018427387905,.*a\ufffd b/)
    },
  )

  test('aiSdk() does too, as far as an object can', async () => {
    const { prompt } = await sdkCall(
      {},
      { instructions: 'Be \ud83c', items: [user([{ type: 'text', text: '\udf0d' }]), ...items] },
    )
    expect(prompt[3].content[0].input).toEqual({ id: '4611686018427387905', note: 'a\ufffd b 🌍' })
    expect(JSON.stringify(prompt)).not.toContain('\\ud')
  })
})

test.each([
  ['chat', { baseURL: 'https://api.deepseek.com' }, { toolChoice: 'required' }, 'toolChoice'],
  ['chat', { server: 'ollama' }, { reasoningEffort: 'max' }, 'reasoningEffort'],
  ['chat', local, { outputSchema: definition().function.parameters }, 'outputSchema'],
  ['responses', {}, { maxOutputTokens: 1 }, 'maxOutputTokens'],
  ['anthropic', { model: 'claude-opus-5-5' }, { toolChoice: 'required' }, 'toolChoice'],
  ['anthropic', { model: 'claude-sonnet-4-5' }, { reasoningEffort: 'high', maxOutputTokens: 100 }, 'reasoningEffort'],
])('%s with %j warns that it cannot send %j as it is', async (name, options, params, setting) => {
  const { read, stream } = harness(name)
  const { events } = await read(stream({ text: 'ok' }), options, { params, tools: [definition()] })
  expect(events.filter(({ type }) => type === 'warning')).toMatchObject([
    { code: 'setting_changed', message: expect.stringContaining(setting) },
  ])
})

test.each([
  [{}, 'updates', 'thinking-display-updates-2026-08-18'],
  [{ baseURL: local.baseURL }, 'summarized', undefined],
  [{ body: { thinking: { type: 'adaptive', display: 'omitted' } } }, 'omitted', undefined],
  [{ model: 'claude-opus-4-6' }, undefined, undefined],
])('with %j, Claude is asked for its words between calls as %s', async (options, display, beta) => {
  const { body, headers } = await sent('anthropic', { tools: [definition()] }, { model: 'claude-opus-5-5', ...options })
  expect([body.thinking?.display, headers['anthropic-beta']]).toEqual([display, beta])
})

test.each(apis)('$name reads a typed answer after thinking that was left in the text', async ({ name, stream }) => {
  const context = { params: { outputSchema: definition().function.parameters } }
  for (const thought of ['<think>Count {them}.</think>\n', 'Count them.</think>']) {
    const { items } = await harness(name).read(stream({ text: `${thought}{"q":"</think>"}` }), {}, context)
    expect(items[0].content).toBe('{"q":"</think>"}')
  }
})
