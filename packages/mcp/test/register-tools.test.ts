import { McpServer } from '@modelcontextprotocol/server'
import { asTool, content, createAgent, durableTool, RunnerError, tool } from 'pawl'
import { mcp, registerTools } from 'pawl/mcp'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { expect, test, vi } from 'vitest'
import { linked, text, turn } from './servers.ts'

function serve(tools, options) {
  const server = new McpServer({ name: 'pawl', version: '1' })
  registerTools(server, tools, options)
  return linked(server)
}

const failed = (pattern) => ({ ...text(expect.stringMatching(pattern)), isError: true })

test('a client lists and calls a tool, whose schema validates and transforms once', async () => {
  const double = tool({
    name: 'double',
    description: 'Doubles.',
    parameters: v.object({ n: v.pipe(v.string(), v.transform(Number)) }),
    readOnly: true,
    execute: ({ n }, { context }) => ({ n: n * 2, context }),
  })
  const client = await serve([double], { context: async ({ mcpReq }) => mcpReq.method })
  expect((await client.listTools()).tools).toMatchObject([
    {
      name: 'double',
      description: 'Doubles.',
      inputSchema: double.function.parameters,
      annotations: { readOnlyHint: true },
    },
  ])
  const output = { n: 42, context: 'tools/call' }
  expect(await client.callTool({ name: 'double', arguments: { n: '21' } })).toEqual({
    ...text(JSON.stringify(output)),
    structuredContent: output,
  })
  expect(await client.callTool({ name: 'double', arguments: { n: 21 } })).toEqual(failed(/invalid.*n/))
})

test('text, lists, objects, images and files come back through mcp() as they went in', async () => {
  const parts = [
    { type: 'text', text: 'See' },
    { type: 'image', url: 'data:image/png;base64,AAAA', mediaType: 'image/png' },
    { type: 'file', url: 'data:audio/wav;base64,AAAA', mediaType: 'audio/wav' },
    { type: 'file', url: 'data:application/pdf;base64,AAAA', mediaType: 'application/pdf', filename: 'a.pdf' },
  ]
  const outputs = [
    '{text',
    [1],
    { a: 1 },
    content(parts),
    content([{ type: 'image', url: 'https://example.com/a.png' }]),
  ]
  const tools = outputs.map((output, at) => ({ name: `t${at}`, execute: () => output }))
  const { outcomes } = await turn(
    [mcp(await serve(tools))],
    tools.map(({ name }) => name),
  )
  expect(outcomes).toEqual(['{text', '[1]', { a: 1 }, content(parts), '[image](https://example.com/a.png)'])
})

test('a call that needs approval runs only when approve returns true', async () => {
  const execute = vi.fn(() => 'paid')
  const tools = [
    { name: 'always', approval: true, execute },
    { name: 'large', parameters: { type: 'object' }, approval: async ({ dollars }) => dollars > 10, execute },
  ]
  for (const options of [{}, { approve: () => 'yes' }, { approve: () => Promise.reject(new Error('No approval')) }]) {
    const client = await serve(tools, options)
    expect(await client.callTool({ name: 'always' })).toEqual(failed(/approval/))
    expect(await client.callTool({ name: 'large', arguments: { dollars: 11 } })).toEqual(failed(/approval/))
  }
  expect(execute).not.toHaveBeenCalled()
  expect(await (await serve(tools)).callTool({ name: 'large', arguments: { dollars: 1 } })).toEqual(text('paid'))
  const approving = await serve(tools, { approve: (_request, { input }) => input.dollars === 11 })
  expect(await approving.callTool({ name: 'large', arguments: { dollars: 11 } })).toEqual(text('paid'))
  expect(execute).toHaveBeenCalledTimes(2)
})

test('an agent is served, and a gated tool inside it is refused with word of what had run', async () => {
  const refund = vi.fn(() => 'paid')
  const tools = [
    { name: 'email', execute: () => 'sent' },
    { name: 'refund', approval: true, execute: refund },
  ]
  async function ask(options) {
    const runner = mockRunner()
      .enqueueToolCall('email')
      .enqueueToolCall('refund')
      .enqueueResponse({ content: 'Refunded.' })
    const client = await serve([asTool(createAgent({ runner, tools }), { name: 'billing' })], options)
    return client.callTool({ name: 'billing', arguments: { input: 'Refund it' } })
  }
  expect(await ask()).toEqual(failed(/"refund" did not run.*already run: email/))
  expect(refund).not.toHaveBeenCalled()
  expect(await ask({ approve: (_request, { toolName }) => toolName === 'refund' })).toEqual(text('Refunded.'))
  expect(refund).toHaveBeenCalledOnce()
})

