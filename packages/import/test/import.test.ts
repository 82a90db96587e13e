import { ConfigError, content, createAgent, readThread, record, run, tool } from 'pawl'
import { fromAnthropic, fromOpenAI, fromUIMessages } from 'pawl/import'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test, vi } from 'vitest'

/** Each item as one line. */
const lines = (items) =>
  items.map((item) => {
    if (item.type === 'message') return `${item.role}: ${item.content}`
    if (item.type === 'tool_call') return `${item.name}(${item.arguments})`
    if (item.type === 'tool_result') return `${item.toolName} -> ${item.code ?? item.output}`
    return item.type === 'reasoning' ? `thinks: ${item.text}` : `kept: ${item.provider.data.type}`
  })

const called = (id, name) => ({ id, type: 'function', function: { name, arguments: '{}' } })
const used = (id, name) => ({ type: 'tool_use', id, name, input: {} })
const png = 'data:image/png;base64,AAAA'

/** One conversation in each form. Its calls all have the id "c", and the last has no result. */
const forms = {
  'Chat Completions': [
    fromOpenAI,
    [
      { role: 'developer', content: 'Be brief.' },
      { role: 'user', content: 'Where is it?' },
      { role: 'assistant', reasoning_content: 'Look.', content: 'One moment.', tool_calls: [called('c', 'track')] },
      { role: 'tool', tool_call_id: 'c', content: 'North' },
      { role: 'assistant', content: null, refusal: null, tool_calls: [called('c', 'refund')] },
      { role: 'user', content: [{ type: 'text', text: 'Never mind.' }] },
    ],
  ],
  Responses: [
    fromOpenAI,
    {
      instructions: 'Be brief.',
      input: [
        { role: 'user', content: [{ type: 'input_text', text: 'Where is it?' }] },
        { type: 'reasoning', id: 'rs', summary: [{ type: 'summary_text', text: 'Look.' }], encrypted_content: 'x' },
        {
          type: 'message',
          role: 'assistant',
          content: [{ type: 'output_text', text: 'One moment.', annotations: [] }],
        },
        { type: 'function_call', call_id: 'c', name: 'track', arguments: '{}' },
        { type: 'function_call_output', call_id: 'c', output: 'North' },
        { type: 'function_call', call_id: 'c', name: 'refund', arguments: '{}' },
        { role: 'user', content: 'Never mind.' },
      ],
    },
  ],
  Anthropic: [
    fromAnthropic,
    {
      system: [{ type: 'text', text: 'Be brief.', cache_control: { type: 'ephemeral' } }],
      messages: [
        { role: 'user', content: 'Where is it?' },
        {
          role: 'assistant',
          content: [
            { type: 'thinking', thinking: 'Look.', signature: 'x' },
            { type: 'text', text: 'One moment.', citations: null },
            used('c', 'track'),
          ],
        },
        { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'c', content: 'North' }] },
        { role: 'assistant', content: [used('c', 'refund')] },
        { role: 'user', content: 'Never mind.' },
      ],
    },
  ],
  useChat: [
    fromUIMessages,
    [
      { id: '1', role: 'system', parts: [{ type: 'text', text: 'Be brief.' }] },
      { id: '2', role: 'user', parts: [{ type: 'text', text: 'Where is it?' }] },
      {
        id: '3',
        role: 'assistant',
        parts: [
          { type: 'step-start' },
          { type: 'reasoning', text: 'Look.' },
          { type: 'text', text: 'One moment.', state: 'done' },
          { type: 'tool-track', toolCallId: 'c', state: 'output-available', input: {}, output: 'North' },
          { type: 'step-start' },
          { type: 'dynamic-tool', toolName: 'refund', toolCallId: 'c', state: 'approval-requested', input: {} },
        ],
      },
      { id: '4', role: 'user', parts: [{ type: 'text', text: 'Never mind.' }] },
    ],
  ],
}

const expected = [
  'system: Be brief.',
  'user: Where is it?',
  'thinks: Look.',
  'assistant: One moment.',
  'track({})',
  'track -> North',
  'refund({})',
  'refund -> cancelled',
  'user: Never mind.',
]

describe.each(Object.entries(forms))('%s', (_form, [from, stored]) => {
  test('gives each call an id and a result of its own', () => {
    const items = from(stored)
    expect(lines(items)).toEqual(expected)
    expect(new Set(items.flatMap(({ id }) => id ?? [])).size).toBe(2)
  })

  test('is recorded without a model call or an effect, and the next turn is shown it', async () => {
    const execute = vi.fn()
    const runner = vi.fn(mockRunner().enqueueResponse({ content: 'Fine.' }))
    const agent = createAgent({ runner, tools: [tool({ name: 'refund', execute })] })
    const { thread } = await run(agent, record(from(stored)))
    expect(lines((await readThread(thread)).items)).toEqual(expected)
    await run(agent, 'Thanks.', { thread })
    expect(runner.mock.calls.map(([{ items }]) => lines(items))).toEqual([[...expected, 'user: Thanks.']])
    expect(execute).not.toHaveBeenCalled()
  })

  test('is read from the text of a file, with a byte order mark and CRLF', () => {
    const file = `\uFEFF${JSON.stringify(stored, null, 2).replaceAll('\n', '\r\n')}\r\n`
    expect(lines(from(file))).toEqual(expected)
  })
})

