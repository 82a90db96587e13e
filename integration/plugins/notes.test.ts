import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import Database from 'better-sqlite3'
import { createAgent, run } from 'pawl'
import { memory } from 'pawl/plugins'
import { sqlite } from 'pawl/storage'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test } from 'vitest'
import { temporaryFolder } from '../mcp/servers.ts'
import { databaseNames, useDatabase } from '../storage/databases.ts'

test('a note whose writer was killed is kept once, and a new process recalls it for its owner alone', async () => {
  const file = join(temporaryFolder(), 'threads.db')
  const program = ['--import', 'tsx', join(import.meta.dirname, 'programs/remembering.ts'), file]
  const call = async (...args) =>
    JSON.parse((await promisify(execFile)(process.execPath, [...program, ...args])).stdout)
  const remember = ['first', 'ann', 'remember', '{"text":"Likes tea."}']
  await expect(call(...remember, 'die')).rejects.toMatchObject({ signal: 'SIGKILL' })
  const { id } = await call(...remember)
  expect(await call('second', 'ann', 'recall', '{"query":"tea"}')).toEqual({ notes: [{ id, text: 'Likes tea.' }] })
  expect(await call('third', 'bob', 'recall', '{"query":"tea"}')).toEqual({ notes: [] })
})

test('past 10,000 notes the model is told why it cannot write, but a repeat still works', async () => {
  const store = sqlite(new Database(':memory:'))
  for (let at = 1; at < 10_000; at++) await store.notes('ann').set(`n${at}`, 'A fact')
  const runner = mockRunner()
  for (const text of ['The last', 'The last', 'More']) runner.enqueueToolCall('remember', { text })
  const agent = createAgent({ runner: runner.enqueueResponse({ content: 'Done.' }), plugins: [memory({ store })] })
  const { toolResults } = await run(agent, 'Go', { caller: 'ann' })
  expect(toolResults.map(({ error }) => error)).toEqual([undefined, undefined, expect.stringContaining('10000 notes')])
})

describe.each(databaseNames)('memory on %s', (name) => {
  const database = useDatabase(name)

  test('keeps what eight threads write at once, within its scope', async () => {
    async function call(tenant, toolName, args) {
      const store = database.open().scope({ tenant })
      const runner = mockRunner().enqueueToolCall(toolName, args).enqueueResponse({ content: 'Done.' })
      const agent = createAgent({ runner, plugins: [memory({ store })] })
      return (await run(agent, 'Go', { thread: store.thread(crypto.randomUUID()), caller: 'ann' })).toolResults[0]
        .output
    }
    const texts = Array.from({ length: 8 }, (_, at) => `Likes tea ${at}'); -- 😀`)
    await Promise.all(texts.map((text) => call('a', 'remember', { text })))
    expect((await call('a', 'recall', { query: 'tea' })).notes.map(({ text }) => text).sort()).toEqual(texts)
    expect(await call('b', 'recall', { query: 'tea' })).toEqual({ notes: [] })
  })
})