test("a sub-agent's outage is a failed result at once, which names what has run and not the provider's words", async () => {
  const outage = new RunnerError('Account 7 is rate limited', { kind: 'rate_limit', retryable: true })
  const runner = mockRunner().enqueueToolCall('email').enqueueError(outage)
  const agent = createAgent({ runner, tools: [{ name: 'email', execute: () => 'sent' }] })
  const client = await serve([asTool(agent, { name: 'billing', onError: 'interrupt' })])
  expect(await client.callTool({ name: 'billing', arguments: { input: 'Go' } })).toEqual(
    failed(/^"billing" failed, because a model call did \(rate_limit\)\. It may work later\. .* run: email\.$/),
  )
  expect(runner.requests).toHaveLength(2)
})

test("each request's caller reaches its tool, after an approval too", async () => {
  const whoami = { name: 'whoami', approval: true, execute: (_input, { caller, context }) => `${caller} ${context}` }
  const userOf = ({ mcpReq }) => mcpReq._meta.user
  const client = await serve([whoami], { caller: userOf, context: userOf, approve: () => true })
  const results = await Promise.all(['a', 'b'].map((user) => client.callTool({ name: 'whoami', _meta: { user } })))
  expect(results).toEqual([text('a a'), text('b b')])
})

test('timeouts and retries hold', async () => {
  const flaky = vi.fn(() => 'ok').mockRejectedValueOnce(new Error('Busy'))
  const client = await serve([
    { name: 'stuck', timeoutMs: 20, execute: () => new Promise(() => {}) },
    { name: 'flaky', retries: 1, execute: flaky },
  ])
  expect(await client.callTool({ name: 'stuck' })).toEqual(failed(/timed out/))
  expect(await client.callTool({ name: 'flaky' })).toEqual(text('ok'))
})

test('progress reaches the client as rising numbers, and its abort reaches the tool', async () => {
  let signal
  const execute = (_input, ctx) => {
    signal = ctx.signal
    for (const data of ['Starting', { progress: 5, total: 9 }, { rows: 3 }]) ctx.progress(data)
    return new Promise(() => {})
  }
  const client = await serve([{ name: 'slow', execute }])
  const [updates, controller] = [[], new AbortController()]
  const onprogress = (update) => updates.push(update) === 3 && controller.abort('Enough')
  await expect(client.callTool({ name: 'slow' }, { onprogress, signal: controller.signal })).rejects.toThrow('Enough')
  expect(updates).toEqual([
    { progress: 1, message: 'Starting' },
    { progress: 5, total: 9 },
    { progress: 6, message: '{"rows":3}' },
  ])
  await vi.waitFor(() => expect(signal.aborted).toBe(true), 10_000)
})

test('what cannot be served is refused at once', () => {
  expect(() => serve([{ name: 'ask' }])).toThrow('"ask" has no execute')
  expect(() => serve([{ name: 'word', parameters: v.string(), execute() {} }])).toThrow('to be an object')
  expect(() => serve([], { contxt: 1 })).toThrow('"contxt" is not an option')
  expect(() => serve({ name: 'alone' })).toThrow('needs an array')
  expect(() => registerTools({}, [])).toThrow('needs an McpServer')
})

test.each([
  ['sleep', false, (ctx) => ctx.sleep('wait', 60_000), /"flow" has to sleep.*over MCP.*already run: flow.label\./],
  ['sleep in the background', true, (ctx) => ctx.sleep('wait', 60_000), /"flow" has to sleep/],
  ['ask', false, (ctx) => ctx.ask('wait', {}), /"flow.wait" .* needs an answer.*already run: flow.label\./],
])('a durable tool that has to %s fails, and names the steps that it took', async (_name, background, wait, error) => {
  const execute = (_input, ctx) => ctx.step('label', () => 1).then(() => wait(ctx))
  const client = await serve([durableTool({ name: 'flow', background, execute })])
  expect(await client.callTool({ name: 'flow', arguments: {} })).toEqual(failed(error))
})

test('a background tool is run once, while the client waits for its approval', async () => {
  const pay = tool({ name: 'pay', approval: true, execute: vi.fn(() => 'paid') })
  const flow = durableTool({ name: 'flow', background: true, execute: (_input, ctx) => ctx.call('pay', pay) })
  const approve = vi.fn().mockReturnValueOnce(true)
  const client = await serve([flow], { approve })
  expect(await client.callTool({ name: 'flow', arguments: {} })).toEqual(text('paid'))
  expect(pay.execute).toHaveBeenCalledOnce()
})