test('JSON Lines are read one message to a line', () => {
  const file = forms['Chat Completions'][1].map((message) => JSON.stringify(message)).join('\r\n\r\n')
  expect(lines(fromOpenAI(`\uFEFF${file}\n`))).toEqual(expected)
  expect(() => fromOpenAI(`${file}\n{oops`)).toThrow(/line 12/)
})

test('parallel calls with no ids get their results in order, and the oldest form of call works', () => {
  const items = fromOpenAI([
    { role: 'assistant', tool_calls: [called('', 'a'), called('', 'b')] },
    { role: 'tool', tool_call_id: '', content: '1' },
    { role: 'tool', tool_call_id: '', content: [{ type: 'text', text: '2' }] },
    { role: 'assistant', content: null, function_call: { name: 'c', arguments: '{}' } },
    { role: 'function', name: 'c', content: '3' },
  ])
  expect(lines(items)).toEqual(['a({})', 'b({})', 'a -> 1', 'b -> 2', 'c({})', 'c -> 3'])
})

test.each([
  [fromOpenAI, { content: [{ type: 'image_url', image_url: { url: png, detail: 'low' } }] }],
  [fromOpenAI, { content: [{ type: 'input_image', image_url: png }] }],
  [fromAnthropic, { content: [{ type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } }] }],
  [fromUIMessages, { parts: [{ type: 'file', mediaType: 'image/png', url: png }] }],
  [fromUIMessages, { content: '', experimental_attachments: [{ contentType: 'image/png', url: png }] }],
])('an image is kept (%#)', (from, message) => {
  expect(from([{ role: 'user', ...message }])).toMatchObject([{ content: [{ type: 'image', url: png }] }])
})

test("a result keeps its image, its failure or a person's denial", () => {
  const image = { type: 'image', source: { type: 'url', url: 'https://a.example/a.png' } }
  const results = [
    { type: 'tool_result', tool_use_id: 'a', content: [image] },
    { type: 'tool_result', tool_use_id: 'b', content: 'Down.', is_error: true },
  ]
  const stored = [
    { role: 'assistant', content: [used('a', 'look'), used('b', 'pay')] },
    { role: 'user', content: results },
  ]
  expect(fromAnthropic(stored).slice(2)).toMatchObject([
    { output: content([{ type: 'image', url: image.source.url }]) },
    { code: 'failed', error: 'Down.' },
  ])
  const denied = { type: 'tool-pay', toolCallId: 'a', state: 'output-denied', approval: { reason: 'Too much.' } }
  expect(fromUIMessages([{ role: 'assistant', parts: [denied] }])[1]).toMatchObject({
    code: 'denied',
    reason: 'Too much.',
  })
})

test.each([
  [fromOpenAI, 'content'],
  [fromAnthropic, 'content'],
  [fromUIMessages, 'parts'],
])('an unknown part is kept for no model, and one from the user leaves a note (%#)', (from, key) => {
  const items = from(['user', 'assistant'].map((role) => ({ role, [key]: [{ type: 'hologram', depth: 3 }] })))
  expect(lines(items)).toEqual(['kept: hologram', expect.stringMatching(/^user: .*"hologram"/), 'kept: hologram'])
})

test("a page's metadata, data parts and sources stay with their message", () => {
  const parts = [
    { type: 'data-selection', id: 's', data: { line: 7 } },
    { type: 'text', text: 'See this.' },
    { type: 'source-url', sourceId: '1', url: 'https://a.example', title: 'A' },
  ]
  expect(fromUIMessages([{ role: 'assistant', metadata: { model: 'm' }, parts }])).toEqual([
    {
      type: 'message',
      role: 'assistant',
      content: 'See this.',
      metadata: { model: 'm' },
      data: [{ name: 'selection', id: 's', data: { line: 7 } }],
      sources: [{ url: 'https://a.example', title: 'A' }],
    },
  ])
})

test("version 4's tool invocations are read", () => {
  const toolInvocations = [{ state: 'result', toolCallId: 'c', toolName: 'track', args: { id: 1 }, result: 'North' }]
  const items = fromUIMessages([{ role: 'assistant', content: 'Found.', toolInvocations }])
  expect(lines(items)).toEqual(['track({"id":1})', 'track -> North', 'assistant: Found.'])
})

