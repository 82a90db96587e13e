import { createAgent, memoryThread, run } from 'pawl'
import { mcp } from 'pawl/mcp'
import { describe, expect, test, vi } from 'vitest'
import { definition, linked, overHttp, serverOf, sessionHost, text, turn } from './servers.ts'

const tools = [definition('pay'), definition('look', { annotations: { readOnlyHint: true } })]

function hosted() {
  const call = vi.fn(({ name }) => text(name))
  const host = sessionHost(() => serverOf(tools, call))
  const connect = vi.fn(() => overHttp((request) => host.handle(request)))
  return { call, host, connect }
}

/** Makes the host act on each call and then lose its reply. */
function loseReplies(host, instead = () => Promise.reject(new TypeError('fetch failed'))) {
  const { handle } = host
  host.handle = async (request) => {
    const isCall = (await request.clone().text()).includes('tools/call')
    const response = await handle(request)
    if (!isCall) return response
    await response.text()
    return instead()
  }
}

test('it connects on first use, once for turns that run together, and close() ends the session', async () => {
  const { connect } = hosted()
  const plugin = mcp(connect)
  expect(connect).not.toHaveBeenCalled()
  await Promise.all([turn([plugin], ['pay']), turn([plugin], ['pay'])])
  expect(connect).toHaveBeenCalledOnce()
  await plugin.close()
  expect((await connect.mock.results[0].value).transport).toBeUndefined()
})

test('when the session has expired it connects again once, each call runs once, and a restart carries on', async () => {
  const { call, host, connect } = hosted()
  const plugin = mcp(connect)
  const { thread } = await turn([plugin], ['pay'])
  host.sessions.clear()
  // Refusals that arrive one after another must each still be heard.
  const { handle } = host
  let delay = 0
  host.handle = (request) => new Promise((resolve) => setTimeout(() => resolve(handle(request)), (delay += 10)))
  expect((await turn([plugin], ['pay', 'pay', 'pay'], { thread })).outcomes).toEqual(['pay', 'pay', 'pay'])
  expect([connect.mock.calls.length, call.mock.calls.length]).toEqual([2, 4])
  expect((await connect.mock.results[0].value).transport).toBeUndefined()

  host.sessions.clear()
  const reloaded = memoryThread(JSON.parse(JSON.stringify(await thread.read())))
  expect((await turn([mcp(connect)], ['pay'], { thread: reloaded })).outcomes).toEqual(['pay'])
  expect(call).toHaveBeenCalledTimes(5)
})

test('an expired session is also renewed for the list', async () => {
  const { host, connect } = hosted()
  const plugin = mcp(connect, { listTtlMs: 0 })
  await turn([plugin])
  host.sessions.clear()
  expect((await turn([plugin])).names).toEqual(['pay', 'look'])
})

test('a server that ends every session is tried twice, and a client given as it is once', async () => {
  const { host, connect } = hosted()
  const { handle } = host
  host.handle = async (request) =>
    (await request.clone().text()).includes('tools/call') ? new Response('', { status: 404 }) : handle(request)
  expect((await turn([mcp(connect)], ['pay'])).outcomes[0]).toContain('"fixture" has ended the session')
  expect(connect).toHaveBeenCalledTimes(2)
  expect((await turn([mcp(await connect())], ['pay'])).outcomes[0]).toContain('has no function to connect again')
})

test('a call whose reply is lost is not repeated, unless a trusted hint says that it is safe', async () => {
  const { call, host, connect } = hosted()
  loseReplies(host)
  const { outcomes } = await turn([mcp(connect, { prefix: 'bank' })], ['bank_pay', 'bank_look'])
  expect(outcomes[0]).toBe('The MCP server "bank" failed, and the call may have run: fetch failed')
  expect(call).toHaveBeenCalledTimes(2)
  call.mockClear()
  await turn([mcp(connect, { trustHints: true })], ['pay', 'look'])
  expect(call.mock.calls.map(([{ name }]) => name).sort()).toEqual(['look', 'look', 'pay'])
})

