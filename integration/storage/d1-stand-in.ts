import Database from 'better-sqlite3'

/** A D1 binding on SQLite that counts its queries, and refuses those past `limit`. Each takes `lagMs`. */
export function binding(db = new Database(':memory:'), limit = Infinity, lagMs = 0) {
  const queries = []
  async function query(text, run) {
    if (queries.push(text) > limit) throw new Error('Too many API requests by single worker invocation.')
    if (lagMs > 0) await new Promise((resolve) => setTimeout(resolve, lagMs))
    return run()
  }
  const prepare = (text) => ({
    bind: (...values) => ({
      text,
      values,
      all: () => query(text, () => ({ results: db.prepare(text).all(...values) })),
    }),
  })
  const runAll = db.transaction((batch) => batch.map(({ text, values }) => ({ meta: db.prepare(text).run(...values) })))
  return { db, queries, prepare, batch: (batch) => query(batch.map(({ text }) => text).join(), () => runAll(batch)) }
}
