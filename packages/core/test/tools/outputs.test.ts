import { Readable } from 'node:stream'
import { runInNewContext } from 'node:vm'
import { answer, asTool, ConfigError, createAgent, durableTool, readThread, run, tool } from 'pawl'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { call, scripted, spyTool } from '../support.ts'

const runWith = (made, plugins = []) =>
  run(createAgent({ runner: scripted(call('save', { input: 'Go' })), tools: [made], plugins }), 'Go')

/** Each way in which a value becomes a call's output. */
const ways = {
  execute: (value) => runWith(spyTool('save', {}, () => value)),
  'a durable tool': (value) => runWith(durableTool({ name: 'save', execute: () => value })),
  'a durable step': (value) => runWith(durableTool({ name: 'save', execute: (_, ctx) => ctx.step('a', () => value) })),
  toOutput: (value) => runWith(asTool(createAgent({ runner: scripted() }), { name: 'save', toOutput: () => value })),
  wrapTool: (value) => runWith(spyTool('save'), [{ name: 'swap', wrapTool: () => ({ ok: true, output: value }) }]),
}

const rich = {
  id: 2n ** 64n,
  stock: new Map([['pens', new Set([1n, new Date(0)])]]),
  problem: Object.assign(new RangeError('Too many', { cause: new Error('Full') }), { code: 'E_FULL' }),
}
const richAsJson = {
  id: '18446744073709551616',
  stock: [['pens', ['1', '1970-01-01T00:00:00.000Z']]],
  problem: { name: 'RangeError', message: 'Too many', code: 'E_FULL', cause: { name: 'Error', message: 'Full' } },
}

describe.each(Object.entries(ways))('an output from %s', (_way, give) => {
  test('keeps the contents of a Map, a Set, a BigInt and an Error, without a stack', async () => {
    const { toolResults, warnings } = await give(rich)
    expect([toolResults[0].output, warnings]).toEqual([richAsJson, []])
  })

  test('has a description in the place of bytes, and one warning that points to content()', async () => {
    const { toolResults, warnings } = await give({ id: 1, files: [Buffer.alloc(50_000), new ArrayBuffer(3)] })
    expect(toolResults[0].output).toEqual({ id: 1, files: ['[50000 bytes, left out]', '[3 bytes, left out]'] })
    expect(warnings).toEqual([{ code: 'output_left_out', message: expect.stringContaining('content()') }])
  })
})

test.each([
  ['a Blob', new Blob(['abc']), '[3 bytes, left out]'],
  ['a Response', new Response('abc', { status: 201 }), '[a Response with the status 201, left out]'],
  ['a web stream', new ReadableStream(), '[a stream, left out]'],
  ["Node's stream", Readable.from(['a']), '[a stream, left out]'],
  ['a promise that was not awaited', Promise.resolve(1), '[a Promise, left out]'],
  ['an iterator', new Map([[1, 2]]).keys(), '[a Map Iterator, left out]'],
  ['Headers', new Headers({ a: 'b' }), [['a', 'b']]],
  ['an embedding', new Float32Array([0.5, 1]), [0.5, 1]],
  ['a RegExp', /a+/i, '/a+/i'],
  ['a URL', new URL('https://a.example/'), 'https://a.example/'],
  ['a page of results', { data: [1], async *[Symbol.asyncIterator]() {} }, { data: [1] }],
  [
    'values of another realm',
    runInNewContext("[new Set([1]), new Error('No')]"),
    [[1], { name: 'Error', message: 'No' }],
  ],
  [
    'an error whose toJSON gives its stack',
    Object.assign(new Error('No'), { toJSON: () => ({ stack: 'at secret', status: 500 }) }),
    { name: 'Error', message: 'No', status: 500 },
  ],
])('%s is not written as {}', async (_name, value, written) => {
  expect((await ways.execute({ value })).toolResults[0].output).toEqual({ value: written })
})

test('whatever JSON can write is written as JSON.stringify would', async () => {
  const values = fc.anything({ withDate: true, withBoxedValues: true, withNullPrototype: true, withSparseArray: true })
  const keyed = fc.dictionary(fc.constantFrom('__proto__', 'a', 'length'), values)
  await fc.assert(
    fc.asyncProperty(keyed, async (value) => {
      const output = await tool({ name: 'give', execute: () => value }).run({})
      expect(JSON.stringify(output)).toBe(JSON.stringify(value))
    }),
    { seed: 1, numRuns: 300 },
  )
})

