import { ConfigError, content } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { expect, test, vi } from 'vitest'
import {
  ask,
  assistant,
  call,
  definition,
  failed,
  failureOf,
  finishPart,
  modelOf,
  png,
  result,
  saved,
  user,
} from './support.ts'

const finish = finishPart()
const delta = { type: 'text-delta', id: '0', delta: 'Hi' }

test('the conversation, tools and settings reach the model', async () => {
  const model = modelOf([[finish]])
  const items = [
    user('Hi'),
    { type: 'reasoning', text: 'Foreign' },
    assistant('On it'),
    call('a', '{"cut'),
    failed('a', 'No'),
  ]
  const params = { temperature: 0, maxOutputTokens: 9, toolChoice: 'required' }
  await ask(aiSdk(model, { providerOptions: { any: { x: 1 } } }), {
    instructions: 'Be brief.',
    items,
    tools: [definition()],
    params,
  })
  expect(model.calls[0]).toEqual({
    prompt: [
      { role: 'system', content: 'Be brief.' },
      { role: 'user', content: [{ type: 'text', text: 'Hi' }] },
      {
        role: 'assistant',
        content: [
          { type: 'text', text: 'On it' },
          { type: 'tool-call', toolCallId: 'a', toolName: 'look', input: {} },
        ],
      },
      {
        role: 'tool',
        content: [
          { type: 'tool-result', toolCallId: 'a', toolName: 'look', output: { type: 'error-text', value: 'No' } },
        ],
      },
    ],
    tools: [{ type: 'function', name: 'look', inputSchema: definition().function.parameters }],
    ...params,
    toolChoice: { type: 'required' },
    providerOptions: { any: { x: 1 } },
    abortSignal: expect.any(AbortSignal),
  })
})

test.each([
  ['v2', { type: 'file', data: 'AAAA' }, { type: 'media', data: 'AAAA' }],
  ['v3', { type: 'file', data: 'AAAA' }, { type: 'image-data', data: 'AAAA' }],
  [
    'v4',
    { type: 'file', data: { type: 'data', data: 'AAAA' } },
    { type: 'file', data: { type: 'data', data: 'AAAA' } },
  ],
])('a %s model gets media in its own form', async (specificationVersion, fromUser, fromTool) => {
  const model = modelOf([[finish]], { specificationVersion })
  await ask(aiSdk(model), { items: [user([png]), call('a'), result('a', content([png]))] })
  expect(model.calls[0].prompt).toMatchObject([
    { content: [fromUser] },
    {},
    { content: [{ output: { value: [fromTool] } }] },
  ])
})

test('a URL is passed on only if the provider fetches it', async () => {
  const model = modelOf([[finish]], { supportedUrls: { 'image/*': [/^https:/] } })
  await ask(aiSdk(model), { items: [user(['image', 'file'].map((type) => ({ type, url: 'https://a.test/b' })))] })
  expect(model.calls[0].prompt[0].content).toMatchObject([
    { data: { url: new URL('https://a.test/b') } },
    { type: 'text' },
  ])
})

test("a v2 model's finish reason and usage are read", async () => {
  const usage = { inputTokens: 5, outputTokens: 4, cachedInputTokens: 3, reasoningTokens: 2 }
  const model = modelOf([[delta, { type: 'finish', finishReason: 'length', usage }]], { specificationVersion: 'v2' })
  expect(await ask(aiSdk(model))).toMatchObject({
    items: [assistant('Hi')],
    finishReason: 'length',
    usage,
    model: 'm',
    provider: 'any',
  })
})

test("reasoning's metadata is gathered, and goes back to its own model only", async () => {
  const reasoning = [
    { type: 'reasoning-start', id: '0', providerMetadata: { any: { id: 'r' } } },
    { type: 'reasoning-end', id: '0', providerMetadata: { any: { signature: 's' } } },
  ]
  const [own, other] = [modelOf([[...reasoning, delta, finish]]), modelOf([[finish]], { provider: 'other' })]
  const items = saved((await ask(aiSdk(own))).items)
  for (const model of [own, other]) await ask(aiSdk(model), { items })
  expect(own.calls[1].prompt[0].content[0]).toEqual({
    type: 'reasoning',
    text: '',
    providerOptions: { any: { id: 'r', signature: 's' } },
  })
  expect(other.calls[0].prompt[0].content).toEqual([{ type: 'text', text: 'Hi' }])
})

test('an error part is retried before output and after, until the retries run out', async () => {
  const error = { type: 'error', error: { type: 'overloaded_error', message: 'Busy' } }
  const model = modelOf([[error], [delta, error], [finish]])
  expect(await failureOf(ask(aiSdk(model, { retries: 1 })))).toMatchObject({
    kind: 'server',
    message: expect.stringContaining('Busy'),
  })
  expect(model.calls).toHaveLength(2)
  const { events } = await ask(
    aiSdk(
      modelOf([
        [delta, error],
        [delta, finish],
      ]),
    ),
  )
  expect(events.map(({ type }) => type)).toEqual(['text.delta', 'restart', 'text.delta'])
})

test('an abort or silence cancels the stream of a model that ignores its signal', async () => {
  const model = modelOf([[delta]])
  const abort = new AbortController()
  expect(await failureOf(ask(aiSdk(model), { signal: abort.signal, emit: () => abort.abort('stop') }))).toBe('stop')
  expect(await failureOf(ask(aiSdk(model, { idleTimeoutMs: 10, retries: 0 })))).toMatchObject({ kind: 'timeout' })
  expect(model.cancel).toHaveBeenCalledTimes(2)
})

test('warnings reach onWarning', async () => {
  const onWarning = vi.fn()
  await ask(aiSdk(modelOf([[{ type: 'stream-start', warnings: [{ type: 'unsupported' }] }, finish]]), { onWarning }))
  expect(onWarning.mock.calls).toEqual([[{ type: 'unsupported' }]])
})

test("a model's name, the agent's tools and a switch of model are refused", async () => {
  const model = modelOf([[finish]])
  expect(() => aiSdk('openai/gpt-5')).toThrow(ConfigError)
  expect(() => aiSdk(model, { tools: [] })).toThrow(/createAgent/)
  expect(() => aiSdk(model, { hostedTools: { look: definition() } })).toThrow(/createAgent/)
  await expect(ask(aiSdk(model), { params: { model: 'n' } })).rejects.toThrow(/cannot switch/)
})
