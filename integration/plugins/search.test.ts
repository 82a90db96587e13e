import { readFileSync } from 'node:fs'
import { createAgent, run } from 'pawl'
import { toolSearch } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import { expect, test } from 'vitest'

const read = (path) => JSON.parse(readFileSync(new URL(path, import.meta.url), 'utf8'))
const bfcl = read('../../../shared/schemas/bfcl-search.json')

/** The share of requests whose tool is among those that the model has after searching with the request's own words. */
async function recall(tools, queries) {
  const runner = mockRunner()
  const agent = createAgent({ runner, plugins: [toolSearch(tools)] })
  let found = 0
  for (const { query, tool } of queries) {
    runner.enqueueToolCall('search_tools', { query }).enqueueResponse({ content: 'Done.' })
    const { loaded } = (await run(agent, query)).toolResults[0].output
    expect(loaded.length).toBeLessThanOrEqual(5)
    if (loaded.includes(tool)) found++
  }
  console.log(`${found} of ${queries.length} requests, over ${tools.length} tools`)
  return found / queries.length
}

test("the right tool is in the first five for 96% of BFCL's requests", async () => {
  expect(await recall(bfcl.tools, bfcl.queries)).toBeGreaterThanOrEqual(0.96)
})

/** The recall of a file of model-written requests, over BFCL's live tools. */
function liveRecall(file) {
  const legal = (name) => name.replace(/[^\w-]/g, '_').slice(-64)
  const tools = new Map(
    read('../../../shared/schemas/bfcl-tools.json').map(({ name, description, parameters }) => [
      legal(name),
      { name: legal(name), description, parameters },
    ]),
  )
  const queries = Object.entries(read(file)).map(([tool, query]) => ({ tool: legal(tool), query }))
  return recall([...tools.values()], queries)
}

test("the right tool is in the first five for 90% of model-written requests for BFCL's live tools", async () => {
  expect(await liveRecall('requests.json')).toBeGreaterThanOrEqual(0.9)
})

// Do not choose words or weights by looking at which of these fail: they show whether a change holds on new requests.
test("the right tool is in the first five for 82% of held-out requests, which often avoid the tool's words", async () => {
  expect(await liveRecall('held-out-requests.json')).toBeGreaterThanOrEqual(0.82)
})

test('the first request is under 2% of its size with every tool', async () => {
  async function firstRequestBytes(options) {
    const runner = mockRunner().enqueueResponse({ content: 'Done.' })
    await run(createAgent({ runner, ...options }), bfcl.queries[0].query)
    const { instructions, items, tools } = runner.requests[0]
    return Buffer.byteLength(JSON.stringify({ instructions, items, tools }))
  }
  const searching = await firstRequestBytes({ plugins: [toolSearch(bfcl.tools)] })
  const whole = await firstRequestBytes({ tools: bfcl.tools })
  console.log(`${searching} of ${whole} bytes`)
  expect(searching / whole).toBeLessThan(0.02)
})
