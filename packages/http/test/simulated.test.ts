import { createAgent, memoryThread, readThread } from 'pawl'
import { mockRunner } from 'pawl/testing'
import { afterEach, expect, test, vi } from 'vitest'
import { playOut } from '../../core/test/simulation/simulate.ts'
import { createWorld } from '../../core/test/simulation/world.ts'
import { agui, ui } from './bodies.ts'
import { followAt } from './follower.ts'

afterEach(() => void vi.useRealTimers())

const seeds = Array.from({ length: Number(process.env.RUNS ?? 40) }, (_, index) => index + 1)

test.each(seeds)("a follower's merged messages equal the history of simulated thread %i", async (seed) => {
  const { ledger, random, leaseMs } = await playOut(createWorld(seed, {}))
  vi.useFakeTimers({ now: ledger.appends[0]?.time })
  const thread = memoryThread()
  const onError = vi.fn()
  const options = { thread: () => thread, onError, ...(random.chance(0.5) && { expose: () => true }) }
  const handler = random.pick([agui, ui]).create(createAgent({ runner: mockRunner() }), options)
  const joinAt = random.pick(ledger.appends)
  let follower: Awaited<ReturnType<typeof followAt>> | undefined
  let hasEnded = false

  /** Connects again when the stream has ended, as a page does. */
  async function pass(ms: number) {
    await vi.advanceTimersByTimeAsync(Math.min(ms, 4000))
    if (ms > 4000) vi.setSystemTime(Date.now() + ms - 4000)
    if (hasEnded) await follow()
  }

  async function follow() {
    hasEnded = false
    follower = await followAt(handler)
    void follower.ended.then(() => (hasEnded = true))
  }

  for (const append of ledger.appends) {
    await pass(Math.max(0, append.time - Date.now()))
    if (append === joinAt) await follow()
    await thread.append(append.at, append.entries)
  }
  if (!follower) await follow()
  for (const ms of [4000, 2 * leaseMs, 4000, 4000]) await pass(ms)

  const { messages } = await (await handler(new Request('http://localhost/?threadId=t'))).json()
  expect([follower!.messages(), onError.mock.calls]).toEqual([messages, []])
  expect(messages.length > 0).toBe((await readThread(thread)).status !== 'empty')
  await follower!.close()
})
