import { approve, asTool, cancel, createAgent, durableTool, readThread, resume, run } from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { mcp } from 'pawl/mcp'
import { toolSearch } from 'pawl/plugins'
import { crashSweep, mockRunner } from 'pawl/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { definition, overHttp, serverOf, sessionHost, text, turn } from './servers.ts'

const done = { content: 'Done.' }
const refused = () => Promise.reject(new TypeError('fetch failed', { cause: { code: 'ECONNREFUSED' } }))
const badGateway = async () => new Response('', { status: 502 })

/** A server whose requests get `bank.outage` while that is set. */
function bankServer() {
  const bank = { outage: undefined, tools: [definition('pay')], pay: vi.fn(() => text('paid')) }
  const host = sessionHost(() => serverOf(bank.tools, bank.pay))
  const connect = () => overHttp((request) => (bank.outage ?? host.handle)(request))
  return Object.assign(bank, { plugin: (options = { approval: true }) => mcp(connect, options) })
}

function useClock() {
  vi.useFakeTimers({ toFake: ['Date'] })
  onTestFinished(() => vi.useRealTimers())
}

/** Asks for a payment, and approves it once the server is down. */
async function approveInOutage({ outage = refused, restarts = false } = {}) {
  const bank = bankServer()
  const runner = mockRunner().enqueueToolCall('pay')
  const start = () => createAgent({ runner, plugins: [bank.plugin()] })
  const first = start()
  const { thread, pending } = await run(first, 'Pay')
  bank.outage = outage
  const agent = restarts ? start() : first
  const say = (input) => run(agent, input, { thread })
  return { bank, runner, thread, say, approved: await say(approve(pending[0].id)) }
}

describe('an approved call to a server that is down', () => {
  test.each([
    ['its connection is refused', {}],
    ['a gateway answers for it', { outage: badGateway }],
    ['a new process cannot list its tools', { restarts: true }],
  ])('waits when %s, and runs once when it is back', async (_when, options) => {
    const { bank, runner, thread, say, approved } = await approveInOutage(options)
    expect(approved).toMatchObject({ status: 'paused', reason: 'sleep', warnings: [{ code: 'tool_unavailable' }] })
    expect((await readThread(thread)).dueAt).toBe(approved.wakeAt)
    for (let tries = 0; tries < 7; tries++) expect((await say(resume())).status).toBe('paused')
    bank.outage = undefined
    runner.enqueueResponse(done)
    expect(await say(resume())).toMatchObject({ status: 'done', toolResults: [{ output: 'paid' }] })
    expect(bank.pay).toHaveBeenCalledOnce()
  })

  test.each([false, true])('holds up no message, and runs later in the background (restart: %s)', async (restarts) => {
    const { bank, runner, thread, say } = await approveInOutage({ restarts })
    for (let messages = 0; messages < 7; messages++) {
      runner.enqueueResponse(done)
      expect((await say('Hello?')).text).toBe('Done.')
    }
    expect((await readThread(thread)).dueAt).toBeGreaterThan(Date.now())
    bank.outage = undefined
    runner.enqueueResponse(done)
    await say(resume())
    expect(runner.requests.at(-1).items.at(-1)).toMatchObject({ toolName: 'pay', output: 'paid' })
    expect(bank.pay).toHaveBeenCalledOnce()
    expect((await readThread(thread)).dueAt).toBeUndefined()
  })

  test('is due less and less often, and fails after a day', async () => {
    useClock()
    const { runner, say, approved } = await approveInOutage()
    runner.enqueueResponse(done)
    const waits = []
    let result = approved
    for (; result.status === 'paused'; result = await say(resume())) {
      waits.push((result.wakeAt - Date.now()) / 1000)
      vi.setSystemTime(result.wakeAt)
    }
    expect([...waits.slice(0, 4), waits.at(-1)]).toEqual([1, 1, 2, 4, 900])
    expect(waits.reduce((sum, wait) => sum + wait) / 3600).toBeCloseTo(24, 0)
    expect(result.toolResults[0].ok).toBe(false)
  })

  test('can be cancelled, as a call that did not run', async () => {
    const { thread, say } = await approveInOutage()
    await say(cancel())
    expect((await readThread(thread)).items.at(-1).code).toBe('cancelled')
  })

  test('fails at once if the server comes back without the tool', async () => {
    const { bank, runner, say } = await approveInOutage({ restarts: true })
    bank.outage = undefined
    bank.tools.length = 0
    runner.enqueueResponse(done)
    expect((await say(resume())).toolResults[0].code).toBe('unknown_tool')
  })
})

test.each([
  ['a policy of another plugin', (bank) => ({ plugins: [bank.plugin({}), { name: 'policy', approval: () => true }] })],
  ['toolSearch', (bank) => ({ plugins: [toolSearch(bank.plugin())], initialState: { 'pawl.toolSearch.pay': true } })],
  [
    'a sub-agent',
    (bank, runner) => ({ tools: [asTool(createAgent({ runner, plugins: [bank.plugin()] }), { name: 'clerk' })] }),
  ],
  [
    'a durable tool',
    async (bank) => {
      const [pay] = await bank.plugin().extendTools()
      return { tools: [durableTool({ name: 'clerk', execute: (_input, ctx) => ctx.call('pay', pay, {}) })] }
    },
  ],
])('an approved call waits out an outage behind %s', async (_what, optionsOf) => {
  const bank = bankServer()
  const runner = async ({ items, tools }) => {
    const name = tools.some((tool) => tool.function.name === 'clerk') ? 'clerk' : 'pay'
    const call = { type: 'tool_call', id: name, name, arguments: '{"input":"Pay"}' }
    return { items: [items.length > 1 ? { type: 'message', role: 'assistant', content: items.at(-1).output } : call] }
  }
  const agent = createAgent({ runner, ...(await optionsOf(bank, runner)) })
  const { thread, pending } = await run(agent, 'Pay')
  bank.outage = refused
  expect(await run(agent, approve(pending[0].id), { thread })).toMatchObject({ status: 'paused', reason: 'sleep' })
  bank.outage = undefined
  expect((await run(agent, resume(), { thread })).text).toBe('paid')
  expect(bank.pay).toHaveBeenCalledOnce()
})

