import { checkOptions, ConfigError, type Thread } from 'pawl'
import * as v from 'valibot'
import { checkClient } from './driver.ts'
import { claimDueKey, type Claim } from './thread-index/claims.ts'
import type { WakeableStore } from './store.ts'
import { epochMs } from './thread-index/list.ts'
import type { Store, ThreadFailure, ThreadRow } from './types.ts'

/** The options of `wake`. */
interface WakeOptions {
  /** The most threads to take. Default: 100. */
  limit?: number | undefined
  /** The most callbacks to run at once. Default: 10. */
  concurrency?: number | undefined
  /** Epoch milliseconds after which no further thread is taken. Give `run` a deadline too. */
  deadline?: number | undefined
}

/** What one call of `wake` did. */
type WakeResult = {
  /** How many callbacks returned. */
  woken: number
  /** The threads whose callback threw. */
  failed: ThreadFailure[]
}

/**
 * Calls `callback` once for each thread that is due, the longest due first. Any number of processes may do so at once.
 * A thread whose callback throws, or writes nothing, waits before it is due again.
 */
export async function wake(
  store: Store,
  callback: (due: ThreadRow & { thread: Thread }) => unknown,
  options: WakeOptions = {},
): Promise<WakeResult> {
  checkClient(store, [claimDueKey], 'wake() takes a store from pawl/storage, such as sqlite(db).')
  if (typeof callback !== 'function') throw new ConfigError('wake() takes a function to call for each due thread.')
  const { limit, concurrency, deadline } = checkOptions('wake()', optionsSchema(), options)

  const result: WakeResult = { woken: 0, failed: [] }
  async function wakeOne(claim: Claim): Promise<void> {
    try {
      await callback({ ...(await claim.row()), thread: store.thread(claim.id) })
    } catch (error) {
      result.failed.push({ id: claim.id, error })
      await claim.release('failed')
      return
    }
    result.woken++
    await claim.release('woken')
  }

  // A thread is claimed only once there is room to run it, so that the rest stay free for other processes.
  const claims = (store as WakeableStore)[claimDueKey]()
  const running = new Set<Promise<unknown>>()
  const storeErrors: unknown[] = []
  try {
    for (let taken = 0; taken < limit && Date.now() < deadline && storeErrors.length === 0; taken++) {
      const { value: claim } = await claims.next()
      if (!claim) break
      const work: Promise<unknown> = wakeOne(claim)
        .catch((error) => storeErrors.push(error))
        .finally(() => running.delete(work))
      running.add(work)
      if (running.size >= concurrency) await Promise.race(running)
    }
  } finally {
    await Promise.all(running)
  }
  if (storeErrors.length > 0) throw storeErrors[0]
  return result
}

function optionsSchema() {
  const isCount = (value: unknown): boolean => (Number.isInteger(value) || value === Infinity) && Number(value) > 0
  const count = v.custom<number>(isCount, 'must be a whole number of at least 1')
  return v.strictObject({
    limit: v.optional(count, 100),
    concurrency: v.optional(count, 10),
    deadline: v.optional(epochMs('Date.now() + 50_000'), Infinity),
  })
}
