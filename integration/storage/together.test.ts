import { readFileSync } from 'node:fs'
import Database from 'better-sqlite3'
import * as pawl from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'
import { fromOpenAI } from 'pawl/import'
import { compaction, memory, toolSearch } from 'pawl/plugins'
import { skills } from 'pawl/skills'
import { d1, wake } from 'pawl/storage'
import { checkDeploy, crashSweep, replayRunner } from 'pawl/testing'
import * as v from 'valibot'
import { expect, test, vi } from 'vitest'

// Seeded conversations that mix the features as an app does. Each feature has tests of its own: these are for what lies between.

const { answer, approve, cancel, readThread, record, regenerate, resume, rewind, run, send, tool, user } = pawl
const seeds = Number(process.env.SEEDS ?? 12)
const callers = ['caller-ann', 'caller-bob']
const contextFor = (caller) => ({ caller })
const say = (content) => ({ type: 'message', role: 'assistant', content })
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const isSaid = (item) => item.type === 'message' && item.role === 'assistant'

const said = (text) => text.match(/said-[\w-]+\./g) ?? []
const saidIn = ({ items, status, partialText }) =>
  said(JSON.stringify([items.filter(isSaid), status === 'interrupted' && partialText]))

function randomOf(seed) {
  let state = seed * 7919 + 13
  const below = (count) => Math.floor(((state = (state * 48271) % 2147483647) / 2147483647) * count)
  below(1)
  return { below, pick: (list) => list[below(list.length)] }
}

/** A store on SQLite whose every query and reply takes `delay()` milliseconds. */
function slowStore(db, delay) {
  const slowly = async (work) => {
    const wait = () => ((ms) => ms > 0 && sleep(ms))(delay())
    await wait()
    const result = work()
    await wait()
    return result
  }
  const prepare = (text) => ({
    bind: (...values) => ({ text, values, all: () => slowly(() => ({ results: db.prepare(text).all(...values) })) }),
  })
  const runAll = db.transaction((all) => all.map(({ text, values }) => ({ meta: db.prepare(text).run(...values) })))
  return d1({ prepare, batch: (all) => slowly(() => runAll(all)) }, { maxQueries: Infinity })
}

