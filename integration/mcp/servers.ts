import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { fileURLToPath } from 'node:url'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/server'
import { onTestFinished } from 'vitest'

export const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url))
export const reference = (name) => pathOf(`../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`)

async function connect(transport, options) {
  const client = new Client({ name: 'pawl-tests', version: '1' }, options)
  onTestFinished(() => client.close())
  await client.connect(transport)
  return client
}

const stdio = (args) =>
  new StdioClientTransport({ command: process.execPath, args, cwd: pathOf('../..'), stderr: 'ignore' })

export const overStdio = (...args) => connect(stdio(args))
export const overHttp = (port, options) =>
  connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`)), options)

export function temporaryFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-mcp-')))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

/** Starts server-everything with its own HTTP transport. */
export async function startEverything(wantedPort = 0) {
  const child = fork(reference('everything'), ['streamableHttp'], {
    execArgv: ['--import', pathOf('programs/on-loopback.mjs')],
    env: { PORT: String(wantedPort) },
    stdio: 'ignore',
  })
  const exited = once(child, 'exit')
  const stop = () => (child.kill('SIGKILL'), exited)
  onTestFinished(stop)
  const [port] = await once(child, 'message')
  return { port, stop }
}

/** Serves a fetch handler on loopback, and gives its port. */
export async function listen(handle) {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers, url } = incoming
    const body = method === 'POST' ? Readable.toWeb(incoming) : undefined
    const response = await handle(new Request(`http://127.0.0.1${url}`, { method, headers, body, duplex: 'half' }))
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders()
    Readable.from(response.body ?? []).pipe(outgoing)
  })
  onTestFinished(() => server.close().closeAllConnections())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}

/** Puts a server that has only stdio, as server-filesystem does, behind the official HTTP transport. */
export async function bridged(...args) {
  const back = stdio(args)
  const front = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => crypto.randomUUID() })
  front.onmessage = (message) => back.send(message)
  back.onmessage = (message) => front.send(message)
  onTestFinished(() => back.close())
  await back.start()
  return listen((request) => front.handleRequest(request))
}
