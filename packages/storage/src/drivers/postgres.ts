import { ConfigError } from 'pawl'
import * as v from 'valibot'
import { tablesOf, type Append, type Driver, type Part } from '../driver.ts'
import { fixedSql, joinSql, sql, type Parameter, type Sql } from '../sql.ts'
import { checkStoreOptions } from '../options.ts'
import { createStore } from '../store.ts'
import { advanceRow, upsertRow } from '../thread-index/tables.ts'
import type { Store, StoreOptions } from '../types.ts'
import { connectionOf, type AnyPostgresClient } from './postgres-clients.ts'
import { grantFor, setUpPostgres } from './postgres-tables.ts'

/** The options of `postgres`. */
interface PostgresOptions extends StoreOptions {
  /** The schema of Pawl's tables, which is created if it is missing. Default: the first of the `search_path`. */
  schema?: string | undefined
}

const uniqueViolation = '23505'
const insufficientPrivilege = '42501'
/** A serialization failure, a deadlock, and the division by zero with which an append says that it looked too early. */
const worthRepeating = ['40001', '40P01', '22012']
const maxTries = 12

const ownNames = /\bpawl_(entries|threads|labels|notes|words|copy_labels|write_row)\b/g

/** Threads in a PostgreSQL database. Each operation is one statement, so it never holds a connection. */
export function postgres(client: AnyPostgresClient, options?: PostgresOptions): Store {
  const { send, ...limits } = connectionOf(client)
  const name = v.regex(
    /^[\p{L}\p{N}_-]{1,63}$/u,
    'must be the name of a schema: letters, digits, "_" and "-", unquoted',
  )
  const checked = checkStoreOptions('postgres()', options, { schema: v.optional(v.pipe(v.string(), name)) })
  const schema = checked.schema && `"${checked.schema}"`
  const inSchema = (text: string): string => (schema ? text.replace(ownNames, `${schema}.$&`) : text)

  async function query({ text, parameters }: Sql): Promise<unknown[]> {
    let count = 0
    const numbered = inSchema(text).replaceAll('?', () => `$${++count}`)
    for (let tries = 1; ; tries++) {
      try {
        return await send(numbered, parameters)
      } catch (cause) {
        const { code, message } = Object(cause)
        if (code === insufficientPrivilege)
          throw new ConfigError(`${message}. ${inSchema(grantsFor(text, schema))}`, { cause })
        if (!worthRepeating.includes(code) || tries === maxTries) throw cause
        // The statement was undone, and each try sees the database afresh.
        await new Promise((resolve) => setTimeout(resolve, Math.random() * 1.6 ** tries))
      }
    }
  }

  /** A statement that loses a race for a primary key is undone whole, and gives nothing. */
  async function attempt(statement: Sql): Promise<unknown[] | undefined> {
    try {
      return await query(statement)
    } catch (error) {
      if (Object(error).code === uniqueViolation) return undefined
      throw error
    }
  }

  const driver: Driver = {
    ...limits,
    // A client that knew the parameter to be JSON would encode it again.
    fieldsOf: (json) => sql`json_each_text(${json}::text::json)`,
    isWrittenBy: (writer) => sql`${parseJson(sql`entry`)} ->> 'writer' = ${writer}`,
    // Open requests can be large, so only the usage is parsed.
    usageInDetails: parseJson(sql`substring(details from '^.*],"usageByModel":(.*)}$')`),
    async setUp(parts) {
      const lacks = await setUpPostgres(query, parts, schema)
      for (const lack of Object.values(lacks)) lack.message = inSchema(lack.message)
      return lacks
    },
    // Hyperdrive caches a SELECT for a minute, unless it names a function such as now().
    select: (select) => query(sql`WITH uncached AS (SELECT now()) ${select}`),
    write: async (statements) => (await query(asOneStatement(statements))).length > 0,
    writeIf: async (...change) => (await attempt(asLockedBlock(...change))) !== undefined,
    append: async (append) => (await attempt(appendStatement(append)))?.length === 1,
  }
  return createStore(driver, checked)
}

/** The grants that a statement needs. */
function grantsFor(text: string, schema: string | undefined): string {
  const parts = (Object.keys(tablesOf) as Part[]).filter((part) => tablesOf[part].some((table) => text.includes(table)))
  const grants = [
    ...(schema ? [`GRANT USAGE ON SCHEMA ${schema} TO app`] : []),
    ...parts.map((part) => grantFor(part, 'app')),
  ]
  const withoutIndex = parts.includes('index') ? ' To do without the index, open the store with { index: false }.' : ''
  return `With your app's role in place of "app", run "${grants.join('; ')}".${withoutIndex}`
}