/** An app with every feature. A message is "TOOL CALLER NUMBER", and its model calls that tool. */
function createApp(store) {
  const app = { effects: [], faults: [], onTalk: () => {} }
  let count = 0
  async function runner(request) {
    const { items, tools, providerTools = [], emit, signal } = request
    const ids = items.flatMap(({ type, id }) => (type === 'tool_call' ? id : []))
    if (new Set(ids).size < ids.length) app.faults.push(`a request has the call ids ${ids}`)
    const reply = (...items) => ({ items, model: 'small', usage: { inputTokens: 10, outputTokens: 2 } })
    const speak = (text, ...before) => (emit({ type: 'text.delta', delta: text }), reply(...before, say(text)))
    const call = (name, input) =>
      reply({ type: 'tool_call', id: `call-${++count}`, name, arguments: JSON.stringify(input) })
    const last = items.at(-1)
    if (request.instructions.startsWith('Help') && last.type !== 'message') return speak(`helped-${++count}.`)
    if (request.params.toolChoice === 'none' || last.type !== 'message') return speak(`said-${++count}.`)
    const [name, owner] = String(last.content).split(' ')
    const offered = (name) => tools.find((each) => each.function.name === name)
    if (name === 'talk') {
      emit({ type: 'text.delta', delta: `said-${++count}.` })
      const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve))
      if (app.onTalk()) await stopped
      signal.throwIfAborted()
      return reply(say(`said-${count}.`))
    }
    if (name === 'search' && providerTools.length > 0) {
      const hosted = { id: `hosted-${++count}`, name: 'web', arguments: '{}', outcome: { ok: true, output: 'found' } }
      emit({ type: 'tool.hosted', ...hosted })
      return speak(`said-${++count}.`, { type: 'opaque', hosted, provider: { source: 'scripted', data: {} } })
    }
    const waiting = offered('withdraw_request')?.function.description.match(/toolCallId "(.+?)"/)
    if (name === 'withdraw' && waiting) return call('withdraw_request', { toolCallId: waiting[1] })
    if (name === 'skill' && offered('load_skill')) return call('load_skill', { name: 'refunds' })
    if (name === 'remember' && offered(name)) return call(name, { text: `note of ${owner}` })
    if (name === 'hidden' && offered('search_tools')) return call('search_tools', { query: 'hidden' })
    if (name === 'transfer' && offered(name)) return call(name, {})
    if (name === 'helper' && offered(name)) return call(name, { input: `pay ${owner}` })
    const isOffered = offered(name) || providerTools.some((each) => each.name === name)
    return isOffered && name !== 'web' ? call(name, { owner }) : speak(`said-${++count}.`)
  }
  function execute({ owner }, ctx) {
    const isWrong = callers.includes(owner) && (ctx.caller !== owner || ctx.context.caller !== owner)
    if (isWrong) app.faults.push(`${owner}'s call ran as ${ctx.caller}`)
    app.effects.push(ctx.idempotencyKey, `${ctx.threadId} ${ctx.toolCallId}`)
    ctx.write({ name: 'receipt', id: ctx.toolCallId, data: { call: `receipt-of-${ctx.toolCallId}` } })
    return 'done'
  }
  const parameters = v.object({ owner: v.string() })
  const effect = (name, options) => tool({ name, parameters, execute, ...options })
  const shared = [
    effect('ship'),
    effect('pay', { approval: true }),
    // The threads of release 0.2 wait for these two.
    ...['cancel', 'refund'].map((name) =>
      effect(name, { approval: true, parameters: v.object({ input: v.string() }) }),
    ),
    effect('later', { approval: true, background: true }),
    tool({ name: 'locate', parameters, client: true }),
    pawl.providerTool({ name: 'web', definition: { type: 'web_search' } }),
    pawl.providerTool({ name: 'shell', definition: { type: 'shell' }, approval: true, execute }),
  ]
  const helper = pawl.asTool(pawl.createAgent({ name: 'helper', instructions: 'Help.', runner, tools: [shared[1]] }), {
    name: 'helper',
  })
  const billing = pawl.createAgent({ name: 'billing', runner, tools: [...shared, helper] })
  const checkNotes = {
    name: 'checkNotes',
    innermost: true,
    wrapRunner(request, next, ctx) {
      const notes = JSON.stringify(request.items.filter(({ content }) => String(content).startsWith('Your latest')))
      if (callers.some((each) => each !== ctx.caller && notes.includes(each))) app.faults.push("another's notes")
      return next()
    },
  }
  const agent = pawl.withPlugins(
    pawl.createAgent({
      name: 'shop',
      runner,
      tools: [...shared, helper, pawl.handoff(billing, { name: 'transfer' })],
      plugins: [toolSearch([effect('hidden')])],
    }),
    [
      memory({ store, owner: ({ caller = 'nobody' }) => caller }),
      skills({ 'refunds/SKILL.md': '---\nname: refunds\ndescription: Refunds\n---\nBe kind.' }),
      compaction({ runner: async () => ({ items: [say('They talked.')], model: 'tiny' }), maxTokens: 3500 }),
      checkNotes,
    ],
  )
  return Object.assign(app, { agent })
}

function follow(thread) {
  const [events, controller] = [[], new AbortController()]
  const ended = (async () => {
    for await (const event of pawl.watch(thread, { follow: true, signal: controller.signal })) events.push(event)
  })().catch((error) => error)
  return { events, leave: () => (controller.abort(), ended) }
}

