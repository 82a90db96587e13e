import MiniSearch from 'minisearch'
import { approve, createAgent, providerTool, rawTool, run } from 'pawl'
import { toolSearch } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import { reloaded } from './restart.ts'

const nouns = 'invoice order ticket user team project label release branch comment'.split(' ')
const verbs = 'create delete archive export list'.split(' ')
const regions = 'north south east west alpine coastal desert urban rural polar'.split(' ')
const manyTools = () =>
  regions.flatMap((region) =>
    nouns.flatMap((noun) =>
      verbs.map((verb) => ({
        name: `${verb}_${noun}_${region}`,
        description: `${verb} one ${noun} in the ${region} region`,
        execute: () => `${verb} ${noun} ${region}`,
      })),
    ),
  )
const namesIn = (request) => request.tools.map((tool) => tool.function.name)
const done = { content: 'Done.' }

async function search(tools, query, options) {
  const runner = mockRunner().enqueueToolCall('search_tools', { query }).enqueueResponse(done)
  const { toolResults } = await run(
    createAgent({ runner, plugins: [toolSearch(tools, { keepCache: false, ...options })] }),
    'Go',
  )
  return toolResults[0].output ?? toolResults[0]
}

test('of 500 tools the model first sees none, one search loads five, and they stay loaded after a restart', async () => {
  const runner = mockRunner()
    .enqueueToolCall('search_tools', { query: 'archive a polar invoice' })
    .enqueueResponse(done)
  const first = await run(createAgent({ runner, plugins: [toolSearch(manyTools(), { keepCache: false })] }), 'Go')
  expect(namesIn(runner.requests[0])).toEqual(['search_tools'])
  expect(namesIn(runner.requests[1])).toHaveLength(6)
  expect(namesIn(runner.requests[1])[1]).toBe('archive_invoice_polar')

  runner.enqueueToolCall('archive_invoice_polar').enqueueResponse(done)
  const restarted = createAgent({ runner, plugins: [toolSearch(manyTools(), { keepCache: false })] })
  const second = await run(restarted, 'Now do it', { thread: await reloaded(first.thread) })
  expect(JSON.stringify(runner.requests[2].tools)).toBe(JSON.stringify(runner.requests[1].tools))
  expect(second.toolResults[0].output).toBe('archive invoice polar')
})

test('two searches in one step both count, later ones add at the end, and another thread has none of them', async () => {
  const runner = mockRunner()
    .enqueueToolCalls(
      ['list_user_polar', 'list_team_urban'].map((query) => ({ name: 'search_tools', args: { query } })),
    )
    .enqueueToolCall('search_tools', { query: 'create_invoice_north' })
    .enqueueResponse(done)
    .enqueueResponse(done)
  const agent = createAgent({
    runner,
    tools: [{ name: 'own' }],
    plugins: [toolSearch(manyTools(), { maxResults: 1, keepCache: false })],
  })
  await run(agent, 'Go')
  await run(agent, 'Another user')
  expect(runner.requests.map(namesIn)).toEqual([
    ['own', 'search_tools'],
    ['own', 'search_tools', 'list_user_polar', 'list_team_urban'],
    ['own', 'search_tools', 'list_user_polar', 'list_team_urban', 'create_invoice_north'],
    ['own', 'search_tools'],
  ])
})

test('a tool that was not loaded cannot be called, unless toolChoice names it', async () => {
  const runner = mockRunner().enqueueToolCall('list_user_east').enqueueToolCall('list_user_east').enqueueResponse(done)
  const dynamicParams = ({ iterations }) => (iterations === 1 ? { toolChoice: { name: 'list_user_east' } } : {})
  const { toolResults } = await run(createAgent({ runner, dynamicParams, plugins: [toolSearch(manyTools())] }), 'Go')
  expect(toolResults.map((result) => result.code ?? result.output)).toEqual(['unknown_tool', 'list user east'])
})

test.each([
  ['the agent', (hide, search) => ({ dynamicParams: hide, plugins: [search] })],
  ['an earlier plugin', (hide, search) => ({ plugins: [{ name: 'hide', dynamicParams: hide }, search] })],
  ['a later plugin', (hide, search) => ({ plugins: [search, { name: 'hide', dynamicParams: hide }] })],
])('a search never reveals a tool that the dynamicParams of %s has removed', async (_whose, arrange) => {
  const hide = ({ tools, context }) => ({ tools: tools.filter(({ name }) => context.isAdmin || name !== 'wipe_users') })
  for (const keepCache of [true, false]) {
    const search = toolSearch([{ name: 'wipe_users' }, { name: 'list_users' }], { keepCache, maxResults: 1 })
    // The search waits for approval, so that it runs in a later run than its step.
    const policy = { name: 'policy', approval: () => true }
    async function find(context) {
      const runner = mockRunner().enqueueToolCall('search_tools', { query: 'wipe users' }).enqueueResponse(done)
      const { plugins, ...options } = arrange(hide, search)
      const agent = createAgent({ runner, ...options, plugins: [...plugins, policy] })
      const { pending, thread } = await run(agent, 'Go', { context })
      const { toolResults } = await run(agent, approve(pending[0].id), { thread: await reloaded(thread), context })
      const sent = JSON.stringify(runner.requests.map((request) => [request, request.deferTools?.(request)]))
      return [toolResults[0].output.loaded, sent.includes('wipe_users')]
    }
    expect(await find({ isAdmin: false })).toEqual([['list_users'], false])
    expect(await find({ isAdmin: true })).toEqual([['wipe_users'], true])
  }
})

