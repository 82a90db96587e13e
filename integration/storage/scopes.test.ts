import fc from 'fast-check'
import { PawlError, readThread, run, send, watch } from 'pawl'
import { wake } from 'pawl/storage'
import { beforeEach, describe, expect, test } from 'vitest'
import { refundAgent } from './agents.ts'
import { databaseNames, useDatabase } from './databases.ts'

const entry = (by = 'anyone') => ({ v: 3, type: 'filler', by })
const agent = refundAgent()
const codeOf = (work) =>
  (async () => work())().then(
    () => 'allowed',
    (error) => (error instanceof PawlError ? error.code : error),
  )

describe.each(databaseNames)('%s', (name) => {
  const database = useDatabase(name)
  let store, mine, theirs
  const clear = async () => {
    for (const table of ['entries', 'threads', 'labels']) await database.sql(`DELETE FROM pawl_${table}`)
  }
  const labelsOf = async (id) => (await store.list({ id })).threads[0]?.labels
  beforeEach(async () => {
    store = database.open()
    mine = store.scope({ tenant: 'acme', user: 'u1' })
    theirs = store.scope({ tenant: 'acme' }).scope({ user: 'u2' })
    await store.list()
    await clear()
  })

  async function expectOutOfReach(scope, id) {
    const { length } = await store.thread(id).read()
    for (const work of [
      () => run(agent, 'Hi', { thread: scope.thread(id) }),
      () => send(scope.thread(id), 'Hi'),
      () => readThread(scope.thread(id)),
      () => watch(scope.thread(id)).next(),
      () => scope.thread(id).read(),
      () => scope.thread(id).read(1000),
      () => scope.thread(id).read(0, { fromCheckpoint: true }),
      () => scope.thread(id).append(0, [entry()]),
      () => scope.thread(id).append(length, [entry()]),
      () => scope.thread(id).append(length, []),
      () => scope.thread(id, { labels: { title: 'Taken' } }).append(length, [entry()]),
      () => scope.setLabels(id, { title: 'Taken' }),
      () => scope.delete(id),
    ]) {
      expect(await codeOf(work), String(work)).toBe('forbidden')
    }
    expect(await scope.list({ id })).toEqual({ threads: [] })
    expect(await store.thread(id).read()).toHaveLength(length)
  }

  test('a scope gives its labels to a new thread, which wider scopes reach and others do not', async () => {
    await run(agent, 'Hi', { thread: mine.thread('a'), deadline: Date.now() })
    expect(await labelsOf('a')).toEqual({ tenant: 'acme', user: 'u1' })
    await expectOutOfReach(theirs, 'a')
    await expectOutOfReach(mine.scope({ project: 'p' }), 'a')
    expect(await theirs.list({ labels: { user: 'u1' } })).toEqual({ threads: [] })
    expect((await wake(theirs, () => {})).woken).toBe(0)
    expect((await wake(mine, () => {})).woken).toBe(1)
    expect((await run(agent, 'Again', { thread: store.scope({ tenant: 'acme' }).thread('a') })).status).toBe('done')
    expect(await labelsOf('a')).toEqual({ tenant: 'acme', user: 'u1' })
  })

  test('a thread with entries and no labels is outside every scope, until it is labelled', async () => {
    await run(agent, 'Hi', { thread: store.thread('indexed') })
    await run(agent, 'Hi', { thread: database.open({ index: false }).thread('plain') })
    for (const id of ['indexed', 'plain']) {
      await expectOutOfReach(mine, id)
      await store.setLabels(id, { tenant: 'acme', user: 'u1' })
      expect((await mine.list({ id })).threads).toMatchObject([{ status: 'done' }])
      expect(await mine.thread(id).read()).not.toEqual([])
    }
  })

  test('a scope cannot change its own labels, or reindex', async () => {
    await mine.thread('a').append(0, [entry()])
    for (const work of [
      () => mine.setLabels('a', { user: 'u2' }),
      () => mine.setLabels('a', { user: null }),
      () => mine.thread('a', { labels: { user: 'u2' } }),
      () => mine.scope({ user: 'u2' }),
      () => mine.reindex(),
    ]) {
      expect(await codeOf(work), String(work)).toBe('forbidden')
    }
    await mine.setLabels('a', { user: 'u1', title: 'Same user' })
    expect(await labelsOf('a')).toEqual({ tenant: 'acme', user: 'u1', title: 'Same user' })
  })

  test('labels that are set before the first message claim the id, and last', async () => {
    const [thread, late] = [mine.thread('a', { labels: { topic: 'refunds' } }), theirs.thread('a')]
    await Promise.all([thread.read(), late.read()])
    await mine.setLabels('a', { title: 'New', draft: 'yes' })
    await store.setLabels('b', { title: 'Plain' })
    await store.reindex()
    expect((await mine.list()).threads).toMatchObject([{ id: 'a', status: 'empty', labels: { title: 'New' } }])
    await expectOutOfReach(theirs, 'a')
    expect(await codeOf(() => late.append(0, [entry()]))).toBe('forbidden')

    expect(await thread.append(0, [entry()])).toBe(true)
    await mine.setLabels('a', { draft: null })
    expect(await labelsOf('a')).toEqual({ tenant: 'acme', user: 'u1', title: 'New', topic: 'refunds' })
    await run(agent, 'Hi', { thread: store.thread('b') })
    expect(await labelsOf('b')).toEqual({ title: 'Plain' })
  })

  test("a handle's labels are merged once, so that a change in mid-turn stands", async () => {
    await run(agent, 'Hi', { thread: store.thread('a', { labels: { user: 'u1', title: 'Old' } }) })
    const context = { pay: () => store.setLabels('a', { title: 'Renamed' }) }
    await run(agent, 'Refund A', { thread: store.thread('a', { labels: { title: 'New', b: '' } }), context })
    expect(await labelsOf('a')).toEqual({ user: 'u1', title: 'Renamed', b: '' })
  })

  test('changes to labels at the same time are all kept, up to the limit', async () => {
    const changes = Array.from({ length: 5 }, (_, n) => ({ [`name\0${n}`]: `'$$ \ud800 ${n}` }))
    await Promise.all([
      run(agent, 'Refund A', { thread: mine.thread('a') }),
      ...changes.map((change) => mine.setLabels('a', change)),
    ])
    const labels = Object.assign({ tenant: 'acme', user: 'u1' }, ...changes)
    expect((await mine.list({ labels })).threads).toMatchObject([{ status: 'done', labels }])
    const many = Object.fromEntries(Array.from({ length: 19 }, (_, n) => [n, '']))
    await expect(mine.setLabels('a', many)).rejects.toThrow('at most 25 names')
  })

  test("a handle that outlives its thread does not reach the next owner's", async () => {
    const thread = mine.thread('a')
    await thread.append(0, [entry()])
    await mine.delete('a')
    await theirs.thread('a').append(0, [entry()])
    expect([await codeOf(() => thread.read(1)), await codeOf(() => thread.append(1, [entry()]))]).toEqual([
      'forbidden',
      'forbidden',
    ])
  })

  if (!['better-sqlite3', 'PostgreSQL'].includes(name)) return

  const users = ['u1', 'u2', 'u3']
  const call = fc.record({
    user: fc.constantFrom(...users),
    id: fc.constantFrom('a', 'b'),
    kind: fc.constantFrom('append', 'append', 'append with labels', 'read', 'label', 'delete', 'list', 'take'),
    at: fc.nat(2),
    isNewHandle: fc.boolean(),
  })

  // Each round's calls run at once. Whatever a user writes has their name, so a breach shows in what is stored or seen.
  test("no calls on one scope read, change, list or delete another's thread, even at the same time", async () => {
    const property = fc.asyncProperty(fc.array(fc.array(call, { maxLength: 4 }), { minLength: 4 }), async (rounds) => {
      await clear()
      const handles = new Map()
      async function perform({ user, id, kind, at, isNewHandle }) {
        const scope = store.scope({ user })
        if (isNewHandle || !handles.has(user + id)) handles.set(user + id, scope.thread(id))
        const thread = handles.get(user + id)
        if (kind === 'read') for (const { by } of await thread.read(at)) expect(by).toBe(user)
        if (kind === 'list') for (const { labels } of (await scope.list()).threads) expect(labels.user).toBe(user)
        if (kind === 'label') await scope.setLabels(id, { [`by ${user}`]: user })
        if (kind === 'take') await scope.setLabels(id, { user: users[at] })
        if (kind === 'delete') await scope.delete(id)
        if (kind === 'append') return thread.append(at, [entry(user)])
        if (kind === 'append with labels') return scope.thread(id, { labels: { by: user } }).append(at, [entry(user)])
      }
      const refused = (error) => (error.code === 'forbidden' ? false : Promise.reject(error))
      const look = async (id) => ({ labels: (await labelsOf(id)) ?? {}, entries: await store.thread(id).read() })

      for (const round of rounds) {
        const before = { a: await look('a'), b: await look('b') }
        const outcomes = await Promise.all(round.map((each) => perform(each).catch(refused)))
        for (const [id, old] of Object.entries(before)) {
          const { labels, entries } = await look(id)
          for (const name of [...entries.map(({ by }) => by), ...Object.values(labels)]) expect(name).toBe(labels.user)
          const calls = round.map((each, n) => ({ ...each, outcome: outcomes[n] })).filter((each) => each.id === id)
          const mayBeDeletedBy = (user) => calls.some((each) => each.user === user && each.kind === 'delete')
          if (!mayBeDeletedBy(old.labels.user)) {
            expect(labels).toMatchObject(old.labels)
            expect(entries.slice(0, old.entries.length)).toEqual(old.entries)
          }
          for (const { user, at, outcome } of calls) {
            if (outcome === true && !mayBeDeletedBy(user)) expect(entries[at]).toEqual(entry(user))
          }
        }
      }
    })
    await fc.assert(property, { seed: 25, numRuns: name === 'PostgreSQL' ? 100 : 400 })
  })

  test('of several scopes that create one id at once, one has it and the others are refused', async () => {
    for (let round = 0; round < 30; round++) {
      const id = `race-${round}`
      const create = (user, n) => {
        const scope = store.scope({ user })
        return (n + round) % 3 ? scope.thread(id).append(0, [entry(user)]) : scope.setLabels(id, { by: user })
      }
      const codes = await Promise.all(users.map((user, n) => codeOf(() => create(user, n))))
      expect(codes.toSorted()).toEqual(['allowed', 'forbidden', 'forbidden'])
      expect((await labelsOf(id)).user).toBe(users[codes.indexOf('allowed')])
    }
  })
})
