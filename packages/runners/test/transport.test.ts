import fc from 'fast-check'
import { RunnerError } from 'pawl'
import { afterEach, describe, expect, test, vi } from 'vitest'
import {
  apis,
  ask,
  blockStream,
  bodyOf,
  chunk,
  failureOf,
  harness,
  outputStream,
  replying,
  serve,
  sse,
} from './support.ts'

const never = () => new Promise(() => {})
const textOf = ({ items }) => items.map((item) => item.content).join('')

afterEach(() => vi.useRealTimers())

describe.each(apis)('$name', ({ name, create, stream }) => {
  const { read } = harness(name)
  const answer = stream({ text: 'héllo 🌍' })
  const untilText = sse(
    answer.slice(0, answer.findIndex((event) => JSON.stringify(event).includes('"héllo 🌍"') && !event.item) + 1),
  )
  const options = (more) => ({ model: 'm', retries: 0, ...more })

  test.each(['\n', '\r\n', '\r'])(
    'reads a stream byte by byte with the line end %j, comments and unknown events',
    async (lineEnd) => {
      const noise = '\ufeff: PROCESSING\n\nevent: keepalive\ndata: ok\n\ndata:\n\ndata: {"type":\ndata: "new.kind"}\n\n'
      const bytes = Buffer.from((noise + sse(answer)).replaceAll('\n', lineEnd))
      expect(textOf(await read(bodyOf([...bytes].map((byte) => Uint8Array.of(byte)))))).toBe('héllo 🌍')
    },
  )

  test('reads a last event that lacks its blank line, whatever the content type', async () => {
    const response = new Response(sse(answer).trimEnd(), { headers: { 'content-type': 'application/json' } })
    expect(textOf(await read(response))).toBe('héllo 🌍')
  })

  test('a stream that just stops is an error that may pass, wherever it stops', async () => {
    const text = sse(stream({ calls: [{ id: 'a', name: 'look', pieces: ['{}'] }] }).slice(0, name === 'chat' ? -2 : -1))
    for (let length = 0; length <= text.length; length += 1) {
      expect(await failureOf(read(text.slice(0, length))), text.slice(0, length)).toMatchObject({
        kind: 'network',
        retryable: true,
      })
    }
  })

  test('a damaged event is never skipped', async () => {
    expect(await failureOf(read([answer[0], '{"cut', ...answer.slice(1)]))).toMatchObject({ kind: 'protocol' })
  })

  test.each(['<html><h1>Sign in to the network</h1></html>', '{"note":"Sign in"}'])(
    'a 200 with %s is quoted in a protocol error',
    async (page) => {
      expect(await failureOf(read(page))).toMatchObject({
        kind: 'protocol',
        status: 200,
        message: expect.stringContaining('Sign in'),
      })
    },
  )

  test('a complete response is given at once, and a socket left open after it is closed', async () => {
    let closed
    const baseURL = await serve((_request, response) => {
      closed = new Promise((resolve) => response.on('close', resolve))
      response.write(sse(answer))
    })
    expect(textOf(await ask(create(options({ baseURL }))))).toBe('héllo 🌍')
    await closed
  })

  test('a connection that ends just after its last event is left to end', async () => {
    let finish
    let ended
    const baseURL = await serve((_request, response) => {
      ended = new Promise((resolve) => response.on('close', () => resolve(response.writableFinished)))
      finish = () => response.end()
      response.write(sse(answer))
    })
    await ask(create(options({ baseURL })))
    setTimeout(finish, 20)
    expect(await ended).toBe(true)
  })

  test('an abort in mid-stream closes the socket, even if fetch loses the signal', async () => {
    let closed
    const baseURL = await serve((_request, response) => {
      closed = new Promise((resolve) => response.on('close', resolve))
      response.write(untilText)
    })
    const abort = new AbortController()
    const deaf = (url, init) => fetch(url, { ...init, signal: null })
    const reason = new Error('Enough')
    const asked = ask(create(options({ baseURL, fetch: deaf })), {
      signal: abort.signal,
      emit: () => abort.abort(reason),
    })
    expect(await failureOf(asked)).toBe(reason)
    await closed
  })

  test('an abort before the call sends nothing, and one before the headers ends the wait', async () => {
    const abort = new AbortController()
    const { fetch, requests } = replying(() => (abort.abort('stop'), never()))
    const runner = create({ model: 'm', fetch })
    expect(await failureOf(ask(runner, { signal: abort.signal }))).toBe('stop')
    expect(await failureOf(ask(runner, { signal: abort.signal }))).toBe('stop')
    expect(requests).toHaveLength(1)
  })

  test('a slow model is not cut while it keeps sending', async () => {
    vi.useFakeTimers()
    async function* slowly() {
      for (const event of answer) yield await new Promise((resolve) => setTimeout(resolve, 290_000, sse([event])))
    }
    const asked = read(() => new Promise((resolve) => setTimeout(resolve, 290_000, bodyOf(slowly()))))
    await vi.runAllTimersAsync()
    expect(textOf(await asked)).toBe('héllo 🌍')
  })

  test('silence before or during the response is a timeout', async () => {
    async function* stalled() {
      yield untilText
      await never()
    }
    for (const reply of [never, bodyOf(stalled())]) {
      expect(await failureOf(read(reply, { idleTimeoutMs: 20 }))).toMatchObject({ kind: 'timeout', retryable: true })
    }
  })

  test('no timer outlives a call', async () => {
    vi.useFakeTimers()
    await read(answer)
    await failureOf(read(untilText))
    await vi.advanceTimersByTimeAsync(0)
    expect(vi.getTimerCount()).toBe(0)
  })

  test('a header that a fetch adds to one request is not in the next', async () => {
    const { fetch, requests } = replying(answer)
    const signing = (url, init) => {
      if (requests.length === 0) init.headers['x-signature'] = 'first'
      return fetch(url, init)
    }
    const runner = create(options({ fetch: signing }))
    await ask(runner)
    await ask(runner)
    expect(requests.map(({ headers }) => headers['x-signature'])).toEqual(['first', undefined])
  })

  test('a redirect is reported, not followed with the key', async () => {
    const paths = []
    const baseURL = await serve((request, response) => {
      paths.push(request.url)
      response.writeHead(307, { location: '/elsewhere' }).end()
    })
    expect(await failureOf(ask(create({ model: 'm', baseURL })))).toMatchObject({ status: 307, retryable: false })
    expect(paths).toHaveLength(1)
  })

  test('any bytes give a result or a RunnerError', async () => {
    const whole = stream({ text: 'Hi', calls: [{ id: 'a', name: 'look', pieces: ['{"q":', '1}'] }] })
    const piece = fc.oneof(
      fc.uint8Array(),
      fc.constantFrom('data: ', '\n', '\r', '{', ...whole.map((event) => sse([event]))),
    )
    await fc.assert(
      fc.asyncProperty(fc.array(piece, { size: 'medium' }), fc.constantFrom(200, 200, 500), async (pieces, status) => {
        await read(new Response(bodyOf(pieces), { status })).then(expectWellFormed, (error) =>
          expect(error).toBeInstanceOf(RunnerError),
        )
      }),
      { seed: 4, numRuns: 200 },
    )
  })

  test('any value in any field gives well-formed items that can be sent back, or a RunnerError', async () => {
    const whole = stream({ text: 'Hi', calls: [{ id: 'a', name: 'look', pieces: ['{"q":', '1}'] }] })
    const change = fc.tuple(fc.nat(120), fc.oneof(fc.constant(undefined), fc.jsonValue({ maxDepth: 1 })))
    await fc.assert(
      fc.asyncProperty(fc.array(change, { minLength: 1, maxLength: 3 }), async (changes) => {
        const byPlace = new Map(changes)
        let place = 0
        const events = JSON.parse(
          JSON.stringify(whole, (key, value) => (/^\D/.test(key) && byPlace.has(++place) ? byPlace.get(place) : value)),
        )
        const text = events.map((event) => `data: ${event === '[DONE]' ? event : JSON.stringify(event)}\n\n`).join('')
        const got = await read(text).catch((error) => void expect(error).toBeInstanceOf(RunnerError))
        if (!got) return
        expectWellFormed(got)
        await harness(name).send({ items: got.items })
      }),
      { seed: 4, numRuns: 600 },
    )
  })
})