async function converse(seed, root, firstId, trail) {
  const { below, pick } = randomOf(seed)
  const store = root.scope({ tenant: 'acme' })
  const app = createApp(store)
  const { agent } = app
  let id = firstId
  let follower = follow(store.thread(id))
  const words =
    'chat long long search search ship pay later locate shell helper withdraw skill remember hidden transfer'
  function message(caller, word = pick(words.split(' '))) {
    trail.push(`${word} ${caller}`)
    return `${word} ${caller} ${trail.length} ${word === 'long' ? 'filler '.repeat(500) : ''}`
  }
  const shownTurns = ({ turns }) => turns.filter(({ rewound }) => !rewound)
  const actions = {
    message: ({ options }) => run(agent, message(options.caller), options),
    async stop({ options }) {
      let stopping
      app.onTalk = () => (stopping = send(store.thread(id), cancel()))
      const result = await run(agent, message(options.caller, 'talk'), options)
      app.onTalk = () => {}
      await stopping
      if (stopping) expect(result.reason).toBe('cancelled')
    },
    async hangUp({ options }) {
      const controller = new AbortController()
      app.onTalk = () => setTimeout(() => controller.abort())
      const running = run(agent, message(options.caller, 'talk'), { ...options, signal: controller.signal })
      await running.catch((error) => expect(error.code).toBe('aborted'))
      app.onTalk = () => {}
    },
    async together({ options }) {
      const other = { ...options, thread: store.thread(id), caller: pick(callers), whileBusy: pick(['wait', 'steer']) }
      await Promise.all([run(agent, message(options.caller), options), run(agent, message(other.caller), other)])
    },
    async replay({ options }) {
      const [earlier, text] = [await options.thread.read(), message(options.caller, pick(['chat', 'search']))]
      const { items } = await run(agent, text, options)
      const replaying = replayRunner(options.thread)
      const again = pawl.withPlugins(agent, [
        { name: 'replay', innermost: true, wrapRunner: (request) => replaying(request) },
      ])
      const replayed = await run(again, text, { ...options, thread: pawl.memoryThread(earlier) })
      expect(replayed.items.filter(isSaid)).toEqual(items.filter(isSaid))
    },
    sent: ({ options: { thread, caller } }) => send(thread, message(caller), { caller }),
    async decide({ view, options }) {
      const request = pick(view.pending)
      if (!request) return
      const decision = request.kind === 'approval' ? approve(request.id) : answer(request.id, 'Here')
      await (below(2) ? run(agent, decision, options) : send(options.thread, decision))
    },
    rewind({ view, options }) {
      const turn = pick(shownTurns(view).slice(-4))
      trail.push(`to ${view.turns.indexOf(turn)} of ${view.turns.length}`)
      return turn && run(agent, [rewind(turn.turnId), user(message(options.caller))], options)
    },
    regenerate: ({ view, options }) => view.turns.length > 0 && run(agent, regenerate(), options),
    async regenerateInVain({ view, options }) {
      if (view.turns.length === 0) return
      const failing = pawl.withPlugins(agent, [{ name: 'down', wrapRunner: () => Promise.reject(new Error('Down')) }])
      await expect(run(failing, regenerate(), options)).rejects.toThrow('Down')
      await (below(2) ? send(options.thread, cancel()) : run(agent, regenerate(), options))
    },
    reply: ({ options }) => run(agent, record(say(`said-by-operator-${trail.length}.`)), options),
    import({ options }) {
      const call = { id: 'imported', type: 'function', function: { name: 'ship', arguments: '{}' } }
      const items = fromOpenAI([
        { role: 'user', content: 'filler '.repeat(300) },
        { role: 'assistant', content: null, tool_calls: [call] },
        { role: 'assistant', content: `said-before-${trail.length}.` },
      ])
      return run(agent, record(items), options)
    },
    async fork({ view }) {
      if (view.turns.length === 0) return
      const before = below(2) ? pick(shownTurns(view).slice(-3)).turnId : undefined
      trail.push(`before ${view.turns.findIndex(({ turnId }) => turnId === before)} of ${view.turns.length}`)
      const copy = `fork-${trail.length}`
      await store.fork(id, copy, { before })
      const forked = await readThread(store.thread(copy))
      const { pending, dueAt, usageByModel } = forked
      expect({ pending, dueAt, usageByModel }).toEqual({ pending: [], usageByModel: {} })
      if (!before) expect(saidIn(forked)).toEqual(saidIn(view))
      expect(await follower.leave()).toBeUndefined()
      follower = follow(store.thread((id = copy)))
    },
  }

  async function check() {
    const thread = store.thread(id)
    const view = await readThread(thread, { events: true })
    const [row] = (await store.list({ id })).threads
    const brief = ({ status, reason, pending, usageByModel, dueAt }) => ({
      status,
      reason,
      pending,
      usageByModel,
      dueAt,
    })
    if (row) expect(brief(row)).toEqual(brief(view))
    expect(view.status).not.toBe('running')
    if (view.status === 'interrupted') expect(view.error.code).toBe('aborted')
    expect([view.inbox, view.dueAt > Date.now() ? undefined : view.dueAt]).toEqual([[], undefined])
    const recent = await readThread(thread, { last: 2, events: true })
    expect([brief(recent), recent.state, recent.turns]).toEqual([brief(view), view.state, view.turns.slice(-2)])
    expect(app.faults).toEqual([])
    expect(new Set(app.effects).size).toBe(app.effects.length)

    for (const handler of [uiMessageHandler, aguiHandler]) {
      const response = await handler(agent, { thread: () => thread })(new Request(`http://app.test/?threadId=${id}`))
      const page = await response.text()
      expect(response.status).toBe(200)
      const receipts = (text) => [...new Set(text.match(/receipt-of-[\w-]+/g))].sort()
      // A call that is still shown keeps its receipt, even if an edit has hidden the turn in which it ran.
      const shownEvents = shownTurns(view).flatMap(({ events }) => events)
      const shownCalls = new Set(
        shownEvents.flatMap(({ type, toolCallId }) => (type === 'tool.call' ? toolCallId : [])),
      )
      const ofShownCalls = view.turns
        .flatMap(({ events }) => events)
        .filter(({ path, toolCallId }) => shownCalls.has(path[0] ?? toolCallId))
      expect(receipts(page)).toEqual(receipts(JSON.stringify([shownEvents, ofShownCalls])))
      expect(said(page), 'the page and the history').toEqual(saidIn(view))
    }
    if (view.pending.length > 0)
      expect((await checkDeploy(store, agent, { contextFor })).problems.filter((each) => each.threadId === id)).toEqual(
        [],
      )
    return view
  }

  const names = [...Object.keys(actions), ...Array(6).fill('message'), 'decide', 'decide']
  let view = await readThread(store.thread(id))
  try {
    for (let step = 0; step < 24; step++) {
      const name = pick(names)
      trail.push(name.toUpperCase())
      await actions[name]({ view, options: { thread: store.thread(id), caller: pick(callers), contextFor } })
      const { failed } = await wake(store, ({ thread }) => run(agent, resume(), { thread, contextFor }))
      expect(failed).toEqual([])
      view = await check()
    }
    const hasEnded = ({ type, turnId }) => type === 'turn.end' && turnId === view.turns.at(-1).turnId
    await vi.waitUntil(() => follower.events.some(hasEnded), 10_000)
    const deltas = follower.events.flatMap(({ type, delta }) => (type === 'text.delta' ? delta : []))
    expect(deltas).toEqual([...new Set(deltas)])
  } finally {
    expect(await follower.leave()).toBeUndefined()
  }
}

