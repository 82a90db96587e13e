import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort } from './free-port.ts'

const program = fileURLToPath(new URL('../../.tools/llama/bin/llama-server', import.meta.url))
const modelMaker = fileURLToPath(new URL('../../../shared/tiny-model/make-tiny-model.mjs', import.meta.url))

/** A running llama.cpp server. */
export interface Llama {
  /** Ends in `/v1`. It serves Chat Completions, Responses and Messages. */
  baseURL: string
  stop(): Promise<void>
}

/**
 * Starts llama-server on loopback with a tiny model, which calls a tool when it has one and the user spoke last, and
 * otherwise says "All done now."
 */
export async function startLlama(): Promise<Llama> {
  const folder = mkdtempSync(join(tmpdir(), 'pawl-llama-'))
  const model = join(folder, 'tiny.gguf')
  execFileSync(process.execPath, [modelMaker, model])
  const port = await freePort()
  const flags = `--jinja --offline --no-ui --host 127.0.0.1 --port ${port} -c 65536 -np 1 -t 1 -n 512 --cache-ram 0`
  const server = spawn(program, ['-m', model, ...flags.split(' ')], { stdio: 'ignore' })
  await once(server, 'spawn')
  const exited = once(server, 'exit')

  async function stop(): Promise<void> {
    server.kill('SIGKILL')
    await exited
    rmSync(folder, { recursive: true })
  }

  for (const deadline = Date.now() + 60_000; Date.now() < deadline && server.exitCode === null; await sleep(50)) {
    const health = await fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined)
    if (health?.ok) return { baseURL: `http://127.0.0.1:${port}/v1`, stop }
  }
  await stop()
  throw new Error('llama-server did not become healthy.')
}
