// Each runs in a process of its own, and is given the path of a library's adapter.
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { pathToFileURL } from 'node:url'
import { cpu, cpuNow, heapUsed, here, range } from '../measure.js'
import { answerTo, lookUp, replyTo } from './echo-model.js'
import { baseURL, chat, fakeFetch } from './model.js'

const load = (adapter) => import(pathToFileURL(adapter))

/** A function that runs one turn of the library's agent, and gives the text that it streamed. */
async function agentOf(adapter, { maxSteps = 2, tools = [lookUp], ...model }) {
  const run = await (await load(adapter)).createAgent({ baseURL, maxSteps, tools, ...model })
  return async (prompt, onText) => {
    let text = ''
    await run(prompt, (delta) => {
      text += delta
      onText?.()
    })
    return text
  }
}

/** The echo model in another process. It holds its first responses open until `atOnce` are. */
async function startServer({ steps, atOnce = 1 }) {
  const server = fork(here('loop/echo-server.js'), [steps, atOnce])
  const [port] = await once(server, 'message')
  async function stop() {
    server.send('counts')
    const [counts] = await once(server, 'message')
    server.disconnect()
    return counts
  }
  return { baseURL: `http://127.0.0.1:${port}/v1`, stop }
}

/** CPU milliseconds to import the library and run a turn of two steps. */
export async function cold({ adapter }) {
  const start = cpuNow()
  const fetch = fakeFetch(async (request) => replyTo(await request.json(), 2))
  const text = await (await agentOf(adapter, { fetch }))('Hello')
  const micros = cpuNow() - start
  assert.equal(text, answerTo('Hello', 2))
  return micros / 1000
}

/** All the CPU of a process's first 100 turns, each of nine calls and an answer, with 20 tools. */
export async function loop({ adapter }) {
  const [turns, steps] = [100, 10]
  const { baseURL, stop } = await startServer({ steps })
  const tools = [lookUp, ...range(19, (n) => ({ ...lookUp, name: `tool_${n}` }))]
  const turn = await agentOf(adapter, { baseURL, tools, maxSteps: steps + 1 })
  const start = cpuNow()
  for (const prompt of range(turns, (n) => `ticket-${n}`)) assert.equal(await turn(prompt), answerTo(prompt, steps))
  const micros = cpuNow() - start
  assert.equal((await stop()).requests, turns * steps)
  return { 'CPU ms for 100 turns': micros / 1000 }
}

/** Warm CPU a text delta, with one event in each network chunk. */
export async function deltas({ adapter }) {
  const text = range(20_000, (n) => ` w${n % 100}`)
  const [events, expected] = [chat({ text }), text.join('')]
  const turn = await agentOf(adapter, { fetch: fakeFetch(() => events) })
  const micros = await cpu(async () => assert.ok((await turn('Hello')) === expected), { samples: 3 })
  return { 'µs a delta': micros / text.length }
}

/** Heap a turn, with 1,000 held in mid-stream. */
export async function heap({ adapter }) {
  const turns = 1000
  const text = range(50, (n) => ` w${n}`)
  let gate
  // After the opening event and the deltas, each response waits for the gate.
  const events = chat({ text }).toSpliced(text.length + 1, 0, () => gate?.promise)
  const turn = await agentOf(adapter, { fetch: fakeFetch(() => events) })
  for (let warm = 0; warm < 20; warm++) await turn('Hello')
  const before = await heapUsed()

  gate = Promise.withResolvers()
  const allHeld = Promise.withResolvers()
  let seen = 0
  const onText = () => ++seen === turns * text.length && allHeld.resolve()
  const answers = Promise.all(range(turns, () => turn('Hello', onText)))
  await Promise.race([allHeld.promise, answers])
  const during = await heapUsed()
  gate.resolve()
  assert.deepEqual(new Set(await answers), new Set([text.join('')]))
  return { 'KB a turn': (during - before) / turns / 1000 }
}

/** 1,000 turns of two steps at once, over real sockets. */
export async function concurrent({ adapter }) {
  const prompts = range(1000, (n) => `ticket-${n}`)
  const { baseURL, stop } = await startServer({ steps: 2, atOnce: prompts.length })
  const turn = await agentOf(adapter, { baseURL })
  const start = cpuNow()
  const answers = await Promise.all(prompts.map((prompt) => turn(prompt)))
  const result = {
    'CPU ms a turn': (cpuNow() - start) / 1000 / prompts.length,
    'RSS MB': process.memoryUsage.rss() / 1e6,
  }

  assert.deepEqual(
    answers,
    prompts.map((prompt) => answerTo(prompt, 2)),
  )
  assert.deepEqual(await stop(), { requests: prompts.length * 2, open: 0, mostOpen: prompts.length })
  return result
}
