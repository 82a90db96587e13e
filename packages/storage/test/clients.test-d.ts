import type Database from 'better-sqlite3'
import type { Thread } from 'pawl'
import { d1, postgres, sqlite, wake, type IndexedStore, type Store } from 'pawl/storage'
import { checkThread } from 'pawl/testing'
import type { Client, Pool, PoolClient } from 'pg'
import { expectTypeOf } from 'vitest'

declare const db: Database.Database
declare const pool: Pool
declare const client: Client | PoolClient

expectTypeOf(sqlite(db).thread('a')).toEqualTypeOf<Thread>()
await checkThread(postgres(pool))
postgres(client)

expectTypeOf(postgres(pool, { index: true, schema: 'pawl' })).toEqualTypeOf<IndexedStore>()
expectTypeOf(sqlite(db).scope({ user: 'u1' })).toEqualTypeOf<Store>()
await checkThread(sqlite(db))
await wake(sqlite(db), () => {})

// @ts-expect-error: a scope's label cannot be missing
sqlite(db).scope({ user: undefined })
// @ts-expect-error: not a SQLite database
sqlite(pool)
// @ts-expect-error: not a D1 binding
d1(db)
