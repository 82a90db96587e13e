import {
  approve,
  content,
  createAgent,
  deny,
  memoryThread,
  providerTool,
  readThread,
  resume,
  run,
  tool,
  watch,
} from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { gemini } from 'pawl/gemini'
import { responses } from 'pawl/responses'
import * as v from 'valibot'
import { fallback } from 'pawl/runner-kit'
import { describe, expect, test, vi } from 'vitest'
import { answer, candidate } from './gemini-support.ts'
import {
  apis,
  blockStream,
  chunk,
  failureOf,
  finishPart,
  modelOf,
  outputMessage,
  outputStream,
  png,
  replying,
} from './support.ts'

const said = outputStream([outputMessage('Done.')])
const claudeSaid = blockStream([{ type: 'text', text: 'Done.' }])
const isOfTool = ({ type }) => type === 'tool.call' || type === 'tool.result'

async function turn(create, replies, tools, options, more) {
  const { fetch, requests } = replying(...replies)
  const agent = createAgent({ runner: create({ model: 'm', fetch, ...options }), tools, ...more })
  const events = []
  return { ...(await run(agent, 'Go', { onEvent: (event) => void events.push(event) })), agent, events, requests }
}

const search = { type: 'web_search_call', id: 'ws_1', status: 'completed', action: { query: 'tides' } }
const claudeSearch = [
  {
    type: 'server_tool_use',
    id: 's',
    name: 'web_search',
    input: {},
    deltas: [{ type: 'input_json_delta', partial_json: '{"query":"tides"}' }],
  },
  {
    type: 'web_search_tool_result',
    tool_use_id: 's',
    content: [{ url: 'https://a.test', encrypted_content: 'SECRET' }],
  },
]
const groundingMetadata = { webSearchQueries: ['tides'], searchEntryPoint: { renderedContent: '<b>CHIPS</b>' } }
const executed = { index: 0, type: 'search', arguments: '{"query":"tides"}' }
const searches = [
  { create: responses, definition: { type: 'web_search' }, reply: outputStream([search, outputMessage('Done.')]) },
  {
    create: anthropic,
    definition: { type: 'web_search_20250305', name: 'web_search' },
    reply: blockStream([...claudeSearch, { type: 'text', text: 'Done.' }]),
  },
  {
    create: gemini,
    definition: { googleSearch: {} },
    reply: [candidate([{ text: 'Done.' }], 'STOP', { groundingMetadata })],
  },
  {
    create: chat,
    definition: { type: 'browser_search' },
    reply: [
      chunk({ executed_tools: [executed] }),
      chunk({ executed_tools: [{ ...executed, output: 'High' }] }),
      chunk({ content: 'Done.' }, 'stop'),
    ],
  },
]

