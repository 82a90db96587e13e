import { execFile } from 'node:child_process'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import { build as buildWithVite } from 'vite'
import { expect, onTestFinished, test } from 'vitest'
import { temporaryFolder } from '../mcp/servers.ts'

const section = readFileSync('docs/plugins.md', 'utf8').split('### Giving it a folder')[1]
const [inNode, inVite, inWorker] = [...section.matchAll(/```\w+\n(.*?)```/gs)].map(([, code]) => code)
const importSkills = "import { skills } from 'pawl/skills'\n"

/** Follows a sample, and has a model load the skill and one of its files. */
const load = `
import { createAgent, run } from 'pawl'
async function load() {
  const calls = [{ name: 'refunds' }, { name: 'refunds', file: 'references/policy.md' }].map((input, at) =>
    ({ type: 'tool_call', id: 'call' + at, name: 'load_skill', arguments: JSON.stringify(input) }))
  const runner = async ({ items }) => ({ items: items.length > 1 ? [{ type: 'message', role: 'assistant', content: 'Done.' }] : calls })
  const { toolResults } = await run(createAgent({ runner, plugins: [plugin] }), 'Go')
  return JSON.stringify(toolResults.map(({ output }) => output))
}
`
const print = `${load}console.log(await load())`
const whole = [
  'Check the order, Zoë.\n\nFiles that load_skill can read, but not run: logo.png, references/policy.md',
  'Thirty days.',
]

/** An app with the built package, and a folder of skills as an editor and a file manager leave it. */
function appWith(main) {
  const app = temporaryFolder()
  const files = {
    'main.mjs': main,
    'skills/.DS_Store': '\0\0',
    'skills/refunds/.env': 'KEY=secret',
    'skills/refunds/SKILL.md':
      '\ufeff---\r\nname: refunds\r\ndescription: Use when: asked.\r\n---\r\nCheck the order, Zoë.\r\n',
    'skills/refunds/logo.png': Buffer.from([0x89, 0x50, 0, 0xff]),
    'skills/refunds/references/policy.md': 'Thirty days.',
  }
  for (const [path, data] of Object.entries(files)) {
    mkdirSync(dirname(join(app, path)), { recursive: true })
    writeFileSync(join(app, path), data)
  }
  mkdirSync(join(app, 'node_modules'))
  symlinkSync(resolve('.'), join(app, 'node_modules/pawl'))
  return app
}

const printedBy = async (file, cwd) => JSON.parse((await promisify(execFile)(process.execPath, [file], { cwd })).stdout)

test("the manual's way to give skills() a folder works in Node", async () => {
  expect(await printedBy('main.mjs', appWith(inNode + print))).toEqual(whole)
})

test("the manual's way to give skills() a folder works in Vite", async () => {
  const root = appWith(importSkills + inVite + print)
  await buildWithVite({ root, configFile: false, logLevel: 'error', build: { ssr: 'main.mjs' } })
  expect(await printedBy('dist/main.mjs', root)).toEqual(whole)
})

test("the manual's way to give skills() a file works in a Worker", async () => {
  const app = appWith(
    `${importSkills}${inWorker}${load}export default { fetch: async () => new Response(await load()) }`,
  )
  const scriptPath = join(app, 'worker.js')
  const conditions = ['workerd', 'worker', 'browser']
  await build({
    entryPoints: [join(app, 'main.mjs')],
    outfile: scriptPath,
    bundle: true,
    format: 'esm',
    conditions,
    external: ['*.md'],
  })
  const [{ type, globs }] = JSON.parse(/`"rules": (.*?)`/.exec(section)[1])
  const modulesRules = [{ type, include: globs }]
  const worker = new Miniflare({ scriptPath, modules: true, modulesRoot: app, modulesRules, cf: false })
  onTestFinished(() => worker.dispose())
  const [text] = await (await worker.dispatchFetch('http://localhost/')).json()
  expect(text).toBe('Check the order, Zoë.')
})
