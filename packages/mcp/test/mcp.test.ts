import { createMcpHandler, ProtocolError } from '@modelcontextprotocol/server'
import { approve, content, createAgent, memoryThread, run } from 'pawl'
import { mcp } from 'pawl/mcp'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import { definition, linked, overHttp, serverOf, text, turn } from './servers.ts'

test('shared, dotted and very long names are legal, unique and routed, and the same after a restart', async () => {
  const originals = [
    'search',
    'files.read',
    'files_read',
    'files/read',
    `${'x'.repeat(90)}a`,
    `${'x'.repeat(90)}b`,
    '検索',
  ]
  const start = (names) =>
    ['one', 'two'].map((prefix) => {
      const server = serverOf(
        names.map((name) => definition(name)),
        ({ name }) => text(`${prefix}:${name}`),
      )
      return mcp(() => linked(server), { prefix })
    })
  const { names } = await turn(start(originals))
  expect(new Set(names).size).toBe(14)
  expect(names.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([])
  expect(names.slice(0, 3)).toEqual(['one_search', 'one_files_read_088ed772', 'one_files_read'])
  const { outcomes } = await turn(start(originals.toReversed()), names)
  expect(outcomes).toEqual(['one', 'two'].flatMap((prefix) => originals.map((name) => `${prefix}:${name}`)))
})

test('every page is read once, and again when the server announces a change, which the app still hears of', async () => {
  const tools = ['a', 'b', 'c'].map((name) => definition(name))
  const server = serverOf(tools)
  const client = await linked(server)
  const heard = vi.fn()
  client.setNotificationHandler('notifications/tools/list_changed', heard)
  const [plugin, other] = [mcp(client), mcp(client)]
  const [first] = await Promise.all([plugin.extendTools(), turn([plugin])])
  expect((await turn([plugin])).names).toEqual(['a', 'b', 'c'])
  expect(server.pagesRead).toBe(2)

  await turn([other])
  tools.splice(1, 1, definition('d'))
  await server.sendToolListChanged()
  await vi.waitFor(() => expect(heard).toHaveBeenCalled())
  for (const each of [plugin, other]) expect((await turn([each])).names).toEqual(['a', 'd', 'c'])
  expect((await plugin.extendTools())[0]).toBe(first[0])
})

test('on the 2026 protocol it subscribes to changes, and skips an unusable tool', async () => {
  const tools = [definition('a'), definition('bad', { inputSchema: { type: 'object', $ref: '#/nowhere' } })]
  const handler = createMcpHandler(() => serverOf(tools))
  onTestFinished(() => handler.close())
  const client = await overHttp(handler.fetch, { versionNegotiation: { mode: 'auto' } })
  expect(client.getProtocolEra()).toBe('modern')
  const onSkip = vi.fn()
  const plugin = mcp(client, { onSkip })
  expect(await turn([plugin], ['a'])).toMatchObject({ names: ['a'], outcomes: ['a'] })
  tools.push(definition('b'), { name: 'worse', inputSchema: { type: 'string' } })
  handler.notify.toolsChanged()
  await vi.waitFor(async () => expect((await turn([plugin])).names).toEqual(['a', 'b']), 10_000)
  expect(onSkip.mock.calls.map(([{ name }]) => name)).toEqual(['bad', 'worse'])
})

test('a list is read again after listTtlMs, and one that never ends is a warning', async () => {
  const server = serverOf([definition('a')])
  const plugin = mcp(await linked(server), { listTtlMs: 0 })
  await turn([plugin])
  await turn([plugin])
  expect(server.pagesRead).toBe(2)
  server.setRequestHandler('tools/list', () => ({ tools: [], nextCursor: 'again' }))
  expect((await turn([plugin])).warnings[0].message).toMatch(/"fixture".*has not ended after 1000 pages/)
})

test.each([
  ['another page', () => ({ tools: [definition('b')] }), ['a', 'b']],
  ['the first page again', () => ({ tools: [definition('a')], nextCursor: '' }), ['a']],
  ['empty pages for ever', () => ({ tools: [], nextCursor: '' }), ['a']],
  ['a refusal', () => Promise.reject(new ProtocolError(-32602, 'Invalid cursor')), ['a']],
])('an empty cursor is sent back, and may lead to %s', async (_what, nextPage, expected) => {
  const [server, onSkip] = [serverOf([]), vi.fn()]
  server.setRequestHandler('tools/list', ({ params }) =>
    params?.cursor === '' ? nextPage() : { tools: [definition('a')], nextCursor: '' },
  )
  expect((await turn([mcp(await linked(server), { onSkip })])).names).toEqual(expected)
  expect(onSkip).not.toHaveBeenCalled()
})

test.each([
  [[1000, 9000], undefined, 1000],
  [[9000, 1000], undefined, 1000],
  [[900_000, 900_000], undefined, 900_000],
  [[undefined, undefined], undefined, 300_000],
  [[0, 0], 5000, 5000],
])('pages with a ttlMs of %j and a listTtlMs of %s are kept for %i ms', async (ttls, listTtlMs, keptMs) => {
  vi.setSystemTime(0)
  onTestFinished(() => vi.useRealTimers())
  const server = serverOf([])
  const list = vi.fn(({ params }) =>
    params?.cursor ? { tools: [], ttlMs: ttls[1] } : { tools: [], ttlMs: ttls[0], nextCursor: 'next' },
  )
  server.setRequestHandler('tools/list', list)
  const plugin = mcp(await linked(server), { listTtlMs })
  const pagesRead = []
  for (const now of [0, keptMs - 1, keptMs]) {
    vi.setSystemTime(now)
    await plugin.extendTools()
    pagesRead.push(list.mock.calls.length)
  }
  expect(pagesRead).toEqual([2, 2, 4])
})

test('tools that are only for an app, or run only as tasks, are not offered to the model', async () => {
  const tools = [
    definition('button', { _meta: { ui: { visibility: ['app'] } } }),
    definition('shared', { _meta: { ui: { visibility: ['model', 'app'] } } }),
    definition('batch', { execution: { taskSupport: 'required' } }),
    definition('either', { execution: { taskSupport: 'optional' } }),
  ]
  const [client, onSkip] = [await linked(serverOf(tools)), vi.fn()]
  expect((await turn([mcp(client, { onSkip })])).names).toEqual(['shared', 'either'])
  expect((await turn([mcp(client, { onSkip, include: ['button'] })])).names).toEqual([])
  expect(onSkip.mock.calls.map(([{ message }]) => message)).toEqual([
    expect.stringMatching(/"batch".*only as a task/),
    expect.stringMatching(/"button".*own app/),
  ])
})

test('each unusable tool is reported once, and the rest work', async () => {
  const tools = [
    definition('dangling', { inputSchema: { type: 'object', properties: { a: { $ref: '#/$defs/none' } } } }),
    definition('scalar', { inputSchema: { type: 'string' } }),
    { name: 'bare' },
    null,
    definition('good', { outputSchema: { type: 'object', $ref: '#/nowhere' } }),
    definition('good'),
  ]
  const onSkip = vi.fn()
  const plugin = mcp(await linked(serverOf(tools)), { prefix: 'p', onSkip, listTtlMs: 0 })
  await turn([plugin])
  expect(await turn([plugin], ['p_good'])).toMatchObject({ names: ['p_good'], outcomes: ['good'] })
  expect(onSkip.mock.calls.map(([{ name }]) => name)).toEqual(['dangling', 'scalar', 'bare', '', 'good'])
  expect(onSkip.mock.calls[0][0].message).toMatch(/server "p": the tool "dangling" is left out.*\$defs\/none/)
})

const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' }
const imagePart = { type: 'image', url: 'data:image/png;base64,AAAA', mediaType: 'image/png' }

test.each([
  ['texts', { content: [...text('a').content, ...text('b').content] }, 'a\nb'],
  ['nothing', { content: [] }, ''],
  ['structured content', { ...text('{"n":1}'), structuredContent: { n: 1 } }, { n: 1 }],
  [
    'a copy with its keys in another order',
    { ...text('{"b": 2, "a": "\\u00e9"}'), structuredContent: { a: 'é', b: 2 } },
    { a: 'é', b: 2 },
  ],
  ['a wrapped text', { ...text('Hi'), structuredContent: { content: 'Hi' } }, { content: 'Hi' }],
  [
    'a wrapped list',
    { content: [...text('1').content, ...text('2').content], structuredContent: { result: [1, 2] } },
    { result: [1, 2] },
  ],
  ['data and no text', { content: [], structuredContent: { n: 1 } }, { n: 1 }],
  [
    'text that its data lacks',
    { ...text('Lunch is at noon.'), structuredContent: { fileName: 'a' } },
    '{"fileName":"a"}\nLunch is at noon.',
  ],
  [
    'an id that its data has rounded',
    { ...text('{"id":1311768467463790321}'), structuredContent: JSON.parse('{"id":1311768467463790321}') },
    '{"id":1311768467463790321}',
  ],
  ['JSON that its data lacks', { ...text('{"n":"a b"}'), structuredContent: { n: 'ab' } }, '{"n":"ab"}\n{"n":"a b"}'],
  [
    'a copy and a warning',
    { content: [...text('{"n":1}').content, ...text('Stale.').content], structuredContent: { n: 1 } },
    '{"n":1}\nStale.',
  ],
  ['an image', { content: [...text('a').content, image] }, content([{ type: 'text', text: 'a' }, imagePart])],
  [
    'an image with data',
    { content: [image], structuredContent: { n: 1 } },
    content([{ type: 'text', text: '{"n":1}' }, imagePart]),
  ],
  [
    'an image, a caption and data',
    { content: [...text('a').content, image], structuredContent: { n: 1 } },
    content([{ type: 'text', text: '{"n":1}' }, { type: 'text', text: 'a' }, imagePart]),
  ],
  [
    'an image and data that its text repeats',
    { content: [...text('{ "n": 1 }').content, image], structuredContent: { n: 1 } },
    content([{ type: 'text', text: '{ "n": 1 }' }, imagePart]),
  ],
  ['an image that its data repeats', { content: [image], structuredContent: { image } }, content([imagePart])],
  ['a link', { content: [{ type: 'resource_link', uri: 'file:///a', name: 'a' }] }, '[a](file:///a)'],
  ['a text resource', { content: [{ type: 'resource', resource: { uri: 'file:///a', text: 'b' } }] }, 'file:///a:\nb'],
  [
    'a binary resource',
    { content: [{ type: 'resource', resource: { uri: 'file:///a.pdf', blob: 'AAAA', mimeType: 'application/pdf' } }] },
    content([
      { type: 'file', url: 'data:application/pdf;base64,AAAA', mediaType: 'application/pdf', filename: 'a.pdf' },
    ]),
  ],
])('a result with %s is mapped', async (_what, result, output) => {
  const { toolResults } = await turn([mcp(await linked(serverOf([definition('a')], () => result)))], ['a'])
  expect(toolResults[0].output).toEqual(output)
})

test('isError, a protocol error and invalid arguments are failed results', async () => {
  const tools = [definition('soft'), definition('hard'), definition('typed', { inputSchema: { required: ['id'] } })]
  const server = serverOf(tools, ({ name }) => {
    if (name === 'hard') throw new ProtocolError(-32602, 'No such row')
    return { ...text('Disk full'), isError: true }
  })
  const { toolResults } = await turn([mcp(await linked(server))], ['soft', 'hard', 'typed'])
  expect(toolResults).toMatchObject([
    { code: 'failed', error: 'Disk full' },
    { code: 'failed', error: 'The MCP server "fixture" answered with an error: No such row' },
    { code: 'invalid_input' },
  ])
})

test('progress reaches the turn, and an abort or a timeout reaches the server', async () => {
  let cancelled = 0
  const server = serverOf([definition('slow')], async (_params, { mcpReq }) => {
    const aborted = new Promise((resolve) => mcpReq.signal.addEventListener('abort', resolve))
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, total: 2 }
    await mcpReq.notify({ method: 'notifications/progress', params })
    await aborted
    return text(`${++cancelled}`)
  })
  const client = await linked(server)
  const controller = new AbortController()
  const onEvent = (event) => event.type === 'tool.progress' && controller.abort(event.data)
  await expect(turn([mcp(client)], ['slow'], { signal: controller.signal, onEvent })).rejects.toMatchObject({
    code: 'aborted',
  })
  expect(controller.signal.reason).toEqual({ progress: 1, total: 2 })
  expect((await turn([mcp(client, { timeoutMs: 50 })], ['slow'])).toolResults[0].code).toBe('timeout')
  await vi.waitFor(() => expect(cancelled).toBe(2), 10_000)
})

