import { execFileSync } from 'node:child_process'
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server'
import { asTool, createAgent } from 'pawl'
import { registerTools } from 'pawl/mcp'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import { listen, overHttp, overStdio, pathOf } from './servers.ts'

test.each(['legacy', 'auto'])(
  'the official client lists and calls served tools over HTTP, negotiating %s',
  async (mode) => {
    const refund = vi.fn()
    const helper = createAgent({ runner: mockRunner().enqueueResponse({ content: 'Hello.' }) })
    const tools = [asTool(helper, { name: 'helper' }), { name: 'refund', approval: true, execute: refund }]
    const handler = createMcpHandler(() => {
      const server = new McpServer({ name: 'pawl', version: '1' })
      registerTools(server, tools)
      return server
    })
    onTestFinished(() => handler.close())
    const client = await overHttp(await listen(handler.fetch), { versionNegotiation: { mode } })
    expect(client.getProtocolEra()).toBe(mode === 'auto' ? 'modern' : 'legacy')
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['helper', 'refund'])
    expect((await client.callTool({ name: 'helper', arguments: { input: 'Hi' } })).content).toEqual([
      { type: 'text', text: 'Hello.' },
    ])
    expect((await client.callTool({ name: 'refund' })).isError).toBe(true)
    expect(refund).not.toHaveBeenCalled()
  },
)

test("the official client lists and calls the example's server over stdio", async () => {
  const client = await overStdio('--import=tsx', 'examples/mcp/server.ts')
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['find_book', 'reserve_book', 'waive_fine'])
  expect((await client.callTool({ name: 'find_book', arguments: { title: 'emma' } })).structuredContent).toMatchObject({
    shelf: 'A2',
  })
  expect((await client.callTool({ name: 'waive_fine', arguments: { card: '7' } })).isError).toBe(true)
})

test('the example finds a tool, pauses for approval and ends by itself', () => {
  const printed = execFileSync(process.execPath, ['--import=tsx', 'examples/mcp/agent.ts'], {
    cwd: pathOf('../..'),
    encoding: 'utf8',
  })
  expect(printed).toMatch(/^search_tools: .*library_reserve_book[^]*Approving library_reserve_book[^]*Reserved Emma/)
})
