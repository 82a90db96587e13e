import { checkClient, type Driver } from '../driver.ts'
import { sql, type Parameter } from '../sql.ts'

/** What `postgres` needs of a `pg` Pool or Client, or of PGlite. */
export interface PostgresClient {
  query(sql: string, parameters: unknown[]): Promise<{ rows: unknown[] }>
}

/** What `postgres` needs of Neon's HTTP driver, which gives the rows themselves. */
interface NeonClient {
  query(sql: string, parameters: unknown[]): Promise<unknown[]>
}

/** What `postgres` needs of postgres.js. */
interface PostgresJsClient {
  unsafe(sql: string, parameters: Parameter[]): PromiseLike<readonly object[]>
}

/** Any client that `postgres` takes. */
export type AnyPostgresClient = PostgresClient | NeonClient | PostgresJsClient

/** What is left of the differences between clients. */
interface Connection extends Pick<Driver, 'maxEntryBytes' | 'page'> {
  send(text: string, parameters: Parameter[]): Promise<unknown[]>
}

const maxEntryBytes = 100_000_000

/** Adapts a client. */
export function connectionOf(client: AnyPostgresClient): Connection {
  if (!('query' in Object(client))) {
    const remedy =
      'postgres() takes a Pool or a connected Client from pg, a postgres.js client, a PGlite, or neon(url).'
    checkClient(client, ['unsafe'], `${remedy} From Drizzle, pass db.$client.`)
    const postgresJs = client as PostgresJsClient
    return { maxEntryBytes, send: async (...query) => Array.from(await postgresJs.unsafe(...query), withOwnNames) }
  }

  checkClient(client, ['query'], 'postgres() takes a client, and not an ORM. From Drizzle, pass db.$client.')
  async function send(text: string, parameters: Parameter[]): Promise<unknown[]> {
    const result = await (client as PostgresClient | NeonClient).query(text, parameters)
    return Array.isArray(result) ? result : result.rows
  }
  const isNeonOverHttp = typeof client === 'function' && 'transaction' in client
  if (!isNeonOverHttp) return { maxEntryBytes, send }
  // A request or a response may have 64 MB, and escaping can make an entry four times as long.
  return { maxEntryBytes: 10_000_000, page: { bytes: 10_000_000, entrySize: sql`octet_length(entry)` }, send }
}

/** Undoes the `transform` of postgres.js, by which an app may get `entryCount` for `entry_count`. */
function withOwnNames(row: object): object {
  const ownName = (name: string): string => name.replace(/-|\B(?=[A-Z])/g, '_').toLowerCase()
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [ownName(name), value]))
}
