import { Client, InMemoryTransport, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { Server, WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/server'
import { createAgent, run } from 'pawl'
import { mockRunner } from 'pawl/testing'
import { onTestFinished } from 'vitest'

export const text = (value) => ({ content: [{ type: 'text', text: value }] })
export const definition = (name, more) => ({ name, inputSchema: { type: 'object' }, ...more })

/** A server that lists `tools` two to a page, whatever they are, and answers calls with `call`. */
export function serverOf(tools, call = ({ name }) => text(name)) {
  const server = new Server({ name: 'fixture', version: '1' }, { capabilities: { tools: { listChanged: true } } })
  server.pagesRead = 0
  server.setRequestHandler('tools/list', ({ params }) => {
    const at = Number(params?.cursor ?? 0)
    server.pagesRead++
    return { tools: tools.slice(at, at + 2), ...(at + 2 < tools.length && { nextCursor: String(at + 2) }) }
  })
  server.setRequestHandler('tools/call', ({ params }, ctx) => call(params, ctx))
  return server
}

export async function connect(transport, options) {
  const client = new Client({ name: 'test', version: '1' }, options)
  onTestFinished(() => client.close())
  await client.connect(transport)
  return client
}

export async function linked(server, options) {
  const [near, far] = InMemoryTransport.createLinkedPair()
  await server.connect(far)
  return connect(near, options)
}

/** The official HTTP transport, with `handle` in place of the network. */
export function overHttp(handle, options) {
  const fetch = (url, init) => handle(new Request(url, init))
  return connect(new StreamableHTTPClientTransport(new URL('http://127.0.0.1/mcp'), { fetch }), options)
}

/** An HTTP endpoint with sessions, which a test can clear. */
export function sessionHost(makeServer) {
  const sessions = new Map()
  async function handle(request) {
    const id = request.headers.get('mcp-session-id')
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response('Not found', { status: 404 })
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (made) => void sessions.set(made, transport),
    })
    await makeServer().connect(transport)
    return transport.handleRequest(request)
  }
  return { sessions, handle }
}

/** One turn in which the model makes `calls`. Gives the tools it saw, and each output or error. */
export async function turn(plugins, calls = [], options = {}) {
  const runner = mockRunner()
  if (calls.length > 0) runner.enqueueToolCalls(calls.map((call) => (typeof call === 'string' ? { name: call } : call)))
  runner.enqueueResponse({ content: 'Done.' })
  const result = await run(createAgent({ runner, plugins }), 'Go', options)
  const names = runner.requests[0].tools.map((tool) => tool.function.name)
  return { ...result, names, outcomes: result.toolResults.map(({ output, error }) => error ?? output) }
}