describe('a new process that finds the server down', () => {
  const sandbox = quickjs()
  const inCode = (toolsOf) => (server) => ({
    name: 'code',
    extendTools: async (ctx) => [codeMode({ tools: toolsOf(await server.extendTools(ctx)), sandbox })],
  })
  const program = ['run_code', { code: 'await tools.look(); return tools["p" + "ay"]({ to: "Ann" })' }]
  const search = ['search_tools', { query: 'pay' }]

  test.each([
    ['a program', inCode((listed) => listed), [program]],
    ['a program with other tools', inCode((listed) => [{ name: 'own', execute() {} }, listed]), [program]],
    ['a tool that a search found', toolSearch, [search, ['call_tool', { name: 'pay', arguments: { to: 'Ann' } }]]],
  ])('has the approved call of %s wait, and run once', async (_what, wrap, calls) => {
    const bank = bankServer()
    const properties = { to: { type: 'string' }, currency: { type: 'string', default: 'EUR' } }
    bank.tools.splice(0, 1, definition('look'), definition('pay', { inputSchema: { type: 'object', properties } }))
    const runner = mockRunner()
    for (const call of calls) runner.enqueueToolCall(...call)
    const start = () => createAgent({ runner, plugins: [wrap(bank.plugin({ approval: ['pay'] }))] })
    const { thread, pending } = await run(start(), 'Pay')
    const say = (input) => run(start(), input, { thread })
    bank.outage = refused
    expect(await say(resume())).toMatchObject({ status: 'paused', pending })
    for (const input of [approve(pending[0].id), resume()])
      expect(await say(input)).toMatchObject({ status: 'paused', reason: 'sleep' })
    bank.outage = undefined
    runner.enqueueResponse(done)
    expect((await say(resume())).toolResults.at(-1).ok).toBe(true)
    const payments = bank.pay.mock.calls.filter(([{ name }]) => name === 'pay')
    expect(payments).toMatchObject([[{ arguments: { to: 'Ann' } }, {}]])
  })

  test("fails a program's call that nobody approved", async () => {
    const bank = Object.assign(bankServer(), { outage: refused })
    const runner = mockRunner()
      .enqueueToolCall(...program)
      .enqueueResponse(done)
    const { toolResults } = await run(
      createAgent({ runner, plugins: [inCode((listed) => listed)(bank.plugin())] }),
      'Go',
    )
    expect(toolResults[0].error).toContain('"look" is not available now')
  })
})

test("a caller whose token has expired is connected again with the turn's own", async () => {
  let valid = 'first'
  const pay = vi.fn(() => text('paid'))
  const host = sessionHost(() => serverOf([definition('pay')], pay))
  const connect = ({ context: token }) =>
    overHttp(async (request) => (token === valid ? host.handle(request) : new Response('', { status: 401 })))
  const plugins = [mcp(connect)]
  const callWith = async (context) => (await turn(plugins, ['pay'], { caller: 'u1', context })).outcomes
  expect(await callWith('first')).toEqual(['paid'])
  valid = 'second'
  expect(await callWith('second')).toEqual(['paid'])
  expect(pay).toHaveBeenCalledTimes(2)
})

test('a call that nobody approved fails at once, so that the model can go on', async () => {
  const bank = bankServer()
  const runner = mockRunner().enqueueResponse(done).enqueueToolCall('pay').enqueueResponse(done)
  const agent = createAgent({ runner, plugins: [bank.plugin({})] })
  await run(agent, 'Hello')
  bank.outage = refused
  expect((await run(agent, 'Pay')).toolResults[0].error).toContain('cannot be reached')
})

test('a tool that passes on the outage of one that it called is not run again', async () => {
  const bank = bankServer()
  const [pay] = await bank.plugin().extendTools()
  const order = { name: 'order', approval: true, execute: vi.fn(() => pay.run({})) }
  const agent = createAgent({ runner: mockRunner().enqueueToolCall('order').enqueueResponse(done), tools: [order] })
  const { thread, pending } = await run(agent, 'Order')
  bank.outage = refused
  expect((await run(agent, approve(pending[0].id), { thread })).toolResults[0].code).toBe('failed')
})

test('a kill at any point of an outage never pays twice', async () => {
  let bank, agent
  const runner = async ({ items }) => ({
    items: [
      items.length > 1
        ? { type: 'message', role: 'assistant', content: 'Done.' }
        : { type: 'tool_call', id: 'pay', name: 'pay', arguments: '{}' },
    ],
  })
  async function scenario(thread) {
    const { pending } = await run(agent, 'Pay', { thread, turnId: 'one' })
    bank.outage = refused
    for (const { id } of pending) await run(agent, approve(id), { thread }).finally(() => (bank.outage = undefined))
    bank.outage = undefined
    return run(agent, resume(), { thread })
  }
  await crashSweep(scenario, {
    setup: () => (agent = createAgent({ runner, plugins: [(bank = bankServer()).plugin()] })),
    check: ({ status, toolResults: [{ ok }] }) =>
      status === 'done' && bank.pay.mock.calls.length <= 1 && (!ok || bank.pay.mock.calls.length === 1),
  })
})
