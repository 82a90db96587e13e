import {
  approve,
  ConfigError,
  createAgent,
  DuplicateToolError,
  memoryThread,
  PluginError,
  readThread,
  run,
  user,
} from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { call, codes, rejection, reopen, say, scripted, spyTool, tick } from '../support.ts'

const names = (request) => request.tools.map((tool) => tool.function.name)

describe('extending a turn', () => {
  test("the agent's tools and instructions come first, then each plugin's, anew for each turn", async () => {
    const runner = scripted(call('own'))
    const extendTools = vi.fn(async ({ state }) => (await tick(), [spyTool(state.extra)]))
    const plugins = [
      { name: 'slow', extendTools, extendInstructions: async ({ context }) => `For ${context}.` },
      { name: 'fast', extendTools: () => [{ name: 'last', execute() {} }], extendInstructions() {} },
    ]
    const agent = createAgent({
      runner,
      instructions: 'Hi.',
      tools: [spyTool('own')],
      plugins,
      initialState: { extra: 'x' },
    })
    await run(agent, 'go', { context: 'you' })
    agent.state.set({ extra: 'y' })
    await run(agent, 'go')
    expect(runner.requests.map((request) => names(request).join())).toEqual(
      ['x', 'x', 'y', 'y'].map((name) => `own,${name},last`),
    )
    expect(runner.requests[0].instructions).toBe('Hi.\n\nFor you.')
    expect(extendTools).toHaveBeenCalledTimes(2)
  })

  test('a clash names both sources', async () => {
    const plugins = [{ name: 'docs', extendTools: () => [spyTool('a')] }]
    const error = await rejection(
      run(createAgent({ runner: scripted(), tools: [spyTool('a')], plugins }), 'go'),
      DuplicateToolError,
    )
    expect(error.message).toMatch(/"a".*agent's tools.*plugin "docs"/)
  })

  test.each(['extendTools', 'extendInstructions', 'dynamicParams', 'wrapRunner', 'onEvent'])(
    'a rejection in %s names the plugin and the hook',
    async (hook) => {
      const cause = new Error('boom')
      const plugins = [{ name: 'bad', [hook]: () => Promise.reject(cause) }]
      const error = await rejection(run(createAgent({ runner: scripted(), plugins }), 'go'), PluginError)
      expect(error).toMatchObject({ plugin: 'bad', hook, cause, result: { turnId: expect.any(String) } })
    },
  )

  test.each([
    ['extendTools', spyTool('a')],
    ['extendInstructions', ['text']],
    ['dynamicParams', { activeTools: [] }],
    ['dynamicParams', { history: [{ role: 'user' }] }],
    ['wrapRunner', undefined],
  ])('a wrong value from %s is an error', async (hook, returned) => {
    const plugins = [{ name: 'bad', [hook]: () => returned }]
    expect((await rejection(run(createAgent({ runner: scripted(), plugins }), 'go'), PluginError)).hook).toBe(hook)
  })

  test('run waits for an async listener', async () => {
    const seen = []
    const plugins = [{ name: 'audit', onEvent: async ({ type }) => (await tick(), seen.push(type)) }]
    await run(createAgent({ runner: scripted(), plugins }), 'go')
    expect(seen.at(-1)).toBe('turn.end')
  })
})

describe('dynamicParams', () => {
  test('changes one step, and each hook sees what the one before returned', async () => {
    const runner = scripted(call('a'))
    const dynamicParams = ({ iterations, tools }) =>
      iterations ? undefined : { model: 'big', tools: tools.slice(0, 1) }
    const echo = ({ model, tools }) => ({ instructions: `${model} ${tools.length}`, temperature: 0, model: undefined })
    const tools = [spyTool('a'), spyTool('b')]
    await run(
      createAgent({ runner, model: 'small', tools, dynamicParams, plugins: [{ name: 'p', dynamicParams: echo }] }),
      'go',
    )
    expect(runner.requests.map(({ instructions, params }) => [instructions, params])).toEqual([
      ['big 1', { model: 'big', temperature: 0 }],
      ['small 2', { model: 'small', temperature: 0 }],
    ])
  })

  test.each([
    [({ tools }) => ({ tools: [tools[0]] }), ['a'], ['ok', 'unknown_tool']],
    [() => ({ toolChoice: { allow: ['a'] } }), ['a', 'b'], ['ok', 'unknown_tool']],
    [() => ({ toolChoice: { name: 'b' } }), ['a', 'b'], ['unknown_tool', 'ok']],
    [() => ({ toolChoice: 'none' }), ['a', 'b'], ['unknown_tool', 'unknown_tool']],
  ])('is enforced by the core (%#)', async (dynamicParams, sent, expected) => {
    const runner = scripted([call('a'), call('b')])
    expect(codes(await run(createAgent({ runner, tools: [spyTool('a'), spyTool('b')], dynamicParams }), 'go'))).toEqual(
      expected,
    )
    expect(names(runner.requests[0])).toEqual(sent)
  })

  test('is enforced after a resume by an agent that would allow the call', async () => {
    const options = {
      runner: scripted([call('a'), call('b')]),
      tools: [spyTool('a', { approval: true }), spyTool('b')],
    }
    const { thread, pending } = await run(
      createAgent({ ...options, dynamicParams: () => ({ toolChoice: { name: 'a' } }) }),
      'go',
    )
    expect(codes(await run(createAgent(options), approve(pending[0].id), { thread }))).toEqual(['ok', 'unknown_tool'])
  })

  test('may bring a tool of its own, which a resume finds again', async () => {
    const gated = spyTool('a', { approval: true })
    const dynamicParams = ({ iterations, history }) => ({ tools: iterations + history.length === 1 ? [gated] : [] })
    const agent = createAgent({ runner: scripted(call('a')), dynamicParams })
    const { thread, pending } = await run(agent, 'go')
    expect(codes(await run(agent, approve(pending[0].id), { thread: await reopen(thread) }))).toEqual(['ok'])
  })

  test('has its state stored while it is still at work', async () => {
    const thread = memoryThread()
    const dynamicParams = async ({ setState }) => {
      setState({ half: 'done' })
      await tick()
      return { instructions: (await readThread(thread)).state.half }
    }
    const runner = scripted()
    await run(createAgent({ runner, dynamicParams }), 'go', { thread })
    expect(runner.requests[0].instructions).toBe('done')
  })

  test('cannot choose a tool that the step lacks', async () => {
    await rejection(
      run(createAgent({ runner: scripted(), dynamicParams: () => ({ toolChoice: { name: 'a' } }) }), 'go'),
      ConfigError,
    )
  })

  test('may cut history anywhere: the request stays well formed and the log whole', async () => {
    const runner = scripted(call('a'))
    const dynamicParams = ({ history, iterations, setState }) => {
      setState({ seen: iterations })
      return iterations ? { history: [user('short'), call('b'), history.at(-1)] } : {}
    }
    const { thread } = await run(createAgent({ runner, tools: [spyTool('a')], dynamicParams }), 'go')
    expect(runner.requests[1].items).toMatchObject([user('short'), call('b'), { toolCallId: 'b', code: 'cancelled' }])
    expect(await readThread(thread)).toMatchObject({ items: { length: 4 }, state: { seen: 1 } })
  })
})

describe('wrapping', () => {
  const wrapped = (tool, ...hooks) => {
    const plugins = hooks.map((wrapTool, at) => ({ name: `p${at}`, wrapTool }))
    return run(createAgent({ runner: scripted(call('a', { n: 1 })), tools: [tool], plugins }), 'go')
  }

  test('the first plugin is outermost, may replace the result and cannot change the input', async () => {
    const append = (mark) => async (info, next) => {
      info.input.n = 99
      const result = await next()
      return { ...result, toolCallId: 'other', output: result.output + mark }
    }
    const result = await wrapped(
      spyTool('a', {}, ({ n }) => `${n}`),
      append('outer'),
      append('inner'),
    )
    expect(result.toolResults).toMatchObject([{ toolCallId: 'a', output: '1innerouter' }])
  })

  test.each([
    [() => ({ ok: false, error: 'blocked' }), /^blocked$/],
    [() => JSON.parse('{'), /wrapTool hook of "p0"/],
    [() => {}, /must return/],
  ])('a wrapper can fail a call without running it (%#)', async (hook, error) => {
    const a = spyTool('a')
    expect((await wrapped(a, hook)).toolResults).toMatchObject([
      { code: 'failed', error: expect.stringMatching(error) },
    ])
    expect(a.execute).not.toHaveBeenCalled()
  })

  test('a second next() repeats a failure, never a success', async () => {
    const a = spyTool('a')
    a.execute.mockRejectedValueOnce(new Error('no'))
    expect(codes(await wrapped(a, async (_, next) => (await next(), await next(), next())))).toEqual(['ok'])
    expect(a.execute).toHaveBeenCalledTimes(2)
  })

  test('a next() that comes after the result runs nothing', async () => {
    const a = spyTool('a')
    let late
    await wrapped(a, (_, next) => ((late = next), { ok: true, output: 1 }))
    await expect(late()).rejects.toThrow()
    expect(a.execute).not.toHaveBeenCalled()
  })

  test('state that wrapRunner sets after the model call is stored with the step', async () => {
    const thread = memoryThread()
    const append = vi.spyOn(thread, 'append')
    const wrapRunner = (_, next, { setState }) => next().finally(() => setState({ after: true }))
    await run(createAgent({ runner: scripted(), plugins: [{ name: 'p', wrapRunner }] }), 'go', { thread })
    expect(append.mock.calls[1][1].map(({ type }) => type)).toEqual(['state', 'step', 'end', 'release'])
  })

  test('wrapRunner may change the request, try again and change the response', async () => {
    const runner = vi
      .fn(async ({ instructions }) => ({ items: [say(instructions)] }))
      .mockRejectedValueOnce(new Error('no'))
    const wrapRunner = (request, next) =>
      next().catch(async (error) => ({
        ...(await next({ ...request, instructions: error.code })),
        usage: { modelCalls: 2 },
      }))
    const result = await run(createAgent({ runner, plugins: [{ name: 'p', wrapRunner }] }), 'go')
    expect(result).toMatchObject({ text: 'runner', usage: { modelCalls: 2 } })
  })
})
