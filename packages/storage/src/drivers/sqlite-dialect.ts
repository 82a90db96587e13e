import { tablesOf, type Append, type Driver, type Lacks, type Part } from '../driver.ts'
import { createWordsTable } from '../live/words.ts'
import { createNotesTable } from '../notes.ts'
import { always, fixedSql, joinSql, sql, type Sql } from '../sql.ts'
import { createTable } from '../table.ts'
import { advanceRow, createIndexTables, markForReindex, upsertRow } from '../thread-index/tables.ts'

/** D1 and Durable Objects take 2,000,000 bytes in a row, which also holds the key. */
export const cloudflareMaxEntryBytes = 1_999_000

/** The bytes of an entry. `length` alone counts characters. */
export const entrySize: Sql = { text: 'length(CAST(entry AS BLOB))', parameters: [] }

// D1 and Durable Objects take 100 parameters in a statement.
const rowsPerStatement = 90

/** What a client of SQLite has to provide. */
type Client = Pick<Driver, 'maxEntryBytes' | 'page' | 'allowance' | 'select' | 'write'>

/** Completes the driver for any database that is SQLite inside. */
export function sqliteDriver(client: Client): Driver {
  const writeIf: Driver['writeIf'] = async (_key, condition, statements) => {
    // A batch cannot stop on a condition, but any error undoes it. This one quotes the path, which is not in the SQL.
    const guard = sql`SELECT json_extract('{}', CASE WHEN ${condition} THEN '$' ELSE 'pawl' || '_refused' END)`
    try {
      await client.write([guard, ...statements])
      return true
    } catch (error) {
      if (says(error, /pawl_refused/)) return false
      throw error
    }
  }
  return {
    ...client,
    fieldsOf: (json) => sql`json_each(${json})`,
    // SQLite does not parse JSON that is nested 1,000 deep.
    isWrittenBy: (writer) => sql`CASE WHEN json_valid(entry) THEN json_extract(entry, '$.writer') = ${writer}
      ELSE instr(entry, ${`"writer":${JSON.stringify(writer)}`}) > 0 END`,
    usageInDetails: sql`CASE WHEN json_valid(details) THEN json_extract(details, '$.usageByModel') END`,
    setUp: (parts) => setUp(client, parts),
    writeIf,
    append(append) {
      const statements = insertEntries(append)
      const { row } = append
      if (row) statements.push(row.kind === 'progress' ? advanceRow(row.values) : upsertRow(row))
      if (append.alongside) statements.push(append.alongside(always))
      return writeIf(append.key, append.condition, statements)
    },
  }
}

async function setUp(client: Client, parts: Part[]): Promise<Lacks> {
  // One query where there would be a dozen, since a Worker may open its store anew for each request.
  const tables = (await client.select(sql`SELECT name FROM sqlite_master WHERE type = 'table'`)) as { name: string }[]
  const missing = parts.filter((part) => !tablesOf[part].every((table) => tables.some(({ name }) => name === table)))
  const create = (some: Part[]): Promise<unknown> => client.write(some.flatMap(createPart).map(fixedSql))
  if (missing.length === 0) return {}
  try {
    await create(missing)
    return {}
  } catch (error) {
    if (says(error, /locked|busy/i)) throw error
  }

  // One table that may not be made must not cost the others.
  const lacks: Lacks = {}
  for (const part of missing) {
    try {
      await create([part])
    } catch (error) {
      const isNeeded = part === 'entries' || part === 'index'
      if (isNeeded && !says(error, /read.?only|not authorized|forbidden|blocked|denied/i)) throw error
      const message =
        `The store may not create ${tablesOf[part].join(' and ')} (${error}). Open it once with write access` +
        (part === 'index' ? ', or do without the index: { index: false }.' : '.')
      lacks[part] = { isMissing: true, message }
    }
  }
  return lacks
}

function createPart(part: Part): string[] {
  if (part !== 'index')
    return [{ entries: createTable, notes: createNotesTable, words: `${createWordsTable} WITHOUT ROWID` }[part]]
  const copyLabels = `BEGIN
    DELETE FROM pawl_labels WHERE thread = new.thread;
    INSERT INTO pawl_labels (thread, label, pending_at)
      SELECT new.thread, value, new.pending_at FROM json_each(new.label_keys);
  END`
  return [
    ...createIndexTables('WITHOUT ROWID'),
    // Another process may have made the index since this one looked. Then it has made the triggers too.
    `${markForReindex} AND NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'pawl_threads_added')`,
    `CREATE TRIGGER IF NOT EXISTS pawl_threads_added AFTER INSERT ON pawl_threads ${copyLabels}`,
    `CREATE TRIGGER IF NOT EXISTS pawl_threads_changed AFTER UPDATE ON pawl_threads
      WHEN old.label_keys IS NOT new.label_keys OR old.pending_at IS NOT new.pending_at ${copyLabels}`,
  ]
}

function insertEntries({ key, at, texts }: Append): Sql[] {
  const statements: Sql[] = []
  for (let offset = 0; offset < texts.length; offset += rowsPerStatement) {
    const rows = texts
      .slice(offset, offset + rowsPerStatement)
      .map((text, index) => ({ text: `(${index}, ?)`, parameters: [text] }))
    statements.push(sql`INSERT INTO pawl_entries (thread, position, entry)
      SELECT ${key}, ${at + offset} + column1, column2 FROM (VALUES ${joinSql(rows, ', ')})`)
  }
  return statements
}

/** SQLite's clients share its messages, and no codes. */
function says(error: unknown, pattern: RegExp): boolean {
  return pattern.test(`${error} ${Object(error).cause}`)
}
