import {
  answer,
  approve,
  asTool,
  ConfigError,
  createAgent,
  durableTool,
  handoff,
  readThread,
  resume,
  run,
  send,
  tool,
} from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { compaction } from 'pawl/plugins'
import { checkDeploy } from 'pawl/testing'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { memoryStore } from '../../../examples/inspect/memory-store.ts'
import { call, say, scripted, spyTool } from '../../core/test/support.ts'

afterEach(() => void vi.useRealTimers())

const amount = v.object({ dollars: v.number(), currency: v.optional(v.string(), 'USD') })
const calling = (...calls) => scripted(calls)

/** One release of an app whose refund waits beneath `layers`, from the top. `changes` make it another release. */
function release(layers, changes = {}) {
  const pay = vi.fn(() => 'paid')
  const work = vi.fn()
  const refund = tool({ name: 'refund', parameters: amount, approval: true, execute: pay, ...changes.refund })
  const runner = (made) => async (request) => (work(), calling(made)(request))
  const { steps = ['look'] } = changes

  let [inner, made] = [refund, call('refund', { dollars: 40 })]
  for (const layer of layers.toReversed()) {
    const [beneath, input] = [inner, JSON.parse(made.arguments)]
    if (layer === 'agent') {
      const tools = changes.isRemoved && beneath === refund ? [] : [beneath]
      inner = asTool(createAgent({ runner: runner(made), tools }), { name: changes.agentTool ?? 'billing' })
      made = call('billing', { input: 'Refund.' })
    } else {
      inner = durableTool({
        name: 'returns',
        async execute(_input, ctx) {
          for (const key of steps) await ctx.step(key, () => void work())
          const paid = changes.isRemoved && beneath === refund ? undefined : await ctx.call('pay', beneath, input)
          for (const key of changes.laterSteps ?? []) await ctx.step(key, () => void work())
          return paid
        },
      })
      made = call('returns')
    }
  }
  const tools = [...(changes.isRemoved && inner === refund ? [] : [inner]), ...(changes.moreTools ?? [])]
  const root = async (request) =>
    request.items.at(-1).content === 'Thanks' ? { items: [say('Bye')] } : runner(made)(request)
  return {
    pay,
    work,
    agent: createAgent({ name: changes.name ?? 'support', runner: root, tools, plugins: changes.plugins }),
  }
}

const places = [[], ['agent'], ['durable'], ['agent', 'durable'], ['durable', 'agent']]
// The third column says which layers a change breaks, if it does not break all or none.
const changes = [
  ['nothing', {}, false],
  ['a new description and a new tool', { refund: { description: 'New.' }, moreTools: [spyTool('other')] }, false],
  [
    'a new optional field',
    { refund: { parameters: v.object({ ...amount.entries, note: v.optional(v.string()) }) } },
    false,
  ],
  ['a new step after the approval', { laterSteps: ['notify'] }, false],
  ['a removed tool', { isRemoved: true }, true],
  ['a renamed tool', { refund: { name: 'pay_back' } }, true],
  ['a new required field', { refund: { parameters: v.object({ ...amount.entries, order: v.string() }) } }, true],
  [
    'another default',
    { refund: { parameters: v.object({ dollars: v.number(), currency: v.optional(v.string(), 'EUR') }) } },
    true,
  ],
  ['a renamed agent', { name: 'helpdesk' }, true],
  ['a renamed sub-agent', { agentTool: 'accounts' }, 'agent'],
  ['a renamed step', { steps: ['check'] }, 'durable'],
  ['a new step before the approval', { steps: ['look', 'check'] }, 'durable'],
  ['a removed step', { steps: [] }, 'durable'],
]

