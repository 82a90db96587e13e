// One contender's surroundings: a new database, a proxy, a model, and the processes that use them.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { build } from 'esbuild'
import pg from 'pg'
import { requireShim } from '../bundle.js'
import { bareEnvironment, here, now, peersNode } from '../measure.js'
import { startModel } from './model.js'
import { startProxy } from './proxy.js'

/** The worker and one adapter as a minified file, as it would be deployed to a function. */
async function bundle({ name, adapter, isReleased }, releaseFolder) {
  const outfile = join(releaseFolder, `durable-${name}.mjs`)
  const contents = `import { serve } from './worker.js'; import { open } from './adapters/${adapter}.js'; await serve(open)`
  const released = {
    name: 'released',
    setup: (build) =>
      build.onResolve({ filter: /^pawl($|\/)/ }, ({ path, kind, resolveDir }) =>
        resolveDir.startsWith(releaseFolder) ? null : build.resolve(path, { kind, resolveDir: releaseFolder }),
      ),
  }
  await build({
    stdin: { contents, resolveDir: here('durable') },
    outfile,
    bundle: true,
    minify: true,
    // Its serialiser reads class names.
    keepNames: adapter === 'langgraph',
    format: 'esm',
    platform: 'node',
    external: ['pg-native', 'winston', 'winston-transport', '@opentelemetry/*'],
    plugins: isReleased ? [released] : [],
    // The project's own tsconfig would resolve `pawl` to its source, and users get the build.
    tsconfigRaw: '{}',
    banner: requireShim,
    logLevel: 'error',
  })
  return outfile
}

async function query(url, sql) {
  const client = new pg.Client(url.href)
  await client.connect()
  return client.query(sql).finally(() => client.end())
}

/** Starts a contender's surroundings on the PostgreSQL server at `url`, and makes its tables. */
export async function startRig(contender, { url, releaseFolder }) {
  const { name, options } = contender
  const admin = new URL(url)
  const database = `bench_${randomUUID().slice(0, 8)}`
  await query(admin, `CREATE DATABASE ${database}`)
  const direct = new URL(`/${database}`, admin)
  const [model, proxy, file] = await Promise.all([startModel(), startProxy(admin), bundle(contender, releaseFolder)])
  const proxied = Object.assign(new URL(direct), { port: proxy.port })
  const children = []

  async function spawn(more = {}) {
    const settings = { ...options, ...more, origin: model.origin, databaseUrl: proxied.href }
    const spawned = now()
    const child = fork(file, [JSON.stringify(settings)], {
      execPath: peersNode,
      execArgv: [],
      env: bareEnvironment,
      stdio: ['ignore', 'ignore', process.env.BENCH_DEBUG ? 'inherit' : 'ignore', 'ipc'],
    })
    children.push(child)
    const exited = new Promise((resolve) =>
      child.once('exit', (code, signal) => resolve({ error: `exited: ${signal ?? code}` })),
    )
    const next = () => Promise.race([exited, new Promise((resolve) => child.once('message', resolve))])
    const { error } = await next()
    if (error) throw new Error(`${name} did not start (${error}). Set BENCH_DEBUG=1.`)
    return {
      spawned,
      call: (method, input) => (child.send({ method, input }), next()),
      stop: () => (child.kill('SIGKILL'), exited),
    }
  }

  /** Bytes in all tables, with their indexes and TOAST. Dead rows are left out. */
  async function size() {
    await query(direct, 'VACUUM FULL')
    const { rows } = await query(
      direct,
      'SELECT coalesce(sum(pg_total_relation_size(relid)), 0) AS bytes FROM pg_stat_user_tables',
    )
    return Number(rows[0].bytes)
  }

  async function close() {
    for (const child of children) child.kill('SIGKILL')
    model.close()
    proxy.close()
    await query(admin, `DROP DATABASE ${database} WITH (FORCE)`)
  }

  await (await spawn({ migrate: true })).stop()
  const gzipKB = () => gzipSync(readFileSync(file)).length / 1000
  return { name, model, proxy, gzipKB, spawn, size, close }
}
