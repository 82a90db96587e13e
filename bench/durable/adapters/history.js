// The table that a user writes for a library that ships no PostgreSQL history. One query reads, and one writes.
import pg from 'pg'

export async function openHistory(databaseUrl, migrate) {
  const pool = new pg.Pool({ connectionString: databaseUrl, idleTimeoutMillis: 0 })
  if (migrate) await pool.query('CREATE TABLE history (thread text, id bigserial, item json, PRIMARY KEY (thread, id))')
  const read = async (thread) =>
    (await pool.query('SELECT item FROM history WHERE thread = $1 ORDER BY id', [thread])).rows.map(({ item }) => item)
  const add = async (thread, items) =>
    void (await pool.query('INSERT INTO history (thread, item) SELECT $1, json_array_elements($2)', [
      thread,
      JSON.stringify(items),
    ]))

  /** Adds copies of the last turn's eight items, each copy with ids of its own. */
  async function pad({ thread, turns }) {
    const last = JSON.stringify((await read(thread)).slice(-8))
    const copy = (_, turn) =>
      JSON.parse(last.replaceAll(/(call_|chatcmpl-)[0-9a-f]{4}/g, `$1${String(turn).padStart(4, '0')}`))
    await add(thread, Array.from({ length: turns }, copy).flat())
  }

  return { read, add, pad }
}