describe.each(['its turn', 'the background'])('a refund that waits in %s', (place) => {
  test.each(changes)(
    'after %s, the check agrees with what an approval does, at any depth',
    async (_name, change, breaks) => {
      for (const layers of places) {
        const store = memoryStore()
        const thread = store.thread('t')
        const { pending } = await run(release(layers).agent, 'Refund me.', { thread })
        if (place === 'the background') await run(release(layers).agent, 'Thanks', { thread })
        const stored = await thread.read()

        const next = release(layers, change)
        const { checked, problems } = await checkDeploy(store, next.agent)
        expect([checked, next.pay.mock.calls, next.work.mock.calls, await thread.read()]).toEqual([1, [], [], stored])

        await run(next.agent, approve(pending[0].id), { thread }).catch((error) =>
          expect(error).toBeInstanceOf(ConfigError),
        )
        const isBroken = breaks === true || layers.includes(breaks)
        expect({ layers, found: problems.length, paid: next.pay.mock.calls.length }).toEqual({
          layers,
          found: isBroken ? 1 : 0,
          paid: isBroken ? 0 : 1,
        })
      }
    },
  )
})

async function waiting(agent, options = {}) {
  const store = memoryStore()
  return { store, ...(await run(agent, 'Go.', { thread: store.thread('t'), ...options })) }
}

test('a problem names its thread, the call that would fail and the request that would be lost', async () => {
  const { store } = await waiting(release(['agent']).agent)
  await run(createAgent({ runner: scripted() }), 'Hello', { thread: store.thread('finished') })
  expect(await checkDeploy(store, release(['agent'], { agentTool: 'accounts' }).agent)).toEqual({
    checked: 1,
    problems: [
      { threadId: 't', toolName: 'billing', message: expect.stringMatching(/"billing".*"refund" would be lost/) },
    ],
  })
})

test('an approval that has been sent, and not yet acted on, is checked', async () => {
  const { store, thread, pending } = await waiting(release([]).agent)
  await send(thread, approve(pending[0].id))
  expect((await checkDeploy(store, release([]).agent)).problems).toEqual([])
  expect((await checkDeploy(store, release([], { isRemoved: true }).agent)).problems).toMatchObject([
    { toolName: 'refund' },
  ])
})

test.each(['its turn', 'the background'])(
  'a correction that was sent for a call in %s, and that the new schema refuses, is a problem',
  async (place) => {
    const { store, thread, pending } = await waiting(release([]).agent)
    if (place === 'the background') await run(release([]).agent, 'Thanks', { thread })
    await send(thread, approve(pending[0].id, { input: { dollars: 90, currency: 'USD' } }))
    expect((await checkDeploy(store, release([]).agent)).problems).toEqual([])

    const dollars = v.pipe(v.number(), v.maxValue(50))
    const next = release([], { refund: { parameters: v.object({ ...amount.entries, dollars }) } })
    expect((await checkDeploy(store, next.agent)).problems).toEqual([
      { threadId: 't', toolName: 'refund', message: expect.stringMatching(/dollars.*decided again/s) },
    ])
    await run(next.agent, resume(), { thread })
    expect([next.pay.mock.calls, (await readThread(thread)).pending.length]).toEqual([[], 1])
  },
)

test("one caller's question does not keep another's approval from being checked", async () => {
  const ask = tool({ name: 'ask', output: v.object({ size: v.string() }) })
  const agentWith = (name, ...more) => createAgent({ runner: calling(call(name)), tools: [ask, ...more] })
  const refund = spyTool('refund', { approval: true })
  for (const names of [
    ['ask', 'refund'],
    ['refund', 'ask'],
  ]) {
    const store = memoryStore()
    for (const name of names) await run(agentWith(name, refund), 'Go.', { thread: store.thread('t'), caller: name })
    expect((await checkDeploy(store, agentWith('ask', refund))).problems).toEqual([])
    expect((await checkDeploy(store, agentWith('ask'))).problems).toMatchObject([{ toolName: 'refund' }])
  }
})

test.each([false, true])(
  'a durable tool that sleeps until tomorrow is checked today (background: %s)',
  async (background) => {
    const remind = vi.fn()
    const agentWith = (key) => {
      async function execute(_input, ctx) {
        await ctx.step(key, () => 1)
        await ctx.sleep('wait', 86_400_000)
        await ctx.step('remind', remind)
      }
      return createAgent({
        runner: calling(call('later')),
        tools: [durableTool({ name: 'later', background, execute })],
      })
    }
    const { store, thread } = await waiting(agentWith('book'))
    expect(await checkDeploy(store, agentWith('book'))).toEqual({ checked: 1, problems: [] })
    const { problems } = await checkDeploy(store, agentWith('reserve'))
    expect(remind).not.toHaveBeenCalled()

    vi.useFakeTimers({ now: Date.now() + 86_400_001, toFake: ['Date'] })
    const [{ error }] = (await run(agentWith('reserve'), resume(), { thread })).toolResults
    expect(problems).toEqual([{ threadId: 't', toolName: 'later', message: error }])
  },
)