async function converseOrTell(seed, store, id) {
  const trail = []
  await converse(seed, store, id, trail).catch((error) => {
    throw Object.assign(error, { message: `${error.message}\nAfter: ${trail.join(', ')}` })
  })
}

test.each(Array.from({ length: seeds }, (_, seed) => seed))('conversation %i keeps every promise', async (seed) => {
  const { below } = randomOf(seed)
  const store = slowStore(new Database(':memory:'), () => (seed % 3 === 0 ? below(3) : 0))
  await converseOrTell(seed, store, 'first')
})

test.each(['finished', 'checkpoint', 'handed over', 'background'])(
  'so does the thread "%s" of release 0.2',
  async (id) => {
    const db = new Database(readFileSync('integration/compatibility/databases/0.2-indexed-sqlite.db'))
    const store = slowStore(db, () => 0)
    await store.setLabels(id, { tenant: 'acme' })
    await converseOrTell(id.length, store, id)
  },
)

test('a conversation with callers, an import, a handoff and an edit survives a kill at any append', async () => {
  let app
  const setup = () => (app = createApp(slowStore(new Database(':memory:'), () => 0)))
  async function scenario(thread) {
    const as = (caller, turnId) => ({ thread, caller: `caller-${caller}`, contextFor, turnId })
    await run(app.agent, record(['Hello.', say('Hello.')]), as('ann', 'import'))
    await run(app.agent, 'search caller-ann', as('ann', 'search'))
    await run(app.agent, 'ship caller-bob', as('bob', 'ship'))
    await run(app.agent, regenerate(), as('bob', 'again'))
    await run(app.agent, 'transfer caller-bob', as('bob', 'transfer'))
    await run(app.agent, [rewind('transfer'), user('skill caller-ann')], as('ann', 'edit'))
    return readThread(thread)
  }
  function check({ turns, status }) {
    expect([status, turns.length, app.faults]).toEqual(['done', 6, []])
    expect(app.effects.length).toBeLessThanOrEqual(2)
  }
  expect((await crashSweep(scenario, { setup, check })).crashes).toBeGreaterThan(20)
})
