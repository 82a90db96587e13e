import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import Database from 'better-sqlite3'
import { createAgent, run } from 'pawl'
import { mcp } from 'pawl/mcp'
import { compaction, largeResults, toolSearch } from 'pawl/plugins'
import { sqlite } from 'pawl/storage'
import { mockRunner } from 'pawl/testing'
import { expect, test, vi } from 'vitest'
import { overStdio, reference, temporaryFolder } from '../mcp/servers.ts'

const done = { content: 'Done.' }

test.each(['012', '021', '102', '120', '201', '210'])(
  'in the order %s, a searched MCP tool and its 2 MB result are both still there after a summary and a restart',
  async (order) => {
    const folder = temporaryFolder()
    const path = join(folder, 'big.log')
    writeFileSync(path, `${'all is well\n'.repeat(170_000)}ERROR disk full\n`)
    const runner = mockRunner()
    const summariser = vi.fn(async () => ({
      items: [{ type: 'message', role: 'assistant', content: 'The log is call_2.' }],
    }))

    /** Shares nothing with the one before but the database file. */
    async function inNewProcess(messages) {
      const search = toolSearch(mcp(() => overStdio(reference('filesystem'), folder), { prefix: 'fs' }))
      const plugins = [search, largeResults({ maxChars: 4000 }), compaction({ runner: summariser, maxTokens: 6000 })]
      const agent = createAgent({ runner, plugins: [...order].map((at) => plugins[at]) })
      const database = new Database(join(folder, 'threads.db'))
      const thread = sqlite(database).thread('t')
      let result
      for (const message of messages) result = await run(agent, message, { thread })
      await search.close()
      database.close()
      return result
    }

    runner.enqueueToolCall('search_tools', { query: 'read a text file' }).enqueueToolCall('fs_read_text_file', { path })
    const messages = ['Read the log', ...Array.from({ length: 4 }, () => 'Some small talk. '.repeat(150))]
    for (const _ of messages) runner.enqueueResponse(done)
    await inNewProcess(messages)
    const before = runner.requests.at(-1)
    expect(runner.requests[0].tools.map((tool) => tool.function.name)).toEqual(['search_tools', 'call_tool'])
    expect(runner.requests[2].items.at(-1).output).toContain('read_result with {"id":"call_2"')
    expect(JSON.stringify(before.items)).not.toContain('all is well')

    summariser.mockClear()
    runner.enqueueToolCall('read_result', { id: 'call_2', query: 'error' }).enqueueResponse(done)
    const { toolResults } = await inNewProcess(['Any errors?'])
    expect(toolResults[0].output).toContain('ERROR disk full')
    expect(runner.requests.at(-2).items.slice(0, -2)).toEqual(before.items)
    expect(runner.requests.at(-2).tools).toEqual(before.tools)
    expect(summariser).not.toHaveBeenCalled()
    for (const { items, tools } of runner.requests) expect(JSON.stringify([items, tools]).length / 4).toBeLessThan(6000)
  },
)
