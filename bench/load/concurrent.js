import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { cpuNow, here } from '../measure.js'
import { range } from '../scenario.js'
import { answerTo, lookUp } from './echo-model.js'

/** Starts `turns` two-step turns at once, over real sockets, against a server in another process. */
export async function concurrent({ library, turns, loopbackFetch }) {
  const server = fork(here('load/sse-server.js'), [String(turns)])
  const [port] = await once(server, 'message')
  const executed = []
  function execute(input) {
    executed.push(input.query)
    return lookUp.execute(input)
  }
  const { createAgent } = await import(`../adapters/${library}.js`)
  const baseURL = `http://127.0.0.1:${port}/v1`
  const run = createAgent({ fetch: loopbackFetch, baseURL, maxSteps: 2, tools: [{ ...lookUp, execute }] })
  async function turn(prompt) {
    let text = ''
    await run(prompt, (delta) => (text += delta))
    assert.equal(text, answerTo(prompt, 2))
  }

  const prompts = range(turns, (i) => `ticket-${i}`)
  const [startMs, startCpu] = [performance.now(), cpuNow()]
  await Promise.all(prompts.map(turn))
  const [ms, cpuMs] = [performance.now() - startMs, (cpuNow() - startCpu) / 1000]
  const rss = process.memoryUsage.rss()

  server.send('counts')
  const [{ requests, mostOpen }] = await once(server, 'message')
  server.disconnect()
  assert.equal(mostOpen, turns, `only ${mostOpen} streams were open at once`)
  assert.equal(requests, turns * 2, `the server saw ${requests} requests`)
  assert.deepEqual(executed.sort(), prompts.sort(), 'a tool did not run exactly once for each turn')
  return { 'wall ms for all': ms, 'CPU ms/turn': cpuMs / turns, 'RSS MB at the end': rss / 1e6 }
}
