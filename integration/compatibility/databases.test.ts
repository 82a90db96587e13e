import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import Database from 'better-sqlite3'
import * as pawl from 'pawl'
import * as plugins from 'pawl/plugins'
import { postgres, sqlite, wake } from 'pawl/storage'
import pg from 'pg'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { longId, shop, summarising } from './shop.ts'

const { answer, approve, readThread, resume, run } = pawl
const sample = (file) => `integration/compatibility/databases/${file}`

let server
let copies = 0
const pools = []
beforeAll(async () => void (server = await startPostgres()))
afterAll(() => Promise.all(pools.map((pool) => pool.end())).then(server.stop))

/** Each opens a fresh copy of a sample. */
const engines = {
  sqlite: (name) => sqlite(new Database(readFileSync(sample(`${name}.db`))), { index: true }),
  postgres(name) {
    const database = `copy_${++copies}`
    const script = ['-c', `CREATE DATABASE ${database}`, '-c', `\\c ${database}`, '-f', sample(`${name}.sql`)]
    execFileSync('.tools/postgres/bin/psql', ['-X', '-v', 'ON_ERROR_STOP=1', ...script, server.url])
    pools.push(new pg.Pool({ connectionString: server.url.replace(/postgres$/, database), max: 4 }))
    return postgres(pools.at(-1), { index: true })
  },
}

const approved = ({ pending }) => approve(pending[0].id)

/** For each thread, what moves it, the agent's answer, and the effects on the way. `isDue` ones need no person. */
const sequels = {
  finished: { input: () => 'ship A-18', text: 'ship: done', effects: ['ship'] },
  approval: { input: approved, text: 'refund: done', effects: ['refund'] },
  'large approval': { input: approved, text: 'refund: done', effects: ['refund'] },
  [longId]: { input: approved, text: 'refund: done', effects: ['refund'] },
  'approval in a sub-agent': { input: approved, text: 'billing: refund: done', effects: ['refund'] },
  'expired approval': { isDue: true, text: 'discount: expired', effects: [] },
  question: { input: ({ pending }) => answer(pending[0].id, 'Large'), text: 'ask: Large', effects: [] },
  deadline: { isDue: true, text: 'ship: done', effects: ['ship'] },
  'died in an effect': { isDue: true, text: 'ship: outcome_unknown', effects: [] },
  'died in an idempotent effect': { isDue: true, text: 'reserve: done', effects: ['reserve'] },
  'rate limit': { isDue: true, text: 'ship: done', effects: ['ship'] },
  aborted: { text: 'ship: done', effects: ['ship'] },
  background: { input: approved, text: 'cancel: done', effects: ['cancel'] },
  'kept approval': { input: approved, text: 'billing: refund: done', effects: ['refund'] },
  'sent decision': { isDue: true, text: 'refund: done', effects: ['refund'] },
  'sent message': { isDue: true, text: 'ship: done', effects: ['ship'] },
  'slept enough': { isDue: true, text: 'return: done', effects: ['credit'] },
  'still asleep': { status: 'paused', text: '', effects: [] },
  'asleep in the background': { isDue: true, text: 'return: done', effects: ['credit'] },
  'handed over': { input: approved, text: 'refund: done', effects: ['refund'] },
  checkpoint: { input: approved, text: 'cancel: done', effects: ['cancel'] },
}

const databases = ['0.1', '0.2', '0.2-indexed'].flatMap((release) =>
  Object.keys(engines).map((engine) => [`${release}-${engine}`, engines[engine]]),
)

describe.each(databases)('the database %s', (name, open) => {
  // What the release itself read from it.
  const { threads, keys, rows } = JSON.parse(readFileSync(sample(`${name}.json`), 'utf8'))
  const ids = Object.keys(threads)
  const idsOf = (page) => page.threads.map(({ id }) => id).sort()
  const agentFor = (id) => shop(pawl, { plugins: id === 'checkpoint' ? [summarising(plugins)] : [] })

  async function openIndexed() {
    const store = open(name)
    if (!rows) {
      await store.reindex({ ids: [longId] })
      await store.reindex()
    }
    return store
  }

  test('shows every thread as its release did', async () => {
    const store = open(name)
    for (const id of ids) expect.soft(await readThread(store.thread(id)), id).toMatchObject(threads[id])
  })

  test('carries every thread on, with each effect once and under its first idempotency key', async () => {
    const store = open(name)
    for (const id of ids) {
      const { input = resume, status = 'done', text, effects: expected } = sequels[id]
      const { agent, effects } = agentFor(id)
      const thread = store.thread(id)
      const result = await run(agent, input(threads[id]), { thread }).catch((error) => ({ status: error }))

      expect.soft({ status: result.status, text: result.text }, id).toEqual({ status, text })
      expect
        .soft(effects, id)
        .toEqual(expected.map((name) => ({ name, idempotencyKey: keys[id] ?? expect.any(String) })))
      const { items } = await readThread(thread)
      expect.soft(items.slice(0, threads[id].items.length), id).toMatchObject(threads[id].items)
    }
  })

  test('takes a repeat of an old turn for what it is', async () => {
    const { agent, effects } = agentFor('finished')
    const { text } = await run(agent, 'ship A-17', { thread: open(name).thread('finished'), turnId: 'second' })
    expect([text, effects]).toEqual(['ship: done', []])
  })

  test('lists what waits for a person, and wakes just what is due', async () => {
    const store = await openIndexed()
    expect(idsOf(await store.list())).toEqual(ids.toSorted())
    const waiting = ids.filter((id) => threads[id].pending.length > 0 && !sequels[id].isDue)
    const answers = {}
    const { failed } = await wake(store, async ({ id, thread }) => {
      answers[id] = (await run(agentFor(id).agent, resume(), { thread })).text
    })

    expect(failed).toEqual([])
    expect(answers).toEqual(
      Object.fromEntries(ids.filter((id) => sequels[id].isDue).map((id) => [id, sequels[id].text])),
    )
    expect(idsOf(await store.list({ due: true }))).toEqual([])
    expect(idsOf(await store.list({ pending: true }))).toEqual(waiting.sort())
  })

  if (!rows) return

  test('keeps its rows and labels, with no reindex, through later writes and deletions', async () => {
    const store = open(name)
    expect((await store.list()).threads).toMatchObject(rows)

    await run(agentFor('approval').agent, approved(threads.approval), { thread: store.thread('approval') })
    await store.delete('large approval')
    const ofAna = await store.list({ labels: { tenant: 'acme', user: 'ana' } })
    expect(idsOf(ofAna)).toEqual(['approval', 'approval in a sub-agent', 'expired approval', 'kept approval'])
    expect(ofAna.threads[0]).toMatchObject({
      id: 'approval',
      status: 'done',
      pending: [],
      labels: { title: 'approval' },
    })
  })
})