/** PostgreSQL refuses JSON with an escape of NUL or of a lone surrogate, so each becomes another character. */
function parseJson(text: Sql): Sql {
  // A backslash of the text's own, as in a Windows path, begins no such escape.
  const unambiguous = sql`replace(${text}, '\\\\', '\\u005c')`
  return sql`replace(replace(${unambiguous}, '\\u0000', '\\ufffd'), '\\ud', '\\ue')::json`
}

/** Waits for every other transaction that writes under this key. Unlike a lock on a row, it needs no right. */
function lock(key: string): Sql {
  return sql`pg_advisory_xact_lock(hashtextextended(${key}, 1885435756))`
}

/** All parts see the database as it was at the start, and the statement gives a row if the last part changed one. */
function asOneStatement(statements: Sql[]): Sql {
  const nameOf = (index: number): Sql => fixedSql(`part${index}`)
  const parts = statements.map((statement, index) => sql`${nameOf(index)} AS (${statement} RETURNING 1)`)
  return sql`WITH ${joinSql(parts, ', ')} SELECT now()::text FROM ${nameOf(parts.length - 1)} LIMIT 1`
}

/**
 * Unlike the parts of one statement, those of a block see what was committed while it waited for the lock. That holds only
 * under `read committed`, so where the default is stricter, the block begins a transaction of its own.
 */
function asLockedBlock(key: string, condition: Sql, statements: Sql[]): Sql {
  const { text, parameters } = sql`DO $$ BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
      COMMIT; SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    PERFORM ${lock(key)};
    IF (${condition}) IS NOT TRUE THEN RAISE unique_violation; END IF;
    ${joinSql(statements, '; ')}; END $$`
  let index = 0
  return fixedSql(text.replaceAll('?', () => asLiteral(parameters[index++] ?? null)))
}

/** A block takes no parameters. Text goes as hexadecimal digits, none of which can end its quotes. */
function asLiteral(value: Parameter): string {
  if (typeof value !== 'string') return `(${value === null ? 'NULL' : Number(value)})`
  const digits = Array.from(new TextEncoder().encode(value), (byte) => byte.toString(16).padStart(2, '0'))
  return `convert_from(decode('${digits.join('')}', 'hex'), 'UTF8')`
}

/**
 * Gives a row only if it has added the entries. It checks its condition before it has the lock, so a deletion or a change
 * of labels may come in between. A write sees the latest rows, and finds that out: the entry before `at` has gone,
 * or the thread's row is not the one that was checked. The statement then undoes itself, by dividing by zero.
 */
function appendStatement({ key, at, texts, condition, row, alongside }: Append): Sql {
  const parts = [
    sql`locked AS (SELECT ${lock(key)} WHERE ${condition})`,
    // JSON has no line breaks of its own. Not every client can send an array.
    sql`added AS (INSERT INTO pawl_entries (thread, position, entry) SELECT ${key}, ${at}::bigint + place - 1, entry
      FROM locked, unnest(string_to_array(${texts.join('\n')}, chr(10))) WITH ORDINALITY AS batch (entry, place))`,
  ]
  if (alongside) parts.push(sql`alongside AS (${alongside(sql`EXISTS (SELECT FROM locked)`)})`)
  const isFresh = [sql`true`]
  if (at > 0) {
    parts.push(sql`gone AS (INSERT INTO pawl_entries (thread, position, entry)
      SELECT ${key}, ${at - 1}::bigint, '' FROM locked ON CONFLICT DO NOTHING RETURNING 1)`)
    isFresh.push(sql`NOT EXISTS (SELECT FROM gone)`)
  }
  if (row) {
    const write =
      row.kind === 'progress'
        ? sql`${advanceRow(row.values)} AND EXISTS (SELECT FROM locked) AND`
        : sql`${upsertRow(row, sql`FROM locked`)} WHERE`
    parts.push(sql`indexed AS (${write}
      pawl_threads.xmin = (SELECT seen.xmin FROM pawl_threads AS seen WHERE seen.thread = ${key}) RETURNING 1)`)
    isFresh.push(sql`EXISTS (SELECT FROM indexed)`)
  }
  return sql`WITH ${joinSql(parts, ', ')} SELECT now()::text, 1 / (${joinSql(isFresh, ' AND ')})::int AS fresh FROM locked`
}
