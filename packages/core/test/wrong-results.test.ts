import { answer, approve, asTool, ConfigError, createAgent, resume, run, tool } from 'pawl'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { within } from './faulty-stores.ts'
import { call, codes, never, rejection, say, scripted, spyTool } from './support.ts'

afterEach(() => void vi.useRealTimers())

describe('when a hook calls the model again', () => {
  const real = 'Your refund is approved.'
  const retry = (_request, next) => next().catch(() => next())
  const streamed = async ({ emit }) => {
    emit({ type: 'text.delta', delta: real })
    return { items: [say(real)] }
  }
  const whole = async () => ({ items: [say(real)] })
  const cutAfter = (event) => async (request) => {
    if (event) request.emit(event)
    throw new Error('The stream was cut.')
  }
  const fragment = { type: 'text.delta', delta: 'Your refund is den' }

  /** What a listener shows that starts afresh on each `step.start`, and the iterations of those. */
  async function listen(first, second, wrapRunner) {
    const runner = vi.fn(second).mockImplementationOnce(first)
    const seen = { shown: '', iterations: [] }
    const onEvent = (event) => {
      if (event.type.endsWith('.delta')) seen.shown += event.delta
      if (event.type !== 'step.start') return
      seen.shown = ''
      seen.iterations.push(event.iteration)
    }
    await run(createAgent({ runner, plugins: [{ name: 'retry', wrapRunner }] }), 'go', { onEvent })
    return seen
  }

  test.each([
    ['text, and the next attempt streams', fragment, streamed],
    ['text, and the next attempt does not stream', fragment, whole],
    ['reasoning', { type: 'reasoning.delta', delta: 'Deny it' }, streamed],
    ['a call', { type: 'tool.delta', toolCallId: 'a', toolName: 'deny', delta: '{"' }, streamed],
  ])('a repeated step.start voids streamed %s', async (_what, event, second) => {
    expect(await listen(cutAfter(event), second, retry)).toEqual({ shown: real, iterations: [1, 1] })
  })

  test('a whole response that the hook turns down is voided too', async () => {
    const first = async ({ emit }) => (emit(fragment), { items: [say(fragment.delta)] })
    const again = (_request, next) => next().then(() => next())
    expect(await listen(first, streamed, again)).toEqual({ shown: real, iterations: [1, 1] })
  })

  test("a hook's own answer replaces what a failed attempt streamed", async () => {
    const fallBack = (_request, next) => next().catch(whole)
    expect((await listen(cutAfter(fragment), whole, fallBack)).shown).toBe(real)
  })

  test('an attempt that the hook gave up on is no longer heard', async () => {
    let emitLate
    const first = ({ emit }) => ((emitLate = emit), emit(fragment), never())
    const second = (request) => (emitLate({ type: 'text.delta', delta: 'ied.' }), streamed(request))
    const impatient = (_request, next) => {
      void next()
      return vi.waitUntil(() => emitLate, { interval: 1 }).then(() => next())
    }
    expect((await listen(first, second, impatient)).shown).toBe(real)
  })

  test('step.start is not repeated if nothing had streamed', async () => {
    expect(await listen(cutAfter(), streamed, retry)).toEqual({ shown: real, iterations: [1] })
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

describe('approvalTtlMs', () => {
  async function pause(definition) {
    vi.useFakeTimers()
    const agent = createAgent({ runner: scripted(call('ask')), tools: [definition] })
    const { thread, pending } = await run(agent, 'go')
    return { request: pending[0], send: (input) => run(agent, input, { thread }) }
  }

  test.each([
    ['an answer in time is used', 999, (id) => answer(id, 'yes'), 'ok'],
    ['a late answer is not used', 1001, (id) => answer(id, 'yes'), 'expired'],
    ['a resume finds that the request has expired', 1001, () => resume(), 'expired'],
  ])('on a tool without execute: %s', async (_case, ms, input, code) => {
    const { request, send } = await pause(tool({ name: 'ask', approvalTtlMs: 1000 }))
    expect(request.expiresAt).toBe(Date.now() + 1000)
    vi.advanceTimersByTime(ms)
    expect(codes(await send(input(request.id)))).toEqual([code])
  })

  test('of Number.MAX_SAFE_INTEGER gives a request that can be approved years later', async () => {
    const { request, send } = await pause(spyTool('ask', { approval: true, approvalTtlMs: Number.MAX_SAFE_INTEGER }))
    vi.advanceTimersByTime(1e12)
    expect(codes(await send(approve(request.id)))).toEqual(['ok'])
  })
})

test("a sub-agent's step limit is explained in words that its parent's model can act on", async () => {
  const endless = createAgent({ runner: async () => ({ items: [call('look')] }), tools: [spyTool('look')] })
  const tools = [asTool(endless, { name: 'research' })]
  const { toolResults } = await run(createAgent({ runner: scripted(call('research', { input: 'go' })), tools }), 'go')
  expect(toolResults).toMatchObject([{ ok: false, code: 'failed' }])
  expect(toolResults[0].error).not.toMatch(/maxToolIterations|new message|resume/)
  expect(toolResults[0].error).toMatch(/smaller|narrower|simpler/)
})

describe("another library's word", () => {
  const runner = scripted()
  const schema = v.object({})

  test.each([
    ['input on a tool', () => tool({ name: 'pay', input: schema }), /parameters/],
    ['inputSchema on a tool', () => tool({ name: 'pay', inputSchema: schema }), /parameters/],
    [
      'input_schema on a plain tool',
      () => createAgent({ runner, tools: [{ name: 'pay', input_schema: {} }] }),
      /parameters/,
    ],
    ['outputSchema on a tool', () => tool({ name: 'pay', outputSchema: schema }), /\boutput\b/],
    ['needsApproval on a tool', () => tool({ name: 'pay', needsApproval: true }), /\bapproval\b/],
    ['provider on an agent', () => createAgent({ provider: runner }), /provider.*runner|runner.*provider/s],
    ['system on an agent', () => createAgent({ runner, system: 'Be brief.' }), /instructions/],
    ['maxSteps on an agent', () => createAgent({ runner, maxSteps: 3 }), /maxToolIterations/],
    ['abortSignal on a run', () => run(createAgent({ runner }), 'go', { abortSignal: {} }), /\bsignal\b/],
    ['{ message } as input', () => run(createAgent({ runner }), { message: 'go' }), /user\(/],
  ])("%s gets an error that names Pawl's", async (_word, misuse, expected) => {
    expect((await rejection(Promise.resolve().then(misuse), ConfigError)).message).toMatch(expected)
  })

  test('a tool has a name', () => {
    expect(spyTool('pay').name).toBe('pay')
    expect(asTool(createAgent({ runner }), { name: 'billing' }).name).toBe('billing')
  })

  test('a copy of a tool can be renamed by either of its names', () => {
    const pay = spyTool('pay')
    const tools = [
      { ...pay, name: 'one' },
      { ...pay, function: { ...pay.function, name: 'two' } },
    ]
    expect(createAgent({ runner, tools }).tools.map((each) => each.function.name)).toEqual(['one', 'two'])
  })
})