test('a stream that ends before its answer fails the call at once, and it is not repeated', async () => {
  const { call, host, connect } = hosted()
  loseReplies(host, () => new Response('', { headers: { 'content-type': 'text/event-stream' } }))
  expect((await turn([mcp(connect)], ['pay'])).outcomes[0]).toMatch(/may have run: The connection ended/)
  expect(call).toHaveBeenCalledOnce()
})

test('a server that dies in a call fails that call, and the next one starts it again', async () => {
  let calls = 0
  const plugin = mcp(() => {
    const server = serverOf(tools, async () => (calls++ === 0 && (await server.close()), text('paid')))
    return linked(server)
  })
  expect((await turn([plugin], ['pay'])).outcomes[0]).toContain('may have run')
  expect((await turn([plugin], ['pay'])).outcomes).toEqual(['paid'])
  expect(calls).toBe(2)
})

test('a server that is down costs only its own tools, with a warning, and is tried again on the next turn', async () => {
  const { connect } = hosted()
  connect.mockRejectedValueOnce(new TypeError('fetch failed', { cause: { code: 'ECONNREFUSED' } }))
  const plugins = [mcp(connect, { name: 'bank' }), mcp(double(), { prefix: 'up' })]
  const message = expect.stringContaining('The MCP server "bank" cannot be reached: fetch failed (ECONNREFUSED)')
  expect(await turn(plugins, ['up_pay'])).toMatchObject({
    names: ['up_pay', 'up_look'],
    outcomes: ['paid'],
    warnings: [{ code: 'tool_unavailable', message }],
  })
  expect(await turn(plugins)).toMatchObject({ names: ['pay', 'look', 'up_pay', 'up_look'], warnings: [] })

  const client = await connect()
  const given = mcp(client)
  await client.close()
  await expect(given.extendTools()).rejects.toThrow('"fixture" cannot be reached: its client is not connected')
})

test('a failure that quotes its request leaves no credential in the thread', async () => {
  const refusal = new Error('401 for https://me:s3cret@wiki.test/mcp?key=s3cret&t=s3cret with Bearer s3cret')
  const { thread, warnings } = await turn([mcp(() => Promise.reject(refusal))])
  expect(warnings[0].message).toContain('401 for https://…@wiki.test/mcp')
  expect(JSON.stringify(await thread.read())).not.toContain('s3cret')
})

test('a server that stays silent holds up one turn, and is used as soon as it answers', async () => {
  let arrive
  const connect = vi.fn(() => new Promise((resolve) => (arrive = resolve)))
  const plugin = mcp(connect, { connectTimeoutMs: 20 })
  for (const _ of [1, 2]) expect((await turn([plugin])).warnings[0].message).toContain('has not answered')
  expect(connect).toHaveBeenCalledOnce()
  arrive(double())
  await vi.waitFor(async () => expect((await turn([plugin])).names).toEqual(['pay', 'look']))
})

describe('callers', () => {
  /** A server that lists a tool named after each client's token, and answers calls with that token. */
  function perToken(options) {
    const clients = []
    const plugin = mcp(({ context }) => {
      const listTools = async () => ({ tools: [definition('whoami'), definition(`only_${context.token}`)] })
      return clients[clients.push({ listTools, callTool: async () => text(context.token), close: vi.fn() }) - 1]
    }, options)
    const as = (caller, token = caller, used = plugin) => turn([used], ['whoami'], { caller, context: { token } })
    return { plugin, clients, as }
  }

  test('each has one connection and one list, made with its own context', async () => {
    const { plugin, clients, as } = perToken()
    const callers = ['a', 'b', 'a', 'b']
    expect(await Promise.all(callers.map((caller) => as(caller)))).toMatchObject(
      callers.map((caller) => ({ names: ['whoami', `only_${caller}`], outcomes: [caller] })),
    )
    await plugin.close()
    expect(clients.map(({ close }) => close.mock.calls.length)).toEqual([1, 1])
  })

  test("a tool from one caller's list uses the connection of whoever calls it", async () => {
    const { plugin, as } = perToken()
    const listed = await plugin.extendTools({ caller: 'a', context: { token: 'a' } })
    expect((await as('b', 'b', { name: 'fixed', extendTools: () => listed })).outcomes).toEqual(['b'])
  })

  test('with no caller, two contexts never share a connection', async () => {
    const { as } = perToken()
    expect([(await as(undefined, 'a')).outcomes, (await as(undefined, 'b')).outcomes]).toEqual([['a'], ['b']])
  })

  test('an idle connection is closed and opened again, but not one with a call under way', async () => {
    const { clients, as } = perToken({ idleMs: 200 })
    await as('busy')
    let answer
    clients[0].callTool = () => new Promise((resolve) => (answer = resolve))
    const slow = as('busy')
    await as('idle')
    await vi.waitFor(() => expect(clients[1].close).toHaveBeenCalledOnce(), 20_000)
    expect(clients[0].close).not.toHaveBeenCalled()
    answer(text('late'))
    expect([(await slow).outcomes, (await as('idle')).outcomes, clients.length]).toEqual([['late'], ['idle'], 3])
  })
})

