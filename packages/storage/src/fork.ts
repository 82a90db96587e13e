import { cancel, checkOptions, ConfigError, memoryThread, readThread, send, type Entry } from 'pawl'
import * as v from 'valibot'
import type { Database } from './driver.ts'
import { readEntries, type Standing } from './read.ts'
import { checkReach } from './scope.ts'
import { keyOf } from './table.ts'
import { reading, summarize } from './thread-index/details.ts'
import { openThread, type HandleOptions } from './thread.ts'
import type { ForkOptions } from './types.ts'

/** The inbox, what failed calls used, and checkpoints, which hold the original's usage and keys. */
const typesLeftOut = new Set(['input', 'withdraw', 'try', 'spend', 'checkpoint'])

/** `Store.fork`. It builds the copy in memory and stores it with one append, so nobody sees a part of it. */
export async function fork(
  db: Database,
  handle: Pick<HandleOptions, 'ticker' | 'scope'>,
  ids: { id: string; newId: string },
  options: ForkOptions = {},
): Promise<void> {
  const { id, newId } = checkOptions('fork()', v.object({ id: v.string(), newId: v.string() }), ids)
  const { before } = checkOptions('fork()', v.strictObject({ before: v.optional(v.string()) }), options)
  await db.need(db.isIndexed ? 'index' : 'entries')

  let labels = '{}'
  function onStanding(standing: Standing): void {
    checkReach(handle.scope, id, standing)
    labels = standing.labels
  }
  const original = await readEntries(db, await keyOf(id), 0, db.isIndexed ? { onStanding } : {})
  if (original.length === 0)
    throw new ConfigError('fork(): the thread is empty, so there is nothing to copy. Check its id.')
  await checkReadable(original)

  const copy = memoryThread(asFork(original.slice(0, positionOf(original, before))))
  await send(copy, cancel())
  const target = openThread(db, newId, {
    ...handle,
    labels: db.isIndexed ? JSON.parse(labels) : undefined,
    isNew: true,
  })
  if (await target.append(0, await copy.read(), await readThread(copy, { last: 1 }))) return
  throw new ConfigError('fork(): the new id is in use. Choose another, or delete that thread first.')
}

async function checkReadable(entries: Entry[]): Promise<void> {
  try {
    await summarize(reading(entries.slice(0, 1)))
  } catch (cause) {
    const message = 'fork(): the store cannot read this thread. It cannot copy one that a wrapper has encrypted.'
    throw new ConfigError(message, { cause })
  }
}

/** Where the turn with this id begins. A message that steered a turn names that turn, and an edit begins where it went back to. */
function positionOf(entries: Entry[], turnId: string | undefined): number {
  if (turnId === undefined) return entries.length
  const named = entries.findIndex(
    (entry) => (entry.type === 'turn' || entry.type === 'join') && entry.turnId === turnId,
  )
  if (named < 0) throw new ConfigError(`fork(): the thread has no turn "${turnId}". Pass a turnId from readThread().`)
  const start = entries.findLastIndex((entry, position) => position <= named && entry.type === 'turn')
  const rewind = entries[start]?.rewind
  return typeof rewind === 'string' ? positionOf(entries.slice(0, start), rewind) : start
}

/** The entries without their usage, and then a `fork`, which ends the calls in the background. */
function asFork(entries: Entry[]): Entry[] {
  // Idempotency keys begin with the id of their turn's writer.
  const writers = new Map<unknown, string>()
  function renamed(writer: unknown): string {
    if (!writers.has(writer)) writers.set(writer, crypto.randomUUID())
    return writers.get(writer) as string
  }
  const copied = entries
    .filter(({ type }) => !typesLeftOut.has(type))
    .map(({ after: _after, usageByModel: _used, otherModels: _others, cacheWriteTokens: _written, ...entry }) => ({
      ...entry,
      ...(entry.type === 'step' && { usage: {} }),
      writer: renamed(entry.writer),
    }))
  const stamp = { v: 3, writer: crypto.randomUUID(), at: Date.now() }
  // A plain release would say that an unfinished turn had failed.
  const closing = [{ type: 'lease', until: stamp.at }, { type: 'fork' }, { type: 'release', deadline: true }]
  return [...copied, ...closing.map((fact) => ({ ...fact, ...stamp }))]
}