describe.each(searches)('a search that $create.name() has its provider run', ({ create, definition, reply }) => {
  const find = providerTool({ name: 'find', definition })

  test("is sent in the provider's form, counted, and reported under its name, live and from the log", async () => {
    const { events, requests, usage, thread, warnings } = await turn(create, [reply], [find])
    expect(requests[0].body.tools).toEqual([definition])
    expect([usage.hostedCalls, warnings]).toEqual([{ find: 1 }, []])
    const live = events.filter(isOfTool)
    expect(live).toMatchObject([
      { type: 'tool.call', toolName: 'find', hosted: true, arguments: expect.stringContaining('tides') },
      { type: 'tool.result', toolName: 'find', hosted: true, toolCallId: live[0].toolCallId, result: { ok: true } },
    ])
    expect(JSON.stringify(live)).not.toContain('SECRET')
    const stored = []
    for await (const event of watch(thread)) if (isOfTool(event)) stored.push(event)
    expect(stored).toMatchObject(live)
  })

  test('has the same events from body.tools', async () => {
    const { events } = await turn(create, [reply], [], { body: { tools: [definition] } })
    expect(events.filter(isOfTool).map(({ hosted }) => hosted)).toEqual([true, true])
  })

  test('from body.tools is not offered until all that the model is shown is stored', async () => {
    const stored = memoryThread()
    const append = (...args) => new Promise((wake) => setTimeout(wake, 60)).then(() => stored.append(...args))
    const calls = [{ id: 'c', name: 'look', pieces: ['{}'] }]
    const calling =
      apis.find((api) => api.create === create)?.stream({ calls }) ?? answer({ functionCall: { name: 'look' } })
    let seen
    const { fetch } = replying(calling, async () => ((seen = JSON.stringify(await stored.read())), reply))
    const runner = fallback(create({ model: 'm', fetch, body: { tools: [definition] } }))
    const tools = [tool({ name: 'look', execute: () => 'LOOKED' })]
    await run(createAgent({ runner, tools }), 'Go', { thread: { ...stored, append } })
    expect(seen).toContain('LOOKED')
  })

  test.each([{ tools: [] }, { toolChoice: 'none' }, { toolChoice: { allow: [] } }])(
    'is held back by %j',
    async (step) => {
      const { requests } = await turn(create, [reply], [find], {}, { dynamicParams: () => step })
      expect(requests[0].body.tools).toBeUndefined()
    },
  )

  test("leaves out other providers' tools, with a warning for each", async () => {
    const others = searches.slice(0, 3).filter((other) => other.create !== create)
    const tools = others.map((other) => providerTool({ name: other.create.name, definition: other.definition }))
    const { requests, warnings } = await turn(create, [reply], tools)
    expect(requests[0].body.tools).toBeUndefined()
    expect(warnings).toEqual(
      tools.map(({ name }) => ({ code: 'tool_left_out', message: expect.stringContaining(`"${name}"`) })),
    )
  })
})

test("aiSdk() takes its package's tools, and leaves out another's", async () => {
  const call = { toolCallId: 's', toolName: 'find', providerExecuted: true }
  const model = modelOf(
    [[{ type: 'tool-call', ...call, input: '{}' }, { type: 'tool-result', ...call, result: [] }, finishPart()]],
    { provider: 'openai.responses' },
  )
  const tools = [
    providerTool({ name: 'find', definition: { type: 'provider', id: 'openai.web_search', args: {} } }),
    providerTool({ name: 'other', definition: { googleSearch: {} } }),
  ]
  const { events, warnings, usage } = await turn(() => aiSdk(model), [], tools)
  expect(model.calls[0].tools).toEqual([{ type: 'provider', id: 'openai.web_search', name: 'find', args: {} }])
  expect(events.filter(isOfTool)).toMatchObject([{ hosted: true }, { hosted: true }])
  expect([warnings, usage.hostedCalls]).toMatchObject([[{ code: 'tool_left_out' }], { find: 1 }])
})

test("Gemini's Search Suggestions are the search's output", async () => {
  const { events } = await turn(gemini, [searches[2].reply], [])
  expect(events.findLast(isOfTool).result.output).toEqual({ searchSuggestions: '<b>CHIPS</b>' })
})

test.each(searches.slice(0, 2))(
  '$create.name() counts a search whose response then breaks off',
  async ({ create, definition, reply }) => {
    const error = await failureOf(turn(create, [reply.slice(0, -2)], [providerTool({ name: 'find', definition })]))
    expect(error.result.usage.hostedCalls).toEqual({ find: 1 })
  },
)

test('a hosted call that fails has a failed result', async () => {
  const failed = {
    ...claudeSearch[1],
    content: { type: 'web_search_tool_result_error', error_code: 'max_uses_exceeded' },
  }
  const { events } = await turn(anthropic, [blockStream([claudeSearch[0], failed])], [])
  expect(events.findLast(isOfTool).result).toMatchObject({ ok: false, error: 'max_uses_exceeded' })
})