test('hints count only when they are trusted', async () => {
  const hinted = ['readOnlyHint', 'idempotentHint'].map((hint) => definition(hint, { annotations: { [hint]: true } }))
  const client = await linked(serverOf(hinted))
  const flags = async (options) =>
    (await mcp(client, options).extendTools()).map((tool) => [tool.readOnly, tool.idempotent])
  expect((await flags({})).flat()).toEqual([false, false, false, false])
  expect((await flags({ trustHints: true })).flat()).toEqual([true, false, false, true])
})

test('include takes a list or a function, and a name that the server lacks is reported', async () => {
  const client = await linked(serverOf(['a', 'b', 'c'].map((name) => definition(name))))
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {})
  onTestFinished(() => warn.mockRestore())
  const plugin = mcp(client, { include: ['b', 'typo'] })
  const warnings = [{ code: 'tool_left_out', message: expect.stringContaining('"typo"') }]
  for (const _ of [1, 2]) expect(await turn([plugin])).toMatchObject({ names: ['b'], warnings })
  expect(warn).not.toHaveBeenCalled()
  await plugin.extendTools()
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('"typo"'))
  expect((await turn([mcp(client, { include: ({ name }) => name !== 'b' })])).names).toEqual(['a', 'c'])
})

test.each([[true], [['db.drop']], [({ name, input }) => name === 'db.drop' && input.all]])(
  'with approval %s a call waits, and runs once when a new process approves',
  async (approval) => {
    const call = vi.fn(() => text('dropped'))
    const start = () => mcp(() => linked(serverOf([definition('db.drop')], call)), { prefix: 'p', approval })
    const [name] = (await turn([start()])).names
    const paused = await turn([start()], [{ name, args: { all: true } }])
    expect(call).not.toHaveBeenCalled()
    const thread = memoryThread(JSON.parse(JSON.stringify(await paused.thread.read())))
    const agent = createAgent({ runner: mockRunner().enqueueResponse({ content: 'Done.' }), plugins: [start()] })
    expect((await run(agent, approve(paused.pending[0].id), { thread })).toolResults[0].output).toBe('dropped')
    expect(call).toHaveBeenCalledOnce()
  },
)

test('a misspelt name in approval stops the turn, and bad arguments are refused at once', async () => {
  const client = await linked(serverOf([definition('drop')]))
  await expect(turn([mcp(client, { prefix: 'p', approval: ['p_drop'] })])).rejects.toThrow('has no tool "p_drop"')
  expect(() => mcp({ callTool() {} })).toThrow('needs a Client')
  const versionOne = { listTools() {}, callTool() {}, assertCapabilityForMethod() {} }
  expect(() => mcp(versionOne)).toThrow('needs a Client')
  expect(() => mcp(client, { aproval: true })).toThrow('"aproval" is not an option')
  expect(() => mcp(client, { timeoutMs: -1 })).toThrow('timeoutMs')
})
