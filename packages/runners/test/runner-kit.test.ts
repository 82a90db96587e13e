import { ConfigError, content, RunnerError } from 'pawl'
import { fallback, postSse, resultText } from 'pawl/runner-kit'
import { describe, expect, test, vi } from 'vitest'
import { ask, assistant, failed, failureOf, png, replying, result } from './support.ts'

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
