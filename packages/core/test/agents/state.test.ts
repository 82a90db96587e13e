import fc from 'fast-check'
import { approve, asTool, ConfigError, createAgent, memoryThread, readThread, rewind, run, stateKey, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { call, codes, deferred, reopen, say, scripted, spyTool, tick } from '../support.ts'
import { inOrder, named } from '../together/support.ts'

const cart = stateKey('cart', v.array(v.string()), [])

const agentWith = (execute, calls = [call('act')], options = {}) =>
  createAgent({ runner: scripted(calls), tools: [spyTool('act', {}, execute)], ...options })

test('a key starts at its initial value, is stored under its name, and lasts from turn to turn', async () => {
  const agent = agentWith((_, ctx) => (cart.set(ctx, [...cart.get(ctx), 'pen']), cart.get(ctx)))
  const first = await run(agent, 'One')
  const { toolResults, thread } = await run(agent, 'Two', { thread: await reopen(first.thread) })
  expect([toolResults[0].output, (await readThread(thread)).state]).toEqual([['pen', 'pen'], { cart: ['pen', 'pen'] }])
})

test('parallel calls that pass a function lose no update', async () => {
  const add = async ({ item }, ctx) => (cart.set(ctx, (items) => [...items, item]), await tick())
  const calls = ['a', 'b', 'c'].map((item) => call('act', { item }, item))
  expect((await readThread((await run(agentWith(add, calls), 'Go')).thread)).state).toEqual({ cart: ['a', 'b', 'c'] })
})

test('many updates in one call are each applied a few times, however often the state is read', async () => {
  const count = stateKey('count', v.number(), 0)
  let applied = 0
  function addUp(_, ctx) {
    for (let n = 0; n < 100; n++) count.set(ctx, (sum) => (applied++, sum + 1))
    return count.get(ctx)
  }
  const { thread, toolResults } = await run(agentWith(addUp), 'Go')
  expect([toolResults[0].output, (await readThread(thread)).state]).toEqual([100, { count: 100 }])
  expect(applied).toBeLessThanOrEqual(300)
})

test('a call that has read its own update still gets that of a parallel call which ends first', async () => {
  async function add({ item }, ctx) {
    cart.set(ctx, (items) => [...items, item])
    expect(cart.get(ctx)).toContain(item)
    if (item === 'slow') await tick()
  }
  const calls = ['slow', 'quick'].map((item) => call('act', { item }, item))
  const { thread } = await run(agentWith(add, calls), 'Go')
  expect((await readThread(thread)).state).toEqual({ cart: ['quick', 'slow'] })
})

test('a function that reads ctx.state finds there the state that it is given', async () => {
  const price = stateKey('price', v.number(), 0)
  const total = stateKey('total', v.number(), 0)
  function buyTwo(_, ctx) {
    for (const amount of [3, 4]) {
      price.set(ctx, amount)
      total.set(ctx, () => total.get(ctx) + price.get(ctx))
    }
  }
  const { thread } = await run(agentWith(buyTwo), 'Go')
  expect((await readThread(thread)).state).toEqual({ price: 4, total: 7 })
})

const whileWorking = {
  execute: (work) => spyTool('act', {}, (_, ctx) => work(ctx)),
  toOutput: (work) => asTool(createAgent({ runner: scripted() }), { name: 'act', toOutput: (_, ctx) => work(ctx) }),
}

test.each(Object.keys(whileWorking))('what a wrapTool hook sets while %s is at work is kept', async (kind) => {
  const [begun, hasSet] = [deferred(), deferred()]
  const act = whileWorking[kind](async (ctx) => {
    cart.set(ctx, (items) => [...items, 'tool'])
    begun.resolve()
    await hasSet.promise
  })
  async function wrapTool(_call, next, ctx) {
    cart.set(ctx, (items) => [...items, 'before'])
    const result = next()
    await begun.promise
    cart.set(ctx, (items) => [...items, 'meanwhile'])
    hasSet.resolve()
    return result
  }
  const runner = scripted(call('act', { input: 'Go' }))
  const { thread } = await run(createAgent({ runner, tools: [act], plugins: [{ name: 'audit', wrapTool }] }), 'Go')
  expect((await readThread(thread)).state).toEqual({ cart: ['before', 'meanwhile', 'tool'] })
})

test('changing what get gave changes nothing, in this thread or another', async () => {
  const agent = agentWith((_, ctx) => cart.get(ctx).push('pen'))
  await run(agent, 'One')
  expect((await run(agent, 'Two')).toolResults[0].output).toBe(1)
})

test.each([
  ['a value', [1]],
  ['what a function returns', (items) => [...items, 1]],
])('set throws at once if %s does not fit, and nothing is stored', async (_what, next) => {
  const result = await run(
    agentWith((_, ctx) => cart.set(ctx, next)),
    'Go',
  )
  expect(codes(result)).toEqual(['failed'])
  expect(result.toolResults[0].cause).toBeInstanceOf(ConfigError)
  expect(result.toolResults[0].error).toMatch(/"cart".*string/)
  expect((await readThread(result.thread)).state).toEqual({})
})

test('a hook sets a key as a tool does', async () => {
  const dynamicParams = (progress) => cart.set(progress, (items) => [...items, 'step'])
  const { thread } = await run(
    agentWith(() => {}, undefined, { dynamicParams }),
    'Go',
  )
  expect((await readThread(thread)).state).toEqual({ cart: ['step', 'step'] })
})

test('undefined and null each come back as they were set', async () => {
  const [maybe, nullable] = [stateKey('a', z.string().optional(), 'x'), stateKey('b', z.string().nullable(), 'x')]
  let seen
  const act = (_, ctx) => (
    maybe.set(ctx, undefined),
    nullable.set(ctx, null),
    void (seen = [maybe.get(ctx), nullable.get(ctx)])
  )
  await run(agentWith(act), 'Go')
  expect(seen).toEqual([undefined, null])
})

test.each([
  ['an initial value that does not fit', () => stateKey('n', v.number(), 'one'), /"n".*number/],
  ['a value that JSON would change', () => stateKey('at', v.date(), new Date()), /JSON/],
  [
    'an async schema',
    () =>
      stateKey(
        'n',
        z.number().refine(async () => true),
        1,
      ),
    /async/,
  ],
  ['a JSON Schema', () => stateKey('n', { type: 'number' }, 1), /Standard Schema/],
])('%s is refused when the key is defined', (_what, define, message) => {
  expect(define).toThrow(message)
})

test('a list that grows is stored as its additions, and reads, changes and rewinds whole', async () => {
  const thread = memoryThread()
  const act = (execute, input, turnId) => run(agentWith(execute), input, { thread, turnId })
  const add = (item) => act((_, ctx) => cart.set(ctx, (items) => [...items, item]), 'Add', item)
  const stored = async () => (await readThread(await reopen(thread))).state.cart
  for (const item of ['FIRST', 'b', 'c']) await add(item)
  expect(JSON.stringify((await thread.read()).filter(({ type }) => type === 'result')).split('FIRST')).toHaveLength(2)
  await act((_, ctx) => cart.set(ctx, (items) => items.toReversed()), 'Turn it round')
  expect(await stored()).toEqual(['c', 'b', 'FIRST'])
  await act(() => {}, [rewind('c'), 'Never mind'])
  expect(await stored()).toEqual(['FIRST', 'b'])
})

test("a hook's list is stored as its additions too, and readThread tells those from what was set", async () => {
  const add = (item) => (items) => [...items, item]
  const dynamicParams = (ctx) => ['FIRST', 'b'].slice(ctx.iterations).forEach((item) => cart.set(ctx, add(item)))
  const act = (_, ctx) => (cart.set(ctx, add('c')), ctx.setState({ seen: true }))
  const { thread } = await run(agentWith(act, undefined, { dynamicParams }), 'Go')
  expect(JSON.stringify(await thread.read()).split('FIRST')).toHaveLength(2)

  const { state, turns } = await readThread(thread)
  const [first, second] = turns[0].steps
  expect(state.cart).toEqual(['FIRST', 'b', 'c', 'b'])
  expect([first, first.calls[0], second].map((each) => [each.state, each.addedToState])).toEqual([
    [{ cart: ['FIRST', 'b'] }, undefined],
    [{ seen: true }, { cart: ['c'] }],
    [undefined, { cart: ['b'] }],
  ])
})

test('any run of changes and rewinds leaves the state of the turns that are still shown', async () => {
  const key = fc.constantFrom('a', 'b', 'constructor')
  const change = fc.record({ key, kind: fc.constantFrom('add', 'replace', 'clear'), back: fc.nat(5) })
  const changed = (state, { key, kind }, n) => {
    const list = Object.hasOwn(state, key) ? (state[key] ?? []) : []
    return { [key]: { add: [...list, n], replace: [n], clear: null }[kind] }
  }
  const property = fc.asyncProperty(fc.array(change, { maxLength: 10 }), async (changes) => {
    const thread = memoryThread()
    const shown = []
    for (const [n, each] of changes.entries()) {
      const [target] = each.back > 0 && each.back <= shown.length ? shown.splice(-each.back) : []
      const agent = agentWith((_, ctx) => ctx.setState((state) => changed(state, each, n)))
      const { turnId } = await run(agent, target ? [rewind(target.turnId), 'Again'] : 'Go', { thread })
      const before = shown.at(-1)?.state ?? {}
      shown.push({ turnId, state: { ...before, ...changed(before, each, n) } })
      expect(Object.entries((await readThread(thread)).state)).toEqual(Object.entries(shown.at(-1).state))
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

test('setState warns of a key that is one slip from a key of initialState', async () => {
  const execute = (_, ctx) => ctx.setState({ serches: 1, notes: [] })
  const { warnings } = await run(agentWith(execute, undefined, { initialState: { searches: 0 } }), 'Go')
  expect(warnings).toEqual([{ code: 'unknown_state_key', message: expect.stringMatching(/"serches".*"searches"/) }])
})

describe('setState with a function', () => {
  test('refuses an async one, whose patch would be lost', async () => {
    const count = tool({ name: 'count', execute: (_, ctx) => ctx.setState(async () => ({ n: 1 })) })
    const { toolResults } = await run(named('a', [call('count')], { tools: [count] }), 'Go')
    expect(toolResults[0].error).toMatch(/synchronous/)
    const dynamicParams = ({ setState }) => setState(async () => ({ n: 1 }))
    await expect(run(named('a', [], { dynamicParams }), 'Go')).rejects.toThrow(/synchronous/)
  })

  test('that changes the state it is given does so once, and only in its own thread', async () => {
    const add = tool({
      name: 'add',
      execute(_, ctx) {
        ctx.setState((state) => (state.cart.push('egg'), { cart: state.cart }))
        return ctx.state.cart
      },
    })
    const calls = [call('add', {}, 'a'), call('add', {}, 'b')]
    const agent = named('a', [calls], { tools: [add], initialState: { cart: [] } })
    const { thread } = await run(agent, 'Go')
    expect([(await readThread(thread)).state.cart, agent.state.get().cart]).toEqual([['egg', 'egg'], []])
  })

  test('in a background call adds to what later turns have set', async () => {
    const addOne = (_, ctx) => ctx.setState(({ n = 0 }) => ({ n: n + 1 }))
    const tools = [spyTool('slow', { approval: true, background: true }, addOne), spyTool('quick', {}, addOne)]
    const runner = inOrder(call('slow'), say('Soon.'), call('quick'), say('One.'), say('Two.'))
    const agent = createAgent({ runner, tools })
    const { thread, pending } = await run(agent, 'Go')
    await run(agent, 'More', { thread })
    await run(agent, approve(pending[0].id), { thread })
    expect((await readThread(thread)).state).toEqual({ n: 2 })
  })
})

test.each([
  ['a Map', new Map([['n', 1]])],
  ['a function that gives a promise', () => Promise.resolve({ n: 1 })],
])('setState does not take %s for an empty patch', async (_what, patch) => {
  const { toolResults } = await run(
    agentWith((_, ctx) => ctx.setState(patch)),
    'Go',
  )
  expect(toolResults[0].cause).toBeInstanceOf(ConfigError)
})

test('a key refuses a number that JSON would turn into null', () => {
  expect(() => stateKey('least', v.number(), Infinity)).toThrow(/Infinity/)
})

test.each([
  ['changed in place', (list) => (list[0].tags.push('new'), list), { tags: ['old', 'new'], at: {} }],
  [
    'given a Date for an empty object',
    ([first]) => [{ ...first, at: new Date(0) }],
    { tags: ['old'], at: new Date(0).toJSON() },
  ],
])('an earlier item of a growing list that is %s is stored so, and a rewind undoes it', async (_how, change, first) => {
  const thread = memoryThread()
  const set = (patch, input, turnId) =>
    run(
      agentWith((_, ctx) => ctx.setState(patch)),
      input,
      { thread, turnId },
    )
  const stored = async () => (await readThread(await reopen(thread))).state.list
  await set({ list: [{ tags: ['old'], at: {} }] }, 'One')
  await set(({ list }) => ({ list: [...change(list), 2] }), 'Two', 'two')
  expect(await stored()).toEqual([first, 2])
  await set(({ list }) => ({ list: [...list, 3] }), [rewind('two'), 'Three'])
  expect(await stored()).toEqual([{ tags: ['old'], at: {} }, 3])
})
