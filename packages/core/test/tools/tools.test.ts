import { type } from 'arktype'
import {
  ConfigError,
  content,
  createAgent,
  DuplicateToolError,
  isContent,
  rawTool,
  run,
  tool,
  ToolInputValidationError,
  ToolOutputValidationError,
} from 'pawl'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import * as z from 'zod'
import { within } from '../faulty-stores.ts'
import { call, codes, deferred, never, rejection, reopen, scripted, spyTool, tick } from '../support.ts'

afterEach(() => vi.useRealTimers())

const json = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] }
const once = (tools, ...calls) => run(createAgent({ runner: scripted(calls), tools }), 'go')

describe.each([
  ['Valibot', (execute) => tool({ name: 'w', parameters: v.object({ city: v.string() }), execute })],
  ['Zod', (execute) => tool({ name: 'w', parameters: z.object({ city: z.string() }), execute })],
  ['ArkType', (execute) => tool({ name: 'w', parameters: type({ city: 'string' }), execute })],
  ['rawTool', (execute) => rawTool({ name: 'w', parameters: json, execute })],
  ['a flat object', (execute) => ({ name: 'w', description: 'W', parameters: json, execute })],
  ['a nested object', (execute) => ({ type: 'function', function: { name: 'w', parameters: json }, execute })],
  ['a copied tool', (execute) => ({ ...tool({ name: 'w', parameters: v.object({ city: v.string() }) }), execute })],
])('a tool from %s', (_, make) => {
  test('reaches the runner as plain data, and runs', async () => {
    const runner = scripted(call('w', { city: 'Oran' }))
    const result = await run(createAgent({ runner, tools: [make(({ city }) => `Sun in ${city}`)] }), 'go')
    expect(result.toolResults).toMatchObject([{ ok: true, output: 'Sun in Oran' }])
    expect(structuredClone(runner.requests[0].tools)).toMatchObject([{ function: { name: 'w', parameters: json } }])
  })

  test.each([{}, { city: 3 }])('does not run on %j, and the model is told the field', async (args) => {
    const execute = vi.fn()
    const { toolResults } = await once([make(execute)], call('w', args))
    expect(toolResults).toMatchObject([{ code: 'invalid_input', error: expect.stringContaining('city') }])
    expect(execute).not.toHaveBeenCalled()
  })
})

describe('definitions', () => {
  test.each([
    [{ name: 'a.b' }, /"name" must be 1 to 64/],
    [{ name: '' }, /"name"/],
    [{ name: 'x'.repeat(65) }, /"name"/],
    [{ name: 'a\n' }, /"name"/],
    [{ name: 'a', needsApproval: true }, /"needsApproval" is not an option/],
    [{ name: 'a', timeoutMs: -1 }, /"timeoutMs"/],
    [{ name: 'a', timeoutMs: 2 ** 31 }, /"timeoutMs"/],
    [{ name: 'a', retries: 1.5 }, /"retries"/],
    [{ name: 'a', cache: { ttl: 5 } }, /cache/],
    [{ name: 'a', execute: 'no' }, /"execute"/],
    [{ name: 'a', parameters: json }, /rawTool/],
    [undefined, /must be|missing/],
  ])('%j is refused when it is made', (definition, message) => {
    expect(() => tool(definition)).toThrow(ConfigError)
    expect(() => tool(definition)).toThrow(message)
  })

  test.each([[null], [{ type: 'web_search' }], [{ name: 'a', run() {} }], [{ name: 'a b' }]])(
    'createAgent refuses the tool %j',
    (given) => expect(() => createAgent({ runner: scripted(), tools: [given] })).toThrow(ConfigError),
  )

  test('two tools with one name are refused by createAgent', () => {
    expect(() => createAgent({ runner: scripted(), tools: [spyTool('a'), spyTool('a')] })).toThrow(DuplicateToolError)
  })

  test('a copy keeps its own schema, transforms included, and takes new options', async () => {
    const loud = v.object({ word: v.pipe(v.string(), v.toUpperCase()) })
    const copy = { ...tool({ name: 'a', parameters: loud, execute: () => 1 }), approval: true }
    expect((await once([copy], call('a', { word: 'hi' }))).pending).toMatchObject([{ input: { word: 'HI' } }])
  })
})