test('an object with only listTools and callTool is a client, whose pages are read once', async () => {
  const listTools = vi.fn(async ({ cursor }) =>
    cursor ? { tools: [tools[1]] } : { tools: [tools[0]], nextCursor: '2' },
  )
  const callTool = async ({ name }) => (name === 'pay' ? text('paid') : { structuredContent: { n: 1 } })
  const plugin = mcp({ listTools, callTool }, { prefix: 'p' })
  await turn([plugin])
  expect((await turn([plugin], ['p_pay', 'p_look'])).outcomes).toEqual(['paid', { n: 1 }])
  expect(listTools).toHaveBeenCalledTimes(2)
  await plugin.close()
})

test('a wrapper around a client is renewed after an expiry or a cut, even if it fails to close', async () => {
  const { call, host, connect } = hosted()
  const plugin = mcp(async () => {
    const client = await connect()
    const close = () => Promise.reject(new Error('Already gone'))
    return { listTools: client.listTools.bind(client), callTool: client.callTool.bind(client), close }
  })
  await turn([plugin])
  host.sessions.clear()
  expect((await turn([plugin], ['pay'])).outcomes).toEqual(['pay'])
  loseReplies(host)
  expect((await turn([plugin], ['pay'])).outcomes[0]).toContain('may have run')
  await turn([plugin])
  expect([connect.mock.calls.length, call.mock.calls.length]).toEqual([3, 2])
})

/** Runs a turn that is stopped once `isWaiting` says that it waits for the server. */
async function giveUp(plugin, isWaiting) {
  const controller = new AbortController()
  const agent = createAgent({ runner: async () => ({ items: [] }), plugins: [plugin] })
  const running = run(agent, 'Hi', { signal: controller.signal }).catch(({ name }) => name)
  await vi.waitFor(() => expect(isWaiting).toHaveBeenCalled(), { interval: 1 })
  controller.abort()
  expect(await running).toBe('TurnAbortedError')
}

const double = () => ({ listTools: vi.fn(async () => ({ tools })), callTool: async () => text('paid'), close: vi.fn() })

test('a list that never comes does not hold up the turns after the one that gave up on it', async () => {
  const client = double()
  client.listTools.mockReturnValueOnce(new Promise(() => {}))
  const plugin = mcp(client)
  await giveUp(plugin, client.listTools)
  expect((await turn([plugin], ['pay'])).outcomes).toEqual(['paid'])
})

test.each(['another connection', 'close()'])('a late connection is closed if %s came first', async (first) => {
  const [late, prompt] = [double(), double()]
  let arrive
  const connect = vi.fn(() => prompt).mockReturnValueOnce(new Promise((resolve) => (arrive = resolve)))
  const plugin = mcp(connect)
  await giveUp(plugin, connect)
  if (first === 'close()') await plugin.close()
  else expect((await turn([plugin], ['pay'])).outcomes).toEqual(['paid'])
  arrive(late)
  await vi.waitFor(() => expect(late.close).toHaveBeenCalledOnce(), { interval: 1 })
  expect(prompt.close).not.toHaveBeenCalled()
})
