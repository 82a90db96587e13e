import fc from 'fast-check'
import { asTool, createAgent, memoryThread, stream, watch } from 'pawl'
import { partialOutput } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { expect, test } from 'vitest'

async function all(values) {
  const seen = []
  for await (const value of values) seen.push(value)
  return seen
}

async function* deltas(pieces) {
  for (const delta of pieces) yield { type: 'text.delta', delta, path: [] }
}

const partsOf = (pieces) => all(partialOutput(deltas(pieces)))

test("the root agent's answer grows, starts anew after a repair, and can be read from a watch", async () => {
  const inner = mockRunner().enqueueResponse({ content: '{"title": "Inner"}' })
  const runner = mockRunner().enqueueToolCall('child', { input: 'Go' }).enqueueResponse({ content: '{"title": 7}' })
  runner.enqueueResponse({ content: '{"title": "Two words"}' })
  const tools = [asTool(createAgent({ runner: inner }), { name: 'child' })]
  const agent = createAgent({ runner, tools, output: v.object({ title: v.string() }) })
  const thread = memoryThread()
  const last = { title: 'Two words' }
  expect(await all(partialOutput(stream(agent, 'Go', { thread })))).toEqual([
    {},
    { title: 7 },
    {},
    { title: 'Two ' },
    last,
  ])
  expect((await all(partialOutput(watch(thread)))).at(-1)).toEqual(last)
})

test('a key, a number, an escape or a character shows only once it is whole', async () => {
  const pieces = ['{"n', '": 1', '2', ', "s": "a\\', 'n\\ud83d', '\\ude00', '", "l": [tr', 'ue, {', '}]}']
  const rest = { n: 12, s: 'a\n😀' }
  expect(await partsOf(pieces)).toEqual([
    {},
    { n: 12, s: 'a' },
    { n: 12, s: 'a\n' },
    rest,
    { ...rest, l: [] },
    { ...rest, l: [true, {}] },
  ])
})

test('words and a fence around the answer are ignored, and text that is not JSON gives nothing', async () => {
  expect(await partsOf(['See [1]:\n```json\n', '{"a": ["b', '"]}\n```\nThat is {all}.'])).toEqual([{ a: ['b'] }])
  expect(await partsOf(['Hello ', 'there.\n', '[a link](b)'])).toEqual([])
})

/** Whether `part` could grow into `whole`. */
function isStartOf(part, whole) {
  if (typeof part === 'string') return whole.startsWith(part)
  if (typeof part !== 'object' || part === null) return part === whole
  return Object.entries(part).every(([key, value]) => Object.hasOwn(whole, key) && isStartOf(value, whole[key]))
}

test('however JSON is cut, each value is a start of the whole, and the last is the whole', async () => {
  const json = fc.array(fc.jsonValue({ stringUnit: 'binary' })).map((value) => JSON.stringify(value, null, 1))
  const property = fc.asyncProperty(json, fc.integer({ min: 1, max: 9 }), async (text, size) => {
    const values = await partsOf(text.match(new RegExp(`[^]{1,${size}}`, 'g')))
    expect(values.every((value) => isStartOf(value, JSON.parse(text)))).toBe(true)
    expect(values.at(-1)).toEqual(JSON.parse(text))
  })
  await fc.assert(property, { seed: 3, numRuns: 100 })
})

test('changing a value does not change the next', async () => {
  const seen = []
  for await (const value of partialOutput(deltas(['{"a": [1], ', '"b": 2}']))) seen.push(value.a.splice(0))
  expect(seen).toEqual([[1], [1]])
})

test('the values of a long answer add up to a fixed multiple of its size', async () => {
  const sizes = (await partsOf(['["', ...Array(50_000).fill('word'), '"]'])).map(([text = '']) => text.length)
  expect(sizes.at(-1)).toBe(200_000)
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(110 * 200_000)
})