describe('tool.run', () => {
  const double = tool({
    name: 'double',
    parameters: v.object({ n: v.number() }),
    output: v.pipe(v.number(), v.maxValue(10)),
    execute: ({ n }, ctx) => n * (ctx.context?.factor ?? 2),
  })

  test('validates, executes and validates', async () => {
    expect(await double.run({ n: 2 })).toBe(4)
    expect(await double.run({ n: 2 }, { context: { factor: 3 } })).toBe(6)
    await rejection(double.run({ n: '2' }), ToolInputValidationError)
    await rejection(double.run({ n: 6 }), ToolOutputValidationError)
  })

  test('does not retry, and lets the error through', async () => {
    const failing = spyTool('a', { retries: 2 }, () => Promise.reject(new RangeError('no')))
    await rejection(failing.run({}), RangeError)
    expect(failing.execute).toHaveBeenCalledOnce()
  })
})

describe('a failure goes back to the model', () => {
  test('an invented name gets the real ones', async () => {
    const result = await once([spyTool('alpha'), spyTool('beta')], call('constructor'))
    expect(result.status).toBe('done')
    expect(result.toolResults).toMatchObject([{ code: 'unknown_tool', error: expect.stringContaining('alpha, beta') }])
  })

  test.each([
    ['{"city": "Or', /Not valid JSON.*"Or/],
    ['['.repeat(200_000), /nested more than 100/],
    [`"${'x'.repeat(8_000_000)}"`, /longer than/],
  ])('bad arguments %# are refused with the cause', async (text, message) => {
    const { toolResults } = await once([spyTool('a')], { ...call('a'), arguments: text })
    expect(toolResults).toMatchObject([{ code: 'invalid_input', error: expect.stringMatching(message) }])
  })

  test('empty arguments are an empty object, and brackets in a string are not nesting', async () => {
    const calls = [{ ...call('a'), arguments: ' ' }, call('a', { text: `\\"${'['.repeat(500)}` })]
    expect(codes(await once([spyTool('a')], ...calls))).toEqual(['ok', 'ok'])
  })

  test.each([
    [new Error('boom'), 'boom'],
    ['plain', 'plain'],
    [{ status: 500 }, '{"status":500}'],
    [undefined, 'undefined'],
  ])('a throw of %o is described', async (thrown, error) => {
    const result = await once([spyTool('a', {}, () => Promise.reject(thrown))], call('a'))
    expect(result.toolResults).toMatchObject([{ ok: false, code: 'failed', error }])
  })

  test('an output that breaks its schema, or is not JSON, is not retried', async () => {
    const cycle = []
    cycle.push(cycle)
    const tools = [spyTool('a', { output: v.number(), retries: 2 }), spyTool('b', { retries: 2 }, () => cycle)]
    expect(codes(await once(tools, call('a'), call('b')))).toEqual(['invalid_output', 'invalid_output'])
    for (const { execute } of tools) expect(execute).toHaveBeenCalledOnce()
  })
})

describe('outputs', () => {
  test('go through JSON', async () => {
    const tools = [spyTool('a', {}, () => ({ at: new Date(0), gone: undefined })), spyTool('b', {}, () => {})]
    const { toolResults } = await once(tools, call('a'), call('b'))
    expect(toolResults.map(({ output }) => output)).toStrictEqual([{ at: '1970-01-01T00:00:00.000Z' }, null])
  })

  test('are content only when content() made them', async () => {
    const picture = content([{ type: 'image', url: 'data:image/png;base64,AA==' }])
    const tools = [spyTool('real', {}, () => picture), spyTool('fetched', {}, () => structuredClone(picture))]
    const { toolResults } = await once(tools, call('real'), call('fetched'))
    expect(toolResults.map(({ output }) => isContent(output))).toEqual([true, false])
    expect(() => content([{ type: 'image' }])).toThrow(/url/)
  })
})

describe('timeouts and retries', () => {
  test('the loop moves on from a tool that ignores its signal, and drops what it does later', async () => {
    const late = deferred()
    let context
    const slow = spyTool('slow', { timeoutMs: 5 }, async (_, ctx) => {
      context = ctx
      await late.promise
      ctx.setState({ late: true })
      ctx.progress('late')
    })
    const onEvent = vi.fn()
    const result = await run(createAgent({ runner: scripted(call('slow')), tools: [slow] }), 'go', { onEvent })
    expect(result.toolResults).toMatchObject([{ code: 'timeout', error: expect.stringContaining('may still have') }])
    expect(context.signal.aborted).toBe(true)
    const [entries, events] = [await result.thread.read(), onEvent.mock.calls.length]
    late.resolve()
    await tick()
    expect(await result.thread.read()).toEqual(entries)
    expect(onEvent).toHaveBeenCalledTimes(events)
  })

  test('retries follow a throw or a timeout, with backoff and one key', async () => {
    vi.useFakeTimers({ now: 0 })
    const attempts = []
    const flaky = spyTool('a', { retries: 2, timeoutMs: 50 }, (_, ctx) => {
      attempts.push({ at: Date.now(), key: ctx.idempotencyKey })
      return [() => Promise.reject(new Error('no')), never, () => 'yes'][attempts.length - 1]()
    })
    const turn = once([flaky], call('a'))
    await vi.advanceTimersByTimeAsync(1000)
    expect((await turn).toolResults).toMatchObject([{ output: 'yes', durationMs: 350 }])
    expect(attempts).toEqual([0, 100, 350].map((at) => ({ at, key: attempts[0].key })))
  })

  test('retries run out', async () => {
    const broken = spyTool('a', { retries: 1 }, () => Promise.reject(new Error('no')))
    expect(codes(await once([broken], call('a')))).toEqual(['failed'])
    expect(broken.execute).toHaveBeenCalledTimes(2)
  })

  test('keys differ between calls and threads, even with one turnId', async () => {
    const keyed = spyTool('a', {}, (_, ctx) => ctx.idempotencyKey)
    const agent = createAgent({ runner: scripted([call('a'), call('a')], call('a')), tools: [keyed] })
    const results = await Promise.all([1, 2].map(() => run(agent, 'go', { turnId: 'same' })))
    expect(new Set(results.flatMap(({ toolResults }) => toolResults.map(({ output }) => output))).size).toBe(6)
  })
})

describe('cache', () => {
  test('equal arguments reuse a result within a step and across a restart, but not across threads', async () => {
    const cached = spyTool('a', { cache: true })
    const calls = [call('a', { x: 1, y: 2 }), call('a', { y: 2, x: 1 }), call('a', { x: 2 })]
    const agent = createAgent({ runner: scripted(calls), tools: [cached] })
    const { thread } = await run(agent, 'go')
    expect(codes(await run(agent, 'again', { thread: await reopen(thread) }))).toEqual(['ok', 'ok', 'ok'])
    expect(cached.execute).toHaveBeenCalledTimes(2)
    await run(agent, 'go')
    expect(cached.execute).toHaveBeenCalledTimes(4)
  })

  test('keeps no failure, and a hit does not extend ttlMs', async () => {
    vi.useFakeTimers({ now: 0 })
    const cached = spyTool('a', { cache: { ttlMs: 100 } }, () => Date.now() || Promise.reject(new Error('no')))
    const agent = createAgent({ runner: scripted(call('a')), tools: [cached] })
    const { thread } = await run(agent, 'go')
    const outputs = []
    for (const now of [1, 100, 101]) {
      vi.setSystemTime(now)
      outputs.push((await run(agent, 'go', { thread })).toolResults[0].output)
    }
    expect(outputs).toEqual([1, 1, 101])
  })
})

describe('concurrency', () => {
  function traced(name, trace, options) {
    return spyTool(name, options, async ({ id, ticks = 1 }) => {
      trace.push(`+${id}`)
      for (let left = ticks; left > 0; left--) await tick()
      trace.push(`-${id}`)
      return id
    })
  }

  test('a sequential write overlaps nothing, and results keep call order', async () => {
    const trace = []
    const tools = [traced('read', trace), traced('write', trace, { sequential: true })]
    const calls = [['read', 4], ['read'], ['write'], ['write'], ['read', 4], ['read']]
    const { toolResults } = await once(tools, ...calls.map(([name, ticks], id) => call(name, { id, ticks })))
    expect(trace.join(' ')).toBe('+0 +1 -1 -0 +2 -2 +3 -3 +4 +5 -5 -4')
    expect(toolResults.map(({ output }) => output)).toEqual([0, 1, 2, 3, 4, 5])
  })

  test('toolConcurrency bounds the calls in flight, and a free slot is filled at once', async () => {
    const trace = []
    const runner = scripted([6, 1, 1].map((ticks, id) => call('read', { id, ticks })))
    await run(createAgent({ runner, tools: [traced('read', trace)], toolConcurrency: 2 }), 'go')
    expect(trace.join(' ')).toBe('+0 +1 -1 +2 -2 -0')
  })
})

describe('each attempt gets the validated input', () => {
  class Money {
    constructor(cents) {
      this.cents = cents
    }
  }
  const money = v.pipe(
    v.number(),
    v.transform((dollars) => new Money(dollars * 100)),
  )
  const parameters = v.object({ ids: v.array(v.number()), amount: money })
  const twice = { name: 'twice', wrapTool: (_call, next) => next().then(next) }
  const thrown = () => Promise.reject(new Error('Try again.'))

  test.each([
    ['a retry after a throw', { retries: 1 }, [], thrown],
    ['a retry after a timeout', { retries: 1, timeoutMs: 50 }, [], never],
    ['a retry of a readOnly tool', { retries: 1, readOnly: true }, [], thrown],
    ["a hook's second next()", {}, [twice], thrown],
  ])('%s', async (_attempt, options, plugins, failure) => {
    vi.useFakeTimers()
    const seen = []
    const pay = spyTool('pay', { parameters, ...options }, ({ ids, amount }) => {
      seen.push([ids.pop(), amount.cents, amount instanceof Money])
      amount.cents *= 2
      return seen.length === 1 ? failure() : 'paid'
    })
    const agent = createAgent({ runner: scripted(call('pay', { ids: [1, 2], amount: 5 })), tools: [pay], plugins })
    expect(codes(await within(1000, run(agent, 'go')))).toEqual(['ok'])
    expect(seen).toEqual([
      [2, 500, true],
      [2, 500, true],
    ])
  })
})

describe('a call to an unknown tool', () => {
  async function errorFor(name, names) {
    const tools = names.map((each) => ({ name: each, execute: () => 'ran' }))
    const { toolResults } = await run(createAgent({ runner: scripted(call(name, {}, 'id')), tools }), 'go')
    expect(toolResults).toMatchObject([{ code: 'unknown_tool' }])
    return toolResults[0].error
  }
  const many = Array.from({ length: 2000 }, (_, index) => `service_${index}_list_records`)
  many.splice(1200, 0, 'refund_order')

  test.each(['refund_ordr', 'refundOrder', 'functions.refund_order', 'order_refund', 'refund'])(
    'among 2,000 is told the nearest few names to %s',
    async (name) => {
      const error = await errorFor(name, many)
      expect(error.replace(name, '')).toContain('refund_order')
      expect(error.length).toBeLessThan(1000)
    },
  )

  test('gets a short error for a very long name', async () => {
    expect((await errorFor('x'.repeat(100_000), many)).length).toBeLessThan(1000)
  })

  test('among a few is told them all', async () => {
    expect(await errorFor('zzz', ['pay', 'mail', 'look'])).toMatch(/(?=.*pay)(?=.*mail)(?=.*look)/)
  })
})
