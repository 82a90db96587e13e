import { checkOptions } from 'pawl'
import * as v from 'valibot'
import type { Driver } from './driver.ts'
import { allOf, sql, type Sql } from './sql.ts'

/** Creates the table, in SQL that every store accepts. Its layout is part of the stored format. */
export const createTable =
  'CREATE TABLE IF NOT EXISTS pawl_entries ' +
  '(thread TEXT NOT NULL, position BIGINT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (thread, position))'

/** Gives a thread's length from the primary key, without counting. */
export function selectLength(key: string | Sql): Sql {
  return sql`SELECT coalesce(max(position) + 1, 0) AS entry_count FROM pawl_entries WHERE thread = ${key}`
}

/** The condition that a thread has exactly `length` entries and, if `writer` is a string, that it wrote the last. */
export function endsWith(
  { isWrittenBy }: Pick<Driver, 'isWrittenBy'>,
  key: string,
  length: number,
  writer: unknown,
): Sql {
  if (length === 0) return sql`(${selectLength(key)}) = 0`
  const isLast = allOf([sql`position = ${length - 1}`, typeof writer === 'string' && isWrittenBy(writer)])
  // One lookup serves both checks. PostgreSQL plans each statement anew, and that costs more than running it.
  return sql`(SELECT ${isLast} FROM pawl_entries WHERE thread = ${key} AND position >= ${length - 1}
    ORDER BY position DESC LIMIT 1)`
}

const maxKeyLength = 256
const hashMark = '\\#'

/**
 * What the `thread` column holds for an id. JSON's escapes carry NUL and lone surrogates, which databases refuse or
 * replace. A long id would not fit PostgreSQL's index, so it is hashed, behind a mark that no escape produces.
 */
export async function keyOf(id: string): Promise<string> {
  const escaped = JSON.stringify(id).slice(1, -1)
  if (escaped.length <= maxKeyLength) return escaped
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(escaped))
  return hashMark + Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** The id that a key was made from, unless it was hashed. */
export function idOf(key: string): string | undefined {
  return key.startsWith(hashMark) ? undefined : JSON.parse(`"${key}"`)
}

/** Throws unless `id` can be a thread's id. `owner` names the function that the user called. */
export function checkId(owner: string, id: string): void {
  checkOptions(owner, v.object({ id: v.string() }), { id })
}
