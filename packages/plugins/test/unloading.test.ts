import { createAgent, memoryThread, run } from 'pawl'
import { compaction, toolSearch } from 'pawl/plugins'
import { describe, expect, test } from 'vitest'
import { calling, largest, model, namesIn, refusal, summariser, words } from './models.ts'

const tools = Array.from({ length: 200 }, (_, at) => ({
  name: `tool_${at}`,
  description: `Handles group ${1000 + Math.floor(at / 5)}. ${words(30)}`,
  execute: () => 'ran',
}))

/** A model that makes the call which the user's message spells out, and then answers. */
const obedient = (check = () => {}) =>
  model((request, count) => {
    check(request)
    const [name, query] = request.items.at(-1).content?.split(' ') ?? []
    return name?.includes('_') ? calling(name, query ? { query } : {}, count) : 'Hi'
  })

describe.each([
  ['before', (plugins) => plugins],
  ['after', (plugins) => plugins.toReversed()],
])('listed %s compaction', (_order, ordered) => {
  const start = (runner, given, options) => {
    const plugins = [
      toolSearch(given, { keepCache: false, ...options }),
      compaction({ runner: summariser(), maxTokens: 8000 }),
    ]
    const [agent, thread] = [createAgent({ runner, plugins: ordered(plugins) }), memoryThread()]
    return (text) => run(agent, text, { thread })
  }

  test('over 35 searches, the tools unused for longest are unloaded, and can be found again', async () => {
    const runner = obedient()
    const say = start(runner, tools)
    for (let group = 0; group < 35; group++) {
      await say(`search_tools ${1000 + group}`)
      expect(namesIn(runner.requests.at(-1))).toContain(`tool_${group * 5 + 4}`)
      expect((await say('tool_0')).toolResults[0].output).toBe('ran')
    }
    expect(namesIn(runner.requests.at(-1))).not.toContain('tool_1')
    await say('search_tools 1000')
    expect((await say('tool_1')).toolResults[0].output).toBe('ran')
    expect(largest(runner)).toBeLessThanOrEqual(8000)
  })

  test('with keepCache, 35 searches neither change the tool list nor unload anything', async () => {
    const runner = obedient()
    const say = start(runner, tools, { keepCache: true })
    for (let group = 0; group < 35; group++) await say(`search_tools ${1000 + group}`)
    expect((await say('tool_1')).toolResults[0].output).toBe('ran')
    expect(new Set(runner.requests.map((request) => namesIn(request).join())).size).toBe(1)
    expect(largest(runner)).toBeLessThanOrEqual(8000)
  })

  test('a tool too large for the limit fails the turn that finds it, and not the next', async () => {
    const say = start(obedient(), [{ name: 'giant', description: words(9000) }])
    await expect(say('search_tools giant')).rejects.toThrow('send fewer tools')
    expect((await say('Hello')).text).toBe('Hi')
  })
})

describe('without compaction', () => {
  function start(isRefused) {
    const runner = obedient((request) => {
      if (isRefused(namesIn(request))) throw refusal()
    })
    const [agent, thread] = [
      createAgent({ runner, plugins: [toolSearch(tools, { keepCache: false })] }),
      memoryThread(),
    ]
    return { runner, say: (text) => run(agent, text, { thread }) }
  }

  test("a provider's cap on tools costs one refused request, and the last search stays loaded", async () => {
    const { runner, say } = start((names) => names.length > 128)
    for (let group = 0; group < 30; group++) await say(`search_tools ${1000 + group}`)
    expect(runner.requests).toHaveLength(61)
    expect(namesIn(runner.requests.at(-1))).toHaveLength(26)
  })

  test('a tool that the provider refuses fails the turn that finds it, and not the next', async () => {
    const { say } = start((names) => names.includes('tool_3'))
    await expect(say('search_tools 1000')).rejects.toThrow('Refused')
    const warning = { code: 'tools_unloaded', message: expect.stringContaining('tool_3') }
    expect(await say('Hello')).toMatchObject({ text: 'Hi', warnings: [warning] })
  })

  test('a refusal for another reason unloads nothing', async () => {
    let isBroken = false
    const { runner, say } = start(() => isBroken)
    await say('search_tools 1000')
    isBroken = true
    await expect(say('Hello')).rejects.toThrow('Refused')
    isBroken = false
    await say('Hello')
    expect(namesIn(runner.requests.at(-1))).toHaveLength(6)
  })
})
