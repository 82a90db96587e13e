import { inspect } from 'node:util'
import { afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { apis, ask, failureOf, harness, replying, serve } from './support.ts'

const refusal =
  (status, body = '', headers = {}) =>
  () =>
    new Response(typeof body === 'string' ? body : JSON.stringify(body), { status, headers })
const overloaded = { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } }

describe('error bodies', () => {
  const { read } = harness('chat')

  test.each([
    [401, { error: { message: 'Bad key', type: 'invalid_request_error', code: 'invalid_api_key' } }, 'auth', 'Bad key'],
    [403, { type: 'error', error: { type: 'permission_error', message: 'Not yours' } }, 'auth', 'Not yours'],
    [
      400,
      [{ error: { code: 400, message: 'API key not valid.', status: 'INVALID_ARGUMENT' } }],
      'auth',
      'API key not valid',
    ],
    [402, { error: { type: 'billing_error', message: 'Pay' } }, 'quota', 'Pay'],
    [429, { error: { code: 'insufficient_quota', message: 'Empty' } }, 'quota', 'Empty'],
    [
      429,
      { error: { type: 'rate_limit_error', message: 'Cap', details: { error_code: 'enforced_spend_limit_reached' } } },
      'quota',
      'Cap',
    ],
    [429, { error: { message: 'You exceeded your current quota', code: null } }, 'rate_limit', 'exceeded'],
    [429, { error: { message: 'Request too large for gpt-4o on tokens per min (TPM)' } }, 'too_large', 'TPM'],
    [429, { error: { message: 'Rate limit reached for gpt-4o on tokens per min (TPM)' } }, 'rate_limit', 'TPM'],
    [413, { error: { type: 'request_too_large', message: 'Big' } }, 'too_large', 'Big'],
    [404, { error: { type: 'not_found_error', message: 'No model' } }, 'invalid_request', 'No model'],
    [400, { error: 'Only text' }, 'invalid_request', 'Only text'],
    [400, [{ error: { code: 400, message: 'Unknown name' } }], 'invalid_request', 'Unknown name'],
    [422, { object: 'error', message: { detail: [{ msg: 'Extra inputs' }] } }, 'invalid_request', 'Extra inputs'],
    [422, { detail: [{ msg: 'Field required' }] }, 'invalid_request', 'Field required'],
    [
      400,
      { error: { code: 400, message: 'Provider error', metadata: { raw: 'Real cause' } } },
      'invalid_request',
      'Real cause',
    ],
    [
      400,
      { error: { type: 'invalid_request_error', code: 'tool_use_failed', message: 'Bad call' } },
      'protocol',
      'Bad call',
    ],
    [
      400,
      { error: { message: 'Provider error', metadata: { raw: { message: 'Inner' } } } },
      'invalid_request',
      'Inner',
    ],
    [400, { error: 'Bad Request', message: 'The maximum context length is 5' }, 'context_overflow', 'length is 5'],
    [429, { error: 'Empty', code: 'insufficient_quota' }, 'quota', 'Empty'],
    [400, { error: true, message: 'Flagged' }, 'invalid_request', ': Flagged'],
    [400, { reason: 'Unheard of' }, 'invalid_request', 'Unheard of'],
    [408, '', 'timeout', '408'],
    [409, '', 'server', '409'],
    [529, overloaded, 'server', 'Overloaded'],
    [502, '<html>Bad Gateway</html>', 'server', 'Bad Gateway'],
    [200, { error: { code: 429, message: 'Slow down' } }, 'rate_limit', 'Slow down'],
    [200, { object: 'error', message: 'Odd' }, 'unknown', 'Odd'],
  ])('%i %j is of the kind %s', async (status, body, kind, said) => {
    const retryable = ['rate_limit', 'server', 'timeout', 'protocol'].includes(kind)
    expect(await failureOf(read(refusal(status, body)))).toMatchObject({
      name: 'RunnerError',
      status,
      kind,
      retryable,
      message: expect.stringContaining(said),
    })
  })

  test('the status decides on a retry, whatever the body calls the error', async () => {
    const retryable = async (status, type) => (await failureOf(read(refusal(status, { error: { type } })))).retryable
    expect([await retryable(500, 'invalid_request_error'), await retryable(503, 'authentication_unavailable')]).toEqual(
      [true, true],
    )
    expect([await retryable(400, 'server_error'), await retryable(400, 'invalid_timeout')]).toEqual([false, false])
  })

  test.each([
    'prompt is too long: 300000 tokens',
    'Your input exceeds the context window of this model',
    'context_length_exceeded',
    "This endpoint's maximum context length is 8192 tokens",
    'The input token count (1196265) exceeds the maximum number of tokens allowed',
    "This model's maximum prompt length is 131072",
    'Please reduce the length of the messages or completion',
    'the request exceeds the available context size',
    'tokens to keep from the initial prompt is greater than the context length',
    'Input is too long for requested model.',
    'Invalid request: Your request exceeded model token limit: 131072',
    'InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]',
    'The decoder prompt (length 5951) is longer than the maximum model length of 4096.',
    'prompt token count of 140000 exceeds the limit of 128000',
    'invalid params, context window exceeds limit',
    'Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length',
    'too many tokens: total number of tokens in the prompt cannot exceed 4081',
    'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096',
    'Input tokens exceed the configured limit of 272000 tokens.',
    'Prompt exceeds max length',
    'Unable to submit request because the input token count is 1200000 but model only supports up to 1048576',
    'Input prompt (9000 tokens) is too long and exceeds limit of 8192',
    'Prompt has 9000 tokens, but the configured context size is 8192 tokens',
    'Messages have 9000 tokens, which exceeds the max limit of 8192 tokens.',
    'max_tokens must be at least 1, got -1234.',
    'n_keep: 5000 >= n_ctx: 4096',
    'Prompt 超长',
    'the input length exceeds the context length',
    'input length and `max_tokens` exceed context limit: 198981 + 21333 > 200000',
  ])('"%s" is a context overflow', async (message) => {
    expect(await failureOf(read(refusal(400, { error: { message } })))).toMatchObject({
      kind: 'context_overflow',
      retryable: false,
    })
  })

  test.each([
    [400, 'max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens'],
    [400, "Invalid 'tools[0].name': string too long. Expected a string with maximum length 64"],
    [400, 'image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes'],
    [413, 'Request too large on tokens per minute (TPM): Limit 6000, please reduce the length of the messages'],
    [429, 'Too many tokens, please wait before trying again.'],
    [500, 'context deadline exceeded'],
  ])('%i "%s" is no context overflow', async (status, message) => {
    expect((await failureOf(read(refusal(status, { error: { message } })))).kind).not.toBe('context_overflow')
  })

  test('a refusal whose body breaks off is still judged by its status', async () => {
    const broken = new ReadableStream({ pull: (controller) => controller.error(new Error('terminated')) })
    const error = await failureOf(read(new Response(broken, { status: 401 })))
    expect(error).toMatchObject({ status: 401, kind: 'auth', retryable: false })
  })

  test('without a header, the request id comes from the body', async () => {
    const body = { ...overloaded, request_id: 'req_2' }
    for (const reply of [refusal(529, body), [body]]) expect((await failureOf(read(reply))).requestId).toBe('req_2')
  })

  test.each(['x-request-id', 'request-id'])(
    'the request id comes from %s, also for an error in a stream',
    async (header) => {
      for (const reply of [
        refusal(400, '', { [header]: 'req_1' }),
        refusal(200, 'event: error\ndata: down\n\n', { [header]: 'req_1' }),
      ]) {
        expect((await failureOf(read(reply))).requestId).toBe('req_1')
      }
    },
  )
})

