// A TCP proxy for PostgreSQL that delays each direction, and counts from the wire protocol.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { now } from '../measure.js'

/** Calls `onMessage` with the type letter of each of a client's messages but the first, which has none. */
function framer(onMessage) {
  let untyped = true
  let header = Buffer.alloc(0)
  let skip = 0
  return (chunk) => {
    for (let at = 0; at < chunk.length;) {
      const size = untyped ? 4 : 5
      const take = Math.min(skip || size - header.length, chunk.length - at)
      if (skip) skip -= take
      else header = Buffer.concat([header, chunk.subarray(at, at + take)])
      at += take
      if (header.length < size) continue
      if (!untyped) onMessage(String.fromCharCode(header[0]))
      skip = header.readInt32BE(size - 4) - 4
      header = Buffer.alloc(0)
      untyped = false
    }
  }
}

/** Forwards in order, each chunk `delayMs()` after it arrived. */
function forward(from, to, delayMs, observe) {
  const queue = []
  const drain = () => {
    while (queue.length && queue[0].due <= now()) to.write(queue.shift().chunk)
    if (queue.length) setTimeout(drain, queue[0].due - now())
  }
  from.on('data', (chunk) => {
    observe(chunk)
    if (queue.push({ chunk, due: now() + delayMs() }) === 1) drain()
  })
  // What a killed process had already sent still arrives, as it would over a network.
  from.on('close', () => setTimeout(() => to.end(), delayMs() + 50))
  from.on('error', () => {})
}

/** Starts the proxy. Set its `delayMs`, and read its `counts`. */
export async function startProxy(target) {
  const zero = () => ({ roundTrips: 0, bytesWritten: 0, bytesRead: 0 })
  const proxy = { delayMs: 0, counts: zero(), reset: () => (proxy.counts = zero()) }
  const server = createServer({ noDelay: true }, (client) => {
    const database = connect({ host: target.hostname, port: Number(target.port), noDelay: true })
    // A simple Query and a Sync each make the client wait for one ReadyForQuery.
    const sent = framer((type) => (type === 'Q' || type === 'S') && proxy.counts.roundTrips++)
    forward(
      client,
      database,
      () => proxy.delayMs,
      (chunk) => ((proxy.counts.bytesWritten += chunk.length), sent(chunk)),
    )
    forward(
      database,
      client,
      () => proxy.delayMs,
      (chunk) => (proxy.counts.bytesRead += chunk.length),
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return Object.assign(proxy, { port: server.address().port, close: () => server.close() })
}