test.each([
  [
    'responses',
    responses,
    outputStream([{ type: 'image_generation_call', id: 'ig_1', status: 'completed', result: 'AAAA' }]),
  ],
  ['chat', chat, [chunk({ images: [{ image_url: { url: png.url } }] }, 'stop')]],
  ['gemini', gemini, answer({ inlineData: { mimeType: 'image/png', data: 'AAAA' } })],
  [
    'aiSdk',
    () => aiSdk(modelOf([[{ type: 'file', mediaType: 'image/png', data: new Uint8Array(3) }, finishPart()]])),
    [],
  ],
])('an image that %s makes is in the message and in step.end, and is stored once', async (_name, create, reply) => {
  const { events, thread } = await turn(create, [reply], [])
  expect(events.find(({ type }) => type === 'step.end').files).toMatchObject([png])
  expect((await readThread(thread)).items.at(-1).content).toMatchObject([png])
  expect(JSON.stringify(await thread.read()).split('AAAA')).toHaveLength(2)
})

test('a generated image goes back to OpenAI, and another provider is said not to get it', async () => {
  const image = { type: 'image_generation_call', id: 'ig_1', status: 'completed', result: 'AAAA' }
  const { agent, thread, requests } = await turn(responses, [outputStream([{ ...image, size: 'auto' }]), said], [])
  expect((await run(agent, 'Bluer', { thread })).warnings).toEqual([])
  expect(requests[1].body.input[1]).toEqual(image)
  const claude = createAgent({ runner: anthropic({ model: 'm', fetch: replying(claudeSaid).fetch }) })
  expect((await run(claude, 'Well?', { thread })).warnings).toMatchObject([{ code: 'file_left_out' }])
})

describe("OpenAI's shell", () => {
  const asked = { type: 'shell_call', id: 'sh_1', call_id: 'c', status: 'completed', action: { commands: ['ls'] } }
  const shell = (options) => providerTool({ name: 'sh', definition: { type: 'shell' }, ...options })
  const exit = (exit_code) => ({ type: 'exit', exit_code })

  test('is checked by its parameters before anybody is asked, and the provider is not sent them', async () => {
    const execute = vi.fn(() => 'a.txt')
    const approval = vi.fn(() => false)
    const parameters = v.object({ action: v.object({ commands: v.array(v.string()) }) })
    const unfit = { ...asked, id: 'sh_0', call_id: 'b', action: { commands: 'ls' } }
    const fit = { ...asked, action: { commands: ['ls'], max_output_length: 99 } }
    const { toolResults, requests } = await turn(
      responses,
      [outputStream([unfit]), outputStream([fit]), said],
      [shell({ parameters, approval, execute })],
    )
    expect(toolResults).toMatchObject([{ code: 'invalid_input' }, { output: 'a.txt' }])
    for (const { mock } of [approval, execute]) {
      expect(mock.calls.map(([input]) => input)).toEqual([{ action: { commands: ['ls'] } }])
    }
    expect(requests[0].body.tools).toEqual([{ type: 'shell' }])
    expect(requests[2].body.input.slice(1)).toMatchObject([
      unfit,
      { type: 'shell_call_output', output: [{ stderr: expect.stringContaining('commands') }] },
      fit,
      { type: 'shell_call_output', max_output_length: 99 },
    ])
  })

  test("waits for approval, survives a kill, runs once, and goes back in the provider's form", async () => {
    const execute = vi.fn(() => [{ stdout: 'a.txt', stderr: '', outcome: exit(0) }])
    let killed
    const kill = async () => {
      await vi.waitFor(async () => expect(JSON.stringify(await thread.read())).toContain('a.txt'))
      // The store as a process that dies here leaves it, once its lease has run out.
      killed = memoryThread(
        (await thread.read()).map((entry) => (entry.type === 'lease' ? { ...entry, until: 0 } : entry)),
      )
      return said
    }
    const { agent, thread, pending, requests } = await turn(
      responses,
      [outputStream([asked]), kill, said],
      [shell({ approval: true, execute })],
    )
    expect([pending, execute.mock.calls]).toMatchObject([[{ toolName: 'sh' }], []])
    await run(agent, approve(pending[0].id), { thread })

    expect((await run(agent, resume(), { thread: killed })).text).toBe('Done.')
    expect(execute.mock.calls.map(([input]) => input)).toEqual([{ action: { commands: ['ls'] } }])
    expect(requests[2].body.input.slice(1)).toEqual([
      asked,
      { type: 'shell_call_output', call_id: 'c', output: execute() },
    ])
  })

  test.each([
    ['text', { execute: () => 'a.txt' }, { stdout: 'a.txt', stderr: '', outcome: exit(0) }],
    ['one command', { execute: () => ({ stderr: 'No', exitCode: 2 }) }, { stdout: '', stderr: 'No', outcome: exit(2) }],
    [
      'a throw',
      { execute: () => Promise.reject(new Error('Broken')) },
      { stderr: expect.stringContaining('Broken'), outcome: exit(1) },
    ],
    ['a timeout', { timeoutMs: 1, execute: () => new Promise(() => {}) }, { outcome: { type: 'timeout' } }],
  ])('takes %s as its output', async (_what, options, output) => {
    const { requests } = await turn(responses, [outputStream([asked]), said], [shell(options)])
    expect(requests[1].body.input[2].output).toMatchObject([output])
  })

  test('in a container is a hosted call', async () => {
    const environment = { type: 'container_reference', container_id: 'box' }
    const ran = outputStream([
      { ...asked, environment },
      { type: 'shell_call_output', id: 'o', call_id: 'c', output: [] },
    ])
    const { events } = await turn(responses, [ran], [shell({ definition: { type: 'shell', environment } })])
    expect(events.filter(isOfTool)).toMatchObject([1, 2].map(() => ({ toolName: 'sh', toolCallId: 'c', hosted: true })))
  })
})

