import { ConfigError, content, createAgent, memoryThread, run, tool } from 'pawl'
import { gemini } from 'pawl/gemini'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { answer, connect, refusal, send } from './gemini-support.ts'
import { ask, assistant, call, definition, failed, failureOf, pdf, png, result, user } from './support.ts'

const older = { model: 'gemini-2.5-flash' }
const system = (text) => ({ type: 'message', role: 'system', content: text })
const turn = (role, ...parts) => ({
  role,
  parts: parts.map((part) => (typeof part === 'string' ? { text: part } : part)),
})
const inline = (mimeType, data) => ({ inlineData: { mimeType, data } })
const tools = [definition()]

describe('options', () => {
  test.each([
    ['gemini-2.5-flash', 'models/gemini-2.5-flash'],
    ['models/gemini-2.5-flash', 'models/gemini-2.5-flash'],
    ['tunedModels/mine', 'tunedModels/mine'],
    ['../files?x', 'models/..%2Ffiles%3Fx'],
  ])('the model %s is asked at %s, with the key in a header', async (model, name) => {
    const { url, headers } = await send({ params: { model } }, { apiKey: async () => 'secret-key' })
    expect(url).toBe(`https://generativelanguage.googleapis.com/v1beta/${name}:streamGenerateContent?alt=sse`)
    expect(headers['x-goog-api-key']).toBe('secret-key')
  })

  test('the key is kept out of errors', async () => {
    const { runner } = connect([refusal('API key not valid: secret-key')], { apiKey: 'secret-key' })
    const error = await failureOf(ask(runner))
    expect(error.kind).toBe('auth')
    expect(error.message).not.toContain('secret-key')
  })

  test.each([
    { tools: [] },
    { body: { contents: [] } },
    { body: { tools: [{ functionDeclarations: [] }] } },
    { key: 'k' },
  ])('%j is refused', (options) => expect(() => gemini({ model: 'm', ...options })).toThrow(ConfigError))

  test("the step's settings are merged over the body option", async () => {
    const generationConfig = { topK: 3, temperature: 1, thinkingConfig: { thinkingBudget: 9, includeThoughts: false } }
    const params = { temperature: 0, maxOutputTokens: 50, reasoningEffort: 'low' }
    const { body } = await send({ params }, { body: { safetySettings: [], generationConfig } })
    expect(body.safetySettings).toEqual([])
    expect(body.generationConfig).toEqual({
      topK: 3,
      temperature: 0,
      maxOutputTokens: 50,
      thinkingConfig: { thinkingLevel: 'LOW', includeThoughts: false },
    })
  })

  test.each([
    ['gemini-3.5-flash', 'max', { thinkingLevel: 'HIGH', includeThoughts: true }],
    ['gemini-flash-latest', 'none', { thinkingLevel: 'MINIMAL', includeThoughts: false }],
    ['gemini-2.5-flash', 'medium', { thinkingBudget: 8192, includeThoughts: true }],
    ['gemini-2.5-flash', 'none', { thinkingBudget: 0, includeThoughts: false }],
  ])('%s gets the effort %s as %j', async (model, reasoningEffort, thinkingConfig) => {
    expect((await send({ params: { model, reasoningEffort } })).body.generationConfig).toEqual({ thinkingConfig })
  })

  test('a thinking level that the model lacks gives way to the nearest', async () => {
    const { runner, requests } = connect([
      refusal('Thinking level MINIMAL is not supported for this model.'),
      answer({ text: 'ok' }),
    ])
    await ask(runner, { params: { reasoningEffort: 'none' } })
    expect(requests[1].body.generationConfig.thinkingConfig.thinkingLevel).toBe('LOW')
  })
})

