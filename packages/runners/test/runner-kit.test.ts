import { ConfigError, content, RunnerError } from 'pawl'
import { createEndpoint, fallback, postSse, postStream, responseBuilder, resultText, splitMedia } from 'pawl/runner-kit'
import { describe, expect, test, vi } from 'vitest'
import { ask, assistant, bodyOf, call, failed, failureOf, png, replying, result } from './support.ts'

describe('fallback', () => {
  const failing = (error) => () => Promise.reject(error)

  test('asks each runner in turn, and fails as the last one did', async () => {
    const last = new RunnerError('Last')
    const answering = async ({ emit }) => (emit({ type: 'text.delta', delta: 'Hi' }), { items: [assistant('Hi')] })
    expect(await ask(fallback(failing(last), failing(new Error('Any')), answering, failing(last)))).toMatchObject({
      items: [assistant('Hi')],
      events: [{ delta: 'Hi' }],
    })
    expect(await failureOf(ask(fallback(failing(new RunnerError('First')), failing(last))))).toBe(last)
  })

  test('does not move on after output, an abort or a ConfigError', async () => {
    const next = vi.fn()
    const half = async ({ emit }) => (emit({ type: 'text.delta', delta: 'Hi' }), Promise.reject(new RunnerError('Cut')))
    await failureOf(ask(fallback(half, next)))
    await failureOf(ask(fallback(failing('stop'), next), { signal: AbortSignal.abort() }))
    await failureOf(ask(fallback(failing(new ConfigError('Wrong')), next)))
    expect(next).not.toHaveBeenCalled()
  })

  test('needs runners', () => {
    expect(() => fallback()).toThrow(/at least one/)
    expect(() => fallback([vi.fn()])).toThrow(ConfigError)
  })
})

describe('postSse', () => {
  function words() {
    const seen = []
    return { event: ({ word }) => void seen.push(word), end: (sawDone) => (sawDone ? seen : undefined) }
  }
  test("gives a reader each event's name", async () => {
    const names = []
    const fetch = async () => new Response('event: word\ndata: {}\n\ndata: {}\n\n')
    const reader = { event: (_, name) => void names.push(name), end: () => names }
    const context = { signal: new AbortController().signal, emit() {} }
    const request = { url: 'https://a.test', headers: {}, body: '', fetch }
    expect(await postSse(request, context, () => reader)).toEqual(['word', undefined])
  })

  const post = (more) =>
    postSse(
      { url: 'https://a.test/say', headers: {}, body: '{}', ...more },
      { signal: new AbortController().signal, emit() {} },
      words,
    )

  test('each attempt has a reader of its own', async () => {
    const cut = new Response('data: {"word":"lost"}\n\n', { headers: { 'retry-after': '0' } })
    expect(await post({ fetch: replying(cut, [{ word: 'kept' }, '[DONE]']).fetch })).toEqual(['kept'])
  })

  test.each([{ url: '/say' }, { body: {} }, { retries: -1 }, { timeout: 1 }])('refuses %j', async (wrong) => {
    await expect(post({ fetch: replying(['[DONE]']).fetch, ...wrong })).rejects.toThrow(ConfigError)
  })

  test('plain JSON is an error for a reader that takes none', async () => {
    expect(await failureOf(post({ fetch: replying('{"word":"a"}').fetch }))).toMatchObject({ kind: 'protocol' })
  })
})

test('resultText gives what a model should read', () => {
  const results = [
    result('a', 'Text'),
    result('a', { n: 1 }),
    result('a', null),
    result('a', content([{ type: 'text', text: 'Chart' }, png])),
    failed('a', 'No'),
  ]
  expect(results.map(resultText)).toEqual(['Text', '{"n":1}', 'null', 'Chart', 'Error: No'])
})