test('a denied patch goes back as failed', async () => {
  const asked = {
    type: 'apply_patch_call',
    id: 'p',
    call_id: 'c',
    status: 'completed',
    operation: { type: 'delete_file', path: 'a' },
  }
  const execute = vi.fn()
  const patch = providerTool({ name: 'patch', definition: { type: 'apply_patch' }, approval: true, execute })
  const { agent, thread, pending, requests } = await turn(responses, [outputStream([asked]), said], [patch])
  expect(pending[0].input).toEqual({ operation: asked.operation })
  await run(agent, deny(pending[0].id, 'Keep it'), { thread })
  expect(requests[1].body.input[2]).toEqual({
    type: 'apply_patch_call_output',
    call_id: 'c',
    status: 'failed',
    output: expect.stringContaining('Keep it'),
  })
  expect(execute).not.toHaveBeenCalled()
})

describe("Claude's own tools", () => {
  const using = (block) => blockStream([{ type: 'tool_use', id: 'c', ...block }], 'tool_use')

  test("run under the agent's name, and go back under Claude's", async () => {
    const definition = { type: 'computer_20251124', name: 'computer', display_width_px: 8, display_height_px: 6 }
    const screen = providerTool({ name: 'screen', definition, execute: () => content([png]) })
    const use = { name: 'computer', input: { action: 'screenshot' } }
    const dynamicParams = () => ({ toolChoice: { name: 'screen' } })
    const replies = [using(use), claudeSaid]
    const { requests, events } = await turn(
      anthropic,
      replies,
      [screen],
      { headers: { 'anthropic-beta': 'mine' } },
      { dynamicParams },
    )
    expect(events.find(isOfTool)).toMatchObject({ toolName: 'screen', arguments: '{"action":"screenshot"}' })
    expect(requests[0].body).toMatchObject({ tools: [definition], tool_choice: { name: 'computer' } })
    expect(requests[0].headers['anthropic-beta']).toBe('mine, computer-use-2025-11-24')
    expect(requests[1].body.messages.slice(1)).toMatchObject([
      { content: [use] },
      { content: [{ content: [{ type: 'image' }] }] },
    ])
  })

  test('in a toolset say which member is called', async () => {
    const execute = vi.fn(() => 'ok')
    const use = { name: 'type', toolset_name: 'computer', input: { text: 'hi' } }
    const screen = providerTool({ name: 'screen', definition: { type: 'computer_toolset_20260801' }, execute })
    const { requests } = await turn(anthropic, [using(use), claudeSaid], [screen])
    expect(execute.mock.calls[0][0]).toEqual({ name: 'type', input: { text: 'hi' } })
    expect(requests[1].body.messages.slice(1)).toMatchObject([
      { content: [use] },
      { content: [{ toolset_name: 'computer' }] },
    ])
  })

  test('are an error without execute', async () => {
    const bash = providerTool({ name: 'bash', definition: { type: 'bash_20250124', name: 'bash' } })
    await expect(turn(anthropic, [using({ name: 'bash', input: {} })], [bash])).rejects.toThrow(
      'as a providerTool() with an execute',
    )
  })
})

