import Database from 'better-sqlite3'
import { cancel, createAgent, readThread, resume, run, send, StorageError, watch, withPlugins } from 'pawl'
import { guard } from 'pawl/plugins'
import { d1, sqlite, wake } from 'pawl/storage'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { counted, elsewhere, refundAgent, talker, textOf, watching } from './agents.ts'
import { binding } from './d1-stand-in.ts'
import { ciphers } from './ciphers.ts'
import { databaseNames, useDatabase } from './databases.ts'

describe.each(databaseNames)('%s', (name) => {
  const database = useDatabase(name)
  const open = () => database.open(name === 'D1' ? { maxQueries: 1000 } : {}).scope({ user: 'u1' })
  const keptWords = async () => JSON.stringify(await database.sql('SELECT words FROM pawl_words'))
  const patience = { timeout: 20_000, interval: 20 }

  test('words reach a watch and a Stop reaches the run through the database, and then no words are left', async () => {
    const id = `odd "\0 ${'x'.repeat(300)}`
    const running = run(talker(), 'Count', { thread: open().thread(id) })
    await vi.waitUntil(async () => (await readThread(open().thread(id))).status === 'running', patience)
    const { events, ended } = watching(elsewhere(open().thread(id)))
    await vi.waitUntil(() => events.filter(({ delta }) => delta).length >= 2, patience)
    await send(elsewhere(open().thread(id)), cancel())
    expect([(await running).reason, await ended]).toEqual(['cancelled', undefined])
    expect(textOf(events)).toBe((await readThread(open().thread(id))).partialText)
    expect(await keptWords()).toBe('[]')
  })

  test.each([
    ['in the same process', (thread) => thread, 0],
    ['with a slow reader', (thread) => thread, 120],
    ['in another process', elsewhere, 0],
  ])('a watch %s ends in mid-answer when its thread is moved out of its scope', async (id, placed, readMs) => {
    const store = database.open(name === 'D1' ? { maxQueries: 1000 } : {})
    const [thread, controller] = [store.thread(id, { labels: { user: 'u1' } }), new AbortController()]
    const running = run(talker(), 'Count', { thread, leaseMs: 600_000 })
    await vi.waitUntil(async () => (await readThread(thread)).status === 'running', patience)
    async function readOn() {
      const watched = placed(store.scope({ user: 'u1' }).thread(id))
      let moving
      for await (const { delta } of watch(watched, { signal: controller.signal })) {
        if (delta) await (moving ??= store.setLabels(id, { user: 'u2' }))
        if (readMs) await new Promise((resolve) => setTimeout(resolve, readMs))
      }
    }
    const timer = setTimeout(() => controller.abort(), patience.timeout)
    const ending = await readOn().catch((error) => error)
    clearTimeout(timer)
    await send(store.thread(id), cancel())
    expect([ending?.code, (await running).reason]).toEqual(['forbidden', 'cancelled'])
  })

  test('deleting a thread in mid-answer erases its words, and ends its run and its watch', async () => {
    const running = run(talker(), 'Count', { thread: open().thread('doomed') }).catch((error) => error)
    await vi.waitUntil(async () => (await keptWords()).includes('w0'), patience)
    const { events, ended } = watching(elsewhere(open().thread('doomed')), { follow: true })
    await vi.waitUntil(() => events.length > 0, patience)
    await open().delete('doomed')
    expect([await running, await ended]).toEqual([expect.any(StorageError), expect.any(StorageError)])
    expect([await keptWords(), await open().thread('doomed').read()]).toEqual(['[]', []])
  })
})