describe('postStream', () => {
  const context = { signal: new AbortController().signal, emit() {} }
  function lines() {
    const seen = []
    return { event: (line) => (seen.push(line.word), line.done), end: () => seen }
  }
  const post = (reply, more, reader = lines) =>
    postStream(
      {
        url: 'https://a.test',
        headers: {},
        body: '{}',
        framing: 'ndjson',
        retries: 0,
        fetch: replying(reply).fetch,
        ...more,
      },
      context,
      reader,
    )

  test('reads lines of JSON however they are cut, and a last line with no end', async () => {
    const bytes = Buffer.from('{"word":"é"}\r\n\n{"word":"🌍"}')
    expect(await post(bodyOf([...bytes].map((byte) => Uint8Array.of(byte))))).toEqual(['é', '🌍'])
  })

  test.each([
    ['{"word":"a"}\n{"wor', { kind: 'network' }],
    ['{"word":"a"}\nnonsense\n{}\n', { kind: 'protocol' }],
    ['{"word":"a"}\n{"error":"Out of memory"}\n', { message: expect.stringContaining('Out of memory') }],
    ['{\n  "error": "Spread out"\n}', { message: expect.stringContaining('Spread out') }],
    ['data: {}\n\n', { message: expect.stringContaining('Server-Sent Events') }],
  ])('%j fails', async (body, error) => {
    expect(await failureOf(post(body))).toMatchObject(error)
  })

  test('a key that a header cannot hold is refused unquoted, also from a function', async () => {
    const given = { authorization: 'Bearer sk-secret\nrest' }
    for (const headers of [given, async () => given]) {
      const error = await post('{}\n', { headers }).catch((thrown) => thrown)
      expect(error).toMatchObject({ code: 'config', message: expect.not.stringContaining('sk-secret') })
    }
  })

  test("a key that a header cannot hold is refused unquoted by an endpoint's send", async () => {
    const api = { name: 'own', baseURL: 'https://a.test', path: '/chat', reserved: [] }
    const endpoint = createEndpoint(api, { fetch: replying('').fetch, retries: 0 })
    const error = await endpoint
      .send('m', '{}', context, lines, { 'x-key': 'sk-secret\nrest' })
      .catch((thrown) => thrown)
    expect(error).toMatchObject({ code: 'config', message: expect.not.stringContaining('sk-secret') })
  })

  test('an endless line is refused', async () => {
    expect((await failureOf(post(`{}\n${'x'.repeat(2 ** 24 + 1)}`))).kind).toBe('too_large')
  })

  test('classify decides what an error is, in a refusal and in a stream', async () => {
    const classify = vi.fn((body) => (body.error === 'loading' ? { kind: 'server', retryAfterMs: 0 } : undefined))
    const { fetch } = replying(
      Response.json({ error: 'loading' }, { status: 400 }),
      '{"error":"loading"}\n',
      '{"word":"a"}\n',
    )
    expect(await post('', { fetch, classify, retries: 2 })).toEqual(['a'])
    expect(classify.mock.calls.map(([, status]) => status)).toEqual([400, undefined])
  })

  test("a reader's own mistake is not blamed on the response", async () => {
    const mistake = new TypeError('No such field')
    const reader = () => ({
      event() {
        throw mistake
      },
      end() {},
    })
    const error = await failureOf(post('{}\n', { retries: 2 }, reader))
    expect(error).toMatchObject({
      kind: 'unknown',
      retryable: false,
      cause: mistake,
      message: expect.stringContaining('reader threw'),
    })
  })

  test.each([{ framing: 'json' }, { classify: true }, { headers: { key: 'secret\nmore' } }])(
    'refuses %j',
    async (wrong) => {
      const error = await failureOf(post('{}\n', wrong))
      expect(error).toBeInstanceOf(ConfigError)
      expect(error.message).not.toContain('secret')
    },
  )
})

