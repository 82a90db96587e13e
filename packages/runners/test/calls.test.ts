import fc from 'fast-check'
import { createAgent, memoryThread, run, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import {
  apis,
  ask,
  assistant,
  bodyOf,
  call,
  definition,
  failureOf,
  harness,
  replying,
  result,
  saved,
  sse,
  user,
} from './support.ts'

const readyOf = ({ events }) => events.filter(({ type }) => type === 'tool.ready')

describe.each(apis)('$name', ({ name, create, stream }) => {
  const { read, send } = harness(name)
  const calling = (...pieces) => stream({ calls: [{ id: 'a', name: 'look', pieces }] })

  test('a call is ready with the delta that closes its JSON, however that is split', async () => {
    const value = fc.dictionary(
      fc.string({ unit: fc.constantFrom('}', '"', '\\', '[', 'a') }),
      fc.jsonValue({ maxDepth: 2 }),
    )
    await fc.assert(
      fc.asyncProperty(value, fc.integer({ min: 1, max: 9 }), async (input, size) => {
        const text = JSON.stringify(input)
        const got = await read(calling(...text.match(new RegExp(`.{1,${size}}`, 'gs')), ' \n'))
        expect(got.events.at(-1)).toEqual({ type: 'tool.ready', toolCallId: 'a', toolName: 'look', arguments: text })
        expect(
          got.events
            .slice(0, -1)
            .map(({ delta }) => delta)
            .join(''),
        ).toBe(text)
        expect(got.items[0].arguments).toBe(text)
      }),
      { seed: 7, numRuns: 50 },
    )
  })

  test('a read-only tool starts before the next event is read', async () => {
    const events = calling('{"q":', '"x"}')
    const closing = events.findIndex((event) => JSON.stringify(event).includes('"\\"x\\"}"')) + 1
    let start
    const started = new Promise((resolve) => (start = resolve))
    async function* held() {
      yield sse(events.slice(0, closing))
      await started
      yield sse(events.slice(closing))
    }
    const look = tool({ name: 'look', readOnly: true, parameters: v.object({ q: v.string() }), execute: () => start() })
    const runner = create({
      model: 'm',
      idleTimeoutMs: 10_000,
      fetch: replying(bodyOf(held()), stream({ text: 'ok' })).fetch,
    })
    expect(await run(createAgent({ runner, tools: [look] }), 'Hi')).toMatchObject({
      text: 'ok',
      toolResults: [{ ok: true }],
    })
  })

  test('parallel calls keep their order, and get ids of their own if they lack or share one', async () => {
    const got = await read(
      stream({ calls: ['a', 'a', '', ''].map((id, at) => ({ id, name: 'look', pieces: [`{"q":${at}}`] })) }),
    )
    expect(got.items.map((item) => JSON.parse(item.arguments).q)).toEqual([0, 1, 2, 3])
    expect(new Set(got.items.map(({ id }) => id).filter(Boolean)).size).toBe(4)
    expect(readyOf(got).map(({ toolCallId }) => toolCallId)).toEqual(got.items.map(({ id }) => id))
  })

  test('empty arguments are an empty object, and cut ones are never patched', async () => {
    expect((await read(calling())).items[0].arguments).toBe('{}')
    expect((await read(calling('{"q":"a'))).items[0].arguments).toBe('{"q":"a')
  })

  test('a megabyte of arguments in small deltas arrives whole', async () => {
    const text = JSON.stringify({ q: '}'.repeat(1_000_000) })
    const got = await read(stream({ calls: [{ id: 'a', name: 'look', pieces: text.match(/.{1,20}/g) }] }))
    expect(readyOf(got).map((event) => event.arguments === text)).toEqual([true])
  })

  test.each([
    ['cut', '{"BAD":"a'],
    ['not an object', '["BAD"]'],
    ['nested too deeply', `{"BAD":${'['.repeat(50_000)}${']'.repeat(50_000)}}`],
    ['too long', JSON.stringify({ BAD: 'x'.repeat(8_000_000) })],
  ])('arguments that are %s are replayed as an empty object', async (_what, text) => {
    const { items } = await read(calling(text), {}, { tools: [definition('look', { strict: true })] })
    const request = await send({ items: [user('Hi'), ...items, result('a')] })
    expect(request.text.includes('BAD')).toBe(false)
    expect(request.text).toMatch(/"arguments":"\{\}"|"input":\{\}/)
  })

  test('arguments past the limits fail their call, and the turn goes on', async () => {
    const { fetch } = replying(calling(`{"q":${'['.repeat(50_000)}${']'.repeat(50_000)}}`), stream({ text: 'ok' }))
    const look = tool({ name: 'look', parameters: v.object({ q: v.unknown() }), execute: () => 'ran' })
    const turn = await run(createAgent({ runner: create({ model: 'm', fetch }), tools: [look] }), 'Hi')
    expect(turn).toMatchObject({ text: 'ok', toolResults: [{ code: 'invalid_input' }] })
  })

  test('arguments that never end are refused long before the response limit', async () => {
    const piece = 'x'.repeat(2 ** 20)
    const [start, delta] = sse(calling('{"q":"', 'PIECE')).split(/(?=^data: .*PIECE)/m)
    const event = `${delta.split('\n')[0].replace('PIECE', piece)}\n\n`
    let served = 0
    function* endless() {
      yield start
      while (++served) yield event
    }
    expect(await failureOf(read(bodyOf(endless())))).toMatchObject({ kind: 'too_large' })
    expect(served).toBe(16)
  })

  test('an id or name that the API would refuse is rewritten alike in call and result, every time', async () => {
    const id = `call|${'x'.repeat(70)}`
    const context = () => ({
      items: [user('Hi'), call(id, '{}', 'multi_tool_use.parallel'), call('fine_1'), result(id), result('fine_1')],
    })
    const { text } = await send(context())
    const ids = [...text.matchAll(/id":"([^"]*)"/g)].map(([, found]) => found)
    expect(ids).toEqual([expect.stringMatching(/^[a-z\d]{9}$/), 'fine_1', ids[0], 'fine_1'])
    expect(text).toContain('"multi_tool_use_parallel"')
    expect((await send(context())).text).toBe(text)
  })

  test('unpaired surrogates are replaced everywhere, and text that only looks like one is not', async () => {
    const half = '🌍'.slice(0, 1)
    const items = [user(`${half} 🌍`), call('a'), result('a', { cut: half })]
    expect(
      (await send({ instructions: half, items, tools: [definition('look', { description: half })] })).text,
    ).not.toContain('\\ud')
    expect((await send({ items: [user('\\ud83c')] })).text).toContain('"\\\\ud83c"')
  })

  test('a history that a plugin has edited is written anew', async () => {
    const { fetch, requests } = replying(stream({ text: 'ok' }))
    const runner = create({ model: 'm', fetch })
    const items = [user('Hi'), assistant('One'), call('a'), call('b'), result('a'), result('b', 'long')]
    const histories = [
      items,
      items.with(5, result('b', 'short')),
      items.toSpliced(5, 1).toSpliced(3, 1),
      [...items, user('More')],
    ]
    for (const history of histories) {
      await ask(runner, { items: history })
      expect(requests.at(-1).text).toBe((await send({ items: history })).text)
    }
  })

  test('narrowing the tools leaves their list byte for byte as it was', async () => {
    const tools = [definition('look'), definition('find')]
    const listOf = async (toolChoice) => (await send({ tools, params: { toolChoice } })).text.replace(/.*"tools":/, '')
    for (const choice of ['none', { name: 'find' }, { allow: ['find'] }])
      expect(await listOf(choice)).toBe(await listOf())
  })

  test('a choice without tools is not sent, nor an empty list', async () => {
    expect((await send({ params: { toolChoice: 'none' } })).text).not.toContain('tool')
  })

  describe('rewritten schemas', () => {
    async function turn(agent, ...replies) {
      const { fetch, requests } = replying(...replies, stream({ text: 'ok' }))
      const runner = create({ model: 'm', fetch })
      return { first: await run(createAgent({ runner, ...agent }), 'Hi'), runner, requests }
    }
    const echo = (parameters, strict) => tool({ name: 'look', parameters, strict, execute: (input) => input })

    test("under strict, the provider's nulls become absent, default and null at any depth", async () => {
      const fields = v.object({ a: v.optional(v.string()), b: v.optional(v.number(), 5), c: v.nullable(v.string()) })
      const written = name === 'anthropic' ? '{"list":[{"c":null}]}' : '{"list":[{"a":null,"b":null,"c":null}]}'
      const { first, requests } = await turn(
        { tools: [echo(v.object({ list: v.array(fields) }), true)] },
        calling(written),
      )
      expect(first.toolResults[0].output).toEqual({ list: [{ b: 5, c: null }] })
      expect(requests[0].text).toContain('"strict":true')
      expect(requests[1].text).toContain(name === 'anthropic' ? written : JSON.stringify(written))
    })

    test('a union at the root is wrapped for the provider and unwrapped for the tool, also when it is announced', async () => {
      const tools = [echo(v.union([v.object({ a: v.string() }), v.number()]))]
      const [wire] = (await send({ tools })).body.tools
      const [key] = Object.keys((wire.input_schema ?? wire.parameters ?? wire.function.parameters).properties)
      const got = await read(calling(`{"${key}":{"a":"x"}}`), {}, { tools })
      expect([got.items[0].arguments, readyOf(got)[0].arguments]).toEqual(['{"a":"x"}', '{"a":"x"}'])
    })

    test("a value that passes the wire's schema but not the tool's does not run", async () => {
      const { first } = await turn(
        { tools: [echo(v.object({ q: v.pipe(v.string(), v.minLength(3)) }), true)] },
        calling('{"q":"a"}'),
      )
      expect(first.toolResults).toMatchObject([{ ok: false, code: 'invalid_input' }])
    })

    test('a wrapped answer is unwrapped, and replayed as it was written after a save', async () => {
      const wrapped = ({ text }) => stream({ text: `{"${/"required":\["(\w+)"/.exec(text)[1]}": [7]}` })
      const { first, runner, requests } = await turn({ output: v.array(v.number()) }, wrapped)
      await run(createAgent({ runner }), 'More', { thread: memoryThread(saved(await first.thread.read())) })
      expect(first.output).toEqual([7])
      expect(requests[1].text).toContain('\\": [7]}')
    })
  })
})
