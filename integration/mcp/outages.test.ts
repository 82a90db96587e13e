import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { McpServer, WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/server'
import { approve, createAgent, readThread, resume, run } from 'pawl'
import { mcp, registerTools } from 'pawl/mcp'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test } from 'vitest'
import { listen, overHttp, overStdio, reference, startEverything, temporaryFolder } from './servers.ts'

const done = { content: 'Done.' }

test.each(['the same', 'a new'])(
  'one of two servers goes down and comes back, and an approved call to it runs once, in %s process',
  async (which) => {
    const { port, stop } = await startEverything()
    const folder = temporaryFolder()
    const note = join(folder, 'note.txt')
    writeFileSync(note, 'A note')
    const files = mcp(() => overStdio(reference('filesystem'), folder), { prefix: 'fs' })
    const sent = []
    async function connect() {
      const client = await overHttp(port)
      const callTool = client.callTool.bind(client)
      return Object.assign(client, { callTool: (...args) => (sent.push(args[0]), callTool(...args)) })
    }
    const runner = mockRunner().enqueueToolCall('all_echo', { message: 'once' })
    const start = () => createAgent({ runner, plugins: [mcp(connect, { prefix: 'all', approval: ['echo'] }), files] })
    const first = start()
    const { thread, pending } = await run(first, 'Echo')

    await stop()
    const agent = which === 'a new' ? start() : first
    expect(await run(agent, approve(pending[0].id), { thread })).toMatchObject({
      status: 'paused',
      warnings: expect.arrayContaining([expect.objectContaining({ code: 'tool_unavailable' })]),
    })
    runner.enqueueToolCall('fs_read_text_file', { path: note }).enqueueResponse(done)
    expect((await run(agent, 'Read', { thread })).toolResults.at(-1).output).toEqual({ content: 'A note' })
    expect(sent).toEqual([])

    await startEverything(port)
    runner.enqueueResponse(done)
    await expect.poll(async () => (await readThread(thread)).dueAt <= Date.now(), { timeout: 60_000 }).toBe(true)
    await run(agent, resume(), { thread })
    expect(runner.requests.at(-1).items.at(-1)).toMatchObject({ toolName: 'all_echo', output: 'Echo: once' })
    expect(sent).toHaveLength(1)
  },
)

test("two callers' tokens are never mixed, and each keeps one session", async () => {
  const sessions = new Map()
  const whoami = { name: 'whoami', execute: (_input, { caller }) => caller }
  const port = await listen(async (request) => {
    const authInfo = { clientId: request.headers.get('authorization'), scopes: [] }
    let transport = sessions.get(request.headers.get('mcp-session-id'))
    if (!transport) {
      transport = new WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => void sessions.set(id, transport),
      })
      const server = new McpServer({ name: 'accounts', version: '1' })
      registerTools(server, [whoami], { caller: ({ http }) => http.authInfo.clientId })
      await server.connect(transport)
    }
    return transport.handleRequest(request, { authInfo })
  })
  const plugin = mcp(async ({ context }) => {
    const client = new Client({ name: 'pawl-tests', version: '1' })
    const requestInit = { headers: { authorization: context.token } }
    await client.connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`), { requestInit }))
    return client
  })
  onTestFinished(() => plugin.close())

  async function ask(caller) {
    const runner = mockRunner().enqueueToolCall('whoami').enqueueResponse(done)
    const agent = createAgent({ runner, plugins: [plugin] })
    return (await run(agent, 'Go', { caller, context: { token: `token of ${caller}` } })).toolResults[0].output
  }
  const callers = Array.from({ length: 20 }, (_, at) => (at % 2 ? 'ann' : 'bob'))
  expect(await Promise.all(callers.map(ask))).toEqual(callers.map((caller) => `token of ${caller}`))
  expect(sessions.size).toBe(2)
})