describe('history', () => {
  test('opening system messages join the instructions, and neighbours of one role share a turn', async () => {
    const items = [system('Be kind.'), user('A'), assistant(''), system('Note'), user('B')]
    const { body } = await send({ instructions: 'Be brief.', items })
    expect(body.systemInstruction).toEqual({ parts: [{ text: 'Be brief.' }, { text: 'Be kind.' }] })
    expect(body.contents).toEqual([turn('user', 'A', 'Note', 'B')])
  })

  test('Gemma 3 gets its instructions from the user', async () => {
    const { body } = await send({ instructions: 'Be brief.' }, { model: 'gemma-3-27b-it' })
    expect(body).toEqual({ contents: [turn('user', 'Be brief.', 'Hi')], generationConfig: {} })
  })

  test.each([
    ['is empty', [], ['user']],
    ["is the model's alone", [assistant('Hello')], ['user', 'model', 'user']],
    ['opens with a call', [call('a'), result('a')], ['user', 'model', 'user']],
  ])('one that %s still begins and ends with the user', async (_name, items, roles) => {
    expect((await send({ items })).body.contents.map(({ role }) => role)).toEqual(roles)
  })

  test("another model's calls get the stand-in signature, and their results a turn of their own", async () => {
    const waiting = { ...failed('c', 'Not yet.'), code: 'pending' }
    const calls = [call('a', '{"q":1}'), call('b', '{"cut', 'no such!'), call('c')]
    const items = [
      user('Hi'),
      { type: 'reasoning', text: 'Hm' },
      ...calls,
      result('a', { $ref: '#' }),
      failed('b', 'No'),
      waiting,
      user('And?'),
    ]
    const functionCall = (name, args) => ({ functionCall: { name, args } })
    const functionResponse = (name, response) => ({ functionResponse: { name, response } })
    expect((await send({ items })).body.contents.slice(1)).toEqual([
      turn(
        'model',
        { ...functionCall('look', { q: 1 }), thoughtSignature: 'skip_thought_signature_validator' },
        functionCall('no_such_', {}),
        functionCall('look', {}),
      ),
      turn(
        'user',
        functionResponse('look', { output: '{"$ref":"#"}' }),
        functionResponse('no_such_', { error: 'No' }),
        functionResponse('look', { output: 'Not yet.' }),
      ),
      turn('user', 'And?'),
    ])
    expect((await send({ items }, older)).text).not.toContain('thoughtSignature')
  })

  test('half a surrogate pair is not sent', async () => {
    expect((await send({ items: [user('a\ud83d')] })).body.contents).toEqual([turn('user', 'a\ufffd')])
  })
})

describe('media', () => {
  const file = (url, more) => ({ type: 'file', url, ...more })

  test.each([
    ['a PDF', pdf, inline('application/pdf', 'BBBB')],
    ['HEIC', file('data:image/heic;base64,AAAA'), inline('image/heic', 'AAAA')],
    ['MP3', file('data:audio/mpeg;base64,AAAA'), inline('audio/mpeg', 'AAAA')],
    ['JPEG bytes labelled PNG', file('data:image/png;base64,/9j/AAAA'), inline('image/jpeg', '/9j/AAAA')],
    ['a text file', file('data:text/csv,a%2Cb', { filename: 'a.csv' }), { text: 'a.csv:\na,b' }],
    [
      'a link',
      file('https://a.test/b.PDF?v=1'),
      { fileData: { mimeType: 'application/pdf', fileUri: 'https://a.test/b.PDF?v=1' } },
    ],
    ['a video site', file('https://youtu.be/x'), { fileData: { fileUri: 'https://youtu.be/x' } }],
    ['SVG', file('data:image/svg+xml;base64,AAAA'), { text: expect.stringContaining('could not be attached') }],
    [
      'a link to a Word file',
      file('https://a.test/b', { mediaType: 'application/msword' }),
      { text: expect.stringContaining('It is at https://a.test/b') },
    ],
    ['an empty file', file('data:image/png;base64,'), { text: expect.stringContaining('could not be attached') }],
  ])('%s goes in a form that Gemini takes', async (_name, part, sent) => {
    expect((await send({ items: [user([part])] })).body.contents[0].parts).toEqual([sent])
  })

  test("a tool's image goes inside its result, or for older models after all the results", async () => {
    const items = [
      user('Hi'),
      call('a'),
      call('b'),
      result('a', content([{ type: 'text', text: 'See' }, png])),
      result('b'),
    ]
    const responses = (more) =>
      [
        { name: 'look', response: { output: 'See' }, ...more },
        { name: 'look', response: { output: 'ok' } },
      ].map((functionResponse) => ({ functionResponse }))
    const image = inline('image/png', 'AAAA')
    expect((await send({ items })).body.contents.slice(2)).toEqual([turn('user', ...responses({ parts: [image] }))])
    expect((await send({ items }, older)).body.contents.slice(2)).toEqual([
      turn('user', ...responses()),
      turn('user', 'The result of look came with this:', image),
    ])
  })

  test('media that is refused fails its turn, then becomes a note, and no later process sends it again', async () => {
    const picky = ({ text }) =>
      text.includes('inlineData') ? refusal('Unable to process input image.')() : answer({ text: 'ok' })
    const thread = memoryThread()
    const [first, second] = [connect([picky]), connect([picky])]
    await expect(run(createAgent({ runner: first.runner }), user([png]), { thread })).rejects.toThrow('Unable')
    await run(createAgent({ runner: first.runner }), 'Never mind', { thread })
    await run(createAgent({ runner: second.runner }), 'And?', { thread })
    expect([first.requests.length, second.requests.length]).toEqual([5, 1])
    expect(second.requests[0].text).toContain('could not be attached')
  })
})

