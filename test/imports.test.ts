import { readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import ts from 'typescript'
import { expect, test } from 'vitest'
import { entryPoints } from '../entry-points.ts'
import manifest from '../package.json' with { type: 'json' }

const layers = [
  ...['contracts', 'schema', 'tools', 'agent'].map((name) => `define/${name}/`),
  ...['state', 'log', 'scope', 'call', 'step', 'loop', 'run'].map((name) => `kernel/${name}/`),
  'api/',
  'index.ts',
]

function nodesIn(path) {
  const nodes = []
  const visit = (node) => void (nodes.push(node), ts.forEachChild(node, visit))
  visit(ts.createSourceFile(path, readFileSync(path, 'utf8'), ts.ScriptTarget.Latest))
  return nodes
}

const specifiersIn = (path) =>
  nodesIn(path).flatMap((node) => {
    const isDynamic = node.expression?.kind === ts.SyntaxKind.ImportKeyword
    return (isDynamic ? node.arguments[0] : node.moduleSpecifier)?.text ?? []
  })

const imports = readdirSync('packages').flatMap((name) =>
  readdirSync(`packages/${name}/src`, { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => {
      const from = posix.join('packages', name, 'src', file)
      return specifiersIn(from).map((fileName) => {
        const isRelative = fileName.startsWith('.')
        return { name, from, isRelative, to: isRelative ? posix.join(posix.dirname(from), fileName) : fileName }
      })
    }),
)

const layerOf = (path) => layers.findIndex((layer) => path.startsWith(`packages/core/src/${layer}`))
const isFeature = (path) => path.startsWith('packages/core/src/features/')
const libraryOf = (specifier) => /^(@[^/]+\/)?[^/]+/.exec(specifier)[0]

test("core's folders import only those before them", () => {
  const within = imports.filter(
    ({ name, isRelative, from, to }) => name === 'core' && isRelative && !isFeature(from) && !isFeature(to),
  )
  expect(within.length).toBeGreaterThan(100)
  expect(within.filter(({ from, to }) => layerOf(to) < 0 || layerOf(to) > layerOf(from))).toEqual([])
})

test("only a feature's own folder imports its executor, so that an app which does not use it does not load it", () => {
  const executors = imports.filter(({ to }) => isFeature(to) && to.endsWith('/executor.ts'))
  expect(executors.length).toBeGreaterThan(2)
  const strays = executors.filter(({ from, to }) => posix.dirname(from) !== posix.dirname(to))
  expect(strays.filter(({ from }) => from !== 'packages/core/src/index.ts')).toEqual([])
})

test('one file of the core appends to a thread', () => {
  const coreFiles = new Set(imports.filter(({ name }) => name === 'core').map(({ from }) => from))
  const appends = (path) =>
    nodesIn(path).some((node) => ts.isCallExpression(node) && node.expression.name?.text === 'append')
  expect([...coreFiles].filter(appends)).toEqual(['packages/core/src/kernel/log/store.ts'])
})

test('a package reaches another only through the public API', () => {
  const isPublic = (to) => entryPoints.some(({ specifier }) => specifier === to)
  const strays = imports.filter(({ name, to, isRelative }) =>
    isRelative
      ? !to.startsWith(`packages/${name}/src/`)
      : libraryOf(to) === 'pawl' && (name === 'core' || !isPublic(to)),
  )
  expect(strays).toEqual([])
})

test('packages import declared libraries and nothing from Node, and core has no HTTP client', () => {
  const librariesOf = (some) => new Set(some.filter(({ isRelative }) => !isRelative).map(({ to }) => libraryOf(to)))
  const declared = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })
  expect([...librariesOf(imports)].filter((library) => library !== 'pawl' && !declared.includes(library))).toEqual([])
  expect(Object.keys(manifest.dependencies).filter((library) => !librariesOf(imports).has(library))).toEqual([])
  expect(librariesOf(imports.filter(({ name }) => name === 'core'))).toEqual(
    new Set(['@standard-schema/spec', '@valibot/to-json-schema', 'valibot']),
  )
})

test("packages use none of Node's globals, and core does not fetch", () => {
  const used = [...new Set(imports.map(({ from }) => from))].flatMap((path) => {
    const banned = [
      'process',
      'Buffer',
      'require',
      'setImmediate',
      ...(path.startsWith('packages/core') ? ['fetch'] : []),
    ]
    return nodesIn(path).flatMap((node) =>
      ts.isIdentifier(node) && banned.includes(node.text) ? `${path}: ${node.text}` : [],
    )
  })
  // The default source of the sandbox's WebAssembly is a file, which no web standard can read.
  expect(used).toEqual(['packages/code/src/quickjs/wasm.ts: process'])
})
