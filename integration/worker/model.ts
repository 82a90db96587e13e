import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { scriptedModel } from '../../examples/refund/scripted-model.ts'
import { deferred } from '../../packages/core/test/support.ts'

/** The four model calls of a refund, in order. Any other answer to the customer is also an `answer`. */
type Step = 'delegate' | 'refund' | 'report' | 'answer'

/**
 * The scripted model behind the Responses API, on loopback. A test can hold a step at its last word, or make it fail,
 * and so act at an exact point of a turn however slow the machine is.
 */
export async function startModel() {
  const gates = new Map<Step, { reach(): void; opened: Promise<unknown> }>()
  const model = { url: '', key: 'stand-in-key', failing: undefined as Step | undefined, isEndless: false, hold }

  /** Holds the next call for this step until `release`. */
  function hold(step: Step) {
    const { promise: reached, resolve: reach } = deferred()
    const { promise: opened, resolve: release } = deferred()
    gates.set(step, { reach, opened })
    return { reached, release }
  }

  const server = createServer(async (request, response) => {
    if (request.url !== '/v1/responses') return void response.writeHead(404).end()
    const { input, tools } = (await json(request)) as any
    const context = { items: toItems(input), tools: tools.map((each) => ({ function: each })), emit() {} }
    const [item] = (await scriptedModel(context as never)).items as any[]
    const [calling, speaking]: Step[] = tools[0].name === 'refund' ? ['refund', 'report'] : ['delegate', 'answer']
    const step = item.type === 'tool_call' ? calling : speaking
    const isRefused = model.failing === step || request.headers.authorization !== `Bearer ${model.key}`
    if (isRefused) return void response.writeHead(401).end('{"error":{"message":"Incorrect API key"}}')

    const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`)
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    for (const delta of item.content?.split(/(?<= )/).slice(0, -1) ?? []) {
      send({ type: 'response.output_text.delta', output_index: 0, delta })
    }
    // It counts aloud until its connection is closed, or the test tells it to end.
    for (let count = 1; model.isEndless && step === 'answer' && !response.destroyed; count++) {
      send({ type: 'response.output_text.delta', output_index: 0, delta: `${count} ` })
      item.content = item.content.replace(/\S+$/, (last) => `${count} ${last}`)
      await setTimeout(100)
    }
    const gate = gates.get(step)
    gates.delete(step)
    gate?.reach()
    await gate?.opened
    const usage = { input_tokens: 100, output_tokens: 10 }
    send({ type: 'response.completed', response: { model: 'stand-in', output: [toOutput(item)], usage } })
    response.end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  model.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`
  return model
}

function toOutput({ type, id, name, arguments: text, content }) {
  if (type === 'tool_call') return { type: 'function_call', call_id: id, name, arguments: text }
  return { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: content }] }
}

function toItems(input) {
  return input.map(({ type, role, content, call_id: id, name, arguments: text, output }) => {
    if (type === 'function_call') return { type: 'tool_call', id, name, arguments: text }
    if (type === 'function_call_output') return { type: 'tool_result', toolCallId: id, ...toOutcome(output) }
    return { type: 'message', role, content: typeof content === 'string' ? content : content[0].text }
  })
}

/** The wire has only a result's text, as a real model would read it. */
function toOutcome(text: string) {
  if (/^(The refund|That refund)/.test(text)) return { ok: true, toolName: 'billing', output: text }
  if (text.includes('"billing" failed')) return { ok: false, toolName: 'billing', code: 'failed', error: text }
  const receipt = /R-\w+/.exec(text)?.[0]
  if (receipt) return { ok: true, toolName: 'refund', output: { receipt } }
  const code = text.includes('in the background') ? 'pending' : text.includes('denied') ? 'denied' : 'failed'
  return { ok: false, code, error: text }
}
