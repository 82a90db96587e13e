import { execFile } from 'node:child_process'
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { entryPoints } from '../entry-points.ts'
import manifest from '../package.json' with { type: 'json' }
import { brokenLinksIn } from '../test/links.ts'

const folder = mkdtempSync(join(tmpdir(), 'pawl-install-'))
const clone = join(folder, 'clone')
const tarball = join(folder, `pawl-${manifest.version}.tgz`)

// Without npm's own variables, which would point a nested npm back at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package)/.test(name)),
)

async function sh(cwd, program, ...args) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env })).stdout
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error })
  }
}

const exportingAll = (some) => some.map(({ specifier }, n) => `export * as _${n} from '${specifier}'`).join('\n')

// Packing builds, so it is done in a clone of the last commit: other tests are using this checkout's build.
beforeAll(async () => {
  await sh(folder, 'git', 'clone', '--quiet', resolve('.'), clone)
  await sh(clone, 'npm', 'ci', '--ignore-scripts', '--no-audit', '--prefer-offline')
  await sh(clone, 'npm', 'pack', '--pack-destination', folder)
})
afterAll(() => rmSync(folder, { recursive: true }))

test('publint and attw find nothing in the tarball', async () => {
  const bin = (name) => resolve('integration/node_modules/.bin', name)
  expect(await sh(folder, bin('publint'), 'run', '--strict', tarball)).toContain('All good')
  await sh(folder, bin('attw'), tarball, '--profile', 'esm-only', '--no-definitely-typed')
})

test('every link of every page in the tarball leads somewhere in it', async () => {
  await sh(folder, 'tar', '-xzf', tarball)
  const files = readdirSync(join(folder, 'package'), { recursive: true })
  const pages = files.filter((file) => file.endsWith('.md')).map((file) => join(folder, 'package', file))
  const manual = readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))
  expect(files).toEqual(expect.arrayContaining(['README.md', 'CHANGELOG.md', ...manual]))
  expect(pages.flatMap(brokenLinksIn)).toEqual([])
})

test.each([
  ['tarball', tarball],
  ['git', `git+file://${clone}`],
])('installed from %s with no optional peer, it runs a tool turn, with working types', async (name, source) => {
  const app = join(folder, name)
  mkdirSync(app)
  writeFileSync(join(app, 'package.json'), '{ "type": "module" }')
  await sh(app, 'npm', 'install', '--no-audit', '--prefer-offline', source, 'valibot')
  const peers = Object.keys(manifest.peerDependencies)
  expect(peers.filter((peer) => existsSync(join(app, 'node_modules', peer)))).toEqual([])
  copyFileSync('integration/support/installed-app.ts', join(app, 'app.ts'))
  const peerless = entryPoints.filter(({ name }) => !/code|mcp|otel|react|temporal/.test(name))
  writeFileSync(join(app, 'all.ts'), exportingAll(peerless))

  await sh(
    app,
    resolve('node_modules/.bin/tsc'),
    '--strict',
    '--exactOptionalPropertyTypes',
    '--module',
    'nodenext',
    '--declaration',
    'app.ts',
    'all.ts',
  )
  await sh(app, process.execPath, 'all.js')
  expect(await sh(app, process.execPath, 'app.js')).toBe('done 42\n')

  // With the peers added, the other entry points load too.
  const pinned = peers.map((peer) => `${peer}@${manifest.devDependencies[peer]}`)
  await sh(app, 'npm', 'install', '--no-audit', '--prefer-offline', '--ignore-scripts', ...pinned)
  writeFileSync(join(app, 'all.ts'), exportingAll(entryPoints))
  await sh(app, resolve('node_modules/.bin/tsc'), '--strict', '--skipLibCheck', '--module', 'nodenext', 'all.ts')
  await sh(app, process.execPath, 'all.js')
})
