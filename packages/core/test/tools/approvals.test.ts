import {
  answer,
  approve,
  asTool,
  createAgent,
  DecisionError,
  deny,
  memoryThread,
  readThread,
  resume,
  run,
  ThreadPausedError,
  tool,
  TurnAbortedError,
  TurnConflictError,
} from 'pawl'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { call, codes, rejection, reopen, scripted, spyTool } from '../support.ts'

afterEach(() => vi.useRealTimers())

async function paused(toolOptions = {}, agentOptions = {}) {
  const refund = spyTool('refund', { approval: true, ...toolOptions }, (input) => input)
  const runner = scripted(call('refund', { cents: 5 }))
  const agent = createAgent({ runner, tools: [refund], ...agentOptions })
  const result = await run(agent, 'go')
  return { agent, runner, refund, result, thread: await reopen(result.thread), id: result.pending[0]?.id }
}

const nest = (child, name, options) =>
  createAgent({ runner: scripted(call(name, { input: 'x' })), tools: [asTool(child, { name })], ...options })

describe('an approval', () => {
  test('pauses the turn, and the log says who decided and when', async () => {
    vi.useFakeTimers({ now: 1000 })
    const { agent, refund, result, thread, id } = await paused()
    const pending = [{ id, kind: 'approval', toolName: 'refund', toolCallId: 'refund', input: { cents: 5 }, path: [] }]
    expect(result).toMatchObject({ status: 'paused', reason: 'pending', pending })
    expect(await readThread(thread)).toMatchObject({ status: 'paused', reason: 'pending', pending })
    expect((await run(agent, resume(), { thread })).pending).toEqual(pending)
    expect(refund.execute).not.toHaveBeenCalled()
    vi.setSystemTime(2000)
    const done = await run(agent, approve(id, { by: 'manager' }), { thread })
    expect(done).toMatchObject({ status: 'done', turnId: result.turnId, iterations: 2, items: { length: 3 } })
    expect((await readThread(thread)).decisions).toEqual([
      { type: 'approve', id, by: 'manager', at: 2000, request: pending[0] },
    ])
  })

  test('shows the validated input in its own order, with what JSON would drop', async () => {
    const parameters = v.pipe(
      v.object({}),
      v.transform(() => ({ to: new Set(['a']), cents: 5n })),
    )
    const { agent, result, thread, id } = await paused({ parameters, execute: () => 'paid' })
    expect(JSON.stringify(result.pending[0].input)).toBe('{"to":["a"],"cents":"5"}')
    expect(codes(await run(agent, approve(id), { thread }))).toEqual(['ok'])
  })

  test('can depend on the input', async () => {
    expect((await paused({ approval: async ({ cents }) => cents > 5 })).result.status).toBe('done')
    expect((await paused({ approval: ({ cents }) => cents > 4 })).result.status).toBe('paused')
  })

  test.each([
    [{ approval: () => JSON.parse('{') }, {}],
    [{}, { plugins: [{ name: 'policy', approval: () => JSON.parse('{') }] }],
  ])('that throws fails the call (%#)', async (toolOptions, agentOptions) => {
    const { result, refund } = await paused(toolOptions, agentOptions)
    expect(codes(result)).toEqual(['failed'])
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test('cannot be invented, altered or moved to another turn, and a refusal writes nothing', async () => {
    const { agent, refund, thread, id } = await paused()
    const before = await thread.read()
    await rejection(run(agent, approve('refund'), { thread }), DecisionError)
    await rejection(run(agent, [approve(id), approve('made-up')], { thread }), DecisionError)
    await rejection(run(agent, [approve(id), deny(id)], { thread }), DecisionError)
    await rejection(run(agent, answer(id, 'paid'), { thread }), DecisionError)
    await rejection(run(agent, { ...approve(id), input: { cents: 500 } }, { thread }))
    await rejection(run(agent, approve(id), { thread, turnId: 'other' }), TurnConflictError)
    await rejection(run(agent, approve(id), { thread: (await paused()).thread }), DecisionError)
    expect(await thread.read()).toEqual(before)
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test('delivered at once to two runs, and again after a later turn, runs the tool once', async () => {
    const { agent, refund, result, thread, id } = await paused()
    const both = await Promise.all([1, 2].map(() => run(agent, approve(id), { thread })))
    expect(both).toMatchObject([1, 2].map(() => ({ status: 'done', turnId: result.turnId })))
    await run(agent, 'another', { thread })
    expect(await run(agent, approve(id), { thread })).toMatchObject({ status: 'done', turnId: result.turnId })
    expect(refund.execute).toHaveBeenCalledOnce()
  })

  test('after a denial is refused, and the model is told the reason', async () => {
    const { agent, refund, thread, id } = await paused()
    const { toolResults } = await run(agent, deny(id, 'Too late'), { thread })
    expect(toolResults).toMatchObject([{ code: 'denied', error: expect.stringContaining('Too late') }])
    await rejection(run(agent, approve(id), { thread }), DecisionError)
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test.each([
    [99, approve, 'ok'],
    [100, approve, 'expired'],
    [100, resume, 'expired'],
  ])('with a ttl of 100 ms, after %i ms', async (now, input, code) => {
    vi.useFakeTimers({ now: 0 })
    const { agent, result, thread, id } = await paused({ approvalTtlMs: 100 })
    expect(result.pending[0].expiresAt).toBe(100)
    vi.setSystemTime(now)
    expect(codes(await run(agent, input(id), { thread }))).toEqual([code])
  })

  test('is not spent by an abort that comes between the start and the tool', async () => {
    const { agent, refund, thread, id } = await paused()
    const controller = new AbortController()
    const append = (at, entries) => (
      entries.some(({ type }) => type === 'start') && controller.abort(),
      thread.append(at, entries)
    )
    await rejection(
      run(agent, approve(id), { thread: { ...thread, append }, signal: controller.signal }),
      TurnAbortedError,
    )
    expect(refund.execute).not.toHaveBeenCalled()
    expect(codes(await run(agent, resume(), { thread }))).toEqual(['ok'])
  })
})

describe('a message during a pause', () => {
  test("cancels the request, with whilePaused: 'cancel'", async () => {
    const { agent, refund, result, thread, id } = await paused()
    const runner = scripted()
    await run(createAgent({ runner }), 'never mind', { thread, whilePaused: 'cancel' })
    expect(runner.requests[0].items[2]).toMatchObject({ code: 'cancelled' })
    await rejection(run(agent, approve(id), { thread }), DecisionError)
    expect(await run(agent, 'go', { thread, turnId: result.turnId })).toMatchObject({
      status: 'stopped',
      reason: 'cancelled',
    })
    expect(refund.execute).not.toHaveBeenCalled()
  })

  test('can be refused', async () => {
    const { agent, thread, id } = await paused()
    await rejection(run(agent, 'hello?', { thread, whilePaused: 'refuse' }), ThreadPausedError)
    expect((await run(agent, approve(id), { thread, whilePaused: 'refuse' })).status).toBe('done')
    expect((await run(agent, 'hello?', { thread, whilePaused: 'refuse' })).status).toBe('paused')
  })
})

describe('several calls', () => {
  test('answered in reverse, then a second pause, repeat and swap nothing, and one email is sent', async () => {
    const [email, refund] = [spyTool('email'), spyTool('refund', { approval: true }, ({ n }) => n)]
    const runner = scripted(
      [call('refund', { n: 1 }), call('email'), call('refund', { n: 2 })],
      call('refund', { n: 3 }),
    )
    const agent = createAgent({ runner, tools: [email, refund] })
    let result = await run(agent, 'go')
    expect(result.toolResults).toMatchObject([{ toolName: 'email' }])
    for (const n of [2, 1, 3]) {
      expect(result.pending.at(-1).input).toEqual({ n })
      result = await run(agent, approve(result.pending.at(-1).id), { thread: await reopen(result.thread) })
    }
    expect(result.toolResults.map(({ output }) => output)).toEqual([1, 'email ran', 2, 3])
    expect([email.execute.mock.calls.length, refund.execute.mock.calls.length, runner.requests.length]).toEqual([
      1, 3, 3,
    ])
  })

  test('that are sequential keep their order, whichever is approved first', async () => {
    const write = spyTool('write', { approval: true, sequential: true })
    const agent = createAgent({ runner: scripted([call('write', { n: 1 }), call('write', { n: 2 })]), tools: [write] })
    const { thread, pending } = await run(agent, 'go')
    expect((await run(agent, approve(pending[1].id), { thread })).pending).toEqual([pending[0]])
    await run(agent, approve(pending[0].id), { thread })
    expect(write.execute.mock.calls.map(([input]) => input.n)).toEqual([1, 2])
  })
})

describe('in a sub-agent', () => {
  test("a root's policy pauses a tool two agents deep, and a new process finishes child, then parent", async () => {
    const refund = spyTool('refund')
    const plugins = [{ name: 'policy', approval: ({ name, path }) => name === 'refund' && path.length === 2 }]
    const build = () =>
      nest(nest(createAgent({ runner: scripted(call('refund')), tools: [refund] }), 'inner'), 'outer', { plugins })
    const { thread, pending } = await run(build(), 'go')
    expect(pending).toMatchObject([{ toolName: 'refund', path: ['outer', 'inner'] }])
    const finished = []
    const onEvent = (event) => event.type === 'tool.result' && finished.push(event.toolName)
    const result = await run(build(), approve(pending[0].id), { thread: await reopen(thread), onEvent })
    expect(finished).toEqual(['refund', 'inner', 'outer'])
    expect(result).toMatchObject({ status: 'done', usage: { modelCalls: 6 } })
  })

  test('a retrying wrapper neither swallows nor repeats the pause', async () => {
    const { agent: child, runner } = await paused()
    const wrapTool = async (_, next) => {
      for (let tries = 0; tries < 3; tries++) await next().catch(() => {})
      return { ok: true, output: 'swallowed' }
    }
    const result = await run(nest(child, 'child', { plugins: [{ name: 'retry', wrapTool }] }), 'go')
    expect(result).toMatchObject({ status: 'paused', pending: [{ toolName: 'refund' }], toolResults: [] })
    expect(runner.requests).toHaveLength(2)
  })
})

describe('a deploy during a pause', () => {
  const withCurrency = v.object({ cents: v.number(), currency: v.optional(v.string(), 'EUR') })

  test.each([
    ['removes the tool', undefined, 'unknown_tool'],
    ['refuses the input', { parameters: v.object({ cents: v.string() }) }, 'invalid_input'],
    ['changes the input', { parameters: withCurrency }, 'invalid_input'],
  ])('that %s gives an error result', async (_, options, code) => {
    const { runner, thread, id } = await paused()
    const changed = spyTool('refund', options)
    expect(codes(await run(createAgent({ runner, tools: options ? [changed] : [] }), approve(id), { thread }))).toEqual(
      [code],
    )
    expect(changed.execute).not.toHaveBeenCalled()
  })

  test('that drops the gate leaves the request binding', async () => {
    const { runner, thread } = await paused()
    expect((await run(createAgent({ runner, tools: [spyTool('refund')] }), resume(), { thread })).status).toBe('paused')
  })
})

describe('a tool without execute', () => {
  const pick = (options) =>
    tool({ name: 'pick', output: v.object({ seat: v.pipe(v.string(), v.toUpperCase()) }), ...options })

  test('waits for an answer that fits its output, in a sub-agent too', async () => {
    const agent = nest(createAgent({ runner: scripted(call('pick')), tools: [pick()] }), 'child')
    const thread = memoryThread()
    const [{ id, kind }] = (await run(agent, 'go', { thread })).pending
    expect(kind).toBe('answer')
    await rejection(run(agent, approve(id), { thread }), DecisionError)
    expect((await rejection(run(agent, answer(id, { seat: 4 }), { thread }), DecisionError)).message).toContain('seat')
    for (const _ of [1, 2]) expect((await run(agent, answer(id, { seat: '4a' }), { thread })).status).toBe('done')
    await rejection(run(agent, answer(id, { seat: '5b' }), { thread }), DecisionError)
    expect((await readThread(thread)).turns[0].subAgents[0].items[1].output).toEqual({ seat: '4A' })
  })

  test('is approved first if it needs that, and can be denied', async () => {
    const agent = createAgent({ runner: scripted(call('pick')), tools: [pick({ approval: true })] })
    const { thread, pending } = await run(agent, 'go')
    const [asked] = (await run(agent, approve(pending[0].id), { thread })).pending
    expect(asked.kind).toBe('answer')
    expect(codes(await run(agent, deny(asked.id), { thread }))).toEqual(['denied'])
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
