import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { Client, Connection } from '@temporalio/client'
import { freePort } from '../support/free-port.ts'

const program = fileURLToPath(new URL('../../.tools/temporal/bin/temporal', import.meta.url))

/** Starts Temporal's development server on loopback. `settings` are dynamic configuration, as `key=value`. */
export async function startTemporal(...settings: string[]) {
  const port = await freePort()
  const flags = ['--headless', '--ip=127.0.0.1', `--port=${port}`, '--log-level=never']
  const server = spawn(
    program,
    ['server', 'start-dev', ...flags, ...settings.map((setting) => `--dynamic-config-value=${setting}`)],
    { env: { TEMPORAL_VERSION_CHECK_DISABLED: '1', HOME: process.env.HOME }, stdio: ['ignore', 'pipe', 'inherit'] },
  )
  const exited = once(server, 'exit')
  // It prints its address once it is serving.
  await Promise.race([once(server.stdout, 'data'), exited.then(() => Promise.reject(new Error('Temporal exited.')))])
  const address = `127.0.0.1:${port}`
  const connection = await Connection.connect({ address })
  return {
    address,
    client: new Client({ connection }),
    async stop() {
      await connection.close()
      server.kill('SIGKILL')
      await exited
    },
  }
}