test('answer() keeps those contents too, and refuses bytes while nothing has happened yet', async () => {
  const agent = createAgent({ runner: scripted(call('ask')), tools: [tool({ name: 'ask' })] })
  const { thread, pending } = await run(agent, 'Go')
  expect(() => answer(pending[0].id, { file: new Uint8Array(2) })).toThrow(ConfigError)
  expect((await run(agent, answer(pending[0].id, rich), { thread })).toolResults[0].output).toEqual(richAsJson)
})

describe('what was thrown reaches the developer', () => {
  const error = Object.assign(new Error('No such order.'), { request: { key: 'SECRET' } })
  const fail = () => {
    throw error
  }

  async function observe(made, plugins) {
    const events = []
    const agent = createAgent({ runner: scripted(call('save')), tools: [made], plugins })
    const result = await run(agent, 'Go', { onEvent: (event) => events.push(event) })
    const event = events.findLast(({ type }) => type === 'tool.result')
    expect(JSON.stringify([events, await result.thread.read()])).not.toMatch(/SECRET|outputs\.test/)
    return { ...result, event, events }
  }

  test.each([
    ['execute', spyTool('save', {}, fail)],
    ['execute, inside a hook', spyTool('save', {}, fail), [{ name: 'p', wrapTool: (_, next) => next() }]],
    ['an approval function', spyTool('save', { approval: fail })],
    ['a wrapTool hook', spyTool('save'), [{ name: 'p', wrapTool: fail }]],
    ['a durable tool', durableTool({ name: 'save', execute: fail })],
  ])('from %s, and is neither stored nor in the JSON of an event', async (_where, made, plugins) => {
    const { toolResults, event } = await observe(made, plugins)
    expect(toolResults[0].code).toBe('failed')
    expect(toolResults[0].cause).toBe(error)
    expect(event.error).toBe(error)
  })

  test("from a durable step, in that step's own event", async () => {
    const { events } = await observe(durableTool({ name: 'save', execute: (_, ctx) => ctx.step('a', fail) }))
    expect(events.find(({ type }) => type === 'tool.result').error).toBe(error)
  })

  test('from a setState function, while the result stands', async () => {
    const { toolResults, event, warnings, thread } = await observe(spyTool('save', {}, (_, ctx) => ctx.setState(fail)))
    expect([toolResults[0].ok, toolResults[0].cause, event.error]).toEqual([true, error, error])
    expect(warnings).toMatchObject([{ code: 'state_not_set' }])
    expect((await readThread(thread)).state).toEqual({})
  })

  test('unless a retry has succeeded', async () => {
    const made = spyTool('save', { retries: 1 })
    made.execute.mockImplementationOnce(fail)
    const { toolResults, event } = await observe(made)
    expect([toolResults[0].ok, toolResults[0].cause, event.error]).toEqual([true, undefined, undefined])
  })
})

test('an error that holds a socket keeps its other fields, and does not fail the call', async () => {
  const error = Object.assign(new Error('Refused'), { status: 502, socket: { key: 'SECRET' } })
  error.socket.owner = error.socket
  const { toolResults, warnings } = await ways.execute({ error })
  expect(toolResults[0].output).toEqual({
    error: { name: 'Error', message: 'Refused', status: 502, socket: expect.stringContaining('left out') },
  })
  expect(warnings).toMatchObject([{ code: 'output_left_out' }])
})

test.each([
  ['a hand-written stream', { async *[Symbol.asyncIterator]() {} }],
  ['a WritableStream', new WritableStream()],
])('%s is described, and not emptied', async (_what, value) => {
  expect((await ways.execute(value)).toolResults[0].output).toBe('[a stream, left out]')
})

test.each([
  [new Response('', { status: 404 }), /404/],
  [new Map([['sku', 7n]]), /sku.*7/],
  [new AggregateError([new Error('connect ECONNREFUSED')]), /ECONNREFUSED/],
])('the model is told what a thrown %o holds', async (thrown, words) => {
  const { toolResults } = await runWith(spyTool('save', {}, () => Promise.reject(thrown)))
  expect(toolResults[0].error).toMatch(words)
})

test("the input of a durable tool's inner call keeps its contents", async () => {
  const echo = spyTool('echo', {}, (input) => input)
  const { toolResults } = await runWith(durableTool({ name: 'save', execute: (_, ctx) => ctx.call('a', echo, rich) }))
  expect(toolResults[0].output).toEqual(richAsJson)
})
