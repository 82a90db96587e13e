import { readFile, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { Miniflare } from 'miniflare'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { expectedConversation } from './conversation.ts'
import { bundlePrograms } from './processes.ts'

let folder, miniflare
beforeAll(async () => {
  folder = await bundlePrograms('worker')
  const script = await readFile(join(folder, 'worker.mjs'), 'utf8')
  const durableObjects = { THREADS: { className: 'Threads', useSQLite: true } }
  miniflare = new Miniflare({ modules: true, script, d1Databases: ['DB'], durableObjects, cf: false })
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
