import { execFile } from 'node:child_process'
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { entryPoints } from '../../entry-points.ts'
import manifest from '../../package.json' with { type: 'json' }
import { startModelServer } from './model-server.ts'

const root = fileURLToPath(new URL('../..', import.meta.url))
// These need libraries that are not installed in the app.
const portable = entryPoints.filter(({ specifier }) => !/code|mcp|react|temporal/.test(specifier))
let app, server

const expected = {
  streamedToolTurn: ['Got: ', '21° in Zürich'],
  rawTool: { output: 42, code: 'invalid_input' },
  abort: { code: 'aborted', socket: 'closed', resumed: 'Got: 21° in Oran' },
  pauseAndResume: { status: 'paused', callsWhilePaused: 0, text: 'Got: payment 1' },
  deadline: { status: 'paused', reason: 'deadline' },
  handler: 'done',
}

// An app outside the checkout, where no runtime can follow tsconfig's `paths` to the source.
beforeAll(async () => {
  server = await startModelServer()
  app = await mkdtemp(join(tmpdir(), 'pawl-runtimes-'))
  const copy = (from, to) => cp(join(root, from), join(app, to), { recursive: true })
  for (const path of ['package.json', 'dist']) {
    await copy(path, `node_modules/pawl/${path}`)
  }
  for (const name of [...Object.keys(manifest.dependencies), '@opentelemetry/api']) {
    await copy(`node_modules/${name}`, `node_modules/${name}`)
  }
  await copy('integration/runtimes/suite.js', 'suite.js')
  const prelude = `import { smoke } from './suite.js'
    ${portable.map(({ specifier }, index) => `import * as entry${index} from '${specifier}'`).join('\n')}
    globalThis.loaded = [${portable.map((_, index) => `entry${index}`)}]
    const url = 'http://${server.host}'\n`
  const files = {
    'package.json': JSON.stringify({ type: 'module', dependencies: { pawl: '*', valibot: '*' } }),
    'main.js': `${prelude}console.log(JSON.stringify(await smoke(url)))`,
    'worker.js': `${prelude}export default { fetch: async () => Response.json(await smoke(url)) }`,
  }
  for (const [name, text] of Object.entries(files)) await writeFile(join(app, name), text)
})

afterAll(async () => {
  server?.stop()
  await rm(app, { recursive: true })
})

const installed = (path) => join(root, '.tools', path)

test.each([
  [`Node ${parseInt(process.versions.node)}, which runs the tests`, process.execPath, () => []],
  ['Node 22', installed('node22/bin/node'), () => []],
  ['Node 24', installed('node24/bin/node'), () => []],
  ['Deno', installed('deno/bin/deno'), () => ['run', '--cached-only', '--no-prompt', `--allow-net=${server.host}`]],
  ['Bun', installed('bun/bin/bun'), () => ['--no-install']],
])('the built package passes the smoke suite on %s', async (_name, program, flags) => {
  const env = { HOME: app, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' }
  const options = { cwd: app, env, timeout: 60_000 }
  const { stdout, stderr } = await promisify(execFile)(program, [...flags(), 'main.js'], options)
  expect(JSON.parse(stdout)).toEqual(expected)
  expect(stderr).toBe('')
})

test('the built package passes the smoke suite on workerd without nodejs_compat', async () => {
  const { outputFiles } = await build({
    entryPoints: [join(app, 'worker.js')],
    bundle: true,
    format: 'esm',
    conditions: ['workerd', 'worker'],
    write: false,
  })
  const modules = [{ type: 'ESModule', path: 'worker.js', contents: outputFiles[0].text }]
  const workerd = new Miniflare({ modules, compatibilityDate: '2026-04-01', cf: false })
  onTestFinished(() => workerd.dispose())
  expect(await (await workerd.dispatchFetch('http://localhost/')).json()).toEqual(expected)
})