function expectWellFormed({ items, usage = {} }) {
  const fields = { message: ['content'], reasoning: ['text'], tool_call: ['id', 'name', 'arguments'], opaque: [] }
  for (const item of items) for (const field of fields[item.type]) expect(item[field]).toBeTypeOf('string')
  expect(Object.values(usage).every(Number.isInteger)).toBe(true)
}

describe('limits', () => {
  const { read } = harness('chat')
  const mebibyte = 'x'.repeat(2 ** 20)

  test.each([
    ['event', 200, 'data: {}\n\ndata: ', mebibyte, 17, 'too_large'],
    ['event of many lines', 200, 'data: {}\n\n', `data: ${mebibyte}\n`, 17, 'too_large'],
    ['JSON body', 200, '{', `${mebibyte}\n`, 17, 'too_large'],
    ['response', 200, '', `event: ping\ndata: ${mebibyte}\n\n`, 129, 'too_large'],
    ['error page', 502, '', mebibyte, 1, 'server'],
  ])('an endless %s is refused at its limit', async (_what, status, start, piece, most, kind) => {
    let served = 0
    function* endless() {
      yield start
      for (const bytes = Buffer.from(piece); ++served;) yield bytes
    }
    const error = await failureOf(read(new Response(bodyOf(endless()), { status })))
    expect(error.kind).toBe(kind)
    expect(error.message.length).toBeLessThan(2100)
    expect(served).toBeLessThanOrEqual(most)
  })

  test.each([
    ['chat', [chunk({ content: 'Hi', extra_content: 'DEEP' }, 'stop')]],
    ['responses', outputStream([{ type: 'hosted', data: 'DEEP' }])],
    ['anthropic', blockStream([{ type: 'hosted', data: 'DEEP' }])],
  ])('%s refuses provider data that is nested too deeply to store', async (name, events) => {
    const nested = (depth) =>
      harness(name).read(sse(events).replaceAll('"DEEP"', '['.repeat(depth) + ']'.repeat(depth)))
    expect((await nested(200)).items).toHaveLength(1)
    expect(await failureOf(nested(300))).toMatchObject({ kind: 'too_large' })
    expect(await failureOf(nested(100_000))).toBeInstanceOf(RunnerError)
  })

  test('an event past the limit is refused even if it comes in one piece', async () => {
    expect(await failureOf(read([{ padding: mebibyte.repeat(16) }]))).toMatchObject({ kind: 'too_large' })
  })
})
