import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { approve, content, createAgent, providerTool, run, stepCountIs, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { gemini } from 'pawl/gemini'
import { responses } from 'pawl/responses'
import { describe, expect, test } from 'vitest'
import { answer } from '../../packages/runners/test/gemini-support.ts'
import { apis, blockStream, failureOf, outputStream, png, replying } from '../../packages/runners/test/support.ts'
import { compile } from '../../test/compile.ts'
import { readExchanges } from './exchanges.ts'
import { geminiTypeErrors } from './gemini-types.ts'
import { expectValidRequest, recordings, waitForClient } from './wire.ts'

const runners = { responses, messages: anthropic }
const said = { responses: apis[1].stream({ text: 'ok' }), messages: apis[2].stream({ text: 'ok' }) }
const packages = {
  responses: (fetch) => aiSdk(createOpenAI({ apiKey: 'k', fetch }).responses('gpt-5')),
  messages: (fetch) => aiSdk(createAnthropic({ apiKey: 'k', fetch })('claude-sonnet-4-5')),
}
const recorded = (name) => recordings.find((recording) => recording.name === name).responses[0].text
const offer = (definition, execute) => providerTool({ name: `my_${definition.type ?? 'tool'}`, definition, execute })

async function turn(runner, tools = [], options) {
  const events = []
  const agent = createAgent({ runner, tools, ...options })
  const result = await run(agent, 'Go', { onEvent: (event) => void events.push(event) })
  const hosted = (type) => events.filter((event) => event.hosted && event.type === type)
  return { ...result, agent, events, calls: hosted('tool.call'), results: hosted('tool.result') }
}

const hostedCall =
  /^(server_tool_use|mcp_tool_use|(web_search|file_search|code_interpreter|tool_search|mcp)_call|program)$/
const hostedResult = /_tool_result$|_output$|^(web_search|file_search|code_interpreter|mcp)_call$/
const withHosted = recordings.filter(
  ({ name, responses: all }) =>
    !waitForClient.includes(name) &&
    all.some(({ expected }) => expected.outputTypes?.some((type) => hostedCall.test(type) || hostedResult.test(type))),
)

test('the recordings with hosted calls are found', () => expect(withHosted.length).toBeGreaterThanOrEqual(14))

test.each(withHosted)('$name has an event for each hosted call and result', async ({ api, responses: all }) => {
  for (const { expected, text } of all) {
    const runner = runners[api]({ model: 'm', fetch: replying(text).fetch })
    const { calls, results } = await turn(runner, [], { stopConditions: [stepCountIs(1)] })
    const count = (types) => expected.outputTypes.filter((type) => types.test(type)).length
    expect([calls.length, results.length]).toEqual([count(hostedCall), count(hostedResult)])
    for (const call of calls) expect(JSON.parse(call.arguments)).toBeTypeOf('object')
    if (calls.length === results.length && all.length === 1) {
      expect(results.map(({ toolCallId }) => toolCallId).sort()).toEqual(
        calls.map(({ toolCallId }) => toolCallId).sort(),
      )
    }
  }
})

describe.each([
  ['responses()', (fetch) => responses({ model: 'm', fetch })],
  ['aiSdk()', packages.responses],
])('%s', (_name, runnerFor) => {
  test.each([
    ['file-search', { fileId: 'file-Ebzhf8H4DPGPr9pUhr7n7v', filename: 'ai.pdf' }],
    ['code-interpreter', { fileId: 'cfile_68c2e7084ab48191a67824aa1f4c90f1', filename: 'roll2dice_sums_10000.csv' }],
  ])('gives the file that %s cites as a source', async (name, source) => {
    const { items, calls } = await turn(runnerFor(replying(recorded(`responses/openai-${name}`)).fetch))
    expect(items.at(-1).sources).toMatchObject([source])
    expect(calls.length).toBeGreaterThan(0)
  })

  test.each([
    ['apply-patch', 'apply_patch', 'operation', { status: 'completed', output: 'Done' }],
    ['local-shell', 'local_shell', 'action', { output: 'Done' }],
  ])("runs the call of %s, and answers in the provider's form", async (name, type, field, output) => {
    const inputs = []
    const { fetch, requests } = replying(recorded(`responses/openai-${name}`), said.responses)
    await turn(runnerFor(fetch), [offer({ type }, (input) => (inputs.push(input), 'Done'))])
    expect(inputs).toMatchObject([{ [field]: expect.any(Object) }])
    expect(requests[1].body.tools).toEqual([{ type }])
    expect(requests[1].body.input.at(-1)).toMatchObject({
      type: `${type}_call_output`,
      call_id: expect.stringMatching(/^call_/),
      ...output,
    })
  })

  test("gives a shell's failure in the provider's form", async () => {
    const asked = { type: 'shell_call', id: 'sh_1', call_id: 'c', status: 'completed', action: { commands: ['ls'] } }
    const { fetch, requests } = replying(
      outputStream([asked], { usage: { input_tokens: 1, output_tokens: 1 } }),
      said.responses,
    )
    await turn(runnerFor(fetch), [offer({ type: 'shell' }, () => Promise.reject(new Error('Broken')))])
    expect(requests[1].body.input.at(-1)).toMatchObject({
      type: 'shell_call_output',
      output: [{ outcome: { exit_code: 1 } }],
    })
  })

  test('names mcp() when a hosted server asks for approval', async () => {
    await expect(turn(runnerFor(replying(recorded('responses/openai-mcp-approval-request')).fetch))).rejects.toThrow(
      'mcp()',
    )
  })
})

test.each(waitForClient)('%s is a clear error when nothing can run it', async (name) => {
  const error = await failureOf(turn(responses({ model: 'm', fetch: replying(recorded(name)).fetch })))
  expect(error).toMatchObject({ code: 'config', message: expect.stringContaining('waits for an answer') })
})

test("aiSdk() runs Claude's bash, and leaves out a search that never got its result", async () => {
  const search = { type: 'server_tool_use', id: 's', name: 'web_search', input: {} }
  const use = { type: 'tool_use', id: 'c', name: 'bash', input: { command: 'ls' } }
  const { fetch, requests } = replying(blockStream([search, use], 'tool_use'), said.messages)
  const tools = [
    offer({ type: 'bash_20250124', name: 'bash' }, () => 'a.txt'),
    offer({ type: 'web_search_20250305', name: 'web_search' }),
  ]
  const { agent, thread, calls } = await turn(packages.messages(fetch), tools)
  await run(agent, 'More', { thread })
  expect(calls).toMatchObject([{ toolName: 'my_web_search_20250305' }])
  expect(requests[1].body.messages.slice(1)).toMatchObject([
    { content: [{ id: 's' }, use] },
    { content: [{ content: 'a.txt' }] },
  ])
  expect(requests[2].body.messages[1].content).toMatchObject([use])
})

test.each([
  [
    'messages',
    {
      type: 'web_search_20250305',
      name: 'web_search',
      max_uses: 2,
      allowed_domains: ['a.test'],
      user_location: { type: 'approximate', city: 'Oslo' },
    },
  ],
  [
    'messages',
    {
      type: 'web_fetch_20250910',
      name: 'web_fetch',
      blocked_domains: ['a.test'],
      citations: { enabled: true },
      max_content_tokens: 9,
    },
  ],
  [
    'messages',
    { type: 'computer_20250124', name: 'computer', display_width_px: 8, display_height_px: 6, display_number: 1 },
  ],
  ['messages', { type: 'text_editor_20250728', name: 'str_replace_based_edit_tool', max_characters: 9 }],
  [
    'responses',
    {
      type: 'web_search',
      search_context_size: 'low',
      external_web_access: false,
      filters: { allowed_domains: ['a.test'] },
    },
  ],
  [
    'responses',
    { type: 'file_search', vector_store_ids: ['v'], max_num_results: 2, filters: { type: 'eq', key: 'a_b', value: 1 } },
  ],
  ['responses', { type: 'code_interpreter', container: { type: 'auto', file_ids: ['f'] } }],
  [
    'responses',
    {
      type: 'image_generation',
      background: 'opaque',
      moderation: 'auto',
      output_compression: 9,
      output_format: 'webp',
      quality: 'low',
      size: 'auto',
    },
  ],
])("aiSdk() sends a %s tool in its provider's own form with all its settings: %j", async (api, definition) => {
  const { fetch, requests } = replying(
    api === 'messages' ? said.messages : outputStream([], { usage: { input_tokens: 1, output_tokens: 1 } }),
  )
  const { warnings } = await turn(packages[api](fetch), [offer(definition)])
  expect([warnings, requests[0].body.tools]).toEqual([[], [definition]])
})

test("aiSdk() answers each shell call in that call's form when it goes on in the background", async () => {
  const usage = { input_tokens: 1, output_tokens: 1 }
  const asked = { type: 'shell_call', id: 'sh_1', call_id: 'c', status: 'completed', action: { commands: ['ls'] } }
  const { fetch, requests } = replying(outputStream([asked], { usage }), outputStream([], { usage }))
  const options = { approval: true, background: true, execute: () => 'a.txt' }
  const shell = providerTool({ name: 'shell', definition: { type: 'shell' }, ...options })
  const { agent, thread, pending } = await turn(packages.responses(fetch), [shell])
  await run(agent, approve(pending[0].id), { thread })
  expect(requests.at(-1).body.input.slice(-2)).toMatchObject([
    { type: 'shell_call' },
    { type: 'shell_call_output', output: [{ stdout: 'a.txt' }] },
  ])
})

test("each of Gemini's recorded runs of code has its events", async () => {
  const withCode = readExchanges('gemini').filter(({ body }) => body.includes('executableCode'))
  expect(withCode.length).toBeGreaterThan(0)
  for (const { body } of withCode) {
    const runner = gemini({ model: 'm', fetch: replying(body).fetch })
    const { calls, results } = await turn(runner, [offer({ codeExecution: {} })], { stopConditions: [stepCountIs(1)] })
    const runs = (events) => events.filter(({ toolName }) => toolName === 'my_tool').length
    expect([runs(calls), runs(results)]).toEqual(
      ['"executableCode"', '"codeExecutionResult"'].map((field) => body.split(field).length - 1),
    )
  }
})

test("requests that carry providers' tools fit the types of the official clients", async () => {
  const done = () => 'Done'
  const look = tool({ name: 'look', execute: done })
  const bodiesOf = async (create, replies, tools) => {
    const { fetch, requests } = replying(...replies)
    const dynamicParams = ({ iterations }) => ({ toolChoice: iterations === 0 ? { name: tools[0].name } : 'auto' })
    await turn(create({ model: 'claude-opus-5-5', fetch }), [...tools, look], { dynamicParams })
    return [requests[0], requests.at(-1)]
  }

  const shell = { type: 'shell_call', id: 'sh_1', call_id: 's', status: 'completed', action: { commands: ['ls'] } }
  const image = { type: 'image_generation_call', id: 'ig_1', status: 'completed', result: 'AAAA', size: 'auto' }
  const openAi = await bodiesOf(
    responses,
    [
      outputStream([image, shell]),
      ...['apply-patch', 'custom-tool'].map((name) => recorded(`responses/openai-${name}`)),
      said.responses,
    ],
    [
      ...[{ type: 'shell' }, { type: 'apply_patch' }, { type: 'custom', name: 'write_sql' }].map((definition) =>
        offer(definition, done),
      ),
      ...[
        { type: 'web_search' },
        { type: 'file_search', vector_store_ids: ['v'] },
        { type: 'code_interpreter', container: { type: 'auto' } },
        { type: 'image_generation' },
      ].map((definition) => offer(definition)),
    ],
  )
  openAi.forEach(expectValidRequest)

  const own = [
    { type: 'bash_20250124', name: 'bash' },
    { type: 'text_editor_20250728', name: 'str_replace_based_edit_tool' },
    { type: 'memory_20250818', name: 'memory' },
    { type: 'computer_toolset_20260801' },
  ]
  const uses = own.map(({ name }, at) => ({
    type: 'tool_use',
    id: `c${at}`,
    input: {},
    ...(name ? { name } : { name: 'screenshot', toolset_name: 'computer' }),
  }))
  const claude = await bodiesOf(
    anthropic,
    [blockStream(uses, 'tool_use'), said.messages],
    [
      ...own.map((definition) => offer(definition, () => content([png]))),
      offer({ type: 'web_search_20250305', name: 'web_search' }),
      offer({ type: 'code_execution_20260120', name: 'code_execution' }),
    ],
  )

  const source = [
    "import type OpenAI from 'openai'",
    "import type Anthropic from '@anthropic-ai/sdk'",
    ...openAi.map(({ text }, n) => `const openAi${n}: OpenAI.Responses.ResponseCreateParams = ${text}`),
    ...claude.map(({ text }, n) => `const claude${n}: Anthropic.Beta.MessageCreateParams = ${text}`),
  ].join('\n')
  expect(compile({ 'integration/runners/bodies.ts': source }).errors).toBe('')

  const hosted = [{ googleSearch: {} }, { codeExecution: {} }, { fileSearch: { fileSearchStoreNames: ['s'] } }]
  const google = await bodiesOf(
    gemini,
    [answer({ text: 'ok' })],
    hosted.map((definition, at) => providerTool({ name: `t${at}`, definition })),
  )
  expect(geminiTypeErrors(google.map(({ body }) => body))).toBe('')
}, 120_000)
