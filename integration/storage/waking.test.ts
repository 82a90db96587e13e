import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import Database from 'better-sqlite3'
import { readThread } from 'pawl'
import { postgres, sqlite } from 'pawl/storage'
import { expect, test } from 'vitest'
import { runTogether, useProgram } from './processes.ts'

const site = useProgram('waking')

const unknown = 'Not refunded: outcome_unknown.'
const outcomes = {
  'killed before the call': { answer: 'Refunded.', payments: 1 },
  'killed before paying': { answer: unknown, payments: 0 },
  'killed after paying': { answer: unknown, payments: 1 },
  'killed after the result': { answer: 'Refunded.', payments: 1 },
  'cut by its deadline': { answer: 'Refunded.', payments: 1 },
}

test.each(['better-sqlite3', 'pg'])(
  'on %s, four processes that only wake finish 200 killed or cut turns, and no payment repeats',
  async (driver) => {
    const [file, ledger] = [join(site.folder, 'threads.db'), join(site.folder, `${driver}.ledger`)]
    const store = driver === 'pg' ? postgres(site.pool) : sqlite(new Database(file).exec('PRAGMA journal_mode = WAL'))
    const runFour = (role) =>
      runTogether(4, join(site.folder, 'waking.mjs'), driver, driver === 'pg' ? site.url : file, role, ledger)

    expect(await runFour('start')).toEqual(Array(4).fill({ signal: 'SIGKILL' }))
    expect((await store.list({ status: 'done' })).threads).toEqual([])
    const wakers = await runFour('wake')
    expect(wakers).toMatchObject(Array(4).fill({ failed: [] }))
    expect(wakers.reduce((sum, { woken }) => sum + woken, 0)).toBe(200)

    const paid = (await readFile(ledger, 'utf8')).split('\n')
    const { threads } = await store.list({ status: 'done', due: false, limit: 1000 })
    expect(threads).toHaveLength(200)
    for (const { id, labels } of threads) {
      const answer = (await readThread(store.thread(id))).items.at(-1).content
      expect({ answer, payments: paid.filter((line) => line === id).length }, id).toEqual(outcomes[labels.ending])
    }
  },
)
