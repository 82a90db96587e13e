import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import { inspector } from 'pawl/inspect'
import { memoryStore } from './memory-store.ts'
import { addSamples, customer } from './samples.ts'
import { prices } from './shop.ts'

const store = memoryStore()
const handler = inspector(store, {
  prices,
  // The server listens on loopback alone. The name is checked so that no website can point its own at it.
  authorize: (request) => /^(127\.0\.0\.1|localhost)(:\d+)?$/.test(request.headers.get('host') ?? ''),
})

const server = createServer(async ({ method, url = '/', headers: { host = '' } }, outgoing) => {
  const query = url.replace(/^[^?]*/, '')
  const response = await handler(new Request(`http://127.0.0.1/${query}`, { method, headers: { host } }))
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).end(await response.text())
})
await once(server.listen(Number(process.env.PORT ?? 8790), '127.0.0.1'), 'listening').catch((error) => {
  if (error.code !== 'EADDRINUSE') throw error
  console.error('That port is taken. Choose another, as in: PORT=8791 npm run inspect')
  process.exit(1)
})

console.log('Running some sample conversations…')
await addSamples(store)
console.log(`Inspect them at http://127.0.0.1:${(server.address() as AddressInfo).port}/`)
console.log('The thread ticket-105 goes on talking. Ctrl-C stops the server.')

const say = customer(store, 'acme', 'user-5', 'ticket-105')
for (let order = 1; order <= 200; order++) {
  await say(`Where is order E-${order}?`)
  await setTimeout(3000)
}
