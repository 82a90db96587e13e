import { exec, execFileSync } from 'node:child_process'
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import { afterAll, describe, expect, onTestFinished, test } from 'vitest'
import { samplesIn, saveSamples } from '../test/samples.ts'
import { installCurrent, releases } from './support/released.ts'

describe.each([
  ["today's tutorial", readFileSync('docs/tutorial.md')],
  ["the last release's tutorial", execFileSync('git', ['show', `${releases['0.2']}:docs/tutorial.md`])],
])('%s', (_, text) => {
  const { folder, remove } = installCurrent()
  const page = join(folder, 'tutorial.md')
  writeFileSync(page, text)
  afterAll(remove)
  saveSamples(page, folder)
  symlinkSync(resolve('integration/node_modules/better-sqlite3'), join(folder, 'node_modules/better-sqlite3'))
  symlinkSync(resolve('node_modules/.bin'), join(folder, 'node_modules/.bin'))

  const sh = async (command) => (await promisify(exec)(command, { cwd: folder })).stdout.trim()

  test('each command prints what the page shows', async () => {
    const steps = samplesIn(page, 'console').flatMap(({ code }) => code.split(/^\$ /m).slice(1))
    expect(steps).toHaveLength(7)
    for (const step of steps) {
      const [command, ...shown] = step.trim().split('\n')
      expect(await sh(command), command).toBe(shown.join('\n'))
    }
  })

  test("the Worker answers the page's requests, and lets only the manager approve", async () => {
    const config = JSON.parse(readFileSync(join(folder, 'wrangler.jsonc'), 'utf8').replace(/^\/\/.*/, ''))
    const bundled = await build({ entryPoints: [join(folder, config.main)], bundle: true, format: 'esm', write: false })
    const worker = new Miniflare({
      host: '127.0.0.1',
      cf: false,
      modules: [{ type: 'ESModule', path: 'worker.js', contents: bundled.outputFiles[0].text }],
      compatibilityDate: config.compatibility_date,
      d1Databases: config.d1_databases.map(({ binding }) => binding),
      bindings: { CUSTOMER_TOKEN: 'customer', MANAGER_TOKEN: 'manager' },
    })
    onTestFinished(() => worker.dispose())
    const url = await worker.ready

    const curls = samplesIn(page, 'sh').find(({ code }) => code.startsWith('curl')).code
    const printed = await sh(curls.replaceAll('localhost:8787', url.host))
    expect(printed).toContain('"delta":"I have asked a manager."')

    const { messages } = JSON.parse(printed.split('\n').at(-1))
    const part = messages.at(-1).parts.find(({ state }) => state === 'approval-requested')
    Object.assign(part, { state: 'approval-responded', approval: { ...part.approval, approved: true } })
    const approveAs = (token) =>
      fetch(url, {
        method: 'POST',
        headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
        body: JSON.stringify({ id: 'ticket-2', messages }),
      })
    expect((await approveAs('nobody')).status).toBe(401)
    expect((await approveAs('customer')).status).toBe(403)
    expect(await (await approveAs('manager')).text()).toContain('"delta":"Order A-19 is refunded."')
    expect(await (await worker.getWorker()).scheduled()).toMatchObject({ outcome: 'ok' })
  })
})
