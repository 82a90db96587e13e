import type { TurnContext } from 'pawl'
import type { Connection } from './connection.ts'
import { listTools, revisionOf, type Listing } from './listing.ts'
import type { McpOptions } from './options.ts'
import type { McpClient } from './types.ts'

/** Gives a server's list of tools. It is the same array for as long as the list is fresh. */
export type Lister = (ctx: TurnContext) => Promise<unknown[]>

const defaultTtlMs = 300_000
const defaultConnectTimeoutMs = 15_000

/** How long turns go on without a silent server before one waits for it again. */
const silenceMs = 60_000

/** Lists tools over one connection, and keeps the list. */
export function createLister(connection: Connection, options: McpOptions<any>): Lister {
  const { listTtlMs, connectTimeoutMs = defaultConnectTimeoutMs } = options
  let cached: { revision: object; until: number; listing: Promise<Listing> } | undefined
  let silentUntil = 0

  // Turns share one listing, so it takes the signal of none of them.
  async function currentList(connected: McpClient): Promise<unknown[]> {
    const revision = await revisionOf(connected)
    if (cached?.revision === revision && Date.now() < cached.until) return (await cached.listing).tools
    const entry = { revision, until: Date.now() + (listTtlMs ?? defaultTtlMs), listing: listTools(connected) }
    cached = entry
    try {
      const { tools, ttlMs = defaultTtlMs } = await entry.listing
      entry.until = Date.now() + (listTtlMs ?? ttlMs)
      return tools
    } catch (error) {
      entry.until = 0
      throw error
    }
  }

  /** A connection or a listing that one turn has given up on may never answer, so later turns start their own. */
  function stopWaiting(): void {
    connection.stopWaiting()
    cached = undefined
  }

  function silence(): Error {
    return new Error(`${connection.subject()} has not answered within connectTimeoutMs (${connectTimeoutMs}).`)
  }

  return async (ctx) => {
    if (Date.now() < silentUntil) throw silence()
    let timer: ReturnType<typeof setTimeout> | undefined
    const timeout = new Promise<never>((_resolve, reject) => {
      timer = setTimeout(() => {
        stopWaiting()
        silentUntil = Date.now() + silenceMs
        reject(silence())
      }, connectTimeoutMs)
    })
    const onAbort = (): void => {
      clearTimeout(timer)
      stopWaiting()
    }
    ctx.signal?.addEventListener('abort', onAbort)
    try {
      // An answer ends the silence, however late it is.
      return await Promise.race([connection.use(ctx, currentList, true).finally(() => (silentUntil = 0)), timeout])
    } finally {
      clearTimeout(timer)
      ctx.signal?.removeEventListener('abort', onAbort)
    }
  }
}
