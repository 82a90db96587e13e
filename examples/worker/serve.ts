import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import config from './wrangler.json' with { type: 'json' }

/** Where the local Worker listens and keeps its database (in memory by default), and its variables. */
export interface LocalOptions {
  port: number
  d1Persist?: string
  bindings: Record<string, string>
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url))

/** Runs the Worker that `wrangler.json` describes in workerd, on loopback. */
export async function serveWorker(options: LocalOptions): Promise<Miniflare> {
  const { outputFiles } = await build({ entryPoints: [here(config.main)], bundle: true, format: 'esm', write: false })
  return new Miniflare({
    ...options,
    host: '127.0.0.1',
    cf: false,
    modules: [{ type: 'ESModule', path: 'worker.js', contents: outputFiles[0]?.text }],
    compatibilityDate: config.compatibility_date,
    assets: { directory: here(config.assets.directory), routerConfig: { has_user_worker: true } },
    d1Databases: config.d1_databases.map(({ binding }) => binding),
  })
}
