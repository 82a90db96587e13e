// What only PostgreSQL has: roles, schemas, and transactions that overlap.
import { ConfigError, readThread, run, send } from 'pawl'
import { postgres } from 'pawl/storage'
import { checkThread } from 'pawl/testing'
import pg from 'pg'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { buildReleased } from '../support/released.ts'
import { refundAgent, refundModel } from './agents.ts'

const agent = refundAgent()
const entry = { v: 3, type: 'filler' }

let server, admin
beforeAll(async () => {
  server = await startPostgres()
  admin = new pg.Pool({ connectionString: server.url })
  await admin.query(`CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN; CREATE ROLE service_role BYPASSRLS;
    CREATE ROLE anon; CREATE ROLE authenticated; CREATE ROLE visitor;
    CREATE ROLE authenticator LOGIN NOINHERIT; GRANT anon, authenticated, visitor, service_role TO authenticator`)
})
afterAll(() => admin.end().then(server.stop))

/** Makes an empty database, and gives a function that connects to it in a role. */
async function newDatabase() {
  const name = `test_${crypto.randomUUID().slice(0, 8)}`
  await admin.query(`CREATE DATABASE ${name} OWNER owner`)
  return (role = 'owner', options = {}) => {
    const pool = new pg.Pool({
      connectionString: server.url.replace('pawl@', `${role}@`).replace(/postgres$/, name),
      ...options,
    })
    onTestFinished(() => pool.end())
    return pool
  }
}

describe('roles', () => {
  const openByDefault = (roles) =>
    ['TABLES', 'FUNCTIONS']
      .map((kind) => `ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON ${kind} TO ${roles}`)
      .join(';')

  async function reachOf(pool, role) {
    const { rows } = await pool.query(
      `SELECT relname AS name FROM pg_class WHERE relname LIKE 'pawl%' AND relkind = 'r'
        AND has_table_privilege($1, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
      UNION SELECT proname FROM pg_proc WHERE proname LIKE 'pawl%' AND has_function_privilege($1, oid, 'EXECUTE')`,
      [role],
    )
    return rows.map(({ name }) => name)
  }

  async function expectClosed(pool) {
    for (const role of ['public', 'anon', 'authenticated', 'visitor'])
      expect(await reachOf(pool, role), role).toEqual([])
  }

  test("new tables and functions are closed to an API's roles, and stay open to the app's", async () => {
    const connect = await newDatabase()
    const owner = connect()
    await owner.query(openByDefault('anon, authenticated, visitor, service_role, app'))
    await run(agent, 'A private remark.', { thread: postgres(owner).thread('t') })
    await expectClosed(owner)
    expect(await reachOf(owner, 'service_role')).toContain('pawl_entries')
    await checkThread(postgres(connect('app')))

    await owner.query('GRANT ALL ON ALL TABLES IN SCHEMA public TO anon')
    await postgres(owner).thread('t').read()
    await expectClosed(owner)
  })

  test("the last release's are closed on first use, and both releases go on working in the app's role", async () => {
    const released = await buildReleased('0.2')
    onTestFinished(released.remove)
    const old = await released.load('pawl/storage')
    const connect = await newDatabase()
    const [owner, app] = [connect(), connect('app')]
    await owner.query(openByDefault('anon, authenticated'))
    await old.postgres(owner, { index: true }).reindex()
    await owner.query('GRANT SELECT, INSERT, DELETE ON pawl_entries TO PUBLIC')
    await owner.query('GRANT SELECT, INSERT, UPDATE, DELETE ON pawl_threads, pawl_labels TO app')
    // With no step by the owner, the app has all that it had.
    await checkThread(postgres(app))
    await expect(postgres(app).notes('u1').list()).rejects.toThrow('GRANT CREATE ON SCHEMA public TO app')

    await postgres(owner).thread('t').read()
    await expectClosed(owner)
    await checkThread(postgres(app))
    expect((await run(agent, 'Hi', { thread: old.postgres(app, { index: true }).thread('t') })).status).toBe('done')
  })

  test('a role that may not create the index reads, is told what to do, and works once that is done', async () => {
    const connect = await newDatabase()
    const [owner, app] = [connect(), connect('app')]
    await run(agent, 'Hi', { thread: postgres(owner, { index: false }).thread('t') })
    await owner.query('GRANT SELECT, INSERT, DELETE ON pawl_entries TO app')
    await checkThread(postgres(app, { index: false }))

    const store = postgres(app)
    const grant = 'GRANT SELECT, INSERT, UPDATE, DELETE ON pawl_threads, pawl_labels TO app'
    async function expectRefusal(message) {
      expect((await readThread(store.thread('t', { labels: { a: 'b' } }))).status).toBe('done')
      for (const work of [() => store.thread('u').append(0, [entry]), store.list, () => store.delete('t')]) {
        await expect(work()).rejects.toThrow(ConfigError)
        for (const words of [message, grant, '{ index: false }']) await expect(work()).rejects.toThrow(words)
      }
    }
    await expectRefusal('GRANT CREATE ON SCHEMA public TO app')
    await postgres(owner).reindex()
    await expectRefusal('permission denied')
    await owner.query(grant)
    await checkThread(store)
  })

  test('a read-only connection reads a database from before the index', async () => {
    const connect = await newDatabase()
    await run(agent, 'Hi', { thread: postgres(connect(), { index: false }).thread('t') })
    const reader = connect('owner', { options: '-c default_transaction_read_only=on' })
    expect((await readThread(postgres(reader).thread('t'))).status).toBe('done')
  })
})

