import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { resolve } from 'node:path'
import { promisify } from 'node:util'
import type { Page } from 'playwright-core'
import { eventually, openPage } from '../support/browser.ts'
import { freePort } from '../support/free-port.ts'
import { startNetwork } from '../support/network.ts'

const folder = resolve('examples/next')
const next = resolve(folder, 'node_modules/next/dist/bin/next')
const env = { PATH: process.env.PATH, NEXT_TELEMETRY_DISABLED: '1' }

/** Makes a production build, which also checks the example's types. NEXT_BUILT=1 reuses the last one. */
export async function build() {
  if (!process.env.NEXT_BUILT) await promisify(execFile)(process.execPath, [next, 'build'], { cwd: folder, env })
}

/** Serves the build on loopback. */
export async function startApp(settings: Record<string, string>) {
  const port = await freePort()
  const url = `http://127.0.0.1:${port}/`
  let server

  async function start() {
    const command = [next, 'start', '--hostname', '127.0.0.1', '--port', String(port)]
    server = spawn(process.execPath, command, {
      cwd: folder,
      env: { ...env, ...settings },
      stdio: ['ignore', 'ignore', 'inherit'],
    })
    for (let tries = 0; !(await fetch(`${url}api/cron`).catch(() => false)); tries++) {
      if (tries > 600) throw new Error('The app did not start.')
      await new Promise((done) => setTimeout(done, 100))
    }
  }

  async function kill() {
    server.kill('SIGKILL')
    await once(server, 'exit')
  }

  await start()
  return {
    url,
    start,
    kill,
    /** A new guest's new chat, behind a network that can fail. */
    async openChat(options = {}) {
      const network = await startNetwork(() => port)
      const chat = partsOf(await openPage(network.url, options))
      await eventually(() => chat.button('Count to 100').count()).toBe(1)
      return { ...chat, network }
    },
  }
}

export function partsOf(page: Page) {
  const box = page.getByLabel('Message', { exact: true })
  return {
    page,
    box,
    asked: page.locator('.user > p'),
    answers: page.locator('.assistant > p'),
    log: page.getByRole('log'),
    notice: page.getByRole('status'),
    button: (name: string) => page.getByRole('button', { name, exact: true }),
    async say(text: string) {
      await box.fill(text)
      await box.press('Enter')
    },
  }
}