describe('responseBuilder', () => {
  function build(write, options) {
    const events = []
    const response = responseBuilder((event) => events.push(event), options)
    write(response)
    expect(response.result()).toBeUndefined()
    response.finish({ usage: { inputTokens: 1 } })
    response.finish({ finishReason: 'length', usage: undefined })
    return { ...response.result(), events }
  }

  test('turns deltas into items and events', () => {
    const got = build((response) => {
      response.reasoning('Hm')
      for (const delta of ['On ', undefined, 'it']) response.text(delta)
      response.call(undefined, 'look', { q: 1 })
      const streamed = response.startCall('b', 'look')
      for (const delta of ['{', '}']) streamed.append(delta)
      response.text('So')
      for (const url of ['https://a.test', 'https://a.test', undefined]) response.cite(url)
    })
    expect(got).toMatchObject({ finishReason: 'length', usage: { inputTokens: 1 } })
    expect(got.items).toEqual([
      { type: 'reasoning', text: 'Hm' },
      assistant('On it'),
      call('call_0', '{"q":1}'),
      call('b'),
      { ...assistant('So'), sources: [{ url: 'https://a.test' }] },
    ])
    expect(got.events.filter(({ type }) => type === 'text.delta').map(({ delta }) => delta)).toEqual([
      'On ',
      'it',
      '\n\n',
      'So',
    ])
    expect(got.events.filter(({ type }) => type === 'tool.ready')).toMatchObject([
      { toolCallId: 'call_0' },
      { toolCallId: 'b' },
    ])
  })

  test('keeps provider data, and maps arguments and the answer back', () => {
    const options = { source: 'own', restoreArguments: () => '{"q":2}', restoreAnswer: () => '[]' }
    const { items } = build((response) => {
      response.keep({ first: 1 })
      response.call('a', 'look', '{}')
      response.keep({ signature: 's' })
      response.text('{"value":[]}')
    }, options)
    expect(items).toMatchObject([
      { type: 'opaque', provider: { source: 'own', data: { first: 1 } } },
      { arguments: '{"q":2}', provider: { data: { signature: 's', written: '{}' } } },
      { content: '[]' },
    ])
  })
})

describe('createEndpoint', () => {
  const api = {
    name: 'acme',
    baseURL: 'https://api.acme.test/v1',
    path: (model) => `/${model}:go?alt=sse`,
    reserved: ['history'],
    keyHeader: 'x-key',
  }

  async function post(request, options) {
    const { fetch, requests } = replying([{}])
    const endpoint = createEndpoint(api, { model: 'm', fetch, ...options })
    const reader = () => ({ event: () => true, end: () => ({ items: [] }) })
    const got = await ask((context) => endpoint.post(endpoint.modelFor(context.params), request, context, reader))
    return { got, requests }
  }

  test("gives a runner the built-in runners' options", async () => {
    const { got, requests } = await post({}, { apiKey: () => 'k' })
    expect(got).toMatchObject({ model: 'm', provider: 'acme' })
    expect(requests).toMatchObject([{ url: 'https://api.acme.test/v1/m:go?alt=sse', headers: { 'x-key': 'k' } }])
    expect(() => createEndpoint(api, { body: { history: [] } })).toThrow(/acme\(\).*"body"/)
  })

  test('a setting wins over the body option, and one that is not set does not erase it', async () => {
    const { requests } = await post({ cap: 0, heat: undefined }, { body: { cap: 9, heat: 1, seed: 2 } })
    expect(requests[0].body).toEqual({ cap: 0, heat: 1, seed: 2 })
  })

  test('unpaired surrogates are replaced', async () => {
    expect((await post({ history: ['a\ud83d'] })).requests[0].body).toEqual({ history: ['a\ufffd'] })
  })

  test('a request that is JSON text already is refused', async () => {
    await expect(post('{}')).rejects.toThrow(/acme\(\).*as an object/)
  })

  test('hosted tools are refused unless the API has some', () => {
    const body = { tools: [{ type: 'web_search' }] }
    expect(() => createEndpoint(api, { body })).toThrow(/acme\(\) takes no tools/)
    expect(createEndpoint({ ...api, isHostedTool: () => true }, { body }).hostedTools).toEqual(body.tools)
  })

  test.each([{ reserved: undefined }, { framing: 'json' }, { baseURL: 'acme.test' }, { keyheader: 'x' }])(
    'refuses the description %o',
    (wrong) => {
      expect(() => createEndpoint({ ...api, ...wrong }, {})).toThrow(
        new RegExp(`createEndpoint.*${Object.keys(wrong)}`),
      )
    },
  )
})

test('splitMedia parts the media that an API takes from the text, and loses no part in silence', () => {
  const parts = [
    { type: 'text', text: 'See' },
    png,
    { type: 'file', url: 'data:text/csv,a;b', filename: 'a.csv' },
    { type: 'image', url: 'https://files.test/b.png', mediaType: 'image/png' },
  ]
  const text = 'See\n[The contents of a.csv]\na;b\n[A file could not be attached. It is at https://files.test/b.png]'
  for (const item of [assistant(parts), result('a', content(parts))]) {
    expect(splitMedia(item, ['image/png'])).toEqual({ text, media: ['AAAA'] })
  }
  expect(splitMedia(failed('a', 'No'), [])).toEqual({ text: 'Error: No', media: [] })
})
