import Database from 'better-sqlite3'
import { approve, createAgent, run, send, tool, withPlugins } from 'pawl'
import { compaction } from 'pawl/plugins'
import { sqlite } from 'pawl/storage'
import { describe, expect, test } from 'vitest'
import { refundAgent } from './agents.ts'
import { ciphers } from './ciphers.ts'

const summarizer = async () => ({ items: [{ type: 'message', role: 'assistant', content: 'A chat.' }] })
const agent = withPlugins(refundAgent({ approval: true }), [compaction({ runner: summarizer, maxTokens: 600 })])

/** Leaves a request open through many turns, each on a new handle, and gives every input that was listed for it. */
async function listedInputs(store, wrap) {
  const inputs = new Set()
  for (const text of ['Refund card 4242', ...Array(30).fill('And so on. '.repeat(40))]) {
    await run(agent, text, { thread: wrap(store.thread('t')) })
    inputs.add((await store.list({ pending: true })).threads[0].pending[0].input?.text)
  }
  await send(wrap(store.thread('t')), 'Later')
  expect((await wrap(store.thread('t')).read()).map(({ type }) => type)).toContain('checkpoint')
  return [...inputs]
}

test("a wrapper that hides nothing keeps a request's input in the index, also past a checkpoint", async () => {
  const copying = (thread) => ({ ...thread, append: (...values) => thread.append(...structuredClone(values)) })
  expect(await listedInputs(sqlite(new Database(':memory:')), copying)).toEqual(['Refund card 4242'])
})

describe.each(Object.entries(ciphers))('a wrapper that encrypts %s', (_name, encrypted) => {
  test("keeps a request's input out of the database, and the request can be listed and approved", async () => {
    const db = new Database(':memory:')
    const store = sqlite(db)
    expect(await listedInputs(store, encrypted)).toEqual([undefined])
    expect(db.serialize().includes('card 4242')).toBe(false)
    const [{ id }] = (await store.list()).threads[0].pending
    await run(agent, approve(id), { thread: encrypted(store.thread('t')) })
    expect((await store.list({ pending: true })).threads).toEqual([])
  })

  test('is listed with hundreds of open requests', async () => {
    const store = sqlite(new Database(':memory:'))
    const items = Array.from({ length: 200 }, (_, n) => ({
      type: 'tool_call',
      id: `c${n}`,
      name: 'pay',
      arguments: '{}',
    }))
    const tools = [tool({ name: 'pay', approval: true, execute: () => 'paid' })]
    await run(createAgent({ tools, runner: async () => ({ items }) }), 'Pay', { thread: encrypted(store.thread('t')) })
    expect((await store.list()).threads[0].pending).toHaveLength(200)
  })
})

test('fork says that it cannot copy an encrypted thread', async () => {
  const store = sqlite(new Database(':memory:'))
  await run(agent, 'Hi', { thread: ciphers['whole entries'](store.thread('t')) })
  await expect(store.fork('t', 'copy')).rejects.toThrow('a wrapper has encrypted')
})