describe.each(apis)('$name', ({ name, create, stream }) => {
  const { read } = harness(name)
  const apiKey = 'sk-0123456789abcdef'

  test('a 401 says so if no key was sent', async () => {
    expect((await failureOf(read(refusal(401), { apiKey: undefined }))).message).toContain('No API key')
    expect((await failureOf(read(refusal(401), { apiKey }))).message).not.toContain('No API key')
  })

  test.each([
    'SECRET%2Fabc%2B1',
    'SECRET%2fabc%2b1',
    'SECRET%252Fabc%252B1',
    'SECRET/abc+1',
    'SECRET&#x2F;abc&#43;1',
    'SECRET\\/abc+1',
  ])('a key that a page quotes as %s is removed', async (quoted) => {
    const error = await failureOf(
      read(refusal(404, `No /?key=${quoted} here`), { baseURL: 'https://a.test?key=SECRET%2Fabc%2B1' }),
    )
    expect(error.message).toContain('key=[redacted] here')
  })

  test('a 404 gives the path that was asked for, and points to baseURL', async () => {
    const { message } = await failureOf(read(refusal(404), { baseURL: 'https://a.test/api' }))
    expect(message).toMatch(/The path was \/api\/(chat\/completions|responses|messages)\..*"baseURL"/)
  })

  test('lines of JSON are not taken for a stream that was cut', async () => {
    const error = await failureOf(read(refusal(200, '{"done":false}\n{"done":true}\n')))
    expect(error).toMatchObject({
      kind: 'protocol',
      retryable: false,
      message: expect.stringContaining('lines of JSON'),
    })
  })

  test('no error holds the key, or a credential from the headers or the query', async () => {
    const echo = `Bad ${apiKey} and gateway-secret-1 and gateway-secret-2`
    const replies = [
      refusal(401, { error: { message: echo } }),
      refusal(400, '', { 'x-request-id': apiKey }),
      refusal(502, 'x'.repeat(1990) + echo),
      refusal(200, `<html>${echo}`),
      [{ error: { message: echo } }],
      () => Promise.reject(new Error('fetch failed', { cause: new Error(echo) })),
    ]
    for (const reply of replies) {
      const error = await failureOf(
        read(reply, {
          apiKey,
          baseURL: 'https://a.test/v1?key=gateway-secret-2',
          headers: { 'cf-aig-authorization': 'Bearer gateway-secret-1' },
        }),
      )
      expect(inspect(error, { depth: 9, showHidden: true })).not.toMatch(/sk-012|gateway-secret/)
    }
  })

  test.each([
    ['a field', (url, init) => Object.assign(new Error('Down'), { config: init })],
    ['a Request', (url, init) => Object.assign(new Error('Down'), { request: new Request(url, init) })],
    ['a distant cause', () => new Error('a', { cause: new Error('b', { cause: new Error(apiKey) }) })],
    ['one of several errors', () => new AggregateError([new Error(apiKey)], 'Down')],
  ])('what fetch throws is not kept as the cause if the key is in %s', async (_where, failure) => {
    const fetch = async (url, init) => Promise.reject(failure(url, init))
    const error = await failureOf(ask(create({ model: 'm', apiKey, fetch, retries: 0 })))
    expect(error.kind).toBe('network')
    expect(inspect(error, { depth: 20, showHidden: true })).not.toContain(apiKey)
  })

  test('a cause without the key is kept, even if it refers to itself', async () => {
    const cause = new Error('Down')
    cause.cause = cause
    expect((await failureOf(read(() => Promise.reject(cause), { apiKey }))).cause).toBe(cause)
  })

  test('a connection that breaks is a network error with its cause', async () => {
    const baseURL = await serve((request) => request.socket.destroy())
    const error = await failureOf(ask(create({ model: 'm', baseURL, retries: 0 })))
    expect(error).toMatchObject({ kind: 'network', retryable: true, cause: expect.any(Error) })
  })

  describe('retries', () => {
    // The first failure loads code, which fake timers would not wait for.
    beforeAll(() => failureOf(read(refusal(401))))
    beforeEach(() => void vi.useFakeTimers({ now: Date.UTC(2030, 0, 1) }))
    afterEach(() => void vi.useRealTimers())

    /** Gives the outcome, and the wait before each retry. */
    async function attempts(replies, options, context) {
      const times = []
      const { fetch } = replying(...replies)
      const timed = (url, init) => (times.push(Date.now()), fetch(url, init))
      const outcome = ask(create({ model: 'm', fetch: timed, ...options }), context).catch((error) => error)
      await vi.runAllTimersAsync()
      return { outcome: await outcome, waits: times.slice(1).map((time, at) => time - times[at]) }
    }
    const answer = stream({ text: 'ok' })

    test('there are two by default, and the wait doubles from half a second up to eight', async () => {
      expect((await attempts([refusal(500)])).waits).toHaveLength(2)
      const { waits } = await attempts([refusal(500)], { retries: 6 })
      expect(waits.map((wait, at) => wait / Math.min(500 * 2 ** at, 8000))).toSatisfy(
        (shares) => shares.length === 6 && shares.every((share) => share >= 0.748 && share <= 1),
      )
    })

    test.each([
      [{ 'retry-after-ms': '20', 'retry-after': '9' }, 20, 20],
      [{ 'retry-after': '1.5' }, 1500, 1500],
      [{ 'retry-after': 'Tue, 01 Jan 2030 00:00:07 GMT' }, 7000, 7000],
      [{ 'retry-after': '86400' }, 60_000, 60_000],
      [{ 'retry-after': '-2040' }, 374, 500],
      [{ 'retry-after': 'soon', 'retry-after-ms': '-1' }, 374, 500],
    ])('%j sets the wait', async (headers, least, most) => {
      const { outcome, waits } = await attempts([refusal(429, '', headers), answer])
      expect(outcome.items).toHaveLength(1)
      expect(waits[0]).toSatisfy((wait) => wait >= least && wait <= most)
    })

    test.each([
      ['a 400 that names a field', refusal(400, { error: { message: 'No such model', param: 'model' } }), 0],
      ['a 400 that names none', refusal(400), 1],
      ['a 400 with x-should-retry', refusal(400, '', { 'x-should-retry': 'true' }), 1],
      ['a 500 with x-should-retry: false', refusal(500, '', { 'x-should-retry': 'false' }), 0],
      ['an empty quota', refusal(429, { error: { code: 'insufficient_quota' } }, { 'x-should-retry': 'true' }), 0],
      ['a failed connection', () => Promise.reject(new TypeError('fetch failed')), 1],
      ['silence', () => new Promise(() => {}), 1],
      ['an overload before any output', [answer[0], overloaded], 1],
      ['a stream that stops before any output', [answer[0]], 1],
      ['an overload after output', [...answer.slice(0, -1), overloaded], 1],
    ])('%s', async (_what, reply, retries) => {
      const { outcome, waits } = await attempts([reply, answer])
      expect(waits).toHaveLength(retries)
      expect(outcome).toMatchObject(retries ? { items: [{ content: 'ok' }] } : { name: 'RunnerError' })
    })

    test("Google's retryDelay sets the wait", async () => {
      const body = [{ error: { code: 429, status: 'RESOURCE_EXHAUSTED', details: [{}, { retryDelay: '34s' }] } }]
      const { outcome, waits } = await attempts([refusal(429, body)])
      expect([outcome.retryAfterMs, ...waits]).toEqual([34_000, 34_000, 34_000])
    })

    test('refusals and broken streams share one number of retries', async () => {
      const { waits } = await attempts([refusal(500), [answer[0]], refusal(500), [answer[0]], answer], { retries: 3 })
      expect(waits).toHaveLength(3)
    })

    test('the wait goes on doubling across refusals and broken streams', async () => {
      const { outcome, waits } = await attempts([[answer[0]], refusal(500), [answer[0]], answer], { retries: 3 })
      expect(outcome.items).toHaveLength(1)
      expect(waits.map((wait) => Math.ceil(Math.log2(wait / 500)) + 1)).toEqual([1, 2, 3])
    })

    test('an abort ends the wait after a broken stream', async () => {
      const abort = new AbortController()
      setTimeout(() => abort.abort('stop'), 10)
      const start = Date.now()
      expect(await attempts([[answer[0]]], {}, { signal: abort.signal })).toEqual({ outcome: 'stop', waits: [] })
      expect(Date.now() - start).toBe(10)
    })

    test('a key that is a function is asked before each attempt, and kept out of errors', async () => {
      let asked = 0
      const echo = ({ headers }) => refusal(500, `Bad ${headers.authorization ?? headers['x-api-key']}`)()
      const seen = []
      const { outcome } = await attempts([(request) => (seen.push(JSON.stringify(request.headers)), echo(request))], {
        apiKey: async () => `token-number-${++asked}`,
      })
      expect(seen.join().match(/token-number-\d/g)).toEqual([1, 2, 3].map((count) => `token-number-${count}`))
      expect(outcome.message).toMatch(/Bad (Bearer )?\[redacted\]/)
    })

    test.each([
      [
        'throws',
        () => Promise.reject(new Error('Vault is down')),
        { kind: 'auth', cause: { message: 'Vault is down' } },
      ],
      ['gives no string', () => ({ token: 'x' }), { name: 'ConfigError' }],
      ['hangs', () => new Promise(() => {}), { kind: 'timeout' }],
    ])('a key function that %s fails the call', async (_what, askKey, error) => {
      expect((await attempts([answer], { apiKey: askKey })).outcome).toMatchObject(error)
    })

    test('an abort ends the wait', async () => {
      const abort = new AbortController()
      setTimeout(() => abort.abort('stop'), 10)
      const start = Date.now()
      expect(await attempts([refusal(429, '', { 'retry-after': '30' })], {}, { signal: abort.signal })).toEqual({
        outcome: 'stop',
        waits: [],
      })
      expect(Date.now() - start).toBe(10)
    })
  })
})
