import { asTool, ConfigError, costOf, createAgent, PluginError, readThread, resume, run } from 'pawl'
import { describe, expect, test, vi } from 'vitest'
import { desk } from '../conversations/desk.ts'
import { call, rejection, reopen, say } from '../support.ts'

const noApproval = { refund: { approval: false } }
const reporting = (fields) =>
  createAgent({ runner: () => ({ items: [say('ok')], usage: { inputTokens: 100, outputTokens: 10 }, ...fields }) })

describe('usageByModel', () => {
  test('counts sub-agents, on the result, on each turn and for the whole thread', async () => {
    const { agent, thread } = desk({ depth: 2, ...noApproval })
    const { usageByModel } = await run(agent, 'refund 40', { thread })
    expect(usageByModel).toMatchObject({
      large: { modelCalls: 2, inputTokens: 20, outputTokens: 2, cacheWriteTokens: 0 },
      small: { modelCalls: 4, inputTokens: 40, outputTokens: 4, cacheWriteTokens: 0 },
    })
    await run(agent, 'hello', { thread })
    const view = await readThread(await reopen(thread))
    expect(view.turns[0].usageByModel).toEqual(usageByModel)
    expect(view.usageByModel).toMatchObject({ large: { modelCalls: 3 }, small: { modelCalls: 4 } })
  })

  test('puts a response that names no model under "unknown"', async () => {
    expect(Object.keys((await run(reporting({}), 'hello')).usageByModel)).toEqual(['unknown'])
  })

  test('has the tokens written to the cache, which usage does not', async () => {
    const { usage, usageByModel } = await run(reporting({ model: 'large', cacheWriteTokens: 30 }), 'hello')
    expect(usageByModel.large).toEqual({ ...usage, cacheWriteTokens: 30 })
    expect(usage.cacheWriteTokens).toBe(30)
  })

  test("gives a hook's calls to other models to those models, and counts nothing twice", async () => {
    const usageByModel = { small: { modelCalls: 1, inputTokens: 60, outputTokens: 4 } }
    const usage = { modelCalls: 2, inputTokens: 100, outputTokens: 10 }
    const { thread } = await run(reporting({ model: 'large', usage, usageByModel }), 'hello')
    expect((await readThread(await reopen(thread))).usageByModel).toMatchObject({
      ...usageByModel,
      large: { modelCalls: 1, inputTokens: 40, outputTokens: 6 },
    })
  })

  test.each(['constructor', '__proto__'])('takes a model named %s like any other', async (model) => {
    const { thread } = await run(reporting({ model }), 'hello')
    const { usageByModel } = await readThread(thread)
    expect(Object.entries(usageByModel)).toMatchObject([[model, { inputTokens: 100 }]])
    expect(costOf(usageByModel, { [model]: { input: 1e6, output: 0 } })).toBe(100)
  })
})

test.each(['constructor', '__proto__', 'prototype'])(
  "a hook's model named %s is billed under that name",
  async (model) => {
    const { thread } = await run(reporting({ model: 'large', usageByModel: { [model]: { inputTokens: 60 } } }), 'hello')
    expect(Object.entries((await readThread(await reopen(thread))).usageByModel)).toMatchObject([
      ['large', { inputTokens: 40 }],
      [model, { inputTokens: 60 }],
    ])
  },
)

test('each step stores its agent, model and provider', async () => {
  const runner = () => ({ items: [say('ok')], model: 'large', provider: 'acme' })
  const { thread } = await run(createAgent({ name: 'support', runner }), 'hello')
  const step = (await thread.read()).find(({ type }) => type === 'step')
  expect(step).toMatchObject({ agent: 'support', model: 'large', provider: 'acme' })
})

describe('costOf', () => {
  const large = { inputTokens: 1_000_000, cachedInputTokens: 500_000, cacheWriteTokens: 250_000, outputTokens: 100_000 }

  test('prices each kind of token by the million, and adds the models up', () => {
    const prices = { large: { input: 4, cachedInput: 1, cacheWrite: 8, output: 20 }, small: { input: 1, output: 2 } }
    expect(costOf({ large, small: { inputTokens: 2_000_000, outputTokens: 0 } }, prices)).toBe(1 + 0.5 + 2 + 2 + 2)
  })

  test('prices cached input and cache writes as input by default', () => {
    expect(costOf({ large }, { large: { input: 4, output: 20 } })).toBe(6)
  })

  test('takes a price of 0 as free, and not as missing', () => {
    expect(costOf({ large }, { large: { input: 4, output: 0, cachedInput: 0, cacheWrite: 0 } })).toBe(1)
  })

  test('is zero for no usage', () => {
    expect(costOf({}, {})).toBe(0)
  })

  test.each([
    ['a model without a price', { large }, {}, /"large" has no price/],
    ['a misspelt price', { large }, { large: { input: 4, output: 20, cached: 1 } }, /cached/],
    ['a price that is not a number', { large }, { large: { input: '$4', output: 20 } }, /input/],
    ['a model that is named as what every object inherits', { toString: large }, {}, /"toString" has no price/],
    [
      'a price under a name that only resembles it',
      { 'large-2026': large },
      { large: { input: 4, output: 20 } },
      /exact name/,
    ],
    ['a price without an output', { large }, { large: { input: 4 } }, /output/],
    ['a negative price', { large }, { large: { input: -4, output: 20 } }, /at least 0/],
    ['a price that is NaN', { large }, { large: { input: 4, output: NaN } }, /at least 0/],
    ['no prices', { large }, undefined, /the prices/],
    ['usage in place of usageByModel', large, {}, /pass usageByModel/],
  ])('refuses %s', (_, usage, prices, message) => {
    expect(() => costOf(usage, prices)).toThrow(ConfigError)
    expect(() => costOf(usage, prices)).toThrow(message)
  })
})