test.each([
  ['shell_call', 'providerTool()'],
  ['local_shell_call', 'providerTool()'],
  ['computer_call', 'tool()'],
  ['mcp_approval_request', 'mcp()'],
])('a %s that nothing can run is an error that names %s', async (type, remedy) => {
  const error = await failureOf(turn(responses, [outputStream([{ type, id: 'x', call_id: 'c' }])], []))
  expect(error).toMatchObject({ code: 'config', message: expect.stringContaining(remedy) })
})

test.each([
  [{ definition: { type: 'web_search' }, approval: true }, 'no approval can hold it back'],
  [{ definition: 'web_search' }, 'definition'],
  [{ definition: {}, description: 'Searches' }, 'description'],
  [{ definition: {}, parameters: v.object({}) }, 'parameters'],
])('providerTool(%j) is refused', (options, message) => {
  expect(() => providerTool({ name: 'find', ...options })).toThrow(message)
})

test('a runner that ignores provider tools is said to leave them out', async () => {
  const tools = [providerTool({ name: 'find', definition: { type: 'web_search' } })]
  const { warnings } = await run(createAgent({ runner: async () => ({ items: [] }), tools }), 'Go')
  expect(warnings).toMatchObject([{ code: 'tool_left_out', message: expect.stringContaining('"find"') }])
})

test.each([
  [
    anthropic,
    { type: 'bash_20250124', name: 'bash' },
    blockStream([{ type: 'tool_use', id: 'c', name: 'bash', input: {} }], 'tool_use'),
  ],
  [
    gemini,
    { computerUse: { environment: 'ENVIRONMENT_BROWSER' } },
    answer({ functionCall: { name: 'click_at', args: {} } }),
  ],
])('%o fails on a call of %j in body.tools, which nothing can run', async (create, definition, reply) => {
  expect((await failureOf(turn(create, [reply], [], { body: { tools: [definition] } }))).code).toBe('config')
})

test('a copy of a hosted tool cannot ask for approval either', () => {
  const find = providerTool({ name: 'find', definition: { type: 'web_search' } })
  expect(() => createAgent({ runner: vi.fn(), tools: [{ ...find, approval: true }] })).toThrow('no approval')
})

describe.each(apis)("a step's own choices on $name", ({ create, stream }) => {
  test('its body goes over that of the runner, and its runner is for that step alone', async () => {
    const [usual, other] = [
      replying(stream({ text: 'ok' })),
      replying(stream({ calls: [{ id: 'c', name: 'look', pieces: [] }] })),
    ]
    const runner = create({ model: 'other', fetch: other.fetch, body: { top_p: 1, user: 'a' } })
    const agent = createAgent({
      runner: create({ model: 'usual', fetch: usual.fetch }),
      tools: [tool({ name: 'look', execute: () => 1 })],
      dynamicParams: ({ iterations }) => (iterations === 0 ? { runner, body: { top_p: 0.5 } } : undefined),
    })
    await run(agent, 'Go')
    expect(other.requests.map(({ body }) => body)).toMatchObject([{ top_p: 0.5, user: 'a' }])
    expect(usual.requests.map(({ body }) => body.top_p)).toEqual([undefined])
  })

  test.each(['model', 'messages', 'input', 'tools'])('its body may not hold %s', async (field) => {
    const dynamicParams = () => ({ body: { [field]: [] } })
    await expect(turn(create, [], [], {}, { dynamicParams })).rejects.toThrow('may not hold')
  })
})
