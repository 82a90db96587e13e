import assert from 'node:assert/strict'
import { createAgent, run, tool } from 'pawl'
import { chat } from 'pawl/chat'
import * as v from 'valibot'
import { answerTo, lookUp, replyTo } from '../loop/echo-model.js'
import { baseURL, fakeFetch } from '../loop/model.js'

/** An agent on the echo model, in process. `turn` runs it and checks the answer. `seen` counts its tool's executions. */
export function echoAgent(steps) {
  const seen = { executions: 0 }
  const fetch = fakeFetch(async (request) => replyTo(await request.json(), steps))
  function execute(input) {
    seen.executions++
    return lookUp.execute(input)
  }
  const runner = chat({ fetch, baseURL, apiKey: 'fake', model: 'fake' })
  const agent = createAgent({
    runner,
    tools: [tool({ ...lookUp, execute, parameters: v.object({ query: v.string(), limit: v.number() }) })],
  })
  async function turn(prompt, options) {
    const result = await run(agent, prompt, options)
    assert.equal(result.output, answerTo(prompt, steps))
    return result
  }
  return { agent, turn, seen }
}