test.each([
  ['an unknown role', fromOpenAI, { role: 'robot', content: 'Hi' }, /role/],
  ['a result with no call', fromOpenAI, { role: 'tool', tool_call_id: 'x', content: '1' }, /"x"/],
  ['a call with no name', fromAnthropic, { role: 'assistant', content: [{ type: 'tool_use', id: 'x' }] }, /name/],
  ['content of another type', fromAnthropic, { role: 'user', content: 7 }, /content/],
  ['words in a field that is not read', fromOpenAI, { role: 'user', text: 'Hi' }, /"content".*text/],
  ['a part with no type', fromAnthropic, { role: 'user', content: [{ text: 'Hi' }] }, /type/],
  ["a page's message", fromOpenAI, { role: 'user', parts: [{ type: 'text', text: 'Hi' }] }, /fromUIMessages/],
  ["OpenAI's calls", fromAnthropic, { role: 'assistant', content: 'Hi', tool_calls: [called('c', 'f')] }, /fromOpenAI/],
  ["Anthropic's calls", fromOpenAI, { role: 'assistant', content: [used('c', 'f')] }, /fromAnthropic/],
  ["a data part with Pawl's name", fromUIMessages, { role: 'user', parts: [{ type: 'data-subagent' }] }, /subagent/],
  ['a message that is no object', fromUIMessages, null, /object/],
  ['a message with nothing in it', fromUIMessages, { id: 'm9', role: 'user' }, /"m9".*parts/],
])('%s is refused with an error that names the message', (_what, from, message, cause) => {
  const importing = () => from([{ role: 'user', content: 'Hi' }, message])
  expect(importing).toThrow(ConfigError)
  expect(importing).toThrow(/message 2/)
  expect(importing).toThrow(cause)
})

const hi = { role: 'user', content: 'Hi' }
const asking = (...calls) => ({ role: 'assistant', tool_calls: calls })
const shown = (name, fields) => ({ type: `tool-${name}`, toolCallId: 'c', input: {}, ...fields })
const secondAnswered = ['track({})', 'refund({})', 'track -> cancelled', 'refund -> Paid']

test.each([
  [
    'an id that a later response uses again',
    fromOpenAI,
    [asking(called('c', 'track')), asking(called('c', 'refund')), { role: 'tool', tool_call_id: 'c', content: 'Paid' }],
    secondAnswered,
  ],
  [
    'an id that a later step uses again',
    fromUIMessages,
    [
      {
        role: 'assistant',
        parts: [shown('track'), { type: 'step-start' }, shown('refund', { state: 'output-available', output: 'Paid' })],
      },
    ],
    secondAnswered,
  ],
  [
    'a result that has only the name of its tool',
    fromOpenAI,
    [
      asking(called(undefined, 'track'), called(undefined, 'refund')),
      { role: 'tool', tool_name: 'refund', content: 'Paid' },
    ],
    secondAnswered,
  ],
  [
    "the Agents SDK's items",
    fromOpenAI,
    [
      { type: 'function_call', callId: 'c', name: 'refund', arguments: '{}' },
      { type: 'function_call_result', callId: 'c', output: { type: 'text', text: 'Paid' } },
    ],
    ['refund({})', 'refund -> Paid'],
  ],
  [
    'a result that is data, and not parts',
    fromAnthropic,
    [
      { role: 'assistant', content: [used('c', 'list')] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'c', content: [1, 2] }] },
    ],
    ['list({})', 'list -> 1,2'],
  ],
  [
    'parts from a text column',
    fromUIMessages,
    [{ role: 'user', parts: '[{"type":"text","text":"Hi"}]' }],
    ['user: Hi'],
  ],
  ['content beside empty parts', fromUIMessages, [{ ...hi, parts: [] }], ['user: Hi']],
  [
    "version 4's reasoning, and a result with no state",
    fromUIMessages,
    [
      {
        role: 'assistant',
        content: '',
        reasoning: 'Hm.',
        toolInvocations: [{ toolCallId: 'c', toolName: 'f', result: 5 }],
      },
    ],
    ['thinks: Hm.', 'f({})', 'f -> 5'],
  ],
  ["a file's bytes", fromOpenAI, new TextEncoder().encode(`\uFEFF${JSON.stringify([hi])}`), ['user: Hi']],
])('%s can be imported', (_what, from, stored, expected) => {
  expect(lines(from(stored))).toEqual(expected)
})

test.each([
  [fromUIMessages, { role: 'user', parts: [], attachments: [{ url: png, contentType: 'image/png' }] }],
  [fromOpenAI, { role: 'assistant', content: '', images: [{ type: 'image_url', image_url: { url: png } }] }],
  [fromOpenAI, { type: 'image_generation_call', result: 'AAAA' }],
])('an image that is kept beside the content is imported (%#)', (from, message) => {
  expect(from([message])).toMatchObject([{ content: [{ type: 'image', url: png }] }])
})

test.each([
  ['several conversations', `${JSON.stringify({ messages: [hi] })}\n`.repeat(2), /2 conversations/],
  ['nothing in it', '\n', /empty/],
  ['an end that is cut off', JSON.stringify([hi], null, 2).slice(0, -5), /not JSON: /],
  ['no message of a known form', [{ type: 'human', data: { content: 'Hi' } }], /message 1.*"role"/],
])('a file with %s is refused', (_what, file, cause) => {
  expect(() => fromOpenAI(file)).toThrow(cause)
})