describe('tools', () => {
  test.each([
    [undefined, undefined],
    ['auto', undefined],
    ['none', { mode: 'NONE' }],
    ['required', { mode: 'ANY' }],
    [{ name: 'look' }, { mode: 'ANY', allowedFunctionNames: ['look'] }],
    [{ allow: ['look'] }, { mode: 'VALIDATED', allowedFunctionNames: ['look'] }],
    [{ allow: [] }, { mode: 'NONE' }],
  ])('the choice %j is sent as %j', async (toolChoice, config) => {
    const { body } = await send({ tools, params: { toolChoice } })
    expect(body.tools).toEqual([
      { functionDeclarations: [{ name: 'look', parametersJsonSchema: tools[0].function.parameters }] },
    ])
    expect(body.toolConfig?.functionCallingConfig).toEqual(config)
  })

  test('a strict tool has its calls validated, and no choice is sent without tools', async () => {
    const { body } = await send({ tools: [definition('look', { strict: true })] })
    expect(body.toolConfig).toEqual({ functionCallingConfig: { mode: 'VALIDATED' } })
    expect((await send({ params: { toolChoice: 'required' } })).body).not.toHaveProperty('toolConfig')
  })

  test('hosted tools go beside functions, with their config, unless the choice is none', async () => {
    const toolConfig = { retrievalConfig: { languageCode: 'fr' } }
    const options = { body: { tools: [{ googleSearch: {} }], toolConfig } }
    const { body } = await send({ tools }, options)
    expect(body.tools[1]).toEqual({ googleSearch: {} })
    expect(body.toolConfig).toEqual({
      ...toolConfig,
      includeServerSideToolInvocations: true,
      functionCallingConfig: { mode: 'VALIDATED' },
    })
    expect((await send({}, options)).body).toMatchObject(options.body)
    expect((await send({ params: { toolChoice: 'none' } }, options)).text).not.toContain('googleSearch')
  })

  test('a tool whose name and schema Gemini would refuse is adapted, and runs on its own terms', async () => {
    const parameters = v.union([v.object({ sms: v.string() }), v.object({ app: v.string() })])
    const twoFactor = tool({ name: '2fa', parameters, execute: (input) => input })
    const asked = { functionCall: { name: '_2fa', args: { value: { sms: '1' } } }, thoughtSignature: 'c2ln' }
    const { runner, requests } = connect([answer(asked), answer({ text: 'ok' })])
    const { toolResults } = await run(createAgent({ runner, tools: [twoFactor] }), 'Hi')
    expect(toolResults).toMatchObject([{ toolName: '2fa', output: { sms: '1' } }])
    expect(requests[0].body.tools[0].functionDeclarations).toMatchObject([
      { name: '_2fa', parametersJsonSchema: { type: 'object' } },
    ])
    expect(requests[1].body.contents.slice(1)).toMatchObject([
      turn('model', asked),
      turn('user', { functionResponse: { name: '_2fa' } }),
    ])
  })
})

