import fc from 'fast-check'
import { asTool, content, createAgent, readThread, run } from 'pawl'
import { largeResults } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import { expect, test } from 'vitest'
import { reloaded } from './restart.ts'

const done = { content: 'Done.' }
const pieceOf = (page) => page.slice(0, page.lastIndexOf('\n[Characters'))

/** Runs a tool once. `read` then calls `read_result` as a new process would. */
async function fetched(execute, options) {
  const runner = mockRunner().enqueueToolCall('fetch').enqueueResponse(done)
  const agent = () => createAgent({ runner, tools: [{ name: 'fetch', execute }], plugins: [largeResults(options)] })
  const result = await run(agent(), 'Go')
  async function read(args) {
    runner.enqueueToolCall('read_result', { id: 'call_1', ...args }).enqueueResponse(done)
    await run(agent(), 'More', { thread: await reloaded(result.thread) })
    const seen = runner.requests.at(-1).items.at(-1)
    return seen.output ?? seen.error
  }
  return { runner, result, read, shown: runner.requests[1].items.at(-1) }
}

test('a 5 MB result gives a bounded preview, stays whole in the thread, and can be read in a later process', async () => {
  const text = `${'filler line\n'.repeat(300_000)}The Needle (1+1) is here\n${'filler line\n'.repeat(150_000)}`
  const { runner, result, read, shown } = await fetched(() => text)
  expect(shown.output.length).toBeLessThanOrEqual(20_000)
  expect(shown.output).toMatch(/^filler line[^]*read_result with \{"id":"call_1","offset":19\d{3}\}/)
  expect(result.toolResults[0].output === text).toBe(true)
  expect((await readThread(result.thread)).items[2].output === text).toBe(true)
  expect(await read({ query: 'needle (1+1)' })).toMatch(/^\[At offset 3599884\] [^]*The Needle \(1\+1\) is here/)
  expect(await read({ offset: 3_600_000 })).toMatch(/^The Needle/)
  expect(runner.requests.at(-1).items[2]).toEqual(shown)
})

test('read_result is offered only once a result is past the limit', async () => {
  const offered = async (length) =>
    (await fetched(() => 'x'.repeat(length), { maxChars: 500 })).runner.requests.map(({ tools }) => tools.length)
  expect(await offered(500)).toEqual([1, 1])
  expect(await offered(501)).toEqual([1, 2])
})

test('pages keep to the limit, split no character and add up to the whole', async () => {
  const character = fc.constantFrom('a', '😀', '👨‍👩‍👧', '🇩🇿', 'e\u0301', '漢', '\r\n')
  const property = fc.asyncProperty(
    fc.array(character, { minLength: 500, maxLength: 600 }),
    fc.integer({ min: 300, max: 400 }),
    async (characters, maxChars) => {
      const text = characters.join('')
      const starts = new Set(Array.from(new Intl.Segmenter().segment(text), ({ index }) => index))
      const { read, shown } = await fetched(() => text, { maxChars })
      let whole = ''
      for (let page = shown.output; ; page = await read({ offset: whole.length })) {
        expect(page.length).toBeLessThanOrEqual(maxChars)
        whole += pieceOf(page)
        if (page.endsWith('the end.]')) break
        expect(page).toContain(`"offset":${whole.length}}`)
        expect(starts).toContain(whole.length)
      }
      expect(whole).toBe(text)
    },
  )
  await fc.assert(property, { seed: 6, numRuns: 10 })
})

test('an offset within a character, and a character longer than a page, still give well-formed text', async () => {
  const { read } = await fetched(() => '😀'.repeat(50), { maxChars: 9 })
  expect(await read({ offset: 3 })).toMatch(/^😀😀\n\[Characters 2 to 6 /)
  const { shown } = await fetched(() => `${'👩‍'.repeat(50)}👩`, { maxChars: 6 })
  expect(pieceOf(shown.output)).toBe('👩‍')
})

test('a search pages through every match within the limit', async () => {
  const rows = Array.from({ length: 30 }, (_, id) => ({ hit: id, padding: '😀'.repeat(150) }))
  const { read } = await fetched(() => rows, { maxChars: 1000 })
  const found = []
  for (let offset = 0; offset >= 0;) {
    const page = await read({ query: '"HIT":', offset })
    expect([page.length <= 1000, page.isWellFormed()]).toEqual([true, true])
    found.push(...Array.from(page.matchAll(/"hit":(\d+)/g), ([, id]) => Number(id)))
    offset = Number(/"offset": (\d+)/.exec(page)?.[1])
  }
  expect(found).toEqual(rows.map(({ hit }) => hit))
  expect(await read({ query: '.*' })).toMatch(/No match/)
})

test('a long error is cut too, and content keeps its images', async () => {
  const failed = await fetched(() => Promise.reject(new Error('e'.repeat(5000))), { maxChars: 500 })
  expect(failed.shown).toMatchObject({ ok: false, error: expect.stringContaining('of 5000') })
  expect(await failed.read({ offset: 4998 })).toMatch(/^ee\n/)

  const image = { type: 'image', url: `data:image/png;base64,${'A'.repeat(9000)}` }
  expect((await fetched(() => content([image]), { maxChars: 500 })).shown.output.parts).toEqual([image])
  const { shown } = await fetched(() => content([{ type: 'text', text: 't'.repeat(900) }, image]), { maxChars: 500 })
  expect(shown.output.parts).toEqual([{ type: 'text', text: expect.stringContaining('of 900') }, image])
})

test('one plugin on a parent and its sub-agent cuts the results of both, and the sub-agent can read its own', async () => {
  const plugins = [largeResults({ maxChars: 500 })]
  const runner = mockRunner()
    .enqueueToolCall('child', { input: 'Go' })
    .enqueueToolCall('fetch')
    .enqueueToolCall('read_result', { id: 'call_2', offset: 900 })
    .enqueueResponse({ content: 'y'.repeat(800) })
    .enqueueResponse(done)
  const child = createAgent({ runner, plugins, tools: [{ name: 'fetch', execute: () => `${'x'.repeat(900)}tail` }] })
  await run(createAgent({ runner, plugins, tools: [asTool(child, { name: 'child' })] }), 'Go')
  expect(runner.requests.slice(2).map(({ items }) => items.at(-1).output)).toEqual(
    [/of 904/, /^tail/, /of 800/].map((pattern) => expect.stringMatching(pattern)),
  )
})

test('a wrong id or offset gives an error that the model can act on', async () => {
  const { read } = await fetched(() => 'x'.repeat(900), { maxChars: 500 })
  expect(await read({ id: 'nope' })).toContain('"call_1" (fetch)')
  expect(await read({ offset: 901 })).toContain('has 900 characters')
  expect(await read({ offset: -1 })).toContain('offset')
})

test('a preview is the same object on every step, and bad options are refused', async () => {
  const runner = mockRunner().enqueueToolCall('fetch').enqueueToolCall('fetch').enqueueResponse(done)
  const tools = [{ name: 'fetch', execute: () => 'x'.repeat(30_000) }]
  await run(createAgent({ runner, tools, plugins: [largeResults()] }), 'Go')
  expect(runner.requests[2].items[2]).toBe(runner.requests[1].items[2])
  expect(() => largeResults({ maxChars: 0.5 })).toThrow('"maxChars" must be a whole number')
})
