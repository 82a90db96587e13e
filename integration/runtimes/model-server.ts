import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'

/**
 * A Chat Completions server. To "NAME ARGUMENTS" it answers with that call, and to a result with "Got: RESULT".
 * Under `/held` it stops after "Got: " until `/release`, and `/closed` answers once that response's socket has closed.
 */
export async function startModelServer() {
  let held: { release(): void; closed: Promise<unknown> }

  function send(response: ServerResponse, delta: object, finish_reason: string | null = null): void {
    response.write(`data: ${JSON.stringify({ model: 'm', choices: [{ index: 0, delta, finish_reason }] })}\n\n`)
    if (finish_reason) response.end('data: [DONE]\n\n')
  }

  const server = createServer(async (request, response) => {
    if (request.url === '/release') return void (held.release(), response.end())
    if (request.url === '/closed') return void held.closed.then(() => response.end('closed'))
    const { role, content } = (await json(request)).messages.at(-1)
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    if (role === 'user') {
      const [name, text] = content.split(' ')
      const call = { index: 0, id: 'call_1', type: 'function', function: { name, arguments: text } }
      return send(response, { role: 'assistant', tool_calls: [call] }, 'tool_calls')
    }
    send(response, { role: 'assistant', content: 'Got: ' })
    const release = (): void => send(response, { content }, 'stop')
    if (request.url?.startsWith('/held')) held = { release, closed: once(response, 'close') }
    else release()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop: () => void server.close().closeAllConnections(),
  }
}
