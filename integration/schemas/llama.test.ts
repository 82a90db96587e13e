import { type } from 'arktype'
import { createAgent, run, tool } from 'pawl'
import { chat } from 'pawl/chat'
import * as v from 'valibot'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import * as z from 'zod'
import { startLlama, type Llama } from '../support/llama.ts'

let llama: Llama
beforeAll(async () => {
  llama = await startLlama()
})
afterAll(() => llama.stop())

const tree = z.object({ name: z.string(), children: z.array(z.lazy(() => tree)) })

describe.each([false, true])('llama.cpp builds a grammar whose calls run, with strict: %s', (strict) => {
  test.each([
    ['optional fields', v.object({ a: v.string(), b: v.optional(v.number(), 2), c: v.nullable(v.string()) })],
    ['a root union', v.variant('by', [v.object({ by: v.literal('air') }), v.object({ by: v.literal('rail') })])],
    ['a root array', v.array(v.string())],
    ['recursion to the root', tree],
    ['z.coerce.date', z.object({ at: z.coerce.date() })],
    ['z.iso.date', z.object({ at: z.iso.date() })],
    ['z.iso.datetime', z.object({ at: z.iso.datetime() })],
    ['z.uuid', z.object({ id: z.uuid() })],
    ['an ArkType date', type({ at: 'string.date.iso.parse' })],
    ['a Valibot date', v.object({ at: v.pipe(v.string(), v.isoTimestamp(), v.toDate()) })],
  ])('%s', async (_name, parameters: any) => {
    const book = tool({ name: 'book', description: 'Books.', parameters, strict, execute: () => 'ran' })
    const runner = chat({ model: 'tiny', baseURL: llama.baseURL })
    const { toolResults } = await run(createAgent({ runner, tools: [book] }), 'Go')
    expect(toolResults.map((result) => result.output ?? result.error)).toEqual(['ran'])
  })
})
