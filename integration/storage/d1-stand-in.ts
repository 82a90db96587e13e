import Database from 'better-sqlite3'

/** A D1 binding on SQLite that counts its queries, and refuses those past `limit`. */
export function binding(db = new Database(':memory:'), limit = Infinity) {
  const queries = []
  function count(text) {
    if (queries.push(text) > limit) throw new Error('Too many API requests by single worker invocation.')
  }
  const prepare = (text) => ({
    bind: (...values) => ({
      text,
      values,
      all: async () => (count(text), { results: db.prepare(text).all(...values) }),
    }),
  })
  const runAll = db.transaction((batch) => batch.map(({ text, values }) => ({ meta: db.prepare(text).run(...values) })))
  return { db, queries, prepare, batch: async (batch) => (count(batch.map(({ text }) => text).join()), runAll(batch)) }
}
