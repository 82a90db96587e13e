import { fileURLToPath } from 'node:url'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { approve, createAgent, run, type AgentEvent } from 'pawl'
import { mcp } from 'pawl/mcp'
import { largeResults, toolSearch } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'

async function connect(): Promise<Client> {
  const client = new Client({ name: 'reader', version: '1.0.0' })
  const args = ['--import=tsx', fileURLToPath(new URL('server.ts', import.meta.url))]
  await client.connect(new StdioClientTransport({ command: process.execPath, args }))
  return client
}

function onEvent(event: AgentEvent): void {
  if (event.type !== 'tool.result') return
  console.log(`${event.toolName}: ${event.result.error ?? JSON.stringify(event.result.output)}`)
}

const runner = mockRunner()
  .enqueueToolCall('search_tools', { query: 'reserve a book' })
  .enqueueToolCall('library_reserve_book', { title: 'Emma' })
  .enqueueResponse({ content: 'Emma is waiting for you.' })

const library = mcp(connect, { prefix: 'library', approval: ['reserve_book'] })
const agent = createAgent({ runner, plugins: [toolSearch(library), largeResults()] })

try {
  let result = await run(agent, 'Please put Emma aside for me.', { onEvent })
  for (const { id, toolName, input } of result.pending) {
    console.log(`Approving ${toolName} ${JSON.stringify(input)}`)
    result = await run(agent, approve(id), { thread: result.thread, onEvent })
  }
  console.log(result.text)
} finally {
  await library.close()
}