test('a schema is created, holds everything, and is apart from the default one', async () => {
  const pool = (await newDatabase())()
  const store = postgres(pool, { schema: 'My-Agents' })
  await checkThread(store)
  await store.scope({ user: 'u1' }).setLabels('t', { title: 'pawl_entries' })
  await run(agent, 'pawl_entries', { thread: store.scope({ user: 'u1' }).thread('t') })
  await store.notes('u1').set('a', 'b')
  const { rows } =
    await pool.query(`SELECT relnamespace::regnamespace::text AS schema FROM pg_class WHERE relname LIKE 'pawl%'
    UNION SELECT pronamespace::regnamespace::text FROM pg_proc WHERE proname LIKE 'pawl%'`)
  expect(rows).toEqual([{ schema: '"My-Agents"' }])
  expect(await postgres(pool).thread('t').read()).toEqual([])
  expect((await store.list()).threads).toMatchObject([{ id: 't', labels: { title: 'pawl_entries' } }])
})

test('usage keeps the name of a model that is a Windows path', async () => {
  const [store, model] = [postgres((await newDatabase())()), 'D:\\models\\ud-q4.gguf']
  const local = refundAgent({}, async (request) => ({ ...(await refundModel(request)), model }))
  await run(local, 'Hi', { thread: store.thread('t') })
  expect(Object.keys(await store.usage())).toEqual([model])
})

test.each(['serializable', 'repeatable\\ read'])('under %s, a lost race is only a lost race', async (level) => {
  const store = postgres((await newDatabase())('owner', { options: `-c default_transaction_isolation=${level}` }))
  await checkThread(store)
  const turns = Array.from({ length: 20 }, (_, n) =>
    run(agent, 'Refund A', { thread: store.scope({ a: 'b' }).thread(`t${n}`) }),
  )
  expect((await Promise.all(turns)).map(({ status }) => status)).toEqual(Array(20).fill('done'))
  await Promise.all(turns.map((_, n) => store.notes('u1').set(`n${n}`, 'Likes tea')))
  expect(await store.notes('u1').list()).toHaveLength(20)
})

const levels = ['read committed', 'repeatable read', 'serializable']
const settings = levels.flatMap((level) => [true, false].map((index) => [level, index]))

describe.each(settings)('a write that meets another in mid-commit (%s, index: %s)', (level, index) => {
  /** Does `first` in a transaction, which commits only once `second` has had to wait for it. */
  async function overlap(first, second) {
    const connect = await newDatabase()
    const options = `-c default_transaction_isolation=${level.replace(' ', '\\ ')}`
    const [pool, slow] = [connect('owner', { options }), connect('owner', { max: 1 })]
    const [store, slowStore] = [postgres(pool, { index }), postgres(slow, { index })]
    await run(agent, 'Hi', { thread: slowStore.thread('t') })
    const entries = await store.thread('t').read()
    await slow.query('BEGIN')
    await first(slowStore, entries, store)
    const outcome = second(store, entries).catch((error) => error.code)
    await vi.waitUntil(async () => (await pool.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount > 0, 10_000)
    await slow.query('COMMIT')
    return {
      outcome: await outcome,
      left: await store.thread('t').read(),
      rows: index ? (await store.list()).threads : [],
    }
  }

  test('a delete takes the message that was being sent with it', async () => {
    const sending = (store) => send(store.thread('t'), 'My address is 1 Elm St')
    expect(await overlap(sending, (store) => store.delete('t'))).toEqual({ left: [], rows: [] })
  })

  test('an append adds nothing to a thread that was being deleted', async () => {
    const appending = (store, { length }) => store.thread('t').append(length, [entry])
    expect(await overlap((store) => store.delete('t'), appending)).toEqual({ outcome: false, left: [], rows: [] })
  })

  if (!index) return
  test("a running turn's append adds nothing to a thread that was leaving its scope", async () => {
    const running = { status: 'running', pending: [], usageByModel: {}, heldUntil: Date.now() + 60_000 }
    let thread
    async function moveOut(slowStore, _entries, store) {
      thread = store.scope({ user: 'u1' }).thread('held')
      await thread.append(0, [entry], running)
      await slowStore.setLabels('held', { user: 'u2' })
    }
    expect((await overlap(moveOut, () => thread.append(1, [entry], running))).outcome).toBe('forbidden')
  })

  test('a first append does not take an id that was being labelled', async () => {
    const { outcome } = await overlap(
      (store) => store.scope({ user: 'u1' }).setLabels('new', { title: 'Mine' }),
      (store) => store.scope({ user: 'u2' }).thread('new').append(0, [entry]),
    )
    expect(outcome).toBe('forbidden')
  })
})
