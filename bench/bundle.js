// The caller passes esbuild's `build`, so that the size check in CI needs none of this folder's dependencies.
import { gzipSync } from 'node:zlib'
import { here } from './measure.js'

/** Left out of a bundle to show the agent library alone. */
export const schemaLibraries = ['zod', 'valibot', '@valibot/to-json-schema']

/** Lets bundled CommonJS dependencies require Node built-ins. */
export const requireShim = { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' }

// xsschema (under xsai) imports a converter for every schema library; esbuild fails on those not installed.
const skipUnusedConverters = {
  name: 'skip-unused-converters',
  setup: (build) =>
    build.onResolve({ filter: /^(@valibot\/|effect|sury|zod-to-json-schema)/ }, ({ importer }) =>
      importer.includes('xsschema') ? { external: true } : null,
    ),
}

const settings = {
  bundle: true,
  minify: true,
  format: 'esm',
  platform: 'node',
  mainFields: ['module', 'main'],
  legalComments: 'none',
  logLevel: 'error',
  plugins: [skipUnusedConverters],
  absWorkingDir: here('..'),
  // The project's own tsconfig would resolve `pawl` to its source, and users get the build.
  tsconfigRaw: '{}',
  metafile: true,
  write: false,
}

/** An app as one minified ES module for Node. Sizes are in KB of 1,000 bytes. */
export async function bundle(build, app, options) {
  const { outputFiles, metafile } = await build({ ...settings, entryPoints: [app], ...options })
  const code = outputFiles[0].contents
  const { inputs } = Object.values(metafile.outputs)[0]
  return { code, inputs, min: code.length / 1000, gzip: gzippedKb(code) }
}

/** Gzipped KB of what an app loads before it runs, when the bundler splits off the code that is loaded on demand. */
export async function sizeAtStart(build, app) {
  const options = { ...settings, entryPoints: { app }, splitting: true, outdir: 'split' }
  const { outputFiles, metafile } = await build(options)
  const loaded = new Set(['split/app.js'])
  for (const chunk of loaded) {
    for (const { path, kind, external } of metafile.outputs[chunk].imports) {
      if (kind === 'import-statement' && !external) loaded.add(path)
    }
  }
  const contentsOf = (chunk) => outputFiles.find(({ path }) => path === here(`../${chunk}`)).contents
  return gzippedKb(Buffer.concat([...loaded].map(contentsOf)))
}

const gzippedKb = (code) => gzipSync(code, { level: 9 }).length / 1000

/** Minified KB by dependency and by source folder. It is bundled from source, as the build merges folders. */
export async function breakdown(build, app) {
  const { inputs } = await bundle(build, app, { tsconfigRaw: undefined })
  const parts = new Map()
  for (const [path, { bytesInOutput }] of Object.entries(inputs)) {
    const dependency = path.match(/.*node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1]
    const part = dependency ?? path.slice(0, path.lastIndexOf('/'))
    if (bytesInOutput > 0) parts.set(part, (parts.get(part) ?? 0) + bytesInOutput / 1000)
  }
  return [...parts].sort(([, a], [, b]) => b - a)
}
