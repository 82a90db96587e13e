/** Creates the table, in SQL that every store accepts. Its layout is part of the stored format. */
export const createTable =
  'CREATE TABLE IF NOT EXISTS pawl_entries ' +
  '(thread TEXT NOT NULL, position BIGINT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (thread, position))'

/** Starts the statement that adds rows. */
export const insertRows = 'INSERT INTO pawl_entries (thread, position, entry)'

/** Gives a thread's length from the index, without counting. Takes the key. */
export const selectLength = 'SELECT coalesce(max(position) + 1, 0) AS length FROM pawl_entries WHERE thread = ?'

/** Takes the key and the first position. */
export const selectRows =
  'SELECT position, entry FROM pawl_entries WHERE thread = ? AND position >= ? ORDER BY position'

/** Takes the key. */
export const deleteRows = 'DELETE FROM pawl_entries WHERE thread = ?'

const maxKeyLength = 256

/**
 * What the `thread` column holds for an id. JSON's escapes carry NUL and lone surrogates, which databases refuse or
 * replace. A long id would not fit PostgreSQL's index, so it is hashed, behind a mark that no escape produces.
 */
export async function keyOf(id: string): Promise<string> {
  const escaped = JSON.stringify(id).slice(1, -1)
  if (escaped.length <= maxKeyLength) return escaped
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(escaped))
  return `\\#${Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, '0')).join('')}`
}