test('a question is checked, though nobody knows its answer', async () => {
  const ask = tool({ name: 'ask', output: v.object({ size: v.string() }) })
  const quiz = (key) => durableTool({ name: 'quiz', execute: async (_input, ctx) => (await ctx.ask(key, {})).size })
  const agentWith = (...tools) => createAgent({ runner: calling(call('ask'), call('quiz')), tools })
  const { store, thread, pending } = await waiting(agentWith(ask, quiz('size')))
  const failing = async (...tools) =>
    (await checkDeploy(store, agentWith(...tools))).problems.map(({ toolName }) => toolName)

  expect(await failing(ask, quiz('size'))).toEqual([])
  expect(await failing(quiz('size'))).toEqual(['ask'])
  expect(await failing(ask, quiz('colour'))).toEqual(['quiz'])
  const answers = pending.map(({ id }) => answer(id, { size: 'M' }))
  expect((await run(agentWith(ask, quiz('colour')), answers, { thread })).toolResults).toMatchObject([
    { ok: true },
    { ok: false },
  ])
})

test("each of a durable tool's requests is checked, also one that waits behind another", async () => {
  const agentWith = (parameters) => {
    const [first, second] = [{ name: 'first' }, { name: 'second', parameters }].map((options) =>
      spyTool(options.name, { approval: true, sequential: true, ...options }),
    )
    const execute = (_input, ctx) => Promise.all([ctx.call('a', first, {}), ctx.call('b', second, {})])
    return createAgent({ runner: calling(call('both')), tools: [durableTool({ name: 'both', execute })] })
  }
  const { store, pending } = await waiting(agentWith(v.object({})))
  expect(pending).toHaveLength(2)
  expect((await checkDeploy(store, agentWith(v.object({})))).problems).toEqual([])
  expect((await checkDeploy(store, agentWith(v.object({ id: v.string() })))).problems).toMatchObject([
    { toolName: 'second' },
  ])
})

test('work that was handed over needs its agent, in a team that hands back too', async () => {
  function team(name) {
    const back = handoff(() => desk, { name: 'desk' })
    const specialist = createAgent({
      name,
      runner: calling(call('refund')),
      tools: [spyTool('refund', { approval: true }), back],
    })
    const desk = createAgent({
      name: 'desk',
      runner: calling(call('billing')),
      tools: [handoff(specialist, { name: 'billing' })],
    })
    return desk
  }
  const billing = createAgent({
    name: 'billing',
    runner: async () => ({ items: [call('refund')] }),
    tools: [spyTool('refund', { approval: true })],
  })
  const { store, pending } = await waiting(
    createAgent({ name: 'desk', runner: calling(call('billing')), tools: [handoff(billing)] }),
  )
  expect(pending).toMatchObject([{ agent: 'billing' }])
  expect((await checkDeploy(store, team('billing'))).problems).toEqual([])
  expect((await checkDeploy(store, team('accounts'))).problems).toMatchObject([{ toolName: 'refund' }])
})

test('no hook that may have an effect runs, in a sub-agent or for a queued message, and no read-only tool does', async () => {
  const hook = vi.fn()
  const plugin = {
    name: 'audit',
    transformInput: () => void hook(),
    onEvent: () => hook(),
    wrapTool: (_call, next) => (hook(), next()),
    wrapRunner: (_request, next) => (hook(), next()),
  }
  const tools = [spyTool('read', { approval: true, readOnly: true }, hook)]
  const inner = asTool(createAgent({ name: 'inner', runner: calling(call('read')), tools, plugins: [{ ...plugin }] }), {
    toOutput: hook,
  })
  const agent = createAgent({ runner: calling(call('inner', { input: 'Go.' })), tools: [inner], plugins: [plugin] })
  const { store, thread } = await waiting(agent)
  await send(thread, 'And another thing.')
  hook.mockClear()
  expect(await checkDeploy(store, agent)).toEqual({ checked: 1, problems: [] })
  expect(hook).not.toHaveBeenCalled()
})

