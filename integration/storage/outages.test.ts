import { setTimeout as sleep } from 'node:timers/promises'
import { readThread, resume, run } from 'pawl'
import { postgres } from 'pawl/storage'
import pg from 'pg'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { startPostgres } from '../support/postgres.ts'
import { refundAgent } from './agents.ts'

let server
beforeAll(async () => void (server = await startPostgres()))
afterAll(() => server.stop())

function newPool(options) {
  // An idle client that is cut off is an error on its pool.
  const pool = new pg.Pool({ connectionString: server.url, ...options }).on('error', () => {})
  onTestFinished(() => pool.end())
  return pool
}

test('300 turns at once on a pool of 2 with a 2 s lease all settle, and each pays once', async () => {
  const store = postgres(newPool({ max: 2 }))
  const [labels, keys] = [{ batch: 'burst' }, []]
  const context = { pay: ({ idempotencyKey }) => keys.push(idempotencyKey) }
  const threads = Array.from({ length: 300 }, (_, n) => store.thread(`burst-${n}`, { labels }))
  const outcomes = await Promise.allSettled(
    threads.map((thread) => run(refundAgent(), 'Refund A', { thread, leaseMs: 2000, context })),
  )

  for (const [n, { value, reason }] of outcomes.entries()) {
    // On a slow machine the wait for a connection can outlast the lease. Such a turn says so, and has lost nothing.
    if (reason) expect(reason.message).toContain('The store takes longer than the lease')
    const result = value ?? (await run(refundAgent(), resume(), { thread: threads[n], context }))
    expect(result.text).toBe('Refunded.')
  }
  expect([keys.length, new Set(keys).size]).toEqual([300, 300])
  expect((await store.list({ labels, status: 'done', limit: 1000 })).threads).toHaveLength(300)
})

test.each([
  ['finishes while the server is down', false],
  ['runs through the whole outage, in which a renewal fails', true],
])('a restart of the server costs no result of a tool that %s', async (_name, outlastsOutage) => {
  const thread = postgres(newPool()).thread(crypto.randomUUID())
  const [signals, restarts] = [[], []]
  async function pay({ signal }) {
    signals.push(signal)
    // The lease is renewed after a third of its time, which is 3 s.
    await new Promise((isDown) => restarts.push(server.restart(() => (isDown(), sleep(outlastsOutage ? 3500 : 1700)))))
    if (outlastsOutage) await restarts[0]
    return { receipt: 'R-1', wasAborted: signal.aborted }
  }

  const running = run(refundAgent(), 'Refund A', { thread, leaseMs: 9000, context: { pay } })
  const result = await running.finally(() => restarts[0])
  expect([result.text, signals.length]).toEqual(['Refunded.', 1])
  const { status, items } = await readThread(thread)
  expect(status).toBe('done')
  expect(items).toContainEqual(expect.objectContaining({ ok: true, output: { receipt: 'R-1', wasAborted: false } }))
})