describe('budget.check', () => {
  test('is asked before every model call in the tree, with the usage so far and the context', async () => {
    const check = vi.fn(() => false)
    const { agent } = desk({ depth: 2, budget: { check }, ...noApproval })
    await run(agent, 'refund 40', { context: 'acme' })
    expect(check.mock.calls.map(([{ usage }]) => usage.modelCalls)).toEqual([0, 1, 2, 3, 4, 5])
    expect(check.mock.lastCall[0]).toMatchObject({
      context: 'acme',
      iterations: 1,
      usageByModel: { large: { modelCalls: 1 }, small: { modelCalls: 4 } },
    })
  })

  test.each([0, 1, 2, 3])('stops the whole turn after %i model calls if it then gives true', async (modelCalls) => {
    const check = async ({ usage }) => usage.modelCalls === modelCalls
    const { agent } = desk({ depth: 2, budget: { check }, ...noApproval })
    expect(await run(agent, 'refund 40')).toMatchObject({ status: 'stopped', reason: 'budget', usage: { modelCalls } })
  })

  /** A root agent that delegates once, to a sub-agent that never finishes. Each of their model calls costs 1. */
  function endless({ budget, childBudget }) {
    const prices = { large: { input: 1e6, output: 0 }, small: { input: 1e6, output: 0 } }
    const capAt = (cap) => cap && { check: ({ usageByModel }) => costOf(usageByModel, prices) >= cap }
    const answer = (model, item) => ({ items: [item], model, usage: { inputTokens: 1 } })
    const child = createAgent({
      runner: () => answer('small', call('missing')),
      maxToolIterations: 20,
      budget: capAt(childBudget),
    })
    return createAgent({
      runner: ({ items }) => answer('large', items.length === 1 ? call('child', { input: 'go' }) : say('ok')),
      tools: [asTool(child, { name: 'child' })],
      budget: capAt(budget),
    })
  }

  test('caps the cost of a sub-agent', async () => {
    expect(await run(endless({ budget: 4 }), 'go')).toMatchObject({
      reason: 'budget',
      usageByModel: { large: { modelCalls: 1 }, small: { modelCalls: 3 } },
    })
  })

  test('of a sub-agent counts and stops only that sub-agent', async () => {
    expect(await run(endless({ childBudget: 3 }), 'go')).toMatchObject({
      status: 'done',
      usageByModel: { large: { modelCalls: 2 }, small: { modelCalls: 3 } },
    })
  })

  test('makes no further model call if it throws while a sub-agent works', async () => {
    function check({ usage }) {
      if (usage.modelCalls >= 2) throw new Error('The billing database is down.')
      return false
    }
    const { agent } = desk({ depth: 2, budget: { check }, ...noApproval })
    expect((await rejection(run(agent, 'refund 40'), PluginError)).result.usage.modelCalls).toBe(2)
  })

  test.each([0, 5])(
    "interrupts the turn if it throws before the root's model call after %i others",
    async (modelCalls) => {
      let isDown = true
      function check({ usage }) {
        if (isDown && usage.modelCalls === modelCalls) throw new Error('The billing database is down.')
        return false
      }
      const { agent, thread } = desk({ depth: 2, budget: { check }, ...noApproval })
      const error = await rejection(run(agent, 'refund 40', { thread }), PluginError)
      expect(error.result.usage.modelCalls).toBe(modelCalls)
      isDown = false
      expect((await run(agent, resume(), { thread })).text).toBe('paid 40')
    },
  )
})

describe('what is billed beyond plain tokens', () => {
  const million = { inputTokens: 1_000_000, outputTokens: 0 }

  test('writes for an hour and hosted calls have prices of their own', () => {
    const usage = {
      ...million,
      cacheWriteTokens: 1_000_000,
      cacheWrite1hTokens: 250_000,
      hostedCalls: { search: 7, fetch: 1 },
    }
    const price = { input: 1, output: 1, cacheWrite: 4, cacheWrite1h: 8, hostedCalls: { search: 10 } }
    expect(() => costOf({ m: usage }, { m: price })).toThrow('the tool "fetch" has no fee')
    expect(costOf({ m: usage }, { m: { ...price, hostedCalls: { search: 10, fetch: 0 } } })).toBe(3 + 2 + 70)
  })

  test("a hook's cost stands for its own calls, and the thread's others are priced", async () => {
    const runner = async () => ({ items: [], model: 'm', usage: million })
    const wrapRunner = async (_request, next) => ({ ...(await next()), usage: { ...million, cost: 5 } })
    const billed = await run(createAgent({ runner, plugins: [{ name: 'price', wrapRunner }] }), 'One')
    expect(costOf(billed.usageByModel, {})).toBe(5)
    await run(createAgent({ runner }), 'Two', { thread: billed.thread })
    const { usageByModel } = await readThread(billed.thread)
    expect(costOf(usageByModel, { m: { input: 2, output: 0 } })).toBe(7)
    expect(() => costOf(usageByModel, {})).toThrow('has no price')
  })
})