test("no budget's check is asked, at any depth, since one may count against a user's limit", async () => {
  const budget = { check: vi.fn(() => false) }
  const tools = [spyTool('refund', { approval: true })]
  const inner = asTool(createAgent({ name: 'inner', runner: calling(call('refund')), tools, budget }))
  const agent = createAgent({ runner: calling(call('inner', { input: 'Go.' })), tools: [inner], budget })
  const { store } = await waiting(agent)
  budget.check.mockClear()
  expect(await checkDeploy(store, agent)).toEqual({ checked: 1, problems: [] })
  expect(budget.check).not.toHaveBeenCalled()
})

test('a stricter approval hook is no problem, as a call that was approved as it stood is not put to it again', async () => {
  const { store, thread, pending } = await waiting(release([]).agent)
  const forbid = () => Promise.reject(new Error('Refunds are closed.'))
  const next = release([], { refund: { approval: forbid }, plugins: [{ name: 'policy', approval: forbid }] })
  expect(await checkDeploy(store, next.agent)).toEqual({ checked: 1, problems: [] })
  await run(next.agent, approve(pending[0].id), { thread })
  expect(next.pay).toHaveBeenCalledOnce()
})

test("tools that depend on the context are found with each caller's own", async () => {
  const refund = spyTool('refund', { approval: true })
  const plugin = { name: 'roles', extendTools: ({ context }) => (context.mayRefund ? [refund] : []) }
  const agent = createAgent({ runner: calling(call('refund')), plugins: [plugin] })
  const { store, thread } = await waiting(agent, { caller: 'u1', context: { mayRefund: true } })
  await run(agent, 'Go.', { thread, caller: 'u2', context: { mayRefund: true } })
  expect((await readThread(thread)).pending).toHaveLength(2)

  expect((await checkDeploy(store, agent, { context: { mayRefund: true } })).problems).toEqual([])
  for (const allowed of ['u1', 'u2']) {
    const contextFor = (caller, { threadId }) => ({ mayRefund: caller === allowed && threadId === 't' })
    expect((await checkDeploy(store, agent, { contextFor })).problems).toMatchObject([{ toolName: 'refund' }])
  }
})

test.each([false, true])('work whose context cannot be made is not passed (background: %s)', async (background) => {
  const agent = createAgent({
    runner: calling(call('refund')),
    tools: [spyTool('refund', { approval: true, background })],
  })
  const { store } = await waiting(agent, { caller: 'u1' })
  const { problems } = await checkDeploy(store, agent, { contextFor: () => Promise.reject(new Error('No such user.')) })
  expect(problems).toMatchObject([{ toolName: 'refund', message: expect.stringContaining('No such user.') }])
})

test('a request whose tool cannot be reached is not passed', async () => {
  const agentWith = (extendTools) =>
    createAgent({ runner: calling(call('refund')), plugins: [{ name: 'remote', extendTools }] })
  const { store } = await waiting(agentWith(() => [spyTool('refund', { approval: true })]))
  const away = agentWith((ctx) => ctx.warn({ code: 'tool_unavailable', message: 'The server is down.' }))
  expect((await checkDeploy(store, away)).problems).toMatchObject([
    { toolName: 'refund', message: expect.stringContaining('could not be checked') },
  ])
})

test('a request from before a checkpoint is checked, and no summary is asked for', async () => {
  const summarise = vi.fn(async () => ({ items: [say('Summary.')] }))
  const runner = async ({ items }) => ({
    items: [items.at(-1).content === 'Go.' ? call('refund') : say('word '.repeat(300))],
  })
  const agentWith = (name) =>
    createAgent({
      runner,
      tools: [spyTool(name, { approval: true })],
      plugins: [compaction({ runner: summarise, maxTokens: 2000 })],
    })
  const { store, thread } = await waiting(agentWith('refund'))
  for (let turn = 0; turn < 80; turn++) await run(agentWith('refund'), 'More.', { thread })
  expect((await thread.read()).map(({ type }) => type)).toContain('checkpoint')
  summarise.mockClear()
  expect(await checkDeploy(store, agentWith('refund'))).toEqual({ checked: 1, problems: [] })
  expect((await checkDeploy(store, agentWith('pay_back'))).problems).toMatchObject([{ toolName: 'refund' }])
  expect(summarise).not.toHaveBeenCalled()
})

