import { ConfigError } from 'pawl'
import { describe, expect, test } from 'vitest'
import { databaseNames, useDatabase } from './databases.ts'

describe.each(databaseNames)('%s', (name) => {
  const database = useDatabase(name)

  test('notes keep any text and their order, and a note that is set again keeps its place', async () => {
    const notes = database.open().notes('\0'.repeat(300))
    const odd = `\0 \ud800 '; $$ ? \\ 😀`
    for (const id of ['z', odd, '', 'a']) await notes.set(id, `first ${id}`)
    await notes.set('z', 'second')
    await notes.delete('')
    await notes.delete('unknown')
    expect(await database.open({ index: false }).notes('\0'.repeat(300)).list()).toEqual([
      { id: 'z', text: 'second' },
      { id: odd, text: `first ${odd}` },
      { id: 'a', text: 'first a' },
    ])
  })

  test('each owner has their own in each scope, and clear reaches no further', async () => {
    const store = database.open()
    const scopes = [store, store.scope({ a: '1' }), store.scope({ a: '2' }), store.scope({ a: '1', b: '2' })]
    const all = scopes.flatMap((scope) => [scope.notes('u1'), scope.notes('u2')])
    for (const [n, notes] of all.entries()) await notes.set('id', String(n))
    await store.scope({ b: '2' }).scope({ a: '1' }).notes('u1').clear()
    await all[0].clear()
    const texts = await Promise.all(all.map(async (notes) => (await notes.list()).map(({ text }) => text).join()))
    expect(texts).toEqual(['', '1', '2', '3', '4', '5', '', '7'])
  })

  test('writers at the same time lose nothing, and together stop at 10,000', async () => {
    const notes = database.open().notes('full')
    await notes.set('first', 'x')
    await database.sql(`WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < 9995)
      INSERT INTO pawl_notes SELECT owner, n, '"' || n || '"', note FROM pawl_notes, copies WHERE id = '"first"'`)
    const outcomes = await Promise.allSettled(Array.from({ length: 8 }, (_, n) => notes.set(`new-${n}`, 'y')))
    expect(outcomes.flatMap(({ reason }) => reason ?? [])).toEqual(Array(3).fill(expect.any(ConfigError)))
    await notes.set('first', 'replaced')
    await notes.delete('2')
    await notes.set('last', 'z')
    const listed = await notes.list()
    expect([listed.length, listed[0].text, listed.at(-1).id]).toEqual([10_000, 'replaced', 'last'])
  })
})
