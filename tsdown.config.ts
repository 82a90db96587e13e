import { defineConfig } from 'tsdown'
import { entryPoints } from './entry-points.ts'

// One build for all entry points, so that declarations are emitted once. Not `unbundle`: plain Node takes two and a half
// times as long to import hundreds of small files.
export default defineConfig({
  entry: Object.fromEntries(entryPoints.map(({ name, source }) => [name, source])),
  platform: 'neutral',
  dts: true,
  logLevel: 'warn',
  checks: { pluginTimings: false },
  outputOptions: {
    chunkFileNames: 'chunks/[name]-[hash].js',
    // Pages import from pawl/http too. With the handlers in a file of their own, a page's bundler can leave them out.
    codeSplitting: { groups: [{ name: 'handlers', test: /http.src.[\w-]+.index\.ts$/ }] },
  },
  deps: { neverBundle: [/^pawl($|\/)/] },
})
