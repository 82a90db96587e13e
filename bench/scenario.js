import assert from 'node:assert/strict'
import { cpu } from './measure.js'
import { baseURL, fakeModel, split } from './model.js'

/** An array of `make(0)`, `make(1)` and so on. */
export const range = (length, make) => Array.from({ length }, (_, i) => make(i))

/** The reply that ends a turn. */
export const answer = { text: ['All ', 'done.'] }

/** A turn's call number `i`, with its arguments in 20-byte deltas. */
export const call = (i, { tools = 1, query = `query ${i}` } = {}) => ({
  id: `call_${i}`,
  name: `tool_${i % tools}`,
  query,
  args: split(JSON.stringify({ query, limit: i }), 20),
})

/** The replies of a turn with one call in each step but the last. */
export const toolSteps = (steps, tools) => [...range(steps - 1, (i) => ({ calls: [call(i, { tools })] })), answer]

/** Builds an agent over `replies`. `turn()` runs one turn and checks its text and every tool execution. */
export async function scenario(adapter, replies, { tools = 1, result = () => 'ok', chunkBytes, readOnly } = {}) {
  const model = fakeModel(replies, { api: adapter.api, chunkBytes })
  const calls = replies.flatMap((reply) => reply.calls ?? [])
  const expected = replies.at(-1).text.join('')
  let executed = []
  const run = await adapter.createAgent({
    fetch: model.fetch,
    baseURL,
    maxSteps: replies.length + 1,
    readOnly,
    tools: range(tools, (i) => ({
      name: `tool_${i}`,
      description: `Looks something up in source number ${i}.`,
      async execute({ query, limit }) {
        executed.push(calls[limit].name === `tool_${i}` && calls[limit].query === query)
        return `result-${limit}:${await result(limit)}`
      },
    })),
  })
  async function turn(onText) {
    let text = ''
    executed = []
    await run('Hello', (delta) => {
      text += delta
      onText?.()
    })
    assert.ok(text === expected, `wrong text: "${text.slice(0, 40)}"`)
    assert.ok(executed.length === calls.length && executed.every(Boolean), 'wrong tool executions')
  }
  /** Checks, outside the timed part, that the last request held all tools and all results. */
  function checkRequests() {
    const body = new TextDecoder().decode(model.lastBody)
    assert.equal(model.requestTimes.length % replies.length, 0)
    assert.equal(JSON.parse(body).tools.length, tools)
    calls.forEach((_, i) => assert.ok(body.includes(`result-${i}:`), `result ${i} was not sent`))
  }
  return { turn, checkRequests, model }
}

/** Median CPU microseconds of a checked turn over `replies`. */
export async function cpuPerTurn(adapter, replies, options, sampling) {
  const { turn, checkRequests } = await scenario(adapter, replies, options)
  const micros = await cpu(turn, sampling)
  checkRequests()
  return micros
}