describe('typed output', () => {
  const outputSchema = { type: 'object', properties: { city: { type: 'string' } } }

  test("the answer comes back in the agent's own shape, and is replayed as the model wrote it", async () => {
    const { runner, requests } = connect([answer({ text: '{"value":["a"]}' })])
    const [agent, thread] = [createAgent({ runner, output: v.array(v.string()) }), memoryThread()]
    expect((await run(agent, 'Hi', { thread })).output).toEqual(['a'])
    await run(agent, 'Again', { thread })
    expect(requests[0].body.generationConfig.responseMimeType).toBe('application/json')
    expect(requests[1].body.contents[1]).toEqual(turn('model', '{"value":["a"]}'))
  })

  test('a constant becomes an enum, and a reference stands alone', async () => {
    const properties = { const: { anyOf: [{ const: 'a' }] }, next: { $ref: '#/$defs/n', description: 'Next' } }
    const params = { outputSchema: { $schema: 'x', type: 'object', properties, $defs: { n: { const: 1 } } } }
    expect((await send({ params })).body.generationConfig.responseJsonSchema).toEqual({
      type: 'object',
      properties: { const: { anyOf: [{ enum: ['a'] }] }, next: { $ref: '#/$defs/n' } },
      $defs: { n: { enum: [1] } },
    })
  })

  test('beside tools, Gemini 3 gets the schema unless a call is forced, and Gemini 2 gets it in the prompt', async () => {
    const sent = async (params, options) => (await send({ tools, params: { outputSchema, ...params } }, options)).body
    expect((await sent()).generationConfig.responseJsonSchema).toEqual(outputSchema)
    expect((await sent({ toolChoice: 'required' })).generationConfig).toEqual({})
    const { generationConfig, systemInstruction } = await sent({}, older)
    expect(generationConfig).toEqual({})
    expect(systemInstruction.parts[0].text).toContain(JSON.stringify(outputSchema))
  })

  test('a model that refuses the schema is asked again with it in the prompt', async () => {
    const refused = refusal("Function calling with a response mime type: 'application/json' is unsupported")
    const { runner, requests } = connect([refused, answer({ text: '{}' })])
    await ask(runner, { tools, params: { outputSchema } })
    expect(requests[1].body.generationConfig).toEqual({})
    expect(requests[1].body.systemInstruction.parts[0].text).toContain('"city"')
  })
})

test('beside cachedContent, the instructions open the conversation and the tools are left to the cache', async () => {
  const { runner, requests } = connect([answer({ text: 'ok' })], { body: { cachedContent: 'cachedContents/a' } })
  const { events } = await ask(runner, {
    instructions: 'Be brief.',
    tools: [definition()],
    params: { toolChoice: 'required' },
  })
  expect(Object.keys(requests[0].body)).toEqual(['cachedContent', 'contents', 'generationConfig'])
  expect(requests[0].body.contents[0].parts[0]).toEqual({ text: 'Be brief.' })
  expect(events.slice(0, 2)).toMatchObject([{ code: 'tool_left_out' }, { code: 'setting_changed' }])
})

test.each([
  ['token', { authorization: 'Bearer token' }],
  ['AIzaKey', { 'x-goog-api-key': 'AIzaKey' }],
])("at a project on Vertex AI, apiKey's %s is sent as %j", async (key, headers) => {
  const baseURL = 'https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google'
  expect((await send({}, { baseURL, apiKey: () => key })).headers).toEqual({
    'content-type': 'application/json',
    ...headers,
  })
})
