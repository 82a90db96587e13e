// A scripted Chat Completions server, and a payment service that counts its calls. Both are on loopback.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { now } from '../measure.js'
import { CHARGE, ORDER, REFUND, words } from './scenario.js'

const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text).join('') : (content ?? ''))
const id = (prefix) => prefix + randomBytes(12).toString('hex')

/** The next call, or nothing if it is time to answer. It depends on the request alone. */
function nextCall({ messages, tools }) {
  if (!tools?.length) return undefined // a summariser
  const asked = messages.findLastIndex(({ role }) => role === 'user')
  const request = textOf(messages[asked])
  const done = messages.slice(asked).filter(({ role }) => role === 'tool').length
  if (request.includes(ORDER) && done < 3) return { name: 'lookup', arguments: JSON.stringify({ page: done + 1 }) }
  if (request.includes(REFUND) && done < 1) return { name: 'refund', arguments: '{"dollars":40}' }
  if (request.includes(CHARGE) && done < 1) return { name: 'charge', arguments: '{"dollars":40}' }
}

function reply(response, call) {
  const head = { id: id('chatcmpl-'), object: 'chat.completion.chunk', created: 1, model: 'scripted' }
  const send = (body) => response.write(`data: ${JSON.stringify({ ...head, ...body })}\n\n`)
  const delta = (delta, finish_reason = null) => send({ choices: [{ index: 0, delta, finish_reason }] })
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  delta({ role: 'assistant', content: '' })
  // A real model gives a new id each time it is asked, so this one does too.
  if (call) delta({ tool_calls: [{ index: 0, id: id('call_'), type: 'function', function: call }] })
  else for (const word of words(60)) delta({ content: `${word} ` })
  delta({}, call ? 'tool_calls' : 'stop')
  send({ choices: [], usage: { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 } })
  response.end('data: [DONE]\n\n')
}

/** Starts the server. Set its `thinkMs`, and read its `requests` and `payments`. */
export async function startModel() {
  const model = { thinkMs: 0, requests: [], payments: [] }
  const server = createServer(async (request, response) => {
    const arrived = now()
    const raw = await text(request)
    if (request.url === '/pay') return (model.payments.push(raw), response.end())
    const body = JSON.parse(raw)
    const call = nextCall(body)
    const record = { arrived, messages: body.messages.length }
    model.requests.push(record)
    if (model.thinkMs) await sleep(model.thinkMs)
    reply(response, call)
    record.answered = now()
  })
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return Object.assign(model, {
    origin: `http://127.0.0.1:${server.address().port}`,
    close: () => (server.close(), server.closeAllConnections()),
  })
}