test("a model's program that waits is checked against the tools that it may call now", async () => {
  const pay = vi.fn()
  const agentWith = (name) =>
    createAgent({
      runner: calling(call('run_code', { code: 'return await tools.refund({})' })),
      tools: [codeMode({ sandbox: quickjs(), tools: [spyTool(name, { approval: true }, pay)] })],
    })
  const { store, pending } = await waiting(agentWith('refund'))
  expect(pending).toHaveLength(1)
  expect((await checkDeploy(store, agentWith('refund'))).problems).toEqual([])
  expect((await checkDeploy(store, agentWith('pay_back'))).problems).toMatchObject([{ toolName: 'run_code' }])
  expect(pay).not.toHaveBeenCalled()
})

test('a tool that is running now, and a request that has expired, are no fault of the deploy', async () => {
  const store = memoryStore()
  const expiring = spyTool('refund', { approval: true, approvalTtlMs: 1 })
  await run(createAgent({ runner: calling(call('refund')), tools: [expiring] }), 'Go.', { thread: store.thread('old') })
  const checking = tool({ name: 'check', execute: () => checkDeploy(store, agent) })
  const agent = createAgent({ runner: calling(call('check')), tools: [expiring, checking] })
  const { toolResults } = await run(agent, 'Go.', { thread: store.thread('now') })
  expect(toolResults[0].output).toEqual({ checked: 2, problems: [] })
})

test('a damaged thread is a problem of its own, and threads past the first page are reached', async () => {
  const { store, thread } = await waiting(release([]).agent)
  const summary = { status: 'done', pending: [], usageByModel: {} }
  await store.thread('damaged').append(0, [{ v: 1, type: 'nonsense' }], { ...summary, dueAt: 1 })
  for (let n = 0; n < 1000; n++) await store.thread(`done-${n}`).append(0, [{ v: 1, type: 'filler' }], summary)
  expect((await checkDeploy(store, release([], { isRemoved: true }).agent)).problems).toMatchObject([
    { threadId: 'damaged', message: expect.stringContaining('is damaged') },
    { threadId: thread.id, toolName: 'refund' },
  ])
})

test('what is not a store, an agent or an option is refused', async () => {
  const { agent } = release([])
  for (const given of [[agent, memoryStore()], [memoryStore()], [memoryStore(), agent, { contxt: {} }]]) {
    await expect(checkDeploy(...given)).rejects.toThrow(ConfigError)
  }
})

test.each([
  [
    'two tools of one name',
    { extendTools: () => ['refund', 'billing', 'returns'].map((name) => spyTool(name)) },
    /named/,
  ],
  ['a hook that throws', { extendTools: () => Promise.reject(new Error('No tenant.')) }, /No tenant/],
])('with %s, a call in the background is a problem, as one in its turn is', async (_name, hooks, why) => {
  for (const layers of places) {
    const { store, thread, pending } = await waiting(release(layers).agent)
    await run(release(layers).agent, 'Thanks', { thread })
    const next = release(layers, { plugins: [{ name: 'more', ...hooks }] })
    const { problems } = await checkDeploy(store, next.agent)
    await run(next.agent, approve(pending[0].id), { thread }).catch(() => {})
    expect([problems.map(({ message }) => message), next.pay.mock.calls]).toEqual([[expect.stringMatching(why)], []])
  }
})

test('each of two background calls that meet the same error is a problem', async () => {
  const { store, thread } = await waiting(release([]).agent)
  const runner = async ({ items }) => ({
    items: [items.at(-1).role === 'user' ? call('refund', { dollars: 1 }) : say('')],
  })
  await run(createAgent({ name: 'support', runner, tools: release([]).agent.tools }), 'Again.', { thread })
  await run(release([]).agent, 'Thanks', { thread })
  const plugins = [{ name: 'more', extendTools: () => Promise.reject(new Error('No tenant.')) }]
  expect((await checkDeploy(store, release([], { plugins }).agent)).problems).toHaveLength(2)
})
