// Writes the sample databases of a release, with that release: tsx integration/compatibility/write-databases.ts 0.2
// It is run once for each release. It never replaces a sample.
import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import Database from 'better-sqlite3'
import pg from 'pg'
import { startPostgres } from '../support/postgres.ts'
import { buildReleased } from '../support/released.ts'
import { longId, shop, summarising } from './shop.ts'

const version = process.argv[2]
const release = await buildReleased(version)
const [pawl, storage, plugins] = await Promise.all(['pawl', 'pawl/storage', 'pawl/plugins'].map(release.load))
const { approve, readThread, run, RunnerError, send } = pawl

const tell = (thread, input, options, settings) => run(shop(pawl, settings).agent, input, { thread, ...options })
const never = () => new Promise(() => {})
const rejected = (promise) =>
  promise.then(
    () => Promise.reject(new Error('The run was to fail')),
    () => {},
  )

/** Leaves a run hanging in its tool, as if its process had died there. Gives the call's idempotency key. */
const dieIn = (thread, message) =>
  new Promise((resolve) => {
    const { agent, effects } = shop(pawl, { afterEffect: () => (resolve(effects[0].idempotencyKey), never()) })
    void run(agent, message, { thread, leaseMs: 600_000 })
  })

const sinceFirstRelease = {
  async finished(thread) {
    await tell(thread, 'nul \0, lone \ud800, emoji 🧾', { turnId: 'first' })
    await tell(thread, 'ship A-17', { turnId: 'second' })
  },
  approval: (thread) => tell(thread, 'refund A-17'),
  'large approval': (thread) => tell(thread, `refund ${'A'.repeat(17_000)}`),
  [longId]: (thread) => tell(thread, 'refund A-17'),
  'approval in a sub-agent': (thread) => tell(thread, 'billing refund A-17'),
  'expired approval': (thread) => tell(thread, 'discount A-17'),
  question: (thread) => tell(thread, 'ask Which size?'),
  deadline: (thread) => tell(thread, 'ship A-17', { deadline: Date.now() }),
  'died in an effect': (thread) => dieIn(thread, 'ship A-17'),
  'died in an idempotent effect': (thread) => dieIn(thread, 'reserve A-17'),
  'rate limit'(thread) {
    const runner = () => Promise.reject(new RunnerError('Slow down', { kind: 'rate_limit', retryable: true }))
    return rejected(tell(thread, 'ship A-17', {}, { runner }))
  },
  aborted(thread) {
    const controller = new AbortController()
    const runner = () => (controller.abort(), never())
    return rejected(tell(thread, 'ship A-17', { signal: controller.signal }, { runner }))
  },
}

const sinceSecondRelease = {
  async background(thread) {
    await tell(thread, 'cancel A-17')
    await tell(thread, 'Thanks')
  },
  async 'kept approval'(thread) {
    await tell(thread, 'billing refund A-17')
    await tell(thread, 'Thanks', { whilePaused: 'keep' })
  },
  async 'sent decision'(thread) {
    const { pending } = await tell(thread, 'refund A-17')
    await send(thread, approve(pending[0].id, { by: 'manager' }))
  },
  async 'sent message'(thread) {
    await tell(thread, 'Hello')
    await send(thread, 'ship A-17', { turnId: 'sent' })
  },
  'slept enough': (thread) => tell(thread, 'return 2'),
  'still asleep': (thread) => tell(thread, 'return 36500'),
  async 'asleep in the background'(thread) {
    await tell(thread, 'return 2')
    await tell(thread, 'Thanks', { whilePaused: 'keep' })
  },
  async 'handed over'(thread) {
    await tell(thread, 'transfer')
    await tell(thread, 'refund A-17')
  },
  async checkpoint(thread) {
    const settings = { plugins: [summarising(plugins)] }
    await tell(thread, 'cancel A-17', { turnId: 'first' }, settings)
    while (!(await thread.read()).some(({ type }) => type === 'checkpoint')) {
      await tell(thread, 'Some small talk. '.repeat(40), {}, settings)
    }
  },
}

const scenarios = { ...sinceFirstRelease, ...(version === '0.1' ? {} : sinceSecondRelease) }

/** Fills a store on 1 January 2026, and gives what the release itself reads from it today. */
async function fill(store, index) {
  const { now } = Date
  const offset = now() - Date.UTC(2026, 0, 1)
  Date.now = () => now() - offset
  const keys = {}
  for (const [id, scenario] of Object.entries(scenarios)) {
    const labels = { tenant: 'acme', user: id.includes('approval') ? 'ana' : 'zoë', title: id.slice(0, 30) }
    const outcome = await scenario(index ? store.thread(id, { labels }) : store.thread(id))
    if (typeof outcome === 'string') keys[id] = outcome
  }
  Date.now = now

  const threads = {}
  for (const id of Object.keys(scenarios)) {
    const { status, reason, items, state, pending, inbox, usageByModel } = await readThread(store.thread(id))
    threads[id] = { status, reason, items, state, pending, inbox, usageByModel }
  }
  return { threads, keys, rows: index ? (await store.list()).threads : undefined }
}

function save(name, extension, database, seen) {
  const path = (ending) => new URL(`databases/${name}.${ending}`, import.meta.url)
  writeFileSync(path(extension), database, { flag: 'wx' })
  writeFileSync(path('json'), `${JSON.stringify(seen)}\n`, { flag: 'wx' })
}

for (const index of version === '0.1' ? [false] : [false, true]) {
  const name = `${version}${index ? '-indexed' : ''}`
  const options = index ? [{ index }] : []

  const db = new Database(':memory:')
  const seenInSqlite = await fill(storage.sqlite(db, ...options), index)
  save(`${name}-sqlite`, 'db', db.serialize(), seenInSqlite)

  const server = await startPostgres()
  const pool = new pg.Pool({ connectionString: server.url })
  const seenInPostgres = await fill(storage.postgres(pool, ...options), index)
  const dump = execFileSync('.tools/postgres/bin/pg_dump', ['--no-owner', server.url])
  save(`${name}-postgres`, 'sql', dump, seenInPostgres)
  await pool.end().then(server.stop)
}
release.remove()
// The runs that were left hanging would keep the process alive.
process.exit()
