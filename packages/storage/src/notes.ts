import { checkOptions, ConfigError } from 'pawl'
import * as v from 'valibot'
import type { Database, Integer } from './driver.ts'
import { sql, type Sql } from './sql.ts'
import { keyOf } from './table.ts'
import type { Labels, Notes } from './types.ts'

const maxNotes = 10_000
const maxTextLength = 2000
const maxIdLength = 256
// JSON writes a character in at most six bytes.
const maxRowBytes = 6 * (maxTextLength + maxIdLength)

/** A row of `pawl_notes`. `id` and `note` are JSON, which any database keeps unchanged. */
interface NoteRow {
  position: Integer
  id: string
  note: string
}

/** Creates the table, in SQL that every store accepts. */
export const createNotesTable = `CREATE TABLE IF NOT EXISTS pawl_notes (owner TEXT NOT NULL, position BIGINT NOT NULL, id TEXT NOT NULL,
    note TEXT NOT NULL, PRIMARY KEY (owner, position), UNIQUE (owner, id))`

/** `Store.notes`. */
export function openNotes(db: Database, scope: Labels | undefined, owner: string): Notes {
  const ownerSchema = v.pipe(v.string(), v.nonEmpty('must not be empty'))
  checkOptions('notes()', v.object({ owner: ownerSchema }), { owner })
  const sortedScope = Object.entries(scope ?? {}).sort(([a], [b]) => (a < b ? -1 : 1))

  /** The owner's key, and the rows that have it. */
  async function open(): Promise<{ key: string; own: Sql }> {
    await db.need('notes')
    const key = await keyOf(JSON.stringify([owner, ...sortedScope]))
    return { key, own: sql`pawl_notes WHERE owner = ${key}` }
  }

  return {
    async list() {
      const { own } = await open()
      const pageSize = db.page ? Math.floor((3 * db.page.bytes) / maxRowBytes) : maxNotes + 1
      const rows: NoteRow[] = []
      for (let count = pageSize; count === pageSize;) {
        const page = (await db.select(sql`SELECT position, id, note FROM ${own}
          AND position > ${Number(rows.at(-1)?.position ?? 0)} ORDER BY position LIMIT ${pageSize}`)) as NoteRow[]
        rows.push(...page)
        count = page.length
      }
      return rows.map(({ id, note }) => ({ id: JSON.parse(id), text: JSON.parse(note) }))
    },

    async set(id, text) {
      checkOptions('notes().set()', v.object({ id: textOf(maxIdLength), text: textOf(maxTextLength) }), { id, text })
      const { key, own } = await open()
      const next = sql`(SELECT coalesce(max(position), 0) + 1 FROM ${own})`
      // Counting visits every note, so it is done only once the positions say that there may be too many.
      const hasRoom = sql`(${next} <= ${maxNotes} OR EXISTS (SELECT 1 FROM ${own} AND id = ${JSON.stringify(id)})
        OR (SELECT count(*) FROM ${own}) < ${maxNotes})`
      const upsert = sql`INSERT INTO pawl_notes (owner, position, id, note)
        VALUES (${key}, ${next}, ${JSON.stringify(id)}, ${JSON.stringify(text)})
        ON CONFLICT (owner, id) DO UPDATE SET note = excluded.note`
      if (await db.writeIf(key, hasRoom, [upsert])) return
      throw new ConfigError(`notes().set(): this owner has ${maxNotes} notes, which is the most. Delete one first.`)
    },

    async delete(id) {
      checkOptions('notes().delete()', v.object({ id: v.string() }), { id })
      await db.write([sql`DELETE FROM ${(await open()).own} AND id = ${JSON.stringify(id)}`])
    },

    async clear() {
      await db.write([sql`DELETE FROM ${(await open()).own}`])
    },
  }
}

function textOf(maxLength: number): v.GenericSchema<unknown, string> {
  return v.pipe(v.string(), v.maxLength(maxLength, `must have at most ${maxLength} characters`))
}
