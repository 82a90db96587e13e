import { execFile } from 'node:child_process'
import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import lock from '../../package-lock.json' with { type: 'json' }

let app, paused

async function runIn(program, flags, timeZone) {
  const env = { HOME: app, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1', TZ: timeZone }
  const { stdout } = await promisify(execFile)(program, [...flags, 'main.js'], { cwd: app, env, timeout: 60_000 })
  return JSON.parse(stdout)
}

/** A package and all that it depends on. */
const withDependencies = (name) => [
  name,
  ...Object.keys(lock.packages[`node_modules/${name}`].dependencies ?? {}).flatMap(withDependencies),
]

// An app outside the checkout, with the built package, so that the WebAssembly is found as a user's would be.
beforeAll(async () => {
  app = await mkdtemp(join(tmpdir(), 'pawl-code-'))
  const copy = (from, to) => cp(from, join(app, to), { recursive: true })
  for (const path of ['package.json', 'dist']) {
    await copy(path, `node_modules/pawl/${path}`)
  }
  for (const name of ['valibot', '@valibot/to-json-schema', 'quickjs-wasi', 'sucrase'].flatMap(withDependencies)) {
    await copy(`node_modules/${name}`, `node_modules/${name}`)
  }
  await copy('integration/code/carry-on.js', 'carry-on.js')
  const imports = `import { quickjs } from 'pawl/code'
    import { carryOn } from './carry-on.js'
    import entries from './entries.js'\n`
  const files = {
    'package.json': JSON.stringify({ type: 'module', dependencies: { pawl: '*', valibot: '*' } }),
    'entries.js': 'export default []',
    'main.js': `${imports}console.log(JSON.stringify(await carryOn(entries, quickjs())))`,
    'worker.js': `${imports}import wasm from './quickjs.wasm'
      const sandbox = quickjs({ wasm })
      export default {
        async fetch({ url }) {
          if (!url.endsWith('/no-wasm')) return Response.json(await carryOn(entries, sandbox))
          try { quickjs() } catch ({ message }) { return new Response(message) }
        },
      }`,
  }
  for (const [name, text] of Object.entries(files)) await writeFile(join(app, name), text)

  paused = await runIn(process.execPath, [], 'Asia/Tokyo')
  expect(paused).toMatchObject({ pending: [{ toolName: 'pay-out' }], effects: ['quote', 'quote'] })
  await writeFile(join(app, 'entries.js'), `export default ${JSON.stringify(paused.entries)}`)
})

afterAll(() => rm(app, { recursive: true }))

function expectCarriedOn({ toolResults, effects, failures }) {
  expect(toolResults[0].output).toEqual({
    result: { receipt: 'paid 0', lot: paused.pending[0].input.lot },
    logs: ['quoted 0'],
  })
  expect(effects).toEqual(['pay-out'])
  expect(failures).toEqual(['instructions', 'memory', 'stack', 'stack'].map((word) => expect.stringContaining(word)))
}

test.each([
  ['a cold Node process', process.execPath, []],
  ['Node 24', resolve('.tools/node24/bin/node'), []],
  ['Deno', resolve('.tools/deno/bin/deno'), ['run', '--cached-only', '--no-prompt', '--allow-read=.']],
  ['Bun', resolve('.tools/bun/bin/bun'), ['--no-install']],
])('a program that paused in Node carries on in %s, where the limits hold too', async (_name, program, flags) => {
  expectCarriedOn(await runIn(program, flags, 'America/Lima'))
})

test('a program that paused in Node carries on in workerd without nodejs_compat, which must be given wasm', async () => {
  const { outputFiles } = await build({
    entryPoints: [join(app, 'worker.js')],
    bundle: true,
    format: 'esm',
    conditions: ['workerd', 'worker'],
    external: ['./quickjs.wasm'],
    write: false,
  })
  const modules = [
    { type: 'ESModule', path: 'worker.js', contents: outputFiles[0].text },
    { type: 'CompiledWasm', path: 'quickjs.wasm', contents: await readFile('node_modules/quickjs-wasi/quickjs.wasm') },
  ]
  const workerd = new Miniflare({ modules, compatibilityDate: '2026-04-01', cf: false })
  onTestFinished(() => workerd.dispose())
  expectCarriedOn(await (await workerd.dispatchFetch('http://localhost/')).json())
  expect(await (await workerd.dispatchFetch('http://localhost/no-wasm')).text()).toContain('quickjs({ wasm })')
})
