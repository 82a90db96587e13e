import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { onTestFinished } from 'vitest'

/** Serves a web handler on a free loopback port until the test ends, and gives its URL. */
export async function serve(handler: (request: Request) => Promise<Response>): Promise<string> {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming
    const body = method === 'POST' ? Readable.toWeb(incoming) : undefined
    const init = { method, headers, body, duplex: 'half' } as RequestInit
    const response = await handler(new Request(`http://${headers.host}${incoming.url}`, init))
    outgoing.writeHead(response.status, Object.fromEntries(response.headers))
    // A client that hangs up rejects the pipeline, which has by then cancelled the body.
    await Promise.allSettled([pipeline(response.body ? Readable.fromWeb(response.body as never) : [], outgoing)])
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
}

/** A `fetch` straight to a handler. It loses all but the first `keep` events of the response numbered `cutAt`. */
export function lossyFetch(handler: (request: Request) => Promise<Response>, cutAt: number, keep: number) {
  let count = 0
  const lossy = async (url: unknown, init?: RequestInit) => {
    const response = await handler(new Request(String(url), init))
    if (++count !== cutAt) return response
    const events = (await response.text()).split(/(?<=\n\n)/)
    lossy.hasLost = events.length > keep
    return new Response(events.slice(0, keep).join(''), response)
  }
  lossy.hasLost = false
  return lossy
}