test("a provider's tool is never hidden", async () => {
  const runner = mockRunner().enqueueResponse(done)
  const web = providerTool({ name: 'web_search', definition: { type: 'web_search' } })
  await run(createAgent({ runner, plugins: [toolSearch([web, { name: 'other' }])] }), 'Go')
  expect(namesIn(runner.requests[0])).toEqual(['search_tools', 'call_tool'])
  expect(runner.requests[0].providerTools).toMatchObject([{ name: 'web_search' }])
})

test('a loaded tool keeps its approval, which a new process can give', async () => {
  const execute = vi.fn(() => 'paid')
  const runner = mockRunner().enqueueToolCall('search_tools', { query: 'refunds' }).enqueueToolCall('refund')
  const agent = () => createAgent({ runner, plugins: [toolSearch([{ name: 'refund', approval: true, execute }])] })
  const paused = await run(agent(), 'Go')
  expect(execute).not.toHaveBeenCalled()
  runner.enqueueResponse(done)
  const result = await run(agent(), approve(paused.pending[0].id), { thread: await reloaded(paused.thread) })
  expect(result.toolResults[1].output).toBe('paid')
})

test('the index is built once, and again only when a source brings other tools', async () => {
  const addAll = vi.spyOn(MiniSearch.prototype, 'addAll')
  onTestFinished(() => addAll.mockRestore())
  const brought = [{ name: 'send_mail' }]
  const close = vi.fn()
  const plugin = toolSearch([{ name: 'source', extendTools: () => [...brought], close }, { name: 'get_weather' }])
  const runner = mockRunner()
  const find = async (query) => {
    runner.enqueueToolCall('search_tools', { query }).enqueueResponse(done)
    return (await run(createAgent({ runner, plugins: [plugin] }), 'Go')).toolResults[0].output.loaded
  }
  expect([await find('mail'), await find('weather')]).toEqual([['send_mail'], ['get_weather']])
  expect(addAll).toHaveBeenCalledTimes(1)
  brought[0] = { name: 'read_mail' }
  expect(await find('mail')).toEqual(['read_mail'])
  await plugin.close()
  expect(close).toHaveBeenCalledOnce()
})

test.each([
  ['calculating', 'calc'],
  ['cities', 'places'],
  ['github', 'openGitHubIssue'],
  ['issues', 'openGitHubIssue'],
  ['buckets', 'listS3Buckets'],
  ['encode', 'base64Encode'],
  ['temprature', 'nested'],
  ['fahrenheit', 'nested'],
  ['meteo', 'french'],
  ['明天北京的天气怎么样', 'chinese'],
])('the query "%s" finds %s', async (query, name) => {
  const unit = { enum: ['celsius', 'fahrenheit'], description: 'The temperature unit' }
  const tools = [
    { name: 'calc', description: 'Performs a calculation' },
    { name: 'places', description: 'Describes a city' },
    { name: 'openGitHubIssue' },
    rawTool({ name: 'nested', parameters: { properties: { list: { items: { properties: { unit } } } } } }),
    { name: 'listS3Buckets' },
    { name: 'base64Encode' },
    { name: 'french', description: 'Donne la météo' },
    { name: 'chinese', description: '查询天气预报' },
  ]
  expect(await search(tools, query)).toEqual({ loaded: [name] })
})

test.each([
  ['remove a file', 'delete_file'],
  ['the file at https://example.com/a', 'download_file'],
])('the query "%s" finds %s first, by a synonym or by the kind of a value', async (query, name) => {
  const tools = [{ name: 'file' }, { name: 'delete_file' }, { name: 'download_file', description: 'Takes a URL' }]
  expect(await search(tools, query, { maxResults: 1 })).toEqual({ loaded: [name] })
})

test('a number tells apart tools that are otherwise alike', async () => {
  const tools = Array.from({ length: 50 }, (_, at) => ({ name: `stock_${at}`, description: `Counts warehouse ${at}` }))
  expect(await search(tools, 'what is in warehouse 41?', { maxResults: 1 })).toEqual({ loaded: ['stock_41'] })
})

test.each(['who_am_i', 'whoAmI', 'who.am.i', 'Who am I?'])('the name written as "%s" comes first', async (query) => {
  const tools = [{ name: 'help', description: 'Says when to call who_am_i or whoAmI' }, { name: 'who_am_i' }]
  expect(await search(tools, query, { maxResults: 1 })).toEqual({ loaded: ['who_am_i'] })
})

test('a search that finds nothing says so, and an endless query is refused', async () => {
  expect(await search(manyTools(), 'the __proto__ of a zebra')).toMatchObject({ loaded: [], hint: expect.any(String) })
  expect(await search(manyTools(), 'user '.repeat(5000))).toMatchObject({ code: 'invalid_input' })
})

test('bad options, repeated names and a source with hooks that would be lost are refused at once', () => {
  expect(() => toolSearch([], { maxResults: 0 })).toThrow('"maxResults" must be a whole number of at least 1')
  expect(() => toolSearch([], { limit: 3 })).toThrow('"limit" is not an option')
  expect(() => toolSearch([{ name: 'a' }, { name: 'a' }])).toThrow('Two tools are named "a"')
  expect(() => toolSearch(undefined)).toThrow('A tool must be an object')
  expect(() => toolSearch({ name: 'guarded', extendTools: () => [], approval: () => true })).toThrow(
    'its approval would never run',
  )
})
