// node echo-server.js <steps> <turns at once>: the echo model over HTTP. It tells its parent its port, and its counts when asked.
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { replyTo } from './echo-model.js'

const [steps, turns] = process.argv.slice(2).map(Number)
const counts = { requests: 0, open: 0, mostOpen: 0 }
let release
const everyTurnIsLive = new Promise((resolve) => (release = resolve))

const server = createServer(async (request, response) => {
  const [first, ...rest] = replyTo(await json(request), steps)
  counts.requests++
  counts.mostOpen = Math.max(counts.mostOpen, ++counts.open)
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write(first)
  // Without this, early turns could end before late ones begin.
  if (counts.open === turns) release()
  await everyTurnIsLive
  for (const event of rest) response.write(event)
  response.end()
  counts.open--
})

// A connection closed for idleness just as it is reused would be retried, and counted as a request too many.
server.keepAliveTimeout = 120_000
server.listen({ host: '127.0.0.1', port: 0, backlog: turns }, () => process.send(server.address().port))
setTimeout(release, 30_000)
process.on('message', () => process.send(counts))
process.on('disconnect', () => process.exit())
