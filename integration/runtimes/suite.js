// Runs unchanged on every runtime, and reports what it saw for the test to judge.
import { approve, createAgent, memoryThread, rawTool, resume, run, stream, tool } from 'pawl'
import { chat } from 'pawl/chat'
import { aguiHandler } from 'pawl/http'
import { otel } from 'pawl/otel'
import * as v from 'valibot'

const weather = tool({
  name: 'weather',
  parameters: v.object({ city: v.string() }),
  execute: ({ city }) => `21° in ${city}`,
})

const agentAt = (baseURL, ...tools) => createAgent({ runner: chat({ model: 'm', baseURL }), tools, plugins: [otel()] })

const checks = {
  async streamedToolTurn(url) {
    const deltas = []
    for await (const event of stream(agentAt(`${url}/held`, weather), 'weather {"city":"Zürich"}')) {
      if (event.type !== 'text.delta') continue
      // The server keeps the rest back until now, so a runtime that buffers never gets it.
      if (deltas.push(event.delta) === 1) await (await fetch(`${url}/release`)).text()
    }
    return deltas
  },

  async rawTool(url) {
    const parameters = { type: 'object', properties: { n: { type: 'integer', minimum: 1 } }, required: ['n'] }
    const agent = agentAt(url, rawTool({ name: 'double', parameters, execute: ({ n }) => n * 2 }))
    const [good, bad] = await Promise.all([run(agent, 'double {"n":21}'), run(agent, 'double {"n":0}')])
    return { output: good.toolResults[0].output, code: bad.toolResults[0].code }
  },

  async abort(url) {
    const controller = new AbortController()
    const thread = memoryThread()
    const options = {
      thread,
      signal: controller.signal,
      onEvent: (event) => event.type === 'text.delta' && controller.abort(),
    }
    const error = await run(agentAt(`${url}/held`, weather), 'weather {"city":"Oran"}', options).catch(
      (thrown) => thrown,
    )
    const socket = await (await fetch(`${url}/closed`)).text()
    return { code: error.code, socket, resumed: (await run(agentAt(url, weather), resume(), { thread })).text }
  },

  async pauseAndResume(url) {
    let calls = 0
    const pay = tool({ name: 'pay', parameters: v.object({}), approval: true, execute: () => `payment ${++calls}` })
    const paused = await run(agentAt(url, pay), 'pay {}')
    const callsWhilePaused = calls
    const thread = memoryThread(JSON.parse(JSON.stringify(await paused.thread.read())))
    const { text } = await run(agentAt(url, pay), approve(paused.pending[0].id), { thread })
    return { status: paused.status, callsWhilePaused, text }
  },

  async deadline(url) {
    const { status, reason } = await run(agentAt(`${url}/held`, weather), 'weather {"city":"Oran"}', {
      deadline: Date.now() + 300,
    })
    return { status, reason }
  },

  async handler(url) {
    const serve = aguiHandler(agentAt(url, weather), { thread: () => memoryThread() })
    const messages = [{ id: 'm', role: 'user', content: 'weather {"city":"Oran"}' }]
    const body = JSON.stringify({ threadId: 't', runId: 'r', messages })
    const response = await serve(
      new Request(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body }),
    )
    return JSON.parse((await response.text()).trim().split('data: ').at(-1)).result.status
  },
}

/** Runs every check against the model server at `url`. */
export async function smoke(url) {
  const seen = {}
  for (const [name, check] of Object.entries(checks)) seen[name] = await check(url).catch((error) => error.stack)
  return seen
}
