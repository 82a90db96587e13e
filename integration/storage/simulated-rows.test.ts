import { readThread } from 'pawl'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { playOut } from '../../packages/core/test/simulation/simulate.ts'
import { createWorld } from '../../packages/core/test/simulation/world.ts'
import { useDatabase } from './databases.ts'

afterEach(() => void vi.useRealTimers())

describe.each(['better-sqlite3', 'PostgreSQL'])('%s', (name) => {
  const database = useDatabase(name)

  test('all through 60 simulated scenarios, each row equals what readThread gives', async () => {
    const store = database.open()
    const statuses = new Set()
    for (let seed = 1; seed <= 60; seed++) {
      const { ledger, random, leaseMs } = await playOut(createWorld(seed, {}))
      const labels = { seed: String(seed) }
      const thread = store.thread(`seed ${seed}`, { labels })
      let renewedAt = 0
      for (const { at, entries, summary, time } of ledger.appends) {
        vi.setSystemTime(time)
        expect(await thread.append(at, entries, summary)).toBe(true)
        if (entries.some(({ type }) => type === 'lease')) renewedAt = time
        if (entries.at(-1).type !== 'release' && random.chance(0.8)) continue

        // A row must also be right when nothing more is written, and the lease lapses.
        vi.setSystemTime(time + random.pick([0, 2 * leaseMs]))
        const { status, reason, pending, usageByModel, dueAt } = await readThread(thread)
        // While a turn runs, the time need move only with its lease.
        const isSinceRenewal = (updatedAt) => updatedAt <= time && updatedAt >= renewedAt
        const updatedAt = entries.at(-1).type === 'release' ? time : expect.toSatisfy(isSinceRenewal)
        const entryCount = at + entries.length
        const row = { id: thread.id, labels, updatedAt, entryCount, status, reason, pending, usageByModel, dueAt }
        expect((await store.list({ labels })).threads, `seed ${seed}, entry ${at}`).toEqual([row])
        statuses.add(status)
      }
      vi.useRealTimers()
    }
    expect([...statuses]).toEqual(expect.arrayContaining(['running', 'paused', 'interrupted', 'done', 'stopped']))
  })
})
