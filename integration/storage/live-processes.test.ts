// Live between real processes, which share nothing but the database.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import Database from 'better-sqlite3'
import { cancel, readThread, resume, run, send, watch } from 'pawl'
import { postgres, sqlite, wake } from 'pawl/storage'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { counted, refundAgent, textOf } from './agents.ts'
import { useProgram } from './processes.ts'

const site = useProgram('live')
const patience = { timeout: 20_000, interval: 20 }

describe.each(['better-sqlite3', 'pg'])('%s', (driver) => {
  /** Starts a turn in another process, and returns once it has written ten words. */
  async function startTalking(leaseMs = 10_000) {
    const [id, file] = [crypto.randomUUID(), join(site.folder, 'live.db')]
    const store = driver === 'pg' ? postgres(site.pool) : sqlite(new Database(file).exec('PRAGMA journal_mode = WAL'))
    const location = driver === 'pg' ? site.url : file
    const child = spawn(process.execPath, [join(site.folder, 'live.mjs'), driver, location, id, String(leaseMs)])
    const closed = once(child, 'close')
    onTestFinished(() => void child.kill('SIGKILL'))
    const written = []
    createInterface(child.stdout).on('line', (line) => written.push(JSON.parse(line)))
    await vi.waitUntil(() => written.length >= 10, patience)
    return {
      store,
      thread: store.thread(id),
      child,
      closed,
      wordsBy: (time) => written.filter(({ at }) => at <= time).length,
    }
  }

  test('a joiner has the words within a second and each once, and none is stored from a second after Stop', async () => {
    const { thread, closed, wordsBy } = await startTalking()
    const [joinedAt, events] = [Date.now(), []]
    const watched = (async () => {
      for await (const event of watch(thread)) events.push({ ...event, at: Date.now() })
    })()
    await vi.waitUntil(() => textOf(events).includes('w40 '), patience)
    const stoppedAt = Date.now()
    await send(thread, cancel())
    await Promise.all([watched, closed])

    expect(textOf(events.filter(({ at }) => at <= joinedAt + 1000))).toContain(counted(wordsBy(joinedAt)))
    const { reason, partialText } = await readThread(thread)
    expect(reason).toBe('cancelled')
    expect(counted(wordsBy(stoppedAt + 1000))).toContain(partialText)
    expect(textOf(events)).toBe(partialText)
  })

  test('after a kill the words so far are kept, and one wake carries on the turn and a message behind it', async () => {
    const { store, thread, child, closed, wordsBy } = await startTalking(2000)
    await send(thread, 'And then?')
    await vi.waitUntil(() => wordsBy(Infinity) >= 30, patience)
    const killedAt = Date.now()
    child.kill('SIGKILL')
    await closed
    await vi.waitUntil(async () => (await readThread(thread)).status === 'interrupted', patience)
    expect((await readThread(thread)).partialText).toContain(counted(wordsBy(killedAt - 1000)))

    await wake(store, (due) => run(refundAgent(), resume(), { thread: due.thread }))
    const { turns, inbox } = await readThread(thread)
    expect([turns.map(({ status }) => status), inbox]).toEqual([['done', 'done'], []])
  })
})
