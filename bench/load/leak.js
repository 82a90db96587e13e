import assert from 'node:assert/strict'
import { stream } from 'pawl'
import { answerTo } from '../loop/echo-model.js'
import { heapUsed, range } from '../measure.js'
import { echoAgent } from './echo-agent.js'

const { agent, turn, seen } = echoAgent(2)
// A server passes one shutdown signal to every turn, so whatever a turn leaves on it is never freed.
const { signal } = new AbortController()

async function streamedTurn(prompt) {
  let text = ''
  for await (const event of stream(agent, prompt, { signal })) {
    if (event.type === 'text.delta') text += event.delta
  }
  assert.equal(text, answerTo(prompt, 2))
}

/** Bytes of heap after every `every` turns. Turns go ten at a time, half through `run` and half through `stream`. */
export async function leak({ turns, every }) {
  const samples = []
  for (let done = 0; done < turns;) {
    await Promise.all(range(10, (i) => (i % 2 ? streamedTurn : turn)(`ticket-${done + i}`, { signal })))
    done += 10
    if (done % every === 0) samples.push({ turns: done, bytes: await heapUsed() })
  }
  assert.equal(seen.executions, turns)
  return samples
}
