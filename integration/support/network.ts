import { once } from 'node:events'
import { connect, createServer, type AddressInfo, type Socket } from 'node:net'
import { onTestFinished } from 'vitest'

/** A loopback relay between the browser and a server, whose connections a test can cut. */
export async function startNetwork(serverPort: () => number) {
  const sockets = new Set<Socket>()
  let state: 'up' | 'down' | 'one way' = 'up'

  const server = createServer((browser) => {
    if (state === 'down') return void browser.destroy()
    const upstream = connect(serverPort(), '127.0.0.1')
    for (const [socket, other] of [
      [browser, upstream],
      [upstream, browser],
    ]) {
      sockets.add(socket)
      socket.on('error', () => other.destroy())
      socket.on('close', () => {
        sockets.delete(socket)
        other.end()
      })
    }
    browser.pipe(upstream)
    upstream.on('data', (data) => state === 'up' && browser.write(data))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  function cut() {
    state = 'down'
    for (const socket of sockets) socket.destroy()
  }
  onTestFinished(() => {
    cut()
    server.close()
  })
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    cut,
    /** Requests still arrive, but their replies are lost. */
    loseReplies: () => void (state = 'one way'),
    restore: () => void (state = 'up'),
  }
}
