import { readFile, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Miniflare } from 'miniflare'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { counted } from './agents.ts'
import { expectedConversation } from './conversation.ts'
import { bundlePrograms } from './processes.ts'

let folder, miniflare
let printed = ''
beforeAll(async () => {
  folder = await bundlePrograms('worker')
  const script = await readFile(join(folder, 'worker.mjs'), 'utf8')
  const durableObjects = { THREADS: { className: 'Threads', useSQLite: true } }
  const worker = { modules: true, script, compatibilityDate: '2025-01-01', d1Databases: { DB: 'shared' } }
  // Each is an isolate of its own, with the same D1 database. In an old one, requests may not share promises.
  const workers = [
    { ...worker, name: 'first', durableObjects },
    { ...worker, name: 'second' },
    { ...worker, name: 'old', compatibilityDate: '2024-01-01' },
  ]
  const handleRuntimeStdio = (...streams) => streams.map((stream) => stream.on('data', (text) => (printed += text)))
  miniflare = new Miniflare({ workers, cf: false, handleRuntimeStdio })
})
afterAll(() => Promise.all([miniflare.dispose(), rm(folder, { recursive: true })]))

describe.each(['D1', 'DurableObject'])('inside a Worker, on %s', (database) => {
  const play = async (scenario) => (await miniflare.dispatchFetch(`http://localhost/${database}/${scenario}`)).json()

  test('checkThread passes, without and with the index', async () => {
    expect(await play('check')).toBe('passed')
  })

  test('the largest entries fit, and one byte more is refused', async () => {
    const tooLarge = { bytes: 1_999_001, maxBytes: 1_999_000 }
    expect(await play('largest')).toEqual({ lengths: [1_999_000, 1_999_000], tooLarge })
  })

  test('a conversation is kept, sent to, steered, watched, cancelled and rewound', async () => {
    expect(await play('conversation')).toEqual(expectedConversation)
  })

  test('a scope keeps its thread, usage and notes from another', async () => {
    expect(await play('scope')).toEqual({
      codes: ['forbidden', 'forbidden', 'forbidden'],
      labels: [{ user: 'u1', title: 'A' }],
      calls: [2, {}],
      notes: [[{ id: 'n', text: 'Likes tea' }], []],
    })
  })

  test('a turn that met its deadline is reindexed, woken and listed', async () => {
    const threads = [{ id: 'late', status: 'done', usageByModel: { fake: { modelCalls: 2 } } }]
    expect(await play('wake')).toMatchObject({ indexed: 1, woken: 1, failed: [], threads })
  })
})

/** Plays scenarios on one new thread, each in a request to the Worker that is named. */
function playerOf(database) {
  const id = crypto.randomUUID()
  return async (worker, scenario) =>
    (await (await miniflare.getWorker(worker)).fetch(`http://localhost/${database}/${scenario}?id=${id}`)).json()
}

test.each([
  ['D1', 'first', 'first', 100],
  ['D1', 'second', 'first', 1000],
  ['D1', 'old', 'old', 100],
  ['DurableObject', 'first', 'first', 100],
])(
  'on %s, a request to the %s Worker joins a turn of the %s, and stops it within %i ms',
  async (database, name, host, withinMs) => {
    const play = playerOf(database)
    const talking = play(host, 'talk')
    await vi.waitUntil(async () => (await play(name, 'status')) === 'running', 10_000)
    const joinedAt = Date.now()
    const listening = play(name, 'listen')
    await sleep(1500)
    const stoppedAt = await play(name, 'stop')
    const [{ times, partialText }, { text, firstAt }] = await Promise.all([talking, listening])

    expect(firstAt - joinedAt).toBeLessThan(1000)
    expect(counted(times.filter((time) => time <= stoppedAt + withinMs).length)).toContain(partialText)
    expect(text).toBe(partialText)
  },
)

test('on D1, a Stop that is heard late, once ticks have ended, has no word stored from a second after it', async () => {
  const play = playerOf('D1')
  const talking = play('first', 'talk')
  await sleep(25_000)
  const stoppedAt = await play('second', 'stop')
  const { times, partialText } = await talking
  const wordsBy = (ms) => counted(times.filter((time) => time <= stoppedAt + ms).length)
  expect(times.at(-1)).toBeGreaterThan(stoppedAt + 1000)
  expect(partialText).toContain(wordsBy(0))
  expect(wordsBy(1000)).toContain(partialText)
})

test('a follower whose connection is cut leaves no promise for a later request to resolve', async () => {
  const [site, id, controller] = [await miniflare.ready, crypto.randomUUID(), new AbortController()]
  const response = await fetch(`${site}D1/chat?threadId=${id}&follow`, { signal: controller.signal })
  await response.body.getReader().read()
  controller.abort()
  // workerd drops the request, with no word to its code, once it finds that it cannot write.
  for (let turns = 0; turns < 4; turns++) {
    await sleep(200)
    expect(await (await fetch(`${site}D1/answer?id=${id}`)).json()).toBe('done')
  }
  expect(printed).not.toContain('different request context')
})
