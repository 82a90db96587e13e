import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { Miniflare } from 'miniflare'
import './build-pages.ts'
import config from './wrangler.json' with { type: 'json' }

/** Where the local Worker listens and keeps its database (in memory by default), and its variables. */
export interface LocalOptions {
  port: number
  d1Persist?: string
  bindings: Record<string, string>
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url))

/** Runs the Worker that `wrangler.json` describes in workerd, on loopback. */
export async function serveWorker({ bindings, ...options }: LocalOptions): Promise<Miniflare> {
  const { outputFiles } = await build({ entryPoints: [here(config.main)], bundle: true, format: 'esm', write: false })
  const worker = {
    modules: [{ type: 'ESModule' as const, path: 'worker.js', contents: outputFiles[0]?.text }],
    compatibilityDate: config.compatibility_date,
    d1Databases: config.d1_databases.map(({ binding }) => binding),
    bindings,
  }
  const assets = {
    directory: here(config.assets.directory),
    binding: config.assets.binding,
    routerConfig: { has_user_worker: true, static_routing: { user_worker: config.assets.run_worker_first } },
  }
  // Miniflare passes no cron event through to a Worker with assets, so a second copy on the same database takes those.
  const workers = [
    { ...worker, name: config.name, assets },
    { ...worker, name: 'cron' },
  ]
  return new Miniflare({ ...options, host: '127.0.0.1', cf: false, workers })
}

/** Runs the Worker's cron handler once, as Miniflare has no schedule of its own. */
export async function triggerCron(local: Miniflare): Promise<void> {
  // Miniflare's own type for this needs @cloudflare/workers-types.
  const worker = (await local.getWorker('cron')) as unknown as { scheduled(): Promise<{ outcome: string }> }
  const { outcome } = await worker.scheduled()
  if (outcome !== 'ok') throw new Error(`The cron handler ended with the outcome "${outcome}".`)
}