describe('on a fake clock', () => {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())
  const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

  const unlimited = (client) => d1(client, { maxQueries: Infinity })
  const dump = (db) => db.serialize().toString('latin1')

  test('1,000 followed threads cost no more queries than 10, one in two seconds, and none once they have gone', async () => {
    async function queriesFor(count) {
      const client = binding()
      const store = unlimited(client)
      await store.thread('set up').read()
      const followers = Array.from({ length: count }, (_, n) => watching(store.thread(`t${n}`), { follow: true }))
      await pass(0)
      client.queries.length = 0
      await pass(10_000)
      await Promise.all(followers.map(({ leave }) => leave()))
      await pass(0)
      expect(vi.getTimerCount()).toBe(0)
      return client.queries.length
    }
    expect([await queriesFor(10), await queriesFor(1000)]).toEqual([5, 5])
  })

  test('a tick is one read and one write for all the turns that run, and adds no entry', async () => {
    const client = binding()
    const store = unlimited(client)
    await store.thread('set up').read()
    const turns = Array.from({ length: 20 }, (_, n) =>
      run(talker({ words: 60 }), 'Count', { thread: store.thread(`t${n}`) }),
    )
    await pass(100)
    client.queries.length = 0
    await pass(2000)
    expect(client.queries.map((text) => text.split(' ')[0]).join()).toBe(Array(5).fill('SELECT,UPDATE').join())
    await pass(1000)
    await Promise.all(turns)
    expect((await store.thread('t0').read()).map(({ type }) => type)).toEqual([
      'lease',
      'turn',
      'step',
      'end',
      'release',
    ])
  })

  test('the words of a step that has begun again replace those before, though they are as long', async () => {
    const db = new Database(':memory:')
    let emit
    const agent = createAgent({ runner: (request) => ((emit = request.emit), new Promise(() => {})) })
    const running = run(agent, 'Count', { thread: sqlite(db).thread('t'), leaseMs: 600_000 })
    await pass(100)
    const follower = watching(elsewhere(sqlite(db).thread('t')))
    for (const delta of ['One', 'Uno']) {
      emit({ type: 'restart' })
      emit({ type: 'text.delta', delta })
      await pass(1000)
      expect(follower.events.at(-1).delta).toBe(delta)
    }
    await send(sqlite(db).thread('t'), cancel())
    await Promise.all([running, follower.ended, pass(1000)])
  })

  test('a follower hears within two seconds of what another process has done', async () => {
    const db = new Database(':memory:')
    const { events, leave } = watching(elsewhere(sqlite(db).thread('t')), { follow: true })
    await pass(100)
    await send(sqlite(db).thread('t'), 'Later')
    await pass(2000)
    expect(events.map(({ type }) => type)).toEqual(['inbox'])
    await leave()
  })

  test('a store follows at most 10,000 threads, and still runs turns', async () => {
    const store = sqlite(new Database(':memory:'))
    const followers = Array.from({ length: 10_001 }, (_, n) => watching(store.thread(`t${n}`), { follow: true }))
    await pass(0)
    expect((await followers.at(-1).ended).message).toContain('at most 10000 threads')
    expect((await run(refundAgent(), 'Hi', { thread: store.thread('other') })).status).toBe('done')
    expect(new Set(await Promise.all(followers.slice(0, -1).map(({ leave }) => leave())))).toEqual(new Set([undefined]))
  })

  /** The database as a kill would leave it, once the lease has lapsed. */
  async function killedWhile(agent, wrap = (thread) => thread) {
    const [db, controller] = [new Database(':memory:'), new AbortController()]
    const running = run(agent, 'Count', { thread: wrap(sqlite(db).thread('t')), signal: controller.signal })
    await pass(1000)
    const remains = new Database(db.serialize())
    controller.abort()
    await Promise.allSettled([running, pass(11_000)])
    return remains
  }

  test("a dead run's words stay through a failed try, join the history on Stop, and are then erased", async () => {
    const db = await killedWhile(talker())
    const thread = sqlite(db).thread('t')
    const { partialText } = await readThread(thread)
    expect(partialText).toContain(counted(15))
    const copy = sqlite(new Database(db.serialize())).thread('t')
    await expect(
      run(
        refundAgent({}, () => Promise.reject(new Error('Down'))),
        resume(),
        { thread: copy },
      ),
    ).rejects.toThrow('Down')
    expect((await readThread(copy)).partialText).toBe(partialText)

    await send(thread, cancel())
    expect((await readThread(thread)).items.at(-1)).toMatchObject({ content: partialText, cutShort: true })
    expect(db.prepare('SELECT * FROM pawl_words').all()).toEqual([])
  })

  test('twelve seconds after a kill, one wake carries on the turn and the messages whose runs were waiting', async () => {
    const [db, controller] = [new Database(':memory:'), new AbortController()]
    const runs = []
    for (const text of ['Count', 'Second', 'Third']) {
      runs.push(run(talker(), text, { thread: sqlite(db).thread('t'), signal: controller.signal }))
      await pass(100)
    }
    const store = sqlite(new Database(db.serialize()))
    controller.abort()
    await Promise.allSettled([...runs, pass(12_000)])
    const waking = wake(store, ({ thread }) => run(refundAgent(), resume(), { thread }))
    await pass(1000)
    expect(await waking).toEqual({ woken: 3, failed: [] })
    expect((await readThread(store.thread('t'))).turns.map(({ status }) => status)).toEqual(['done', 'done', 'done'])
  })

  test('at most 100,000 characters are kept, the answer before the reasoning', async () => {
    function runner({ emit }) {
      emit({ type: 'reasoning.delta', delta: 'r'.repeat(200_000) })
      emit({ type: 'text.delta', delta: `a${'😀'.repeat(200_000)}` })
      return new Promise(() => {})
    }
    const db = await killedWhile(createAgent({ runner }))
    expect((await readThread(sqlite(db).thread('t'))).partialText === `a${'😀'.repeat(49_999)}`).toBe(true)
    expect(dump(db)).not.toContain('rrrr')
  })

  test('a wrapper that encrypts leaves no words in the clear', async () => {
    expect(dump(await killedWhile(talker()))).toContain('w0 w1')
    expect(dump(await killedWhile(talker(), ciphers['whole entries']))).not.toContain('w0 w1')
  })

  test('words that an output guard has not passed are not kept', async () => {
    const guarded = withPlugins(talker(), [guard({ output: (text) => text.replaceAll('w1', 'xx') })])
    expect(dump(await killedWhile(guarded))).not.toContain('w1 ')
  })

  test.each(['from the start', 'in mid-turn'])('without the table of words %s, Stop still works', async (when) => {
    const db = new Database(':memory:')
    // An index of that name keeps the table from being made.
    const takeName = () =>
      db.exec('DROP TABLE IF EXISTS pawl_words; CREATE TABLE t (a); CREATE INDEX pawl_words ON t (a)')
    if (when === 'from the start') takeName()
    const running = run(talker(), 'Count', { thread: sqlite(db).thread('t') })
    await pass(1000)
    if (when === 'in mid-turn') takeName()
    await send(elsewhere(sqlite(db).thread('t')), cancel())
    await pass(400)
    expect((await readThread(sqlite(db).thread('t'))).partialText).toContain(counted(20))
    expect((await running).reason).toBe('cancelled')
  })
})
