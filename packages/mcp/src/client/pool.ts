import type { TurnContext } from 'pawl'
import { createConnection, type ClientSource, type Connection } from './connection.ts'
import { createLister, type Lister } from './lister.ts'
import type { McpOptions } from './options.ts'

/** One caller's way to a server. */
export interface Link {
  connection: Connection
  list: Lister
}

/** The links to one server. */
export interface Pool {
  /** Does `work` with the link of a turn's caller, which is not closed meanwhile. */
  use<T>(ctx: TurnContext, work: (link: Link) => Promise<T>): Promise<T>
  close(): Promise<void>
}

interface Entry extends Link {
  users: number
  idleTimer?: ReturnType<typeof setTimeout>
}

const defaultIdleMs = 300_000

/** Keeps a link for each caller, and closes those that are idle. The one that belongs to nobody stays open. */
export function createPool(source: ClientSource<any>, options: McpOptions<any>): Pool {
  const { prefix, name = prefix, idleMs = defaultIdleMs } = options
  const entries = new Map<unknown, Entry>()

  function keyOf({ caller, context }: TurnContext): unknown {
    if (typeof source !== 'function') return undefined
    if (caller !== undefined) return `caller ${caller}`
    // With no caller, a function that takes the context may still connect with one user's token.
    if (source.length === 0) return undefined
    return typeof context === 'string' ? `context ${context}` : context
  }

  function add(key: unknown): Entry {
    const connection = createConnection(source, name)
    const entry = { connection, list: createLister(connection, options), users: 0 }
    entries.set(key, entry)
    return entry
  }

  function close(key: unknown, { idleTimer, connection }: Entry): Promise<void> {
    clearTimeout(idleTimer)
    entries.delete(key)
    return connection.close()
  }

  // A client that is given is closed with the pool, even if it was never used.
  if (typeof source !== 'function') add(undefined)

  return {
    async use(ctx, work) {
      const key = keyOf(ctx)
      const entry = entries.get(key) ?? add(key)
      clearTimeout(entry.idleTimer)
      entry.users++
      try {
        return await work(entry)
      } finally {
        if (--entry.users === 0 && key !== undefined && entries.get(key) === entry) {
          entry.idleTimer = setTimeout(() => Promise.allSettled([close(key, entry)]), idleMs)
          // In Node, the timer must not keep the process alive.
          Object(entry.idleTimer).unref?.()
        }
      }
    },
    async close() {
      await Promise.all([...entries].map(([key, entry]) => close(key, entry)))
    },
  }
}
