import { execSync } from 'node:child_process'
import { existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'

const examples = join(import.meta.dirname, '..')

if (!existsSync(join(examples, 'node_modules/miniflare'))) {
  console.log('Installing the examples’ packages…')
  // Skipping scripts saves compiling SQLite for another example. Without its record, the install counts as partial.
  execSync('npm ci --ignore-scripts --no-audit --no-fund', { cwd: examples, stdio: 'inherit' })
  rmSync(join(examples, 'node_modules/.package-lock.json'))
}

const { serveWorker, triggerCron } = await import('./serve.ts')
const worker = await serveWorker({
  port: Number(process.env.PORT ?? 8787),
  d1Persist: join(import.meta.dirname, '.wrangler/local'),
  bindings: { LOCAL_USER: 'demo', MANAGER_PASSWORD: 'manager', MAX_QUERIES: '1000' },
})
const url = await worker.ready.catch((error) => {
  if (error.code !== 'ERR_ADDRESS_IN_USE') throw error
  // Miniflare's own advice is a flag that this script does not have.
  console.error('That port is taken. Choose another, as in: PORT=8788 npm run worker')
  process.exit(1)
})
setInterval(() => triggerCron(worker).catch(console.error), 10_000)
console.log(`Ask for a refund at ${url}`)
console.log(`Approve it at ${url}manager/ (any name, and the password "manager")`)
console.log('Ctrl-C stops the server.')
