import { execFile } from 'node:child_process'
import { copyFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { transformSync } from 'esbuild'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { samplesIn } from '../../test/samples.ts'
import { startPostgres } from '../support/postgres.ts'
import { buildReleased, installCurrent } from '../support/released.ts'
import { breaks } from './breaks.ts'

const exec = promisify(execFile)

/** These need a real model, an MCP server or Temporal, and are only compiled. The tutorial is run by its own test. */
const notRun = /^(tutorial-\d+|testing-5|mcp-\d|scaling-\d)$/

let released, current, samples, upgraded

beforeAll(async () => {
  released = await buildReleased('0.2')
  current = installCurrent()
  const root = join(released.folder, 'node_modules/pawl')
  const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)]
  samples = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      samplesIn(join(root, page), 'ts').map((sample, n) => ({ ...sample, name: `${basename(page, '.md')}-${n + 1}` })),
    )
  upgraded = samples.map((sample) => {
    const steps = breaks.filter((each) => each.sample === sample.name && each.upgrade)
    return { ...sample, code: steps.reduce((code, { upgrade }) => code.replace(...upgrade), sample.code) }
  })
})
afterAll(() => [released, current].forEach((app) => app.remove()))

/** What each sample does in an app. */
async function tracesOf({ folder }, some) {
  const runnable = some.filter(({ name }) => !notRun.test(name))
  mkdirSync(join(folder, 'samples'))
  for (const { name, code } of runnable) {
    writeFileSync(join(folder, `samples/${name}.js`), transformSync(code, { loader: 'ts' }).code)
  }
  for (const name of ['better-sqlite3', 'pg']) {
    symlinkSync(resolve('integration/node_modules', name), join(folder, 'node_modules', name))
  }
  copyFileSync('integration/compatibility/run-samples.js', join(folder, 'run-samples.js'))

  const server = await startPostgres()
  const { hostname: PGHOST, port: PGPORT, username: PGUSER } = new URL(server.url)
  const env = { PGHOST, PGPORT, PGUSER, PGDATABASE: 'postgres', DATABASE_URL: server.url }
  const args = ['run-samples.js', ...runnable.map(({ name }) => name)]
  return JSON.parse((await exec(process.execPath, args, { cwd: folder, env }).finally(server.stop)).stdout)
}

test("the last release's samples compile against today's declarations", async () => {
  expect(upgraded).toHaveLength(97)
  // A sample that names its file is imported by others.
  for (const { name, file = `${name}.ts`, code } of upgraded) writeFileSync(join(current.folder, file), code)
  const { compilerOptions } = JSON.parse(readFileSync(join(released.folder, 'node_modules/pawl/tsconfig.json'), 'utf8'))
  const config = { compilerOptions: { ...compilerOptions, paths: {}, moduleDetection: 'force' }, include: ['*.ts'] }
  writeFileSync(join(current.folder, 'tsconfig.json'), JSON.stringify(config))

  const { stdout, code = 0 } = await exec(resolve('node_modules/.bin/tsc'), { cwd: current.folder }).catch(
    (error) => error,
  )
  expect({ stdout, code }).toEqual({ stdout: '', code: 0 })
})

test("with today's build, each does what it did with the release", async () => {
  const expected = await tracesOf(released, samples)
  expect(Object.entries(expected).filter(([, trace]) => trace.some((line) => line.startsWith('threw')))).toEqual([])
  expect(expected['durability-1']).toContain('pay 40')

  for (const { sample, trace } of breaks) {
    if (trace) expected[sample] = expected[sample].map((line) => line.replace(...trace))
  }
  expect(await tracesOf(current, upgraded)).toEqual(expected)
})

test('the changelog announces every break', () => {
  const changelog = readFileSync('CHANGELOG.md', 'utf8').replaceAll(/\s+/g, ' ')
  expect(breaks.filter(({ announced }) => !changelog.includes(announced))).toEqual([])
})
