import { checkOptions, ConfigError, type Thread } from 'pawl'
import * as v from 'valibot'
import { checkClient } from './driver.ts'
import { claimDueKey, type Claim } from './thread-index/claims.ts'
import type { WakeableStore } from './store.ts'
import { countSchema, epochMs } from './options.ts'
import type { Store, ThreadFailure, ThreadRow } from './types.ts'

/** The options of `wake`. */
interface WakeOptions {
  /** The most calls of the callback. Default: 100. */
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
 * Calls `callback` for each thread that is due, the longest due first, and again for each turn that is queued behind.
 * Any number of processes may do so at once. A thread whose callback throws, or writes nothing, waits before it is due again.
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
  let taken = 0
  const mayTakeMore = (): boolean => taken < limit && Date.now() < deadline
  async function wakeOne(claim: Claim): Promise<void> {
    try {
      await callback({ ...(await claim.row()), thread: { ...store.thread(claim.id), onlyIfDue: true } })
    } catch (error) {
      result.failed.push({ id: claim.id, error })
      await claim.release('failed')
      return
    }
    result.woken++
    // A run does one turn, and others may be queued behind it.
    if (!(await claim.release('woken')) || !mayTakeMore()) return
    taken++
    const again = await claim.renew()
    if (again) await wakeOne(again)
    else taken--
  }

  // A thread is claimed only once there is room to run it, so that the rest stay free for other processes.
  const claims = (store as WakeableStore)[claimDueKey]()
  const running = new Set<Promise<unknown>>()
  const storeErrors: unknown[] = []
  try {
    while (mayTakeMore() && storeErrors.length === 0) {
      taken++
      const { value: claim, done } = await claims.next()
      if (!claim) {
        taken--
        if (done || running.size === 0) break
        await Promise.race(running)
        continue
      }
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
  return v.strictObject({
    limit: v.optional(countSchema(), 100),
    concurrency: v.optional(countSchema(), 10),
    deadline: v.optional(epochMs('Date.now() + 50_000'), Infinity),
  })
}
